//! `snapfork cd` in each shell.

use crate::support::{Project, Ran};

fn moves(shell: &str, init: &str) {
    let scratch = Project::folder();
    scratch.sh("git init -q \"it's \\$odd\"");
    let project = scratch.at("it's $odd");
    let fork = project.fork("w");
    let script =
        format!("{init}; snapfork cd w; pwd; snapfork cd nowhere || pwd; snapfork cd; pwd; snapfork cd --json w");
    let ran = Ran::of(project.command(shell).args(["-c", &script]), b"").exits(0).says("no fork called");
    let expected = format!("{0}\n{0}\n{1}\n{{", fork.root.display(), project.root.display());
    assert!(ran.stdout.starts_with(&expected), "{ran:?}");
}

#[test]
#[ignore = "needs Bash"]
fn cd_moves_bash() {
    moves("bash", r#"eval "$(snapfork shell-init bash)""#);
}

#[test]
#[ignore = "needs zsh"]
fn cd_moves_zsh() {
    moves("zsh", r#"eval "$(snapfork shell-init zsh)""#);
}

#[test]
#[ignore = "needs fish"]
fn cd_moves_fish() {
    moves("fish", "snapfork shell-init fish | source");
}
