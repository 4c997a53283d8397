//! Erasing a secret, forgetting a project, and keeping credentials out of the log in the first place.

use crate::support::{Project, noise, tree};

/// Asserts that the vault has `text` neither in an object nor in any other file.
#[track_caller]
fn assert_vault_lacks(project: &Project, text: &str) {
    assert!(!project.objects_have(&project.vault(), text));
    assert_eq!(project.try_sh(&format!("grep -rl {text} ~/.local")).stdout, "");
}

#[test]
fn a_published_secret_leaves_every_step_and_the_hidden_ref() {
    let project = Project::basic();
    project.snap();
    for version in 1..=3 {
        project.write("conf/notes.txt", format!("hunter2 {version}"));
        project.sh(&format!("echo {version} >a; echo kept >conf/other"));
        project.snap();
    }
    project.sh("rm conf/notes.txt");
    project.snap();
    assert!(project.objects_have(&project.path(".git"), "hunter2"));

    project.snapfork("purge conf/notes.txt").says("3 versions").says("git gc --prune=now");
    assert_vault_lacks(&project, "hunter2");
    project.try_snapfork("show 3:conf/notes.txt").exits(1).says("purged");
    assert_eq!(project.snapfork("show 3:a").stdout + &project.snapfork("show 3:conf/other").stdout, "2\nkept\n");
    assert_eq!(project.git("log -g --format=%s SNAPFORK_HEAD"), "5\n1");
    project.git("gc -q --prune=now");
    assert!(!project.objects_have(&project.path(".git"), "hunter2"));
    project.fsck();
    assert_eq!(project.kept(), [1, 2, 3, 4, 5]);
}

#[test]
fn a_private_directory_a_staged_copy_chunks_and_a_forks_steps_are_all_erased() {
    let project = Project::basic();
    project.write("keys/big.db", [b"hunter2".as_slice(), &noise(1, 2_000_000)].concat());
    project.sh("echo hunter2 >keys/staged; git add keys/staged");
    let fork = project.fork("w");
    fork.agent_runs("echo work >a");
    for worktree in [&project, &fork] {
        worktree.sh("git rm -qrf --cached keys; rm -r keys");
        worktree.snap();
    }
    project.git("gc -q --prune=now");
    project.snapfork("purge keys");
    project.git("gc -q --prune=now");
    project.snapfork("gc");
    assert_vault_lacks(&project, "hunter2");
    assert!(project.held() < 500_000);
    project.snapfork("merge w");
    assert_eq!(project.read("a"), "work\n");
    project.fsck();
}

#[test]
fn restoring_a_purged_step_leaves_todays_file_and_it_is_never_published_again() {
    let project = Project::basic();
    project.write("notes.txt", "hunter2");
    project.snap();
    project.snapfork("purge notes.txt").says("still on disk");
    project.sh("echo harmless >notes.txt; echo v2 >a");
    project.snapfork("restore 1");
    assert_eq!((project.read("notes.txt"), project.read("a")), ("harmless\n".into(), "v1\n".into()));
    assert_eq!(project.git("ls-tree --name-only SNAPFORK_HEAD"), ".gitignore\na\nb");
}

#[test]
fn it_says_when_a_commit_keeps_the_bytes() {
    let project = Project::with_files(&[("token", "hunter2")]);
    project.snap();
    project.snapfork("purge token").says("a commit or another path has the same bytes");
    assert_eq!(project.git("status --porcelain"), "");
    project.fsck();
}

#[test]
fn a_dry_run_or_an_unknown_path_erases_nothing() {
    let project = Project::basic();
    project.write(".env", "hunter2");
    project.snap();
    let before = tree::read(&project.vault().join("objects"));
    assert_eq!(project.json("purge .env --dry-run")["steps"], serde_json::json!([1]));
    project.snapfork("purge --project --dry-run");
    project.try_snapfork("purge .").exits(1).says("--project");
    tree::assert_same(&tree::read(&project.vault().join("objects")), &before);
    project.try_snapfork("purge nothing").exits(1).says("no step holds nothing");
    project.assert_restores(1, &project.tree());
}

