//! The shell hook in the shells that only run it on a terminal.

use crate::{support::Project, tmux::Terminal};

fn a_typed_rm_can_be_undone(shell: &str, setup: &str) {
    let project = Project::basic();
    project.snap();
    let terminal = Terminal::open(&project, shell);
    terminal.run(&format!("{setup}; expr 600 + 66")).shows("666");
    project.write("notes/draft", "an hour's work");
    terminal.run("rm -rf notes 'a'").run("expr 700 + 77").shows("777");
    assert_eq!(project.log()[0]["label"], "rm -rf notes 'a'");
    terminal.run("snapfork undo").shows("Undid step 3").run("expr 800 + 88").shows("888");
    assert_eq!((project.read("notes/draft"), project.read("a")), ("an hour's work".into(), "v1\n".into()));
}

#[test]
#[ignore = "needs tmux and zsh"]
fn in_zsh() {
    a_typed_rm_can_be_undone("zsh -f", r#"eval "$(snapfork shell-init zsh --protect)""#);
}

#[test]
#[ignore = "needs tmux and fish"]
fn in_fish() {
    a_typed_rm_can_be_undone("fish --no-config", "snapfork shell-init fish --protect | source");
}
