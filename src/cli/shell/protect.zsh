__snapfork_before() {
    __snapfork_dir=$PWD
    # The third argument has aliases expanded, and so says what will really run.
    "$__snapfork" hook shell "$$" "$PWD" "$3" </dev/null
}
__snapfork_after() {
    [[ -z ${__snapfork_dir-} ]] || "$__snapfork" hook shell "$$" "$__snapfork_dir" </dev/null
    __snapfork_dir=
}
autoload -Uz add-zsh-hook
add-zsh-hook preexec __snapfork_before
add-zsh-hook precmd __snapfork_after
