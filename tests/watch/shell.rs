//! The shell hook, in a real interactive Bash.

use crate::support::{Project, Ran};

/// Types `lines` into a shell that has loaded the hook.
fn type_in(project: &Project, options: &str, lines: &str) -> Option<Ran> {
    if project.try_sh("((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404))").code != Some(0) {
        eprintln!("skipped: Bash is older than 4.4");
        return None;
    }
    let input = format!("eval \"$(snapfork shell-init bash {options})\"\n{lines}\nexit 0\n");
    // In a session of its own, so that it cannot take over the terminal that the tests run in.
    let mut bash = project.command("bash");
    // SAFETY: `setsid` is safe to call between fork and exec.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut bash, || Ok(rustix::process::setsid().map(drop)?)) };
    Some(Ran::of(bash.args(["--norc", "-i"]), input.as_bytes()).exits(0))
}

#[test]
fn a_persons_own_rm_can_be_undone() {
    let project = Project::basic();
    project.snap();
    // An editor's work, which no snapshot has seen.
    project.write("notes/draft", "an hour's work");
    let Some(_) = type_in(&project, "--protect", "ls\nrm -rf notes 'a'") else { return };
    assert_eq!(project.log()[0]["label"], "rm -rf notes 'a'");
    project.snapfork("undo");
    assert_eq!((project.read("notes/draft"), project.read("a")), ("an hour's work".into(), "v1\n".into()));
}

#[test]
fn a_command_that_leaves_the_project_is_still_its_step() {
    let project = Project::basic();
    project.snap();
    let Some(_) = type_in(&project, "--protect", "rm a; cd ..\ntrue") else { return };
    assert_eq!(project.log()[0]["label"], "rm a; cd ..");
}

#[test]
fn the_exit_status_of_a_command_survives_the_hook() {
    let project = Project::basic();
    project.snap();
    let Some(ran) = type_in(&project, "--protect", "(exit 7)\necho status=$?") else { return };
    ran.says("status=7");
}

#[test]
fn a_command_kept_out_of_the_history_is_kept_out_of_the_log() {
    let project = Project::basic();
    project.snap();
    let Some(_) = type_in(&project, "--protect", "HISTCONTROL=ignorespace\n echo hunter2 >a") else { return };
    assert_eq!(project.log()[0]["label"], "(a shell command)");
}

#[test]
fn it_is_opt_in_and_leaves_unprotected_projects_alone() {
    let project = Project::basic();
    let Some(_) = type_in(&project, "--protect", "rm a") else { return };
    assert!(!project.home().join(".local").exists());
    project.snap();
    type_in(&project, "", "rm b");
    assert_eq!(project.log().len(), 1);
}
