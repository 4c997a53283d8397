function __snapfork_values
    set -l program snapfork
    set -q __snapfork; and set program $__snapfork
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    command $program complete -- $words[2..-1] (string split -m1 -- = "$word") 2>/dev/null
end

function __snapfork_offer
    complete -c snapfork -n '__snapfork_values >/dev/null' -f -k -a '(__snapfork_values)' $argv
end

__snapfork_offer
