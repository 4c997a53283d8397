# shellcheck shell=bash disable=SC2154
snapfork() {
    if [ "${1-}" = cd ] && [ "$#" -le 2 ] && [[ "${2-}" != -* ]]; then
        local dir
        dir=$("$__snapfork" "$@") && builtin cd -- "$dir" || return
    else
        "$__snapfork" "$@"
    fi
}
