function __snapfork_before --on-event fish_preexec
    set -g __snapfork_dir $PWD
    $__snapfork hook shell $fish_pid $PWD $argv[1] </dev/null
end
function __snapfork_after --on-event fish_postexec
    set -q __snapfork_dir; and $__snapfork hook shell $fish_pid $__snapfork_dir </dev/null
end
