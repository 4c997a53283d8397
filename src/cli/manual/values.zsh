_snapfork() {
    local found
    local -a values
    compset -P '--[a-z-]##=' && local option=${IPREFIX%=}
    if found=$(command "${__snapfork:-snapfork}" complete -- "${(@Q)words[2,CURRENT-1]}" $option "${(Q)PREFIX}" 2>/dev/null); then
        values=(${(f)found})
        values=("${(@)values//\\/\\\\}")
        values=("${(@)values/$'\t'/:}")
        _describe -V value values
    else
        PREFIX=$IPREFIX$PREFIX IPREFIX=
        _snapfork_fixed "$@"
    fi
}

if [ "$funcstack[1]" = "_snapfork" ]; then
    _snapfork "$@"
else
    compdef _snapfork snapfork
fi
