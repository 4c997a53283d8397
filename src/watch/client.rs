//! Asks the watcher, and starts one if there is none.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::Duration,
};

use serde::de::DeserializeOwned;

use super::{
    Status,
    protocol::{self, Changes, Request, Touched},
};
use crate::{
    base::{self, copy, platform},
    capture::{
        Effort,
        dirty::{Dirty, Doubt},
    },
    ops::{Workspace, snapshot::Look},
    project::Project,
};

/// A watcher that is stopped or stuck costs this much, and then a full scan.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Watcher {
    root: PathBuf,
    state_dir: PathBuf,
    /// `None` until it has answered.
    is_publishing: Option<bool>,
}

fn is_enabled() -> bool {
    base::switch("SNAPFORK_WATCH") != Some(false)
}

fn receive<T: DeserializeOwned>(mut stream: UnixStream) -> Option<T> {
    let mut reply = Vec::with_capacity(1024);
    stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.read_to_end(&mut reply)).ok()?;
    serde_json::from_slice(&reply).ok()
}

impl Watcher {
    pub fn of(project: &Project) -> Self {
        Watcher { root: project.root.clone(), state_dir: project.state_dir(), is_publishing: None }
    }

    fn send(&self, request: &Request) -> Option<UnixStream> {
        let (address, _dir) = protocol::address(&self.state_dir)?;
        let mut stream = UnixStream::connect(address).ok()?;
        stream.write_all(&[serde_json::to_vec(request).ok()?, b"\n".into()].concat()).ok().map(|()| stream)
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Option<T> {
        self.send(request).and_then(receive)
    }

    /// Where the next snapshot must look. Above the least effort that is everywhere, since inotify
    /// misses writes through `mmap` and through a hard link.
    pub fn look(&mut self, workspace: &Workspace, effort: Effort) -> Look<'_> {
        let since = workspace.cache().memo().map(|memo| memo.token).unwrap_or_default();
        let request =
            || Request::Changes { since, view: protocol::view(&self.root), only_looks: workspace.is_dry_run() };
        let asked = is_enabled().then(|| self.send(&request()));
        let Some(stream) = asked.flatten() else { return Look::everywhere(effort) };
        let news = move |dirty: &mut Dirty| {
            let changes = receive::<Changes>(stream);
            if changes.is_none() || effort > Effort::Quick {
                dirty.add(b"", Doubt::Tree);
            }
            let changes = changes?;
            self.is_publishing = Some(changes.is_publishing);
            changes.paths.iter().for_each(|Touched(path, doubt)| dirty.add(path, *doubt));
            Some(changes.token)
        };
        Look { news: Some(Box::new(news)), ..Look::at(Dirty::default(), effort) }
    }

    /// Sees to publishing, and to there being a watcher next time. With `settle`, nothing is left
    /// to be written into the repository later.
    pub fn finish(self, workspace: &mut Workspace, has_step: bool, settle: bool) {
        workspace.collect_publish_error();
        if settle && (has_step || self.is_publishing != Some(false)) {
            workspace.publish();
        } else if has_step && self.is_publishing.and_then(|_| self.send(&Request::Publish)).is_none() {
            workspace.publish_later();
        }
        let can_watch = || copy::open_dir(rustix::fs::CWD, &self.root).is_ok_and(platform::reports_changes);
        if self.is_publishing.is_none() && is_enabled() && can_watch() {
            let _ = platform::spawn_self(["background".as_ref(), "watch".as_ref(), self.root.as_os_str()]);
        }
    }

    pub fn status(&self) -> Option<Status> {
        self.ask(&Request::Status)
    }

    /// Returns once the watcher, if there is one, has stopped writing.
    pub fn stop(&self) {
        self.ask::<()>(&Request::Stop);
    }
}
