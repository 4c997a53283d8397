# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_snapfork_global_optspecs
    string join \n C= json dry-run h/help V/version
end

function __fish_snapfork_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_snapfork_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_snapfork_using_subcommand
    set -l cmd (__fish_snapfork_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c snapfork -n "__fish_snapfork_needs_command" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_needs_command" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_needs_command" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_needs_command" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_needs_command" -s V -l version -d 'Print version'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "init" -d 'Add the hooks to your agents, and take a first snapshot here'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "uninstall" -d 'Take the hooks out of your agents\' settings'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "shell-init" -d 'Print the shell code that makes `snapfork cd` work'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "completions" -d 'Print the tab completion for a shell'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "man" -d 'Write the man pages into a directory'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "snap" -d 'Take a snapshot now'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "run" -d 'Run a command between two snapshots'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "name" -d 'Name a step, remove a name, or list the names'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "status" -d 'Show what changed since the last step, what is not protected, and the hooks, forks and disk'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "log" -d 'List the steps, newest first and grouped by prompt'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "show" -d 'Show what a step changed, or a file as it was then'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "diff" -d 'Print a patch that `git apply` takes'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "browse" -d 'Pick a step in a terminal UI, see its diff, and restore, undo, fork or name it'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "undo" -d 'Take out one step\'s changes, or one session\'s, and keep the rest'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "redo" -d 'Reverse the newest undo'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "restore" -d 'Make the files as they were after a step'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "recover" -d 'Rebuild a deleted project or fork, with its .git'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "export" -d 'Turn a step into an ordinary commit on a new branch'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "fork" -d 'Make a worktree that holds everything this one does, uncommitted work included'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "forks" -d 'List the forks: their sessions, changes and commits, and whether they would merge cleanly'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "cd" -d 'Go to a fork, or with no name back to the main worktree'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "sync" -d 'Bring the parent\'s newer work into a fork\'s files'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "merge" -d 'Bring a fork\'s work into its parent\'s files'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "drop" -d 'Remove forks'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "approve" -d 'Allow the set-up and tear-down commands in this project\'s .snapfork.toml to run in its forks'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "task" -d 'Set, show or clear this worktree\'s goal or handoff'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "verify" -d 'Run a check, and record its result against the step that it tested'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "bisect" -d 'Find the first step that fails a check'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "brief" -d 'Print a short account of where the work stands'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "gc" -d 'Thin old steps and free their disk now'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "purge" -d 'Erase a path from every step, or forget a whole project'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "doctor" -d 'Check the hooks, the vault, the hidden ref and interrupted work, and repair what is safe to'
complete -c snapfork -n "__fish_snapfork_needs_command" -f -a "hook" -d 'The entry point for an agent\'s hooks, which reads the event on standard input'
complete -c snapfork -n "__fish_snapfork_using_subcommand init" -l agent -d 'Only this agent, in place of all that are found' -r -f -a "claude\t''
codex\t''
cursor\t''
gemini\t''
opencode\t''"
complete -c snapfork -n "__fish_snapfork_using_subcommand init" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand init" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand init" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand init" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand uninstall" -l agent -d 'Only this agent, in place of all that are found' -r -f -a "claude\t''
codex\t''
cursor\t''
gemini\t''
opencode\t''"
complete -c snapfork -n "__fish_snapfork_using_subcommand uninstall" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand uninstall" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand uninstall" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand uninstall" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand shell-init" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand shell-init" -l protect -d 'Snapshot around each command too. Bash needs to be 4.4 or later'
complete -c snapfork -n "__fish_snapfork_using_subcommand shell-init" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand shell-init" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand shell-init" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand completions" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand completions" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand completions" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand completions" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand man" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand man" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand man" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand man" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand snap" -s m -l message -d 'A note, shown in the log and in the brief' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand snap" -l name -d 'A name to use as a REV. A named step is never thinned' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand snap" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand snap" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand snap" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand snap" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand run" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand run" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand run" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand run" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand name" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand name" -s d -l remove -d 'Remove the name. The step stays until it is thinned'
complete -c snapfork -n "__fish_snapfork_using_subcommand name" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand name" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand name" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand status" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand status" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand status" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand status" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand log" -l session -d 'Only this session\'s steps. The start of its id is enough' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand log" -s n -l limit -d 'At most this many, or 0 for all [default: 40, and all with --json or --notes]' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand log" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand log" -l all -d 'Every worktree of the project'
complete -c snapfork -n "__fish_snapfork_using_subcommand log" -l notes -d 'Print the ledger as Markdown: goals, notes, verifications, and sessions\' starts and ends'
complete -c snapfork -n "__fish_snapfork_using_subcommand log" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand log" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand log" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand show" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand show" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand show" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand show" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand diff" -l fork -d 'What this fork has changed since it was made or last merged' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand diff" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand diff" -l stat -d 'List the files in place of the patch'
complete -c snapfork -n "__fish_snapfork_using_subcommand diff" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand diff" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand diff" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand browse" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand browse" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand browse" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand browse" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand undo" -l session -d 'Take out all of this session\'s steps, except shared ones. The start of its id is enough' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand undo" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand undo" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand undo" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand undo" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand redo" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand redo" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand redo" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand redo" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand restore" -l to -d 'Write the files into this new or empty directory, and leave the project alone' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand restore" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand restore" -l git -d 'Restore HEAD, branches, tags, stashes and the index too. No ref made since is deleted'
complete -c snapfork -n "__fish_snapfork_using_subcommand restore" -l ignored -d 'Overwrite ignored files that exist'
complete -c snapfork -n "__fish_snapfork_using_subcommand restore" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand restore" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand restore" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand recover" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand recover" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand recover" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand recover" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand export" -l branch -d 'The branch to create' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand export" -s m -l message -d 'The commit\'s message' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand export" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand export" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand export" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand export" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand fork" -l at -d 'Start from this step' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand fork" -l from -d 'Start clean from this commit' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand fork" -l branch -d 'Its branch, in place of snapfork/NAME' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand fork" -l handoff -d 'Give it this task, run the task\'s acceptance commands, and start no old conversation' -r -F
complete -c snapfork -n "__fish_snapfork_using_subcommand fork" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand fork" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand fork" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand fork" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand forks" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand forks" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand forks" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand forks" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand cd" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand cd" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand cd" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand cd" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand sync" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand sync" -l markers -d 'Write conflicts into the files, with markers'
complete -c snapfork -n "__fish_snapfork_using_subcommand sync" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand sync" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand sync" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand merge" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand merge" -l commit -d 'Bring the fork\'s commits as they are: fast-forward, or add a merge commit'
complete -c snapfork -n "__fish_snapfork_using_subcommand merge" -l markers -d 'Write conflicts into the files, with markers'
complete -c snapfork -n "__fish_snapfork_using_subcommand merge" -l drop -d 'Drop the fork afterwards'
complete -c snapfork -n "__fish_snapfork_using_subcommand merge" -l no-verify -d 'Merge without running the task\'s acceptance commands'
complete -c snapfork -n "__fish_snapfork_using_subcommand merge" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand merge" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand merge" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand drop" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand drop" -l merged -d 'Every fork whose changes its parent has, however they got there. Those in use are passed over'
complete -c snapfork -n "__fish_snapfork_using_subcommand drop" -s f -l force -d 'Even if it is in use, or has changes that no snapshot holds'
complete -c snapfork -n "__fish_snapfork_using_subcommand drop" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand drop" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand drop" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand approve" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand approve" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand approve" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand approve" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and not __fish_seen_subcommand_from set show clear" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and not __fish_seen_subcommand_from set show clear" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and not __fish_seen_subcommand_from set show clear" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and not __fish_seen_subcommand_from set show clear" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and not __fish_seen_subcommand_from set show clear" -f -a "set" -d 'Set a goal, a handoff, or both'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and not __fish_seen_subcommand_from set show clear" -f -a "show" -d 'Show the task'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and not __fish_seen_subcommand_from set show clear" -f -a "clear" -d 'End the task'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from set" -l goal -d 'What the work is for' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from set" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from set" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from set" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from set" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from show" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from show" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from show" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from show" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from clear" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from clear" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from clear" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand task; and __fish_seen_subcommand_from clear" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand verify" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand verify" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand verify" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand verify" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand bisect" -l good -d 'Search no further back than this step' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand bisect" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand bisect" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand bisect" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand bisect" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand brief" -l session -d 'Add what has changed since this session last looked' -r
complete -c snapfork -n "__fish_snapfork_using_subcommand brief" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand brief" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand brief" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand brief" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand gc" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand gc" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand gc" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand gc" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand purge" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand purge" -l project -d 'Forget every step of every worktree of this project'
complete -c snapfork -n "__fish_snapfork_using_subcommand purge" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand purge" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand purge" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c snapfork -n "__fish_snapfork_using_subcommand doctor" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand doctor" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand doctor" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand doctor" -s h -l help -d 'Print help'
complete -c snapfork -n "__fish_snapfork_using_subcommand hook" -s C -d 'Run as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c snapfork -n "__fish_snapfork_using_subcommand hook" -l json -d 'Answer in JSON'
complete -c snapfork -n "__fish_snapfork_using_subcommand hook" -l dry-run -d 'Say what would change, and change nothing'
complete -c snapfork -n "__fish_snapfork_using_subcommand hook" -s h -l help -d 'Print help (see more with \'--help\')'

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
__snapfork_offer -r -l at
__snapfork_offer -r -l fork
__snapfork_offer -r -l good
__snapfork_offer -r -l session
