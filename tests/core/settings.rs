//! The project's file over the user's, and what a project's file may not do.

use crate::support::{Project, agent::message};

#[test]
fn patterns_exclude_include_and_hide() {
    let project = Project::basic();
    project.write(".snapfork.toml", "[capture]\nexclude = ['tmp/']\ninclude = ['node_modules']\nprivate = ['*.note']");
    ["tmp/x", "node_modules/m", "my.note"].iter().for_each(|path| project.write(path, "x"));
    assert_eq!(project.skipped(), ["tmp"]);
    assert_eq!([project.shown("1:node_modules/m"), project.shown("1:my.note")], ["x", "x"]);
    assert_eq!(project.published(), ".gitignore .snapfork.toml a b");
}

#[test]
fn an_included_path_has_no_limit() {
    let project = Project::basic();
    project.configure(
        "[capture]\nmax_file_size = 100\nmax_dir_files = 2\ninclude = ['big', 'many', 'a']\nexclude = ['a']",
    );
    project.sh("seq 100 >big; mkdir many; touch many/{1..5}");
    assert_eq!(project.skipped(), ["a"]);
}

#[test]
fn the_projects_limit_replaces_the_users_and_applies_at_once() {
    let project = Project::basic();
    project.configure("[capture]\nmax_file_size = 100");
    project.write("u", "x".repeat(200));
    assert_eq!(project.skipped(), ["u"]);
    project.agent_runs("printf '[capture]\\nmax_file_size = 300' >.snapfork.toml");
    assert_eq!(project.shown("@:u").len(), 200);
}

#[test]
fn a_project_cannot_publish_or_save_what_the_user_keeps_out() {
    let project = Project::basic();
    project.configure("[capture]\nprivate = ['*.note', '!open.note']\nexclude = ['never']");
    let settings = r#"capture = { private = ["!*.note", "x\n!*.pem"], exclude = ["!never"], include = ["*"] }"#;
    project.write(".snapfork.toml", settings);
    ["my.note", "open.note", "key.pem", "never"].iter().for_each(|path| project.write(path, "x"));
    assert_eq!(project.skipped(), ["never"]);
    assert_eq!(project.published(), ".gitignore .snapfork.toml a b open.note");
}

#[test]
fn a_project_cannot_shorten_retention_turn_publishing_on_or_move_forks() {
    let project = Project::basic();
    project.configure("publish = false");
    project.write(
        ".snapfork.toml",
        "publish = true\nfork.dir = '../theirs'\n[retention]\nevery_step = '1s'\nprompts = '1s'\nbudget = 1",
    );
    project.sh("for i in 1 2 3; do echo $i >a; snapfork snap; done; SNAPFORK_CLOCK_OFFSET=3600 snapfork gc");
    assert_eq!(project.log().len(), 3);
    assert!(!project.exists(".git/SNAPFORK_HEAD"));
    assert_eq!(project.fork("f").root, project.base.join("app.forks/f"));
}

#[test]
fn hooks_can_be_turned_off_for_a_project() {
    let project = Project::basic();
    project.write(".snapfork.toml", "enabled = false");
    assert!(project.agent_runs("echo v2 >a").is_null());
    assert!(!project.home().join(".local/share/snapfork/vaults").exists());
    project.snapfork("status").says("turned off here");
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let project = Project::basic();
    project.write(".snapfork.toml", "\u{feff}# mine\r\n[capture]\r\nexclude = [ \"a\", ]\r\n\r\n");
    assert_eq!(project.skipped(), ["a"]);
}

#[test]
fn a_broken_file_is_named_with_its_line_and_nothing_changes() {
    let project = Project::basic();
    project.sh("snapfork snap; echo v2 >a");
    let mistakes = [
        ("\n[capture", "line 2"),
        ("\n\npublsh = false", "line 3: unknown field `publsh`"),
        ("[capture]\nmax_file_size = 'big'", "line 2"),
        ("[retention]\nprompts = 30", "line 2"),
        ("[retention]\nprompts = '-1d'", "expected a duration"),
    ];
    for (text, why) in mistakes {
        project.write(".snapfork.toml", text);
        project.try_snapfork("restore 1").exits(1).says(".snapfork.toml").says(why).says("Nothing was changed");
    }
    let reply = project.session("s").prompt("hello");
    assert!(message(&reply).contains("not protected") && message(&reply).contains(".snapfork.toml"), "{reply}");
    project.sh("rm .snapfork.toml");
    assert_eq!((project.read("a").as_str(), project.log().len()), ("v2\n", 1));
}

#[test]
fn the_xdg_variables_move_the_vault_and_the_settings() {
    let project = Project::basic();
    let project = project
        .with_env("XDG_DATA_HOME", project.base.join("data"))
        .with_env("XDG_CONFIG_HOME", project.base.join("etc"));
    project.write("../etc/snapfork/config.toml", "capture.exclude = ['a']");
    assert_eq!(project.skipped(), ["a"]);
    assert!(project.exists("../data/snapfork/vaults"));
    project.with_env("SNAPFORK_HOME", "relative").try_snapfork("snap").exits(1).says("not an absolute path");
}

#[test]
fn the_example_in_the_manual_is_valid() {
    let project = Project::basic();
    project
        .configure(include_str!("../../docs/settings.md").split("```").nth(1).unwrap().strip_prefix("toml").unwrap());
    project.write("film.mp4", "x");
    assert_eq!(project.skipped(), ["film.mp4"]);
}
