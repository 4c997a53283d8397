//! What the machine takes for the parts of a job that no program can avoid.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::{
        fs::FileExt,
        net::{UnixListener, UnixStream},
    },
    path::Path,
};

use rayon::prelude::*;
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::{
    lab::{LARGE, Lab, MEDIUM, SMALL, Site},
    measure::{Contender, ms, race, race_table, row, table},
    peers::git_step,
};

/// Each file's directory and name.
fn files_of(site: &Site) -> Vec<(String, String)> {
    let split =
        |file: &str| file.rsplit_once('/').map_or((".".into(), file.into()), |(dir, name)| (dir.into(), name.into()));
    let mut files: Vec<_> = site.run("git ls-files").lines().map(split).collect();
    files.sort();
    files
}

/// Makes `count` new files durable in `dir`, with as few waits as there can be.
fn add_files(dir: &Path, count: usize) {
    let draft = |at: usize| dir.join(format!("draft-{at}"));
    let files: Vec<_> = (0..count).map(|at| File::create(draft(at)).unwrap()).collect();
    for mut file in &files {
        file.write_all(&[1; 4096]).unwrap();
        snapfork::base::platform::start_sync(file);
    }
    files.iter().for_each(|file| file.sync_all().unwrap());
    (0..count).for_each(|at| fs::rename(draft(at), dir.join(fastrand::u64(..).to_string())).unwrap());
    File::open(dir).unwrap().sync_all().unwrap();
}

pub fn all(lab: &Lab) {
    table("Floors", &["Work", "ms"]);
    let (site, other) = (lab.clone_of(&LARGE, "floor"), lab.clone_of(&SMALL, "other"));
    // With a peer's turn before each, as in the other suites, since that empties the processor's caches.
    let report = |job: &str, runs: usize, work: &dyn Fn()| {
        let contender = Contender::new("", || drop(git_step(&other)), work);
        row(&[job.into(), format!("{:.2}", race(runs, vec![contender]).ours.median())])
    };
    report("Starting `true`", 200, &|| drop(site.run("true")));
    report("Starting `snapfork hook claude` on an event that it ignores", 200, &|| site.hook("Notification"));

    let dir = site.root.with_file_name("home");
    let socket = std::env::temp_dir().join(format!("snapfork-floor-{}.sock", std::process::id()));
    let listener = UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || listener.incoming().flatten().try_for_each(|mut asker| asker.write_all(b"reply")));
    report("Asking a sleeping thread over a socket", 200, &|| {
        UnixStream::connect(&socket).unwrap().read_to_end(&mut Vec::new()).unwrap();
    });
    fs::remove_file(socket).unwrap();
    let (note, git_dir) = (dir.join("note"), File::open(site.root.join(".git")).unwrap());
    fs::write(&note, [1; 256]).unwrap();
    report("An unchanged step's calls: 2 locks, 8 small reads, 55 `stat`s of Git's state and a write", 200, &|| {
        (0..2).for_each(|_| File::open(&note).and_then(|file| file.lock()).unwrap());
        (0..8).for_each(|_| drop(fs::read(&note).unwrap()));
        for name in ["HEAD", "config", "index", "refs/heads", "MERGE_HEAD"].iter().cycle().take(55) {
            let _ = rustix::fs::statat(&git_dir, *name, AtFlags::empty());
        }
        File::options().write(true).open(&note).and_then(|file| file.write_all_at(&[2; 256], 0)).unwrap();
    });
    let tip = File::create(dir.join("ref")).unwrap();
    report("A step's syncs: a pack and its index, their directory, and the ref", 200, &|| {
        add_files(&dir, 2);
        tip.write_all_at(&[1; 41], 0).and_then(|()| tip.sync_data()).unwrap();
    });
    report("Publishing's syncs: an object, its directory and the ref", 200, &|| {
        add_files(&dir, 1);
        let draft = File::create(dir.join(fastrand::u64(..).to_string())).unwrap();
        draft.write_all_at(&[1; 41], 0).and_then(|()| draft.sync_all()).unwrap();
    });

    let files = files_of(&site);
    let stat_dir = |files: &[(String, String)]| {
        let dir = File::open(site.root.join(&files[0].0)).unwrap();
        files.iter().for_each(|(_, name)| assert!(rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()));
    };
    let stat_all = || files.par_chunk_by(|a, b| a.0 == b.0).for_each(stat_dir);
    let time = race(20, vec![Contender::new("", || {}, stat_all)]).ours.median();
    row(&[format!("`stat` on {} files, on all cores", files.len()), ms(time)]);
    bare_copy(lab);
}

/// A cold fork with nothing but its files: no snapshot, no index, no times and no process to start.
fn bare_copy(lab: &Lab) {
    race_table("The floor of a cold fork");
    let site = lab.clone_of(&MEDIUM, "copy");
    let files = files_of(&site);
    let copy_all = || {
        let copy = site.root.with_file_name(format!("copy-{}", fastrand::u32(..)));
        fs::create_dir(&copy).unwrap();
        files.par_chunk_by(|a, b| a.0 == b.0).for_each(|files| {
            fs::create_dir_all(copy.join(&files[0].0)).unwrap();
            let [from, to] = [&site.root, &copy].map(|root| File::open(root.join(&files[0].0)).unwrap());
            for (_, name) in files {
                let Ok(input) = rustix::fs::openat(&from, name, OFlags::NOFOLLOW, Mode::empty()) else { continue };
                let output = rustix::fs::openat(&to, name, OFlags::WRONLY | OFlags::CREATE, Mode::RWXU).unwrap();
                let input = File::from(input);
                snapfork::base::platform::copy_bytes(&input, &output.into(), input.metadata().unwrap().len()).unwrap();
            }
        });
    };
    let settle = || drop(site.run("sync"));
    let add = || site.run(&format!("git -c checkout.workers=2 worktree add -q ../git-{}", fastrand::u32(..)));
    race(10, vec![Contender::new("", settle, copy_all), Contender::new("Git", settle, add)])
        .report(&format!("Only copying {} files, on all cores", files.len()));
}
