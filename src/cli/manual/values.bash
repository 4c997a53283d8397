# shellcheck shell=bash
_snapfork() {
    local found value words=("${COMP_WORDS[@]:1:COMP_CWORD-1}")
    # Bash splits --at=REV into three words.
    if [[ $3 == = ]]; then
        words=("${COMP_WORDS[@]:1:COMP_CWORD-2}")
    fi
    if ! found=$(command "${__snapfork:-snapfork}" complete -- "${words[@]}" "$2" 2>/dev/null); then
        _snapfork_fixed "$@"
        return
    fi
    compopt +o bashdefault +o default 2>/dev/null
    COMPREPLY=()
    while IFS=$'\t' read -r value _; do
        if [[ -n $value ]]; then
            printf -v value %q "$value"
            COMPREPLY+=("$value")
        fi
    done <<<"$found"
}

# Before 4.4, Bash always sorts.
complete -F _snapfork -o nosort -o bashdefault -o default snapfork 2>/dev/null ||
    complete -F _snapfork -o bashdefault -o default snapfork
