//! Private files, prompts and command lines are in the vault and never in the project's repository.

use std::os::unix::fs::PermissionsExt;

use crate::support::Project;

#[test]
fn ignored_large_secret_and_nested_files_are_saved_and_not_published() {
    let project = Project::basic();
    let private = [".env", "x.db", ".env.local", "d/server.pem", "id_rsa", "D/KEY.PEM", ".aws/config", "sub/f"];
    project.git("init -q sub");
    private.iter().for_each(|path| project.write(path, "hush"));
    project.write("large", "hush".repeat(600_000));
    project.sh("echo public >u; snapfork snap");
    assert_eq!(project.published(), ".gitignore a b u");
    assert!(!project.repository_has("hush"));
    private.iter().for_each(|path| assert_eq!(project.shown(&format!("1:{path}")), "hush"));
    assert_eq!(project.shown("1:large").len(), 2_400_000);
    assert_eq!(project.home().join(".local/share/snapfork").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_filtered_file_is_published_as_the_index_has_it() {
    let project = Project::basic();
    project.sh("git config filter.c.clean 'tr a-z n-za-m'; echo '*.c filter=c' >.gitattributes
        echo hush >s.c; git add -A; git commit -qm filter; snapfork snap; echo hush more >s.c; echo hush >new.c; snapfork snap");
    assert_eq!(project.git("cat-file blob SNAPFORK_HEAD:s.c"), "uhfu");
    assert_eq!(project.shown("2:s.c"), "hush more\n");
    assert!(!project.repository_has("hush"));
}

#[test]
fn a_path_once_private_stays_so_until_git_tracks_it() {
    let project = Project::basic();
    project.sh(
        "echo data/ >>.gitignore; mkdir data; echo hush >data/f; echo hush >x.db; git init -q sub; echo hush >sub/f",
    );
    project.sh("snapfork snap; rm -rf .gitignore sub/.git; snapfork snap; echo hush >data/new; snapfork snap");
    project
        .sh("mv x.db ..; snapfork snap; mv ../x.db .; find ~/.local/share/snapfork -name cache -delete; snapfork snap");
    assert_eq!(project.published(), "a b");
    assert!(!project.repository_has("hush"));
    project.sh("git add x.db; snapfork snap");
    assert_eq!(project.published(), "a b x.db");
}

#[test]
fn a_restore_to_before_the_ignore_rule_exposes_nothing() {
    let project = Project::basic();
    project.sh("snapfork snap; echo local.ini >>.gitignore; echo hush >local.ini; snapfork restore 1; snapfork snap");
    assert_eq!(project.read("local.ini"), "hush\n");
    assert!(!project.repository_has("hush"));
}

#[test]
fn prompts_commands_notes_and_names_stay_out_of_the_repository() {
    let project = Project::basic();
    let session = project.session("hush-session");
    session.prompt("hush prompt");
    session.runs("echo v2 >a # hush");
    project.sh("snapfork run -- sh -c 'echo v3 >a # hush'; snapfork snap -m hush --name hush");
    assert_eq!(project.git("log -g --format=%s SNAPFORK_HEAD"), "4\n3\n2\n1");
    assert!(!project.repository_has("hush"));
}

#[test]
fn evident_credentials_are_masked_in_the_log() {
    let project = Project::basic();
    project.agent_runs("API_TOKEN=hush1234 touch c # https://me:hush@example.invalid");
    assert_eq!(project.log()[0]["label"], "Bash: API_TOKEN=*** touch c # https://me:***@example.invalid");
}

#[test]
fn a_filtered_file_stays_private_when_the_attributes_file_is_deleted() {
    let project = Project::basic();
    project.sh("git config filter.c.clean 'tr a-z n-za-m'; echo '*.c filter=c' >.gitattributes
        echo hush >s.c; git add -A; git commit -qm filter; snapfork snap; rm .gitattributes; snapfork snap");
    assert!(!project.repository_has("hush"));
}
