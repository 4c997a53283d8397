//! SIGKILL at random moments, in a tree large enough for the work to be shared between threads.

use std::{process::Stdio, time::Instant};

use crate::support::{BINARY, Project, noise, tree};

#[test]
fn snapshots_restores_and_forks() {
    let (project, mut random) = (Project::basic(), fastrand::Rng::with_seed(3));
    let fill = |version: u64| {
        for n in 0..120 {
            project.write(format!("d{}/f{n}", n % 7), noise(version * 1000 + n, 600));
        }
    };
    fill(0);
    let started = Instant::now();
    let (first, step) = (project.tree(), project.snap());
    let typical = started.elapsed();
    let restore = format!("restore {step}");

    for round in 1..=24 {
        fill(round);
        let work = project.tree();
        let args = ["snap", &restore, "fork"][round as usize % 3];
        let mut command = project.command(BINARY);
        let mut child = command.args(args.split(' ')).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(typical.mul_f64(random.f64() * 1.5));
        child.kill().unwrap();
        child.wait().unwrap();

        project.snap();
        if project.log()[0]["kind"] == "restore" {
            project.snapfork("undo");
        }
        tree::assert_same(&project.tree(), &work);
        project.snapfork(&restore);
        tree::assert_same(&project.tree(), &first);
        project.snapfork("undo");
        tree::assert_same(&project.tree(), &work);
    }
    project.snapfork("doctor");
    project.fsck();
}