#[test]
fn forgetting_a_project_leaves_its_files_and_no_trace() {
    let project = Project::basic();
    project.write(".env", "hunter2");
    let (fork, before) = (project.fork("w"), project.tree());
    project.snapfork("purge --project");
    assert_eq!(project.sh("find ~/.local/share/snapfork/vaults ~/.local/share/snapfork/paths -mindepth 1; find .git -iname 'snapfork*' -type f"), "");
    tree::assert_same(&project.tree(), &before);
    assert_eq!(fork.git("status --porcelain"), "");
    assert_eq!(project.snap(), 1);
}

#[test]
fn evident_credentials_are_masked_in_commands_and_prompts() {
    let project = Project::basic();
    let (session, secret) = (project.session("s"), "s3cr3tvalue0123456789abc");
    let forms = [
        ("API_KEY=# make", "API_KEY=*** make"),
        ("export DB_PASSWORD='# and more'; make", "export DB_PASSWORD=***; make"),
        ("curl -H 'Authorization: Bearer #' localhost", "curl -H 'Authorization: Bearer ***' localhost"),
        ("curl -u me:# localhost", "curl -u me:*** localhost"),
        ("psql postgres://me:#@localhost/db", "psql postgres://me:***@localhost/db"),
        ("mysql -u root -p# db", "mysql -u root -p*** db"),
        ("tool --token # go", "tool --token *** go"),
        ("tool ghp_# sk-ant-#", "tool *** ***"),
        ("tool '{\"password\": \"#\"}'", "tool '{\"password\": ***}'"),
        (
            "mkdir -p tokens/keys; git commit -m 'pass the key on'",
            "mkdir -p tokens/keys; git commit -m 'pass the key on'",
        ),
    ];
    for (at, (form, masked)) in forms.into_iter().enumerate() {
        let text = form.replace('#', secret);
        session.prompt(&text);
        project.write("a", at.to_string());
        session.after(&crate::support::agent::bash(&text));
        let step = &project.log()[0];
        assert_eq!((&step["label"], &step["prompt"]), (&format!("Bash: {masked}").into(), &masked.into()));
    }
    assert_vault_lacks(&project, secret);
}

#[test]
fn long_commands_and_prompts_are_cut_short() {
    let project = Project::basic();
    let session = project.session("s");
    session.prompt(&"é".repeat(100_000));
    session.runs(&format!("echo {} >a", "x".repeat(100_000)));
    let step = &project.log()[0];
    for field in ["label", "prompt"] {
        let text = step[field].as_str().unwrap();
        assert!(text.chars().count() == 401 && text.ends_with('…'), "{text}");
    }
}

#[test]
fn a_secret_leaves_the_steps_of_an_enclosing_folder_too() {
    let folder = Project::folder();
    folder.write("inner/.env", "hunter2");
    folder.sh("git init -q inner; snapfork snap; cd inner; snapfork snap; rm .env");
    folder.at("inner").snapfork("purge .env").says("of the enclosing");
    folder.try_snapfork("show 1:inner/.env").exits(1).says("purged");
    folder.at("inner").try_snapfork("show 1:.env").exits(1).says("purged");
}

/// A secret in a pack that is otherwise all needed, which gc therefore leaves alone.
fn with_a_packed_secret() -> Project {
    let project = Project::basic();
    project.write("data.db", noise(1, 900_000));
    project.snap();
    project.write(".env", "hunter2");
    ["rm .env", "echo 1 >a", "echo 2 >a"].into_iter().for_each(|script| drop(project.agent_runs(script)));
    project.snapfork("gc");
    project
}

#[test]
fn a_secret_whose_step_was_thinned_leaves_the_packs_too() {
    let project = with_a_packed_secret().later(72);
    project.snapfork("gc");
    assert!(project.objects_have(&project.vault(), "hunter2"));
    project.try_snapfork("purge .env").says("no step holds");
    assert_vault_lacks(&project, "hunter2");
}

#[test]
fn a_purge_that_is_killed_is_finished_by_another_or_by_gc() {
    for next in ["purge .env", "gc"] {
        let project = with_a_packed_secret();
        assert_ne!(project.try_with_git("kill -9 $PPID", "snapfork purge .env").code, Some(0));
        assert!(project.objects_have(&project.vault(), "hunter2"));
        project.try_snapfork(next);
        assert_vault_lacks(&project, "hunter2");
    }
}
