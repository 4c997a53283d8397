use serde_json::json;

use crate::{
    set_task,
    support::{
        Project,
        agent::{Session, bash, context},
    },
};

#[track_caller]
fn start(session: &Session, how: &str) -> String {
    context(&session.send(&format!("SessionStart.{how}"), &json!({}))).to_owned()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[test]
fn it_tells_where_the_work_stands_and_records_nothing() {
    let project = Project::with_files(&[("a", "1"), ("tasks/current-task.md", "\u{feff}# Now\r\nport the lexer\r\n")]);
    project.snapfork("brief").says("Branch: main").says("Working tree: clean");
    project.snapfork("task set --goal 'new parser'");
    project.snapfork("snap -m 'lexer is done'");
    project.snapfork("verify -- true");
    let (brief, root) = (project.snapfork("brief").stdout, project.root.to_str().unwrap());
    assert_has(
        &brief,
        &[root, "Goal: new parser", "(step 2): lexer is done", "`true` passed on step 2", "still applies"],
    );
    assert_has(&brief, &["> # Now\n> port the lexer\n", &project.sh("date +%F")]);

    let log = project.log();
    project.sh("echo 2 > a; echo key > id_rsa");
    project.snapfork("brief").says("1 modified, 1 new, 0 deleted (a, id_rsa)").says("no longer applies");
    assert_eq!(project.log(), log);
}

#[test]
fn every_kind_of_session_start_gets_it() {
    let project = Project::basic();
    set_task(&project, &["a"], "make check");
    for how in ["startup", "resume", "clear", "compact"] {
        assert_has(&start(&project.session("s"), how), &["it is broken", "make check", "Allowed files: a"]);
    }
    assert_has(&start(&project.session("child"), "fork-resume"), &["Where this work stands", "(fork "]);
    project.configure("[brief]\nenabled = false");
    assert_eq!(start(&project.session("t"), "startup"), "");
}

#[test]
fn on_resume_it_tells_what_changed_and_by_whom() {
    let project = Project::basic();
    let session = project.session("first-session");
    start(&session, "startup");
    session.runs("echo mine > own");
    session.send("SessionEnd.exit", &json!({}));
    assert_has(&start(&session, "resume"), &["Nothing has changed"]);
    session.send("SessionEnd.exit", &json!({}));

    project.session("other-session").runs("git switch -qc topic; echo v2 > a; git commit -qam 'Change a'");
    project.sh("rm b");
    let brief = start(&session, "resume");
    assert_has(&brief, &["Files: 1 modified, 0 new, 1 deleted (a, b)", "was main, is topic", "Change a (Test)"]);
    assert_has(&brief, &["By: session other-se, the user"]);
}

#[test]
fn on_resume_it_tells_of_a_call_that_never_finished() {
    let project = Project::basic();
    let session = project.session("s");
    start(&session, "startup");
    session.before(&bash("./migrate --all"));
    project.write("a", "half done");
    assert_has(&start(&session, "resume"), &["never finished, so check what it did: Bash: ./migrate --all"]);
    session.prompt("go on");
    assert!(!start(&session, "resume").contains("never finished"));
}

#[test]
fn however_much_there_is_to_say_every_part_fits_the_clients_limit() {
    let project = Project::basic();
    let (session, long) = (project.session("s"), "🦀".repeat(3000));
    start(&session, "startup");
    session.before(&bash(&format!("./{long}")));
    let many = vec![&long; 20];
    let handoff = json!({"symptom": long, "evidence": many, "risks": many, "allowed_files": many, "acceptance": {"commands": many}});
    project.write("../h.json", handoff.to_string());
    project.snapfork(&format!("task set ../h.json --goal {long}"));
    project.write("ledger/current.md", format!("{long}\n").repeat(100));
    (0..40).for_each(|n| project.write(format!("{n}{}", "🦀".repeat(60)), ""));
    (0..6).for_each(|_| _ = project.snapfork(&format!("snap -m {long}")));
    project.try_snapfork(&format!("verify -- true {long}"));

    let brief = start(&session, "resume");
    assert!(brief.len() < 7000, "{}", brief.len());
    assert_has(
        &brief,
        &[
            "Last verification",
            "still applies",
            "never finished",
            "Allowed files",
            "Risks",
            "Latest notes",
            "ledger/current.md",
        ],
    );
}

#[test]
fn the_state_file_is_never_read_through_a_link_out_of_the_project_or_from_a_secret() {
    let project = Project::basic();
    project.sh("mkdir ../away; echo PRIVATE | tee ../away/current.md > .env; echo 'the plan' > PLAN.md; mkdir tasks");
    let outside = project.base.join("away/current.md");
    let scripts = [
        "ln -s ../../away/current.md tasks/current-task.md".to_owned(),
        "ln -s ../away ledger".into(),
        "ln -sf ../.env tasks/current-task.md".into(),
        "rm tasks/current-task.md; mkfifo tasks/current-task.md".into(),
        r#"printf '[brief]\nstate_file = "../away/current.md"' > .snapfork.toml"#.into(),
        format!(r#"printf '[brief]\nstate_file = {outside:?}' > .snapfork.toml"#),
        r#"printf '[brief]\nstate_file = ".git/config"' > .snapfork.toml"#.into(),
    ];
    for script in scripts {
        project.sh(&script);
        assert!(!project.snapfork("brief").stdout.contains("The start of"), "{script}");
    }
    project.write(".snapfork.toml", "[brief]\nstate_file = \"PLAN.md\"");
    project.snapfork("brief").says("> the plan");
}

#[test]
fn sessions_are_marked_with_their_titles_and_are_no_steps_to_undo() {
    let project = Project::basic();
    let session = project.session("abcdef123456");
    session.send("SessionStart.startup", &json!({"session_title": "Parser work"}));
    project.snapfork("task set --goal 'new parser'");
    project.snapfork("snap -m 'about to begin'");
    session.runs("echo v2 > a");
    project.snapfork("verify -- true");
    session.send("SessionEnd.exit", &json!({}));

    assert_eq!(project.log().len(), 3);
    project.snapfork("log").says("Parser work");
    let ledger = project.snapfork("log --notes").stdout;
    assert_has(&ledger, &[&format!("\n## {}\n", project.sh("date +%F"))]);
    let entries: Vec<_> =
        ledger.lines().filter_map(|line| line.strip_prefix("- ")?.split_once(' ')).map(|(_, entry)| entry).collect();
    let expected = [
        "Session abcdef12 \"Parser work\" started (new)",
        "Goal: new parser",
        "Note (step 2): about to begin",
        "Verification passed on step 3: `true`",
        "Session abcdef12 \"Parser work\" ended",
    ];
    assert_eq!(entries, expected);
    project.snapfork("undo");
    assert_eq!(project.read("a"), "v1\n");
}
