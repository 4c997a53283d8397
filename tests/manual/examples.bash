# shellcheck shell=bash
# Plays an agent for the examples in the docs: `prompt TEXT`, then `agent COMMAND` for each call.
# SESSION chooses the session. Neither argument may hold a double quote or a backslash.

__hook() {
    printf '{"session_id": "%s", "cwd": "%s", "hook_event_name": "%s", %s}' \
        "${SESSION:-3c56a1f0}" "$PWD" "$1" "$2" | snapfork hook claude >/dev/null
}

prompt() {
    __hook UserPromptSubmit "\"prompt\": \"$1\""
}

agent() {
    local call="\"tool_name\": \"Bash\", \"tool_use_id\": \"call$RANDOM\", \"tool_input\": {\"command\": \"$1\"}"
    __hook PreToolUse "$call" && bash -c "$1" && __hook PostToolUse "$call"
}

