//! A command that only reads takes no lock, so gc can rewrite the timeline that it has open.

use std::{fs, process::Stdio};

use crate::support::Project;

/// Runs `args`, with a gc after it has opened the timeline and before it reads any record.
fn across_a_gc(project: &Project, args: &str) -> (bool, String) {
    // It reads this just then, and waits if it is a pipe.
    let (read, pipe) = (project.vault().join("timelines/main/activity.json"), project.base.join("pipe"));
    project.sh(&format!("mkfifo ../pipe; ln -f ../pipe '{}'", read.display()));
    let mut command = project.command(crate::support::BINARY);
    let reader = command.args(args.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let held = fs::File::options().write(true).open(pipe).unwrap();
    fs::remove_file(read).unwrap();
    project.later(100 * 24).snapfork("gc");
    drop(held);
    let output = reader.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn three_steps() -> Project {
    let project = Project::basic();
    for version in ["one", "two", "three"] {
        project.write("a", version);
        project.snap();
    }
    project
}

#[test]
fn a_step_that_gc_keeps_can_still_be_read() {
    assert_eq!(across_a_gc(&three_steps(), "show 3:a"), (true, "three".into()));
}

#[test]
fn a_step_that_gc_thins_is_said_to_be_thinned() {
    let (is_shown, said) = across_a_gc(&three_steps(), "show 2:a");
    assert!(!is_shown && said.contains("step 2 has just been thinned"), "{said}");
}
