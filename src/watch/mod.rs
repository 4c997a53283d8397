//! The watcher: a process for each worktree that knows which paths were touched, so that a step
//! costs what changed and not what exists.
//!
//! It takes no snapshots. It only narrows the one scan there is, and whenever it is absent or in
//! doubt the answer is "everything". It also publishes steps, so that hooks need not wait for that.

#[cfg(target_os = "linux")]
mod client;
#[cfg(target_os = "linux")]
mod protocol;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
mod watches;

#[cfg(not(target_os = "linux"))]
pub use self::unsupported::{Watcher, serve};
#[cfg(target_os = "linux")]
pub use self::{client::Watcher, server::serve};

use crate::{base::error::Result, capture::Effort, ops::Workspace};

/// The cheapest snapshot there is, for a report that changes nothing.
pub fn glance(workspace: &mut Workspace) -> Result<()> {
    let mut watcher = Watcher::of(&workspace.project);
    let look = watcher.look(workspace, Effort::Quick);
    workspace.snapshot(workspace.activity.suspect(), look).map(drop)
}

/// What a running watcher says of itself.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Status {
    pub pid: u32,
    pub directories: usize,
    /// Why it answers "everything" each time, if it does.
    pub trouble: Option<String>,
}

/// Other systems scan.
#[cfg(not(target_os = "linux"))]
mod unsupported {
    use crate::{
        base::error::Result,
        capture::Effort,
        ops::{Workspace, snapshot::Look},
        project::Project,
    };

    pub struct Watcher;

    impl Watcher {
        pub fn of(_: &Project) -> Self {
            Watcher
        }

        pub fn look(&mut self, _: &Workspace, effort: Effort) -> Look<'_> {
            Look::everywhere(effort)
        }

        pub fn finish(self, workspace: &mut Workspace, has_step: bool, settle: bool) {
            workspace.collect_publish_error();
            if settle {
                workspace.publish();
            } else if has_step {
                workspace.publish_later();
            }
        }

        pub fn status(&self) -> Option<super::Status> {
            None
        }

        pub fn stop(&self) {}
    }

    pub fn serve(_: Project) -> Result<()> {
        Ok(())
    }
}
