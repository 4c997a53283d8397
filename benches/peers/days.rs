//! Two months of heavy use, with a budget low enough to bind and only the maintenance that starts
//! by itself. A day passes in seconds, and no step waits for maintenance.

use std::{
    collections::HashMap,
    env, fs,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use walkdir::{DirEntry, WalkDir};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    disk::{SHADOW, shadow_size},
    lab::{Lab, Site},
    measure::{mb, row, table},
};

const BUDGET: u64 = 64 << 20;
const STEPS_A_DAY: u64 = 500;

/// Every file with its mode and bytes, as one digest.
fn digest(dir: &Path) -> u64 {
    let is_kept = |entry: &DirEntry| entry.file_name() != ".git" && entry.file_name() != "build";
    let files = WalkDir::new(dir).into_iter().filter_entry(is_kept).flatten().filter(|file| file.file_type().is_file());
    let of = |entry: DirEntry| {
        let mode = fs::metadata(entry.path()).unwrap().mode();
        let name = xxh3_64_with_seed(entry.relative_path().as_os_str().as_encoded_bytes(), mode.into());
        xxh3_64_with_seed(&fs::read(entry.path()).unwrap(), name)
    };
    files.map(of).fold(0, u64::wrapping_add)
}

/// The blocks of the files that have no other link, temporary ones included.
fn held(vault: &Path) -> u64 {
    let files = WalkDir::new(vault).into_iter().flatten().filter_map(|entry| fs::symlink_metadata(entry.path()).ok());
    files.filter(|file| file.is_file() && file.nlink() == 1).map(|file| file.blocks() * 512).sum()
}

/// The most that the vault has held. A thread keeps measuring until this is dropped, so that it
/// sees the middle of a repack too.
fn watch_peak(vault: &Path) -> Arc<AtomicU64> {
    let peak = Arc::new(AtomicU64::new(0));
    let (shared, vault) = (Arc::downgrade(&peak), vault.to_owned());
    std::thread::spawn(move || {
        while shared.upgrade().map(|peak| peak.fetch_max(held(&vault), Relaxed)).is_some() {
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    peak
}

/// What a step does besides its edit: builds, commits, rebases, forks, an ignored data file that
/// churns, and a weekly `git gc`.
fn work(site: &Site, rng: &mut fastrand::Rng, day: u64, step: u64) {
    let script = match step {
        _ if step % 50 == 10 => {
            let noise: Vec<_> = std::iter::repeat_with(|| rng.u8(..)).take(300_000).collect();
            return fs::write(site.root.join("cache.dat"), noise).unwrap();
        }
        _ if step % 100 == 20 => "rm -rf build; mkdir build; head -c 5000000 /dev/urandom >build/app",
        _ if step % 100 == 30 => "git add -A; git commit -qm work",
        440 => "git commit -qam work; git rebase -q --force-rebase HEAD~3",
        450 => "fork=$(snapfork fork w); echo $RANDOM >>$fork/notes; snapfork merge w --drop",
        499 if day.is_multiple_of(7) => "git gc -q",
        _ => return,
    };
    site.sh(script);
}

/// `BENCH_DAYS` shortens it.
pub fn heavy_use(lab: &Lab) {
    let days = env::var("BENCH_DAYS").map_or(60, |days| days.parse().unwrap());
    let mut site = lab.site("days");
    site.sh("git init -q; printf 'build\\n*.dat\\n' >.gitignore; mkdir -p src/{a,b,c} build; for f in src/{a,b,c}/{1..10}.c; do seq 50 >$f; done; git add -A; git commit -qm base");
    site.sh(&format!(
        "mkdir -p ~/.config/snapfork; printf '[retention]\\nbudget = {BUDGET}\\n' >~/.config/snapfork/config.toml"
    ));
    site.run("snapfork snap");
    // It leaves out the builds too, and keeps every step, having no way to thin.
    site.run("git init -q --bare ../shadow");
    let vault = std::path::PathBuf::from(site.sh("echo ~/.local/share/snapfork/vaults/*"));
    let (mut rng, mut digests, mut most) = (fastrand::Rng::with_seed(1), HashMap::new(), 0);
    let (files, peak) = (site.run("git ls-files *.c"), watch_peak(&vault));
    let (files, mut recent) = (files.lines().collect::<Vec<_>>(), Vec::new());
    for day in 0..days {
        let started = Instant::now();
        for step in 0..STEPS_A_DAY {
            site.set("SNAPFORK_CLOCK_OFFSET", (day * 86_400 + step * 60).to_string());
            if step % 25 == 0 {
                site.hook("UserPromptSubmit");
            }
            site.edit(files[rng.usize(..files.len())]);
            work(&site, &mut rng, day, step);
            site.hook("PostToolUse");
            let number: u64 = fs::read_to_string(vault.join("counter")).unwrap().trim().parse().unwrap();
            site.run(&format!("{SHADOW} add -Af -- . :!build"));
            site.run(&format!("{SHADOW} commit -qm step"));
            digests.insert(number, digest(&site.root));
            // The merge has taken a step of its own before the hook could.
            recent.extend((day + 2 >= days && step != 450).then_some(number));
        }
        let now = held(&vault);
        let today = peak.swap(0, Relaxed).max(now);
        most = most.max(today);
        eprintln!("day {}: {} at most, {} at its end, {:.1?}", day + 1, mb(today), mb(now), started.elapsed());
    }
    // The list of kept steps must hold still while they are checked.
    std::thread::sleep(Duration::from_secs(1));
    let maintenance = fs::File::open(vault.join("maintenance.lock")).unwrap();
    maintenance.lock().unwrap();
    most = most.max(peak.load(Relaxed));
    drop(peak);

    let (log, out) = (site.json("log"), site.root.with_file_name("out"));
    let kept: Vec<_> = log.as_array().unwrap().iter().filter(|step| step["kind"] == "tool").collect();
    let number = |step: &serde_json::Value| step["id"].as_u64().unwrap();
    for step in &kept {
        site.run(&format!("snapfork restore {} --to ../out", step["id"]));
        assert_eq!(Some(&digest(&out)), digests.get(&number(step)), "{step}");
        fs::remove_dir_all(&out).unwrap();
    }
    let is_kept = |step: &u64| kept.iter().any(|kept| number(kept) == *step);
    assert!(recent.iter().all(is_kept), "a step of the last two days was thinned");
    assert!(most <= BUDGET, "the vault held {}", mb(most));
    table(
        &format!("{days} days of {STEPS_A_DAY} steps"),
        &[
            "Budget",
            "Most held",
            "Held at the end",
            "Kept tool steps, all restored exactly",
            "Oldest of them",
            "Shadow Git repository, after gc",
        ],
    );
    let age = digests.keys().filter(|&&later| later >= number(kept[kept.len() - 1])).count() as u64 / STEPS_A_DAY;
    row(&[
        mb(BUDGET),
        mb(most),
        mb(held(&vault)),
        kept.len().to_string(),
        format!("{age} days"),
        mb(shadow_size(&site, true)),
    ]);
}
