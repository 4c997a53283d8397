//! Disk use, beside a shadow Git repository that does the same work.

use std::{collections::HashMap, fs};

use crate::{
    lab::{Lab, MEDIUM, SMALL, Site},
    measure::{mb, row, table},
};

const SHADOW: &str = "git --git-dir=../shadow --work-tree=.";

fn held(site: &Site) -> u64 {
    site.json("status")["disk"]["total"].as_u64().unwrap()
}

fn shadow_step(site: &Site) {
    site.sh(&format!("[ -d ../shadow ] || git init -q --bare ../shadow; {SHADOW} add -Af; {SHADOW} commit -qm step"));
}

fn shadow_size(site: &Site, collect: bool) -> u64 {
    let gc = if collect { "git --git-dir=../shadow gc -q --prune=now;" } else { "" };
    site.sh(&format!("{gc} du -sB1 ../shadow | cut -f1")).parse().unwrap()
}

pub fn all(lab: &Lab) {
    table("Disk", &["Work", "snapfork", "Shadow Git repository"]);
    if lab.has("sqlite3") {
        database(lab);
    }
    small_steps(lab);
    repacks(lab);
    sixty_days(lab);
}

fn database(lab: &Lab) {
    let site = lab.empty("database");
    site.sh("echo '*.db' >.gitignore; sqlite3 app.db 'create table t(v); with recursive n(i) as (select 1 union all select i + 1 from n where i < 40000) insert into t select randomblob(1000) from n'");
    for change in 0..=40 {
        site.run(&format!("sqlite3 app.db 'update t set v = randomblob(1000) where rowid = {}'", change * 997));
        site.run("snapfork snap");
        shadow_step(&site);
    }
    let size = fs::metadata(site.root.join("app.db")).unwrap().len();
    let times = |bytes: u64| format!("{} ({:.2}x)", mb(bytes), bytes as f64 / size as f64);
    row(&[
        format!("40 one-row changes to a SQLite database of {}, with no gc", mb(size)),
        times(held(&site)),
        times(shadow_size(&site, false)),
    ]);
}

fn small_steps(lab: &Lab) {
    let site = lab.clone_of(&SMALL, "steps");
    site.warm_up();
    shadow_step(&site);
    site.run("snapfork gc");
    let (files, before) = (site.run("git ls-files *.c"), [held(&site), shadow_size(&site, true)]);
    for file in files.lines().cycle().take(1000) {
        site.edit(file);
        site.hook("PostToolUse");
        shadow_step(&site);
    }
    site.run("snapfork gc");
    let each = |now: u64, before: u64| format!("{} bytes a step", (now - before) / 1000);
    row(&[
        "1,000 one-line steps, after gc".into(),
        each(held(&site), before[0]),
        each(shadow_size(&site, true), before[1]),
    ]);
}

fn repacks(lab: &Lab) {
    let site = lab.clone_of(&MEDIUM, "repacks");
    site.run("snapfork snap");
    for _ in 0..4 {
        site.edit(MEDIUM.file);
        site.sh("git commit -qam more; git repack -adq; snapfork snap");
        shadow_step(&site);
    }
    site.run("snapfork gc");
    row(&[
        format!("A project of {} files repacked four times, after gc", site.count_files()),
        mb(held(&site)),
        mb(shadow_size(&site, true)),
    ]);
}

/// Every file with its mode and bytes, as one digest.
fn digest(site: &Site, dir: &std::path::Path) -> u64 {
    let is_kept = |entry: &walkdir::DirEntry| entry.file_name() != ".git" && entry.file_name() != "build";
    let files = walkdir::WalkDir::new(site.root.join(dir))
        .into_iter()
        .filter_entry(is_kept)
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    let of = |entry: walkdir::DirEntry| {
        let mode = std::os::unix::fs::PermissionsExt::mode(&fs::metadata(entry.path()).unwrap().permissions());
        let name =
            xxhash_rust::xxh3::xxh3_64_with_seed(entry.relative_path().as_os_str().as_encoded_bytes(), mode.into());
        xxhash_rust::xxh3::xxh3_64_with_seed(&fs::read(entry.path()).unwrap(), name)
    };
    files.map(of).fold(0, u64::wrapping_add)
}

/// 500 steps a day with builds, commits, rebases, forks and an ignored data file that churns. The
/// budget is set low enough to bind, and only the maintenance that starts by itself runs.
fn sixty_days(lab: &Lab) {
    const BUDGET: u64 = 64 << 20;
    let mut site = lab.site("days");
    site.sh("git init -q; printf 'build\\n*.dat\\n' >.gitignore; mkdir -p src/{a,b,c} build; for f in src/{a,b,c}/{1..10}.c; do seq 50 >$f; done; git add -A; git commit -qm base");
    site.sh(&format!(
        "mkdir -p ~/.config/snapfork; printf '[retention]\\nbudget = {BUDGET}\\n' >~/.config/snapfork/config.toml"
    ));
    let (mut rng, mut digests, mut peak) = (fastrand::Rng::with_seed(1), HashMap::new(), 0);
    let files = site.run("git ls-files *.c");
    let files: Vec<_> = files.lines().collect();
    for step in 0..60 * 500 {
        site.set("SNAPFORK_CLOCK_OFFSET", (step / 500 * 86_400 + step % 500 * 60).to_string());
        if step % 25 == 0 {
            site.hook("UserPromptSubmit");
        }
        site.edit(files[rng.usize(..files.len())]);
        match step % 500 {
            at if at % 50 == 10 => fs::write(
                site.root.join("cache.dat"),
                std::iter::repeat_with(|| rng.u8(..)).take(300_000).collect::<Vec<_>>(),
            )
            .unwrap(),
            at if at % 100 == 20 => drop(site.sh("rm -rf build; mkdir build; head -c 5000000 /dev/urandom >build/app")),
            at if at % 100 == 30 => drop(site.sh("git add -A; git commit -qm work")),
            440 => drop(site.sh("git commit -qam work; git rebase -q --force-rebase HEAD~3")),
            450 => drop(site.sh("fork=$(snapfork fork w); echo $RANDOM >>$fork/notes; snapfork merge w --drop")),
            499 if step % 3500 == 499 => drop(site.run("git gc -q")),
            _ => {}
        }
        site.hook("PostToolUse");
        let last = fs::read_dir(site.root.with_file_name("home/.local/share/snapfork/vaults"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
            .join("counter");
        digests.insert(fs::read_to_string(last).unwrap().trim().parse::<u64>().unwrap(), digest(&site, "".as_ref()));
        if step % 100 == 99 {
            peak = peak.max(held(&site));
        }
    }
    let mut checked = 0;
    for step in site.json("log").as_array().unwrap().iter().filter(|step| step["kind"] == "tool") {
        site.run(&format!("snapfork restore {} --to ../out", step["id"]));
        assert_eq!(Some(&digest(&site, "../out".as_ref())), digests.get(&step["id"].as_u64().unwrap()), "{step}");
        fs::remove_dir_all(site.root.join("../out")).unwrap();
        checked += 1;
    }
    row(&[
        format!("60 days of 500 steps, with a budget of {}", mb(BUDGET)),
        format!("{} at most; all {checked} kept tool steps restore exactly", mb(peak)),
        "not run".into(),
    ]);
}
