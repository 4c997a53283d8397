function snapfork
    if test "$argv[1]" = cd; and test (count $argv) -le 2; and not string match -q -- '-*' "$argv[2]"
        set -l dir ($__snapfork $argv | string collect)
        and cd $dir
    else
        $__snapfork $argv
    end
end
