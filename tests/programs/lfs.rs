use crate::{state::PRUNE, support::Project};

#[test]
#[ignore = "needs git-lfs"]
fn content_outlives_the_repository_and_a_prune() {
    let project = Project::busy();
    project.sh("git lfs install --local; git lfs track '*.bin'; echo committed >m.bin; git add .; git commit -qm lfs
         echo staged >m.bin; git add m.bin; echo dirty >m.bin");
    for damage in [&format!("git reset -q --hard HEAD~; rm -rf .git/lfs; {PRUNE}"), "rm -rf .git m.bin"] {
        // Not `survives`: the `git status` in it would itself store what is in the file.
        let files = project.tree();
        project.agent_runs(damage);
        project.snapfork("undo");
        assert_eq!(project.tree(), files);
        assert_eq!(project.git("cat-file --filters HEAD:m.bin; git cat-file --filters :m.bin"), "committed\nstaged");
        project.fsck();
    }
}
