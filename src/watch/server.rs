//! The watcher's process. One thread owns inotify and the socket, and is never busy for long.
//! Another publishes, and rescans when the worktree has gone quiet.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{self, Receiver, Sender},
    },
    time::{Duration, Instant},
};

use gix::bstr::BString;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};

use super::{
    Status,
    protocol::{self, Changes, Request, SOCKET, Touched},
    watches::Watches,
};
use crate::{
    base::{
        self,
        error::{Context, Result, remove_if_exists},
        platform,
        progress::Silent,
    },
    capture::{
        Effort,
        cache::{self, Cache},
        dirty::Doubt,
    },
    ops::{Access, Workspace},
    project::Project,
    vault::{Lock, Vault},
};

/// How often it checks that its project is still there.
const TICK: Duration = Duration::from_secs(2);
const RESCAN_AFTER: Duration = Duration::from_secs(20);
const EXIT_AFTER: Duration = Duration::from_secs(15 * 60);
/// Leaves the processor to the hook that is just ending, and lets a burst of steps share the work.
const PUBLISH_DELAY: Duration = Duration::from_millis(150);
/// After reading events it leaves them queued this long, so that a build does not wake it for each.
const REST: Duration = Duration::from_millis(20);

enum Job {
    Publish,
    Rescan,
}

/// What the second thread leaves for the first.
#[derive(Default)]
struct Shared {
    unpublished: AtomicUsize,
    found: Mutex<Vec<BString>>,
}

struct Server<'a> {
    project: &'a Project,
    hash: gix::hash::Kind,
    view: u64,
    /// An error says why nothing is watched.
    watches: Result<Watches, String>,
    /// Reports when anything is mounted or unmounted, which raises no inotify event.
    mounts: File,
    shared: &'a Shared,
    jobs: Sender<Job>,
    last_request: Instant,
    is_rescanned: bool,
    /// The version of the stat cache that the watches were last made to match.
    followed: Option<cache::Version>,
    /// A step has changed the cache. Following it now spares the next step the wait.
    is_behind: bool,
}

/// `SNAPFORK_WATCH_IDLE` gives the seconds after which it exits, and scales the wait for a rescan.
fn idle_times() -> (Duration, Duration) {
    let seconds = std::env::var("SNAPFORK_WATCH_IDLE").ok().and_then(|seconds| seconds.parse().ok());
    let exit = seconds.map_or(EXIT_AFTER, Duration::from_secs);
    (RESCAN_AFTER.min(exit / 4), exit)
}

/// Serves `project` until it is idle or gone. Returns at once if it has a watcher.
pub fn serve(project: Project) -> Result<()> {
    let _ = rustix::process::setsid();
    let state_dir = project.state_dir();
    // One that is making way needs a moment to finish.
    let attempt = || Lock::try_exclusive(&state_dir.join("watch.lock")).ok()?;
    let Some(_lock) = base::work::retry(Duration::from_millis(500), REST, attempt) else { return Ok(()) };
    let (shared, (jobs, queue)) = (Shared::default(), mpsc::channel());
    let mut server = Server {
        project: &project,
        hash: Vault::open(&project)?.hash,
        view: protocol::view(&project.root),
        watches: Watches::new(project.root.clone()).map_err(describe),
        mounts: File::open("/proc/self/mountinfo")?,
        shared: &shared,
        jobs,
        last_request: Instant::now(),
        is_rescanned: true,
        followed: None,
        is_behind: false,
    };
    server.catch_up();
    remove_if_exists(state_dir.join(SOCKET))?;
    let listener = UnixListener::bind(
        protocol::address(&state_dir).as_ref().map(|(address, _)| address).context("the vault is gone")?,
    )?;
    let last = std::thread::scope(|scope| {
        scope.spawn(|| work(&project, &shared, queue));
        let last = server.run(&listener);
        let _ = fs::remove_file(state_dir.join(SOCKET));
        drop((listener, server));
        last
    });
    // Whoever asked it to stop waits on this connection until the publishing is done.
    last.map(drop)
}

fn describe(error: Errno) -> String {
    match error {
        Errno::NOSPC => "out of inotify watches: raise fs.inotify.max_user_watches".into(),
        Errno::MFILE => "out of inotify instances: raise fs.inotify.max_user_instances".into(),
        error => error.to_string(),
    }
}

