//! `log`, `show`, `diff` and `status`, and the options that every command takes.

use std::process::Stdio;

use serde_json::json;

use crate::{
    helpers::{column, untouched},
    support::{BINARY, Project, Ran},
};

fn with_a_session() -> Project {
    let project = Project::basic();
    let session = project.session("3c560969-5b9e");
    session.prompt("tidy up");
    session.runs("echo v2 >a; mkdir d; echo new >d/c");
    session.runs("git rm -q b");
    project.sh("echo v3 >a; snapfork snap --name mine -m 'by hand'");
    project
}

#[test]
fn log_groups_steps_by_prompt_and_explains_the_numbers() {
    let log = with_a_session().snapfork("log").stdout;
    let log = regex_lite::Regex::new(r"(\d{4}-\d\d-\d\d )?\d\d:\d\d").unwrap().replace_all(&log, "TIME");
    let expected = "    4  TIME  by hand  ~1  a  [mine]

> tidy up  (session 3c560969)
    3  TIME  Bash: git rm -q b  -1  b  [git]
    2  TIME  Bash: echo v2 >a; mkdir d; echo new >d/c  +1 ~1  a, d/c

    1  TIME  first snapshot  +3

A number names the state after that step, and `4~1` the state before step 4.
";
    assert_eq!(log, expected);
}

