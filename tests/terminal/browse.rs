use serde_json::json;

use crate::{support::Project, tmux::Terminal};

/// Steps 2 and 3 follow one prompt, and step 4 another.
fn project() -> Project {
    let project = Project::basic();
    let session = project.session("abcdef123456");
    session.send("SessionStart.startup", &json!({"session_title": "Parser work"}));
    session.prompt("rewrite a");
    session.runs("echo v2 > a");
    session.runs("touch $(echo eldeen | rev).txt");
    session.prompt("remove b");
    session.runs("rm b");
    project
}

fn open(project: &Project, command: &str) -> Terminal {
    let terminal = Terminal::open(project, "bash --norc");
    // A script, since an interactive shell would mend the terminal's modes itself.
    let script = format!(
        "stty -g > ../before; sh -c 'echo $$ > ../pid; exec {command}'; s=$?; stty -g > ../after; echo status $s"
    );
    project.write("../open.sh", script);
    terminal.run("sh ../open.sh").shows("q quit");
    terminal
}

#[track_caller]
fn assert_ends(project: &Project, terminal: &Terminal, status: u8) {
    terminal.shows(&format!("status {status}"));
    assert_eq!(project.read("../after"), project.read("../before"));
    assert_eq!(terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
}

#[test]
#[ignore = "needs tmux"]
fn it_groups_the_steps_and_shows_a_coloured_diff() {
    let project = project();
    let terminal = open(&project, "snapfork browse");
    terminal.shows("> remove b  (session abcdef12, Parser work)").shows("deleted  b");
    assert_eq!(terminal.screen().matches("> rewrite a").count(), 1);
    terminal.press(&["Down", "j"]).shows("Step 2: Bash: echo v2 > a").shows("+v2");
    let coloured = terminal.tmux(&["capture-pane", "-pe"]);
    assert!(coloured.contains("1m-v1") && coloured.contains("2m+v2"), "{coloured}");
    terminal.press(&["G"]).shows("Step 1: first snapshot").press(&["q"]);
    assert_ends(&project, &terminal, 0);
    assert_eq!(project.log().len(), 4);
}

#[test]
#[ignore = "needs tmux"]
fn search_finds_prompts_and_paths() {
    let terminal = open(&project(), "snapfork browse");
    terminal.press(&["/", "REWRITE", "Enter"]).shows("1 of 2");
    terminal.press(&["/", "needle", "Enter"]).shows("1 of 1").shows("Step 3:");
    terminal.press(&["/", "no such thing", "Enter", "r", "u", "j"]).shows("No step matches");
    terminal.press(&["Escape"]).shows("1 of 4");
}

#[test]
#[ignore = "needs tmux"]
fn nothing_changes_until_the_preview_is_accepted() {
    let project = project();
    project.write("a", "work in no step yet\n");
    let (before, terminal) = (project.tree(), open(&project, "snapfork browse"));
    terminal.press(&["j", "j", "u"]).shows("Preview: snapfork undo 2").shows("error:");
    terminal.press(&["y", "n"]).shows("q quit");
    terminal.press(&["b"]).shows("Would restore step 1").shows("modified a");
    assert_eq!((project.tree(), project.log().len()), (before, 4));

    terminal.press(&["y"]).shows("Restored step 1");
    assert_ends(&project, &terminal, 0);
    assert_eq!(project.git("status --porcelain"), "");
    assert_eq!(project.snapfork("show @~1:a").stdout, "work in no step yet\n");
}

#[test]
#[ignore = "needs tmux"]
fn a_step_can_be_named_and_undone() {
    let project = project();
    let terminal = open(&project, "snapfork browse");
    terminal.press(&["n", "b is gone", "Enter"]).shows("Would name step 4").press(&["y"]).shows("[b is gone]");
    assert_eq!(project.log()[0]["name"], "b is gone");
    terminal.press(&["u"]).shows("Would undo step 4").press(&["y"]);
    assert_ends(&project, &terminal, 0);
    assert_eq!((project.read("a"), project.read("b")), ("v2\n".into(), "v1\n".into()));
}

#[test]
#[ignore = "needs tmux"]
fn a_step_can_be_forked_from_another_directory() {
    let project = project();
    let terminal = open(&project.at("../home"), "snapfork -C ../app browse");
    terminal.press(&["j", "f", "try", "Enter"]).shows("Would fork try from step 3").press(&["y"]);
    assert_ends(&project, &terminal, 0);
    assert_eq!(project.read("../app.forks/try/b"), "v1\n");
}

#[test]
#[ignore = "needs tmux"]
fn restore_without_a_rev_opens_it_and_keeps_its_options() {
    let project = project();
    let terminal = open(&project, "snapfork restore --to ../copy");
    terminal.press(&["G"]).shows("4 of 4").press(&["Enter"]).shows("Would write").press(&["y"]);
    assert_ends(&project, &terminal, 0);
    assert_eq!((project.read("../copy/a"), project.read("a")), ("v1\n".into(), "v2\n".into()));
}

#[test]
#[ignore = "needs tmux"]
fn control_characters_are_shown_and_never_obeyed() {
    let project = Project::basic();
    let (session, title) = (project.session("s"), "\u{1b}]2;taken\u{7}");
    session.prompt(&format!("prompt {title}"));
    session.runs(&format!("echo 'text {title}' > 'file {title}'"));
    let terminal = open(&project, "snapfork browse");
    for what in ["> prompt", "+text", "added    file"] {
        terminal.shows(&format!(r"{what} \u{{1b}}]2;taken"));
    }
    terminal.press(&["u"]).shows("Would undo");
    assert!(!terminal.tmux(&["display", "-p", "#{pane_title}"]).contains("taken"));
}

#[test]
#[ignore = "needs tmux"]
fn a_huge_step_is_cut_short_and_a_long_timeline_is_read_as_needed() {
    let project = Project::basic();
    project.sh(
        "for n in $(seq 320); do snapfork snap -m note-$n; done; mkdir many; touch many/{1..900}; seq 900000 > big",
    );
    project.snap();
    let terminal = open(&project, "snapfork browse");
    terminal.shows("1 of 300+").shows("and 889 more").press(&["Space"]).shows("too large to compare");
    terminal.press(&["Space"; 70]).shows("`snapfork show 321` prints all of it");
    terminal.press(&["End"]).shows("321 of 321").shows("Step 1: note-1");
}

#[test]
#[ignore = "needs tmux"]
fn the_terminal_is_put_back_after_any_size_a_signal_or_an_error() {
    let project = project();
    let terminal = open(&project, "snapfork browse");
    for (width, height) in [("1", "1"), ("12", "4"), ("200", "50")] {
        terminal.tmux(&["resize-window", "-x", width, "-y", height]);
        terminal.press(&["j", "PageDown", "Right"]);
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    terminal.shows("┐┌ Step 1");
    project.sh("kill $(cat ../pid)");
    assert_ends(&project, &terminal, 1);

    terminal.run("clear; sh ../open.sh").shows("q quit").press(&["n", "x", "Enter"]).shows("y do it");
    project.write(project.vault().join("names.json"), "damaged");
    terminal.press(&["y"]).shows("error:");
    assert_ends(&project, &terminal, 1);
}
