//! Git LFS, and file systems that have reflinks or ignore case.

use std::fs;

use crate::{
    in_a_fork,
    support::{Project, noise, tree::assert_same},
};

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_whole_in_every_kind_of_fork_and_merge_back() {
    let project = Project::basic();
    let bytes = |checkout: &Project| fs::read(checkout.path("art.bin")).unwrap();
    project.write("art.bin", noise(1, 3 << 20));
    project.sh("git lfs install; git lfs track '*.bin'; git add .; git commit -qm art");
    for options in ["exact", "clean --from HEAD"] {
        in_a_fork(&project, options, |fork| {
            assert!(bytes(fork) == noise(1, 3 << 20));
            assert_eq!(fork.git("status --porcelain"), "");
        });
    }
    let fork = project.at("../app.forks/exact");
    fork.write("art.bin", noise(2, 3 << 20));
    fork.git("commit -qam redrawn");
    project.snapfork("merge exact --commit --drop");
    assert!(bytes(&project) == noise(2, 3 << 20));
    assert_eq!(project.git("status --porcelain"), "");
    project.git("lfs fsck");
}

/// Unmounts when it goes.
struct Disk(Project);

impl Drop for Disk {
    fn drop(&mut self) {
        self.0.try_sh("umount --lazy disk");
    }
}

fn shares_blocks(mkfs: &str) {
    let scratch = Project::folder();
    scratch.sh(&format!("truncate -s 400M image; {mkfs} image; mkdir disk"));
    if scratch.try_sh("mount -o loop image disk").code != Some(0) {
        return eprintln!("skipped: this user cannot mount a loop file");
    }
    let _disk = Disk(scratch.clone());
    let project = scratch.at("disk/app");
    project.write("data", noise(1, 8 << 20));
    project.write("node_modules/big", noise(2, 32 << 20));
    project.sh("git init -q; echo node_modules >.gitignore; git add .; git commit -qm base; snapfork snap");
    let used = || scratch.sh("sync -f disk; df -k --output=used disk | tail -1").trim().parse::<i64>().unwrap();
    let before = used();
    in_a_fork(&project, "w", |fork| {
        let grown = used() - before;
        assert!(grown < 4 << 10, "a fork of 40 MiB took {grown} KiB");
        assert!(fork.tree() == project.tree());
        fork.sh("for file in data node_modules/big; do echo changed | dd of=$file conv=notrunc; done");
    });
}

#[test]
#[ignore = "needs mkfs.xfs and root"]
fn a_fork_on_xfs_shares_blocks_until_it_writes() {
    shares_blocks("mkfs.xfs -q");
}

#[test]
#[ignore = "needs mkfs.btrfs and root"]
fn a_fork_on_btrfs_shares_blocks_until_it_writes() {
    shares_blocks("mkfs.btrfs -q");
}

#[test]
#[ignore = "needs exfat-fuse and exfatprogs"]
fn names_that_differ_in_case_come_back_where_case_is_ignored() {
    let scratch = Project::folder();
    scratch.sh("truncate -s 64M image; mkfs.exfat image; mkdir disk");
    if scratch.try_sh("mount -t exfat-fuse -o loop image disk").code != Some(0) {
        return eprintln!("skipped: this user cannot mount a loop file");
    }
    let _disk = Disk(scratch.clone());
    let project = scratch.at("disk/app");
    project.write("Dir/x", "x");
    project.sh("git init -q; echo 1 >Readme; git add .; git commit -qm base; echo 2 >Notes; test -e NOTES");
    let (step, before) = (project.snap(), project.tree());
    project.sh("for name in Readme Dir Notes; do mv $name t; mv t ${name^^}; done; echo more >>NOTES");
    let renamed = project.tree();
    project.snapfork(&format!("restore {step}"));
    assert_same(&project.tree(), &before);
    project.snapfork("undo");
    assert_same(&project.tree(), &renamed);

    let fork = in_a_fork(&project, "w", |fork| drop(fork.sh("mv NOTES t; mv t notes")));
    project.snapfork("merge w");
    assert_same(&project.tree(), &fork.tree());
}
