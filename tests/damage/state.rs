//! Everything that a user could see of a project, as Git and the file system tell it.

use crate::support::{Project, tree};

/// A project with history, a branch, a tag, a stash, a remote, and work in every state.
const BUSY: &str = r"
mkdir -p src/deep data; seq 20 >src/deep/f; echo v1 >a; echo v1 >b; echo 'echo hi' >run.sh; chmod 755 run.sh
ln -s a link; printf '.env\ndata\n' >.gitignore
git add -A; git commit -qm one; git tag -am release v1; git branch side
echo v2 >a; git commit -qam two
echo stashed >b; git stash push -qm first
printf '[remote \x22origin\x22]\n\turl = ../origin\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n' >>.git/config
git update-ref refs/remotes/origin/main side
echo staged >b; git add b; echo unstaged >>b; echo notes >untracked; echo rows >data/rows
echo KEY=1 >.env; chmod 600 .env; mkdir empty
";

const DESCRIBE: &str = r#"
export GIT_OPTIONAL_LOCKS=0; set +e; exec 2>&1
find . -name .git -prune | sort | while read -r found; do (
    cd "${found%.git}"; echo "== $found"
    dir=$(git rev-parse --absolute-git-dir) || exit
    git for-each-ref --format='%(refname) %(objectname) %(symref) %(upstream)'
    git stash list --format='%H %gs'
    git ls-files --stage -v
    git status --porcelain=v2 --branch --untracked-files=all
    printf '%s\n' CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD MERGE_AUTOSTASH | git cat-file --batch-check
    cd "$dir"
    grep -rs '' MERGE_HEAD MERGE_MSG BISECT_LOG BISECT_START rebase-merge rebase-apply sequencer | sort
) done
true
"#;

const FSCK: &str =
    r#"find . -name .git -prune | while read -r found; do git -C "${found%.git}" fsck --no-dangling; done"#;

/// Leaves Git itself no way back.
pub const PRUNE: &str = "git reflog expire --expire=now --expire-unreachable=now --all; git gc -q --prune=now";

pub struct State {
    files: tree::Tree,
    git: String,
}

impl Project {
    /// `options` are for `git init`. `None` if this Git does not know them.
    pub fn busy_with(options: &str) -> Option<Self> {
        let project = Project::folder();
        if project.try_sh(&format!("git init -q {options}")).code != Some(0) {
            eprintln!("skipped: this Git cannot `init {options}`");
            return None;
        }
        project.sh(BUSY);
        Some(project)
    }

    pub fn busy() -> Self {
        Self::busy_with("").unwrap()
    }

    pub fn state(&self) -> State {
        State { files: self.tree(), git: self.sh(DESCRIBE) }
    }

    #[track_caller]
    pub fn assert_state(&self, expected: &State) {
        let found = self.state();
        tree::assert_same(&found.files, &expected.files);
        let only = |these: &str, those: &str| -> Vec<String> {
            these.lines().filter(|line| !those.lines().any(|other| other == *line)).map(Into::into).collect()
        };
        let (extra, missing) = (only(&found.git, &expected.git), only(&expected.git, &found.git));
        assert!(extra.is_empty() && missing.is_empty(), "Git also shows {extra:#?}\nand lacks {missing:#?}");
        assert_eq!(found.git, expected.git);
    }

    /// Like [`Self::assert_state`], and Git finds no fault in any repository there.
    #[track_caller]
    pub fn assert_whole(&self, expected: &State) {
        self.assert_state(expected);
        self.sh(FSCK);
    }

    /// Has an agent run `damage`, and checks that one undo takes all of it back.
    #[track_caller]
    pub fn survives(&self, damage: &str) {
        let before = self.state();
        self.agent_runs(damage);
        self.snapfork("undo");
        self.assert_whole(&before);
    }

    /// The number of the newest step.
    pub fn newest(&self) -> u64 {
        self.log()[0]["id"].as_u64().unwrap()
    }
}
