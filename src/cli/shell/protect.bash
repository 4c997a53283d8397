# shellcheck disable=SC2154,SC2016
__snapfork_before() {
    local line
    line=$(HISTTIMEFORMAT='' builtin history 1)
    # A command that is kept out of the history is kept out of the log too.
    if [[ $line != "$__snapfork_history" && $line =~ ^\ *[0-9]+[*\ ]\ (.*) ]]; then
        line=${BASH_REMATCH[1]}
    else
        line='(a shell command)'
    fi
    "$__snapfork" hook shell "$$" "$PWD" "$line" </dev/null
}
__snapfork_after() {
    local status=$?
    if [ -n "${__snapfork_dir-}" ]; then
        "$__snapfork" hook shell "$$" "$__snapfork_dir" </dev/null
    fi
    __snapfork_dir=$PWD
    __snapfork_history=$(HISTTIMEFORMAT='' builtin history 1)
    return "$status"
}
if [[ ${PS0-} != *__snapfork_before* ]]; then
    PS0=${PS0-}'$(__snapfork_before)'
    PROMPT_COMMAND="__snapfork_after${PROMPT_COMMAND:+;$PROMPT_COMMAND}"
fi
