use crate::support::{
    Project,
    agent::{denial, message},
};

/// What the user is told after an agent runs `script`.
#[track_caller]
fn alert(project: &Project, script: &str) -> String {
    let reply = project.agent_runs(script);
    assert_eq!(denial(&reply), None);
    message(&reply).to_owned()
}

#[test]
fn a_serious_deletion_gets_one_line_with_the_command_that_reverses_it() {
    let cases = [
        ("mkdir many; touch many/{1..12}", "rm -r many", "12 files"),
        ("echo KEY > .env", "git clean -fdxq", "the ignored .env"),
        (
            "git commit -q --allow-empty -m 1; git commit -q --allow-empty -m 2",
            "git reset -q --hard HEAD~2",
            "2 unpushed commits",
        ),
        (
            "git switch -qc topic; git commit -q --allow-empty -m 1; git switch -q main",
            "git branch -qD topic",
            "1 unpushed commit",
        ),
        ("git switch -q --detach; git commit -q --allow-empty -m 1", "git reset -q --hard HEAD^", "1 unpushed commit"),
        ("true", "rm -rf .git", "the repository"),
    ];
    for (setup, damage, lost) in cases {
        let project = Project::basic();
        project.sh(setup);
        let before = (project.tree(), project.git("log --all --format=%H%d"));
        assert_eq!(
            alert(&project, damage),
            format!("snapfork: step 2 deleted {lost}. `snapfork undo 2` brings that back.")
        );
        project.snapfork("undo 2");
        assert_eq!((project.tree(), project.git("log --all --format=%H%d")), before);
    }
}

#[test]
fn ordinary_work_gets_none() {
    let project = Project::basic();
    project.sh(
        "git init -q --bare ../remote; git remote add origin ../remote; mkdir node_modules; touch node_modules/{1..12}",
    );
    let scripts = [
        "rm b; git commit -qam 'remove b'",
        "git commit -q --amend -m 'Remove b'",
        "git branch merged",
        "git branch -qD merged",
        "git switch -qc side HEAD^; git commit -q --allow-empty -m side",
        "git rebase -q main",
        "git switch -q main",
        "git push -q origin main",
        "git reset -q --hard HEAD^",
        "rm -r node_modules",
    ];
    for script in scripts {
        assert_eq!(alert(&project, script), "", "{script}");
    }
}

#[test]
fn a_deletion_between_calls_is_told_at_the_next_hook() {
    let project = Project::basic();
    project.sh("touch .env scratch.db; snapfork snap; rm scratch.db");
    assert_eq!(message(&project.session("s").prompt("go")), "");
    project.sh("rm .env");
    assert!(message(&project.session("s").prompt("go on")).contains("`snapfork undo 3`"));
}
