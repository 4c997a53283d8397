use crate::{support::Project, tmux::Terminal};

/// `setup` loads the shell function and the completion, as the user's start-up file would.
fn tab_completes(shell: &str, setup: &str) {
    let project = Project::with_files(&[("some-file", "")]);
    project.snapfork("snap --name 'before it'");
    project.snapfork("snap -m 'second note'");
    project.fork("otter");
    let terminal = Terminal::open(&project, shell);
    terminal.run(&format!("{setup}; expr 600 + 66")).shows("666");
    let complete = |typed: &str, expected: &str| {
        terminal.press(&[typed, "Tab"]).shows(expected);
    };
    for (typed, expected) in [
        ("snapfork resto", "snapfork restore"),
        ("snapfork restore --ign", "restore --ignored"),
        ("snapfork restore 1 some", "restore 1 some-file"),
        ("snapfork restore 1 --to=../ho", "--to=../home"),
        ("snapfork fork --at=bef", r"--at=before\ it"),
        ("snapfork diff --fork ", "--fork otter"),
        ("snapfork merge ", "merge otter"),
    ] {
        complete(typed, expected);
        terminal.press(&["C-u"]);
    }
    complete("snapfork show bef", r"show before\ it");
    terminal.press(&["Enter"]).shows("Step 1 (before it)");
    complete("snapfork cd ot", "cd otter");
    terminal.press(&["Enter"]).run("git branch --show-current").shows("snapfork/otter");
}

#[test]
#[ignore = "needs tmux"]
fn in_bash() {
    tab_completes("bash --norc", r#"eval "$(snapfork shell-init bash)"; eval "$(snapfork completions bash)""#);
}

#[test]
#[ignore = "needs tmux and zsh"]
fn in_zsh() {
    let install =
        "mkdir ~/z; snapfork completions zsh > ~/z/_snapfork; fpath=(~/z $fpath); autoload compinit; compinit -u";
    tab_completes("zsh -f", &format!(r#"{install}; eval "$(snapfork shell-init zsh)""#));
}

#[test]
#[ignore = "needs tmux and fish"]
fn in_fish() {
    let setup =
        "set fish_autosuggestion_enabled 0; snapfork shell-init fish | source; snapfork completions fish | source";
    tab_completes("fish --no-config", setup);
}