impl Server<'_> {
    fn run(&mut self, listener: &UnixListener) -> Result<Option<UnixStream>> {
        let ((rescan_after, exit_after), mut is_resting) = (idle_times(), false);
        loop {
            let mut fds = vec![PollFd::new(listener, PollFlags::IN)];
            fds.extend(
                self.watches
                    .as_ref()
                    .ok()
                    .filter(|_| !is_resting)
                    .map(|watches| PollFd::from_borrowed_fd(watches.fd(), PollFlags::IN)),
            );
            match poll(&mut fds, Some(&Timespec::try_from(if is_resting { REST } else { TICK.min(rescan_after) })?)) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            let [has_request, has_events] = [0, 1].map(|at| fds.get(at).is_some_and(|fd| !fd.revents().is_empty()));
            is_resting = has_events;
            if has_request {
                let (stream, _) = listener.accept()?;
                if !self.answer(&stream).unwrap_or(true) {
                    return Ok(Some(stream));
                }
                is_resting |= self.is_behind;
            } else if has_events {
                self.with_watches(Watches::drain);
            } else if std::mem::take(&mut self.is_behind) {
                self.catch_up();
            } else if self.last_request.elapsed() > exit_after || !self.is_needed() {
                return Ok(None);
            } else if self.last_request.elapsed() > rescan_after && !std::mem::replace(&mut self.is_rescanned, true) {
                self.jobs.send(Job::Rescan)?;
            }
        }
    }

    fn is_needed(&self) -> bool {
        protocol::view(&self.project.root) == self.view && self.project.state_dir().join(SOCKET).exists()
    }

    /// On a failure it gives all its watches back, which the user's editor may need more.
    fn with_watches(&mut self, work: impl FnOnce(&mut Watches) -> rustix::io::Result<()>) {
        if let Some(error) = self.watches.as_mut().ok().and_then(|watches| work(watches).err()) {
            self.watches = Err(describe(error));
        }
    }

    fn catch_up(&mut self) {
        let mut mounts = [PollFd::new(&self.mounts, PollFlags::PRI)];
        let is_remounted = poll(&mut mounts, Some(&Timespec::default())) != Ok(0);
        let found = std::mem::take(&mut *self.shared.found.lock().expect("no holder panics"));
        let (state_dir, hash) = (self.project.state_dir(), self.hash);
        // Taken before the cache is opened, so that an update in between is followed next time.
        let version = cache::version(&state_dir);
        let is_followed = version.is_some() && version == self.followed;
        let mut followed = self.followed;
        self.with_watches(|watches| {
            if is_remounted {
                watches.reset();
            }
            found.into_iter().for_each(|path| watches.mark(path, Doubt::Tree));
            watches.drain()?;
            if is_followed && watches.is_complete() {
                return Ok(());
            }
            let cache = Cache::open(&state_dir, hash);
            followed = version.filter(|_| cache.memo().is_some());
            watches.follow(&cache)
        });
        self.followed = followed;
    }

    /// Returns whether to go on serving.
    fn answer(&mut self, mut stream: &UnixStream) -> Result<bool> {
        if rustix::net::sockopt::socket_peercred(stream)?.uid != rustix::process::geteuid() {
            return Ok(true);
        }
        stream.set_read_timeout(Some(Duration::from_millis(100)))?;
        stream.set_write_timeout(Some(Duration::from_secs(1)))?;
        let mut line = Vec::new();
        BufReader::with_capacity(256, stream.take(4096)).read_until(b'\n', &mut line)?;
        let reply = match serde_json::from_slice(&line)? {
            Request::Changes { view, only_looks, .. } if view != self.view => return Ok(only_looks),
            Request::Changes { since, .. } => {
                (self.last_request, self.is_rescanned) = (Instant::now(), false);
                self.catch_up();
                let everything = |_| (since, vec![Touched(BString::default(), Doubt::Tree)]);
                let (token, paths) = self.watches.as_mut().map_or_else(everything, |watches| watches.changes(since));

                serde_json::to_vec(&Changes { token, paths, is_publishing: self.shared.unpublished.load(SeqCst) > 0 })?
            }
            Request::Publish => {
                self.is_behind = true;
                self.shared.unpublished.fetch_add(1, SeqCst);
                return Ok(self.jobs.send(Job::Publish).is_ok());
            }
            Request::Status => {
                let (directories, trouble) =
                    (self.watches.as_ref().map_or(0, Watches::len), self.watches.as_ref().err().cloned());
                serde_json::to_vec(&Status { pid: std::process::id(), directories, trouble })?
            }
            Request::Stop => return Ok(false),
        };
        stream.write_all(&reply)?;
        Ok(true)
    }
}

fn work(project: &Project, shared: &Shared, queue: Receiver<Job>) {
    let open = || Workspace::open(project.clone(), Access::Read, &Silent);
    while let Ok(job) = queue.recv() {
        if matches!(job, Job::Rescan) {
            // On a thread of its own, so that the low priority ends with it.
            let rescan = || {
                platform::lower_priority();
                missed(&mut open()?)
            };
            let found = std::thread::scope(|scope| scope.spawn(rescan).join());
            shared.found.lock().expect("no holder panics").extend(found.into_iter().flatten().flatten());
            continue;
        }
        std::thread::sleep(PUBLISH_DELAY);
        let count = 1 + queue.try_iter().filter(|job| matches!(job, Job::Publish)).count();
        Workspace::publish_for_hook(project.clone());
        shared.unpublished.fetch_sub(count, SeqCst);
    }
}

/// What a full scan finds, for the writes that raise no event. It takes no lock, so no step waits for it.
fn missed(workspace: &mut Workspace) -> Result<Vec<BString>> {
    let before = workspace.snapshot_pending(Effort::Full)?.before;
    let Some((before, now)) = before.zip(workspace.head.as_ref()) else { return Ok(Vec::new()) };
    Ok(workspace.objects.diff(before.files, now.state.files)?.into_iter().map(|change| change.path).collect())
}
