//! Disk use, beside a shadow Git repository that does the same work.

use std::fs;

use crate::{
    lab::{Lab, MEDIUM, SMALL, Site},
    measure::{mb, row, table},
};

pub const SHADOW: &str = "git --git-dir=../shadow --work-tree=.";

fn held(site: &Site) -> u64 {
    site.json("status")["disk"]["total"].as_u64().unwrap()
}

fn shadow_step(site: &Site) {
    site.sh(&format!("[ -d ../shadow ] || git init -q --bare ../shadow; {SHADOW} add -Af; {SHADOW} commit -qm step"));
}

pub fn shadow_size(site: &Site, collect: bool) -> u64 {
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