#[test]
fn log_filters_by_path_session_and_number() {
    let project = with_a_session();
    let ids = |args: &str| {
        project.json(args).as_array().unwrap().iter().map(|step| step["id"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!([ids("log a"), ids("log d"), ids("log b d/c")], [vec![4, 2, 1], vec![2], vec![3, 2, 1]]);
    assert_eq!([ids("log --session 3c56"), ids("log -n 1"), ids("-C d log c")], [vec![3, 2], vec![4], vec![2]]);
    project.snapfork("log nothing").says("No step matches");
}

#[test]
fn log_in_json_has_the_fixed_fields() {
    let project = with_a_session();
    let log = project.snapfork("log --json").json();
    let expected = json!({
        "id": 2, "kind": "tool", "label": "Bash: echo v2 >a; mkdir d; echo new >d/c", "session": "3c560969-5b9e",
        "name": null, "commit": project.git("rev-parse SNAPFORK_HEAD@{2}"), "added": 1, "modified": 1, "deleted": 0,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(log[2].get(key), Some(value), "{key}"));
    assert!(log[2]["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_eq!(log[0]["name"], "mine");
}

#[test]
fn show_gives_a_step_a_file_or_a_directory() {
    let project = with_a_session();
    project
        .snapfork("show 3")
        .says("Step 3: Bash: git rm -q b")
        .says("Prompt:   tidy up")
        .says("the index")
        .says("\n-v1\n");
    assert_eq!(
        project.json("show 2")["changes"],
        json!([{"path": "a", "status": "modified"}, {"path": "d/c", "status": "added"}])
    );
    assert_eq!(
        [project.shown("3~1:b"), project.shown("mine:d"), project.shown("1:")],
        ["v1\n", "c\n", ".gitignore\na\nb\n"]
    );
    project.sh(r"printf '\377' >bytes; ln -s a link; snapfork snap");
    assert_eq!([&project.json("show @:bytes")["base64"], &project.json("show @:link")["content"]], ["/w==", "a"]);
}

#[test]
fn diff_is_the_patch_that_git_prints() {
    let project = with_a_session();
    project.sh("seq 30 >long; snapfork snap; seq 30 | sed '2d; 20s/$/x/' >long; chmod +x a; printf end >'two words'; snapfork snap");
    assert_eq!(project.sh("snapfork diff 1 4"), project.git("diff --no-renames SNAPFORK_HEAD@{5} SNAPFORK_HEAD@{2}"));
    assert_eq!(project.sh("snapfork diff 5 6"), project.git("diff SNAPFORK_HEAD@{1} SNAPFORK_HEAD"));
}

#[test]
fn diff_and_status_compare_with_the_files_now_and_take_no_step() {
    let project = with_a_session();
    project.sh("echo now >d/c; git branch topic");
    assert_eq!(column(&project.json("diff")["changes"], "path"), ["d/c"]);
    assert_eq!(column(&project.json("diff 2")["changes"], "path"), ["a", "b", "d/c"]);
    assert_eq!(project.snapfork("diff 1 --stat -- d").stdout, "  added    d/c\n");
    project.snapfork("status").says("Last step:     4").says("modified d/c").says("topic");
    assert_eq!(project.json("status")["changes"], json!([{"path": "d/c", "status": "modified"}]));
    assert_eq!(project.log().len(), 4);
}

#[test]
fn a_patch_in_json_keeps_bytes_that_are_not_utf8() {
    let project = Project::basic();
    project.snap();
    project.write("a", b"caf\xe9\n");
    let encoded = project.json("diff")["base64"].as_str().unwrap().to_owned();
    assert_eq!(data_encoding::BASE64.decode(encoded.as_bytes()).unwrap(), project.snapfork("diff").bytes);
}

#[test]
fn reading_and_dry_runs_write_nothing_anywhere() {
    let fresh = Project::basic();
    untouched(&fresh.base, || {
        fresh.snapfork("snap --dry-run").says("Would save step 1: 3 files");
        fresh.snapfork("status").says("nothing is protected yet");
        fresh.snapfork("log").says("no steps yet");
        fresh.snapfork("--dry-run run -- rm a");
    });
    let project = with_a_session();
    project.sh("echo unsaved >a; echo k >.env; git commit -qam later");
    untouched(&project.base, || {
        for args in ["snap --name x", "run -- rm a", "name x 2", "restore 1 --git", "restore 1 --to ../then", "undo 3"]
        {
            project.snapfork(&format!("--dry-run {args}")).says("Would");
            project.json(&format!("--dry-run {args}"));
        }
        ["status", "log", "show", "diff 1"].iter().for_each(|args| drop(project.snapfork(args)));
    });
    assert_eq!(project.json("restore 1 --dry-run")["changes"], project.json("restore 1")["changes"]);
}

#[test]
fn a_reader_that_goes_away_is_no_error() {
    let project = Project::basic();
    project.write("long", "line\n".repeat(100_000));
    project.snap();
    for args in [&["show", "1"][..], &["show", "1:long"], &["log"], &["status", "--json"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = project.command(BINARY).args(args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((ended.status.code(), String::from_utf8_lossy(&ended.stderr).as_ref()), (Some(0), ""), "{args:?}");
    }
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let project = Project::basic();
    let session = project.session("\x1b[2Jid");
    session.prompt("\x1b]0;title\x07 \u{9b}2J");
    session.runs("touch '\x1b[2Jname' $'two\\nlines' '\u{202e}gpj.exe' '\u{9b}'");
    let runs = [
        "log",
        "show 2",
        "diff 1 2",
        "diff 1 --stat",
        "status",
        "show @:",
        "--json log",
        "--json show 2",
        "restore 1",
        "undo",
        "show '\x1b'",
    ];
    for args in runs {
        let Ran { stdout, stderr, .. } = project.try_snapfork(args);
        let is_hidden =
            |c: char| c.is_control() && !matches!(c, '\n' | '\t') || c == '\u{202e}' && !args.contains("json");
        assert!(!stdout.contains(is_hidden) && !stderr.contains(is_hidden), "{args}: {stdout:?} {stderr:?}");
    }
    project.snapfork("show 2").says(r"two\nlines").says(r"\u{1b}[2Jname");
}

#[test]
fn colour_is_for_terminals_unless_forced_or_refused() {
    let project = with_a_session();
    let is_coloured = |project: &Project| project.snapfork("log").stdout.contains('\x1b');
    let forced = project.with_env("CLICOLOR_FORCE", "1");
    assert_eq!([&project, &forced, &forced.with_env("NO_COLOR", "1")].map(is_coloured), [false, true, false]);
}
