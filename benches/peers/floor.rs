//! What the machine takes for the parts of a job that no program can avoid.

use std::{
    fs::{self, File},
    io::Write,
};

use rayon::prelude::*;
use rustix::fs::AtFlags;

use crate::{
    lab::{LARGE, Lab},
    measure::{Contender, ms, race, row, table},
};

pub fn all(lab: &Lab) {
    table("Floors", &["Work", "ms"]);
    let site = lab.clone_of(&LARGE, "floor");
    let report = |job: &str, runs: usize, work: &dyn Fn()| {
        row(&[job.into(), ms(race(runs, vec![Contender::new("", || {}, work)]).ours.median())])
    };
    report("Starting `true`", 200, &|| drop(site.run("true")));
    report("Starting `snapfork hook claude` on an event that it ignores", 200, &|| site.hook("Notification"));

    let dir = site.root.with_file_name("home");
    let save = || {
        let name = dir.join(fastrand::u64(..).to_string());
        let mut file = File::create(dir.join("draft")).unwrap();
        file.write_all(&[1; 4096]).and_then(|()| file.sync_all()).unwrap();
        fs::rename(dir.join("draft"), name).and_then(|()| File::open(&dir)?.sync_all()).unwrap();
    };
    report("Writing, syncing and renaming three small files in order", 200, &|| (0..3).for_each(|_| save()));

    let files = site.run("git ls-files");
    let files: Vec<_> = files.lines().map(|file| file.rsplit_once('/').unwrap_or((".", file))).collect();
    let stat_dir = |files: &[(&str, &str)]| {
        let dir = File::open(site.root.join(files[0].0)).unwrap();
        files.iter().for_each(|(_, name)| assert!(rustix::fs::statat(&dir, *name, AtFlags::SYMLINK_NOFOLLOW).is_ok()));
    };
    let stat_all = || files.par_chunk_by(|a, b| a.0 == b.0).for_each(stat_dir);
    report(&format!("`stat` on {} files, on all cores", files.len()), 20, &stat_all);
}
