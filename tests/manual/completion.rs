//! The completion function, called in Bash as Readline calls it. `tests/terminal` presses Tab.

use crate::support::Project;

/// What Bash offers at the end of `snapfork WORDS`.
#[track_caller]
fn offers(project: &Project, words: &str) -> String {
    project.sh(&format!(
        r#"eval "$(snapfork shell-init bash)"; eval "$(snapfork completions bash)"; set +e
        COMP_WORDS=(snapfork {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        read -r _ registered < <(complete -p snapfork | grep -o -e '-F [^ ]*')
        $registered snapfork "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
        echo "${{COMPREPLY[*]}}""#
    ))
}

#[test]
fn bash_completes_commands_steps_names_forks_and_sessions() {
    let project = Project::basic();
    project.snapfork("snap --name before");
    project.session("abc123").runs("echo v2 > a");
    project.snapfork("verify -- true");
    project.fork("otter");
    let revs = "2 1 before @ green";
    let cases = [
        ("res", "restore"),
        ("backg", ""),
        ("restore --ig", "--ignored"),
        ("task cl", "clear"),
        ("restore ''", revs),
        ("--json undo --dry-run ''", revs),
        ("diff 1 b", "before"),
        ("show g", "green"),
        ("fork new --at ''", revs),
        ("fork --at = b", "before"),
        ("name --remove ''", "before"),
        ("merge ''", "otter"),
        ("cd o", "otter"),
        ("drop other o", "otter"),
        ("diff --fork ''", "otter"),
        ("undo --session ''", "abc123"),
        // Left to Bash, which offers files.
        ("restore 1 b", ""),
    ];
    for (words, expected) in cases {
        assert_eq!(offers(&project, words), expected, "{words}");
    }
    assert_eq!(offers(&project.at("../home"), "-C ../app merge ''"), "otter");
    assert_eq!(offers(&project.at("../home"), "merge ''"), "");
}

#[test]
fn a_name_stays_text() {
    let project = Project::basic();
    project.snapfork("snap --name 'x $(touch ran) *'");
    assert_eq!(offers(&project, "restore x"), r"x\ \$\(touch\ ran\)\ \*");
    assert!(!project.exists("ran"));
}
