//! Follows the system calls with which snapfork changes the disk, and can kill it before any of them.
//! The product needs no crash hooks, and no write can be forgotten.

use std::{
    ffi::OsStr,
    fs::{self, File},
    mem::offset_of,
    os::unix::{ffi::OsStrExt, fs::FileExt, process::CommandExt},
    path::PathBuf,
    process::Stdio,
};

use libc::{c_long, pid_t};

use crate::support::{BINARY, Project};

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Write(PathBuf),
    Rename(PathBuf, PathBuf),
    Link(PathBuf, PathBuf),
    Create(PathBuf),
    Remove(PathBuf),
    SetMode(PathBuf),
    Sync(PathBuf),
    SyncFileSystem,
}

impl Call {
    /// A kill before a call that changes nothing is the same as one before the next.
    fn has_effect(&self) -> bool {
        match self {
            Call::Link(_, path) | Call::Create(path) => path.symlink_metadata().is_err(),
            Call::Remove(path) => path.symlink_metadata().is_ok(),
            _ => true,
        }
    }
}

pub struct Trace {
    pub calls: Vec<Call>,
    pub was_killed: bool,
}

/// A thread that is stopped at the start of a system call.
struct Stopped {
    thread: pid_t,
    number: c_long,
    args: [u64; 6],
}

impl Stopped {
    fn at_entry(thread: pid_t) -> Option<Self> {
        const GET_SYSCALL_INFO: usize = 0x420e;
        const SECCOMP: u8 = 3;
        /// The start of the kernel's `ptrace_syscall_info`.
        #[repr(C)]
        #[derive(Default)]
        struct Info {
            stop: u8,
            _registers: [u64; 2],
            number: u64,
            args: [u64; 6],
        }
        let mut info = Info::default();
        // SAFETY: the kernel writes no more than the size given.
        unsafe { libc::ptrace(GET_SYSCALL_INFO as _, thread, size_of::<Info>(), &raw mut info) };
        (info.stop == SECCOMP).then_some(Stopped { thread, number: info.number as c_long, args: info.args })
    }

    fn descriptor(&self, fd: i32) -> PathBuf {
        let name = if fd == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{fd}") };
        fs::read_link(format!("/proc/{}/{name}", self.thread)).unwrap_or_default()
    }

    fn file(&self, arg: usize) -> PathBuf {
        self.descriptor(self.args[arg] as i32)
    }

    fn path_from(&self, dir: PathBuf, arg: usize) -> PathBuf {
        let mut text = [0; 4096];
        let _ = File::open(format!("/proc/{}/mem", self.thread)).and_then(|mem| mem.read_at(&mut text, self.args[arg]));
        dir.join(OsStr::from_bytes(text.split(|&byte| byte == 0).next().unwrap()))
    }

    /// The path that a directory's descriptor and the argument after it name.
    fn path_at(&self, arg: usize) -> PathBuf {
        self.path_from(self.file(arg), arg + 1)
    }

    fn call(&self) -> Option<Call> {
        let open = |path: PathBuf, flags: u64| match flags as i32 {
            flags if flags & libc::O_TRUNC != 0 => Some(Call::Write(path)),
            flags => (flags & libc::O_CREAT != 0).then_some(Call::Create(path)),
        };
        #[cfg(target_arch = "x86_64")]
        {
            let path = |arg| self.path_from(self.descriptor(libc::AT_FDCWD), arg);
            match self.number {
                libc::SYS_rename => return Some(Call::Rename(path(0), path(1))),
                libc::SYS_link => return Some(Call::Link(path(0), path(1))),
                libc::SYS_symlink => return Some(Call::Create(path(1))),
                libc::SYS_open => return open(path(0), self.args[1]),
                libc::SYS_mkdir => return Some(Call::Create(path(0))),
                libc::SYS_unlink | libc::SYS_rmdir => return Some(Call::Remove(path(0))),
                libc::SYS_chmod => return Some(Call::SetMode(path(0))),
                _ => {}
            }
        }
        Some(match self.number {
            libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_writev | libc::SYS_ftruncate => {
                Call::Write(Some(self.file(0)).filter(|file| file.is_file())?)
            }
            libc::SYS_copy_file_range => Call::Write(self.file(2)),
            libc::SYS_renameat | libc::SYS_renameat2 => Call::Rename(self.path_at(0), self.path_at(2)),
            libc::SYS_linkat => Call::Link(self.path_at(0), self.path_at(2)),
            libc::SYS_openat => open(self.path_at(0), self.args[2])?,
            libc::SYS_mkdirat => Call::Create(self.path_at(0)),
            libc::SYS_symlinkat => Call::Create(self.path_at(1)),
            libc::SYS_unlinkat => Call::Remove(self.path_at(0)),
            libc::SYS_fchmodat => Call::SetMode(self.path_at(0)),
            libc::SYS_fchmod => Call::SetMode(self.file(0)),
            libc::SYS_fsync | libc::SYS_fdatasync => Call::Sync(self.file(0)),
            libc::SYS_syncfs => Call::SyncFileSystem,
            _ => return None,
        })
    }
}

/// A seccomp program that stops a thread only at the calls that [`Stopped::call`] knows. Stopping at
/// every one would take many times as long.
fn filter() -> Vec<libc::sock_filter> {
    use libc::*;
    let mut always = vec![SYS_write, SYS_pwrite64, SYS_writev, SYS_ftruncate, SYS_copy_file_range];
    always.extend([SYS_renameat, SYS_renameat2, SYS_linkat, SYS_mkdirat, SYS_symlinkat, SYS_unlinkat]);
    always.extend([SYS_fchmodat, SYS_fchmod, SYS_fsync, SYS_fdatasync, SYS_syncfs]);
    #[cfg(target_arch = "x86_64")]
    always.extend([SYS_rename, SYS_link, SYS_symlink, SYS_mkdir, SYS_unlink, SYS_rmdir, SYS_chmod]);
    let with_flags = [
        (SYS_openat, 2),
        #[cfg(target_arch = "x86_64")]
        (SYS_open, 1),
    ];

    let step = |code: u32, k: u32, skip_if_not: u8| sock_filter { code: code as u16, jt: 0, jf: skip_if_not, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let if_call = |number: c_long, steps| step(BPF_JMP | BPF_JEQ, number as u32, steps);
    let (stop, go_on) = (step(BPF_RET, SECCOMP_RET_TRACE, 0), step(BPF_RET, SECCOMP_RET_ALLOW, 0));
    let if_writing = step(BPF_JMP | BPF_JSET, (O_CREAT | O_TRUNC) as u32, 1);
    let mut program = vec![load(offset_of!(seccomp_data, nr))];
    program.extend(always.into_iter().flat_map(|number| [if_call(number, 1), stop]));
    for (number, arg) in with_flags {
        program.extend([if_call(number, 4), load(offset_of!(seccomp_data, args) + 8 * arg), if_writing, stop, go_on]);
    }
    program.push(go_on);
    program
}

/// Runs snapfork, and kills it once it has made `allowed` changes and is about to make another.
/// `None` if this system lets no process trace its children.
pub fn trace(project: &Project, args: &str, allowed: usize) -> Option<Trace> {
    let mut changes = 0;
    follow(project, args, |call| {
        changes += usize::from(!matches!(call, Call::Sync(_) | Call::SyncFileSystem));
        changes <= allowed
    })
}

/// Like [`trace`], but each call waits for `allows` to say whether snapfork may live on.
pub fn follow(project: &Project, args: &str, mut allows: impl FnMut(&Call) -> bool) -> Option<Trace> {
    let mut command = project.command(BINARY);
    command.args(shlex::split(args).unwrap()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut filter = filter();
    // SAFETY: only system calls run between fork and exec, and `filter` outlives them.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            let is_traced = libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) == 0
                && libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) == 0
                && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &raw const program) == 0;
            if is_traced { Ok(()) } else { Err(std::io::Error::last_os_error()) }
        })
    };
    let process = command.spawn().inspect_err(|error| eprintln!("skipped: cannot trace: {error}")).ok()?.id() as pid_t;
    let mut trace = Trace { calls: Vec::new(), was_killed: false };
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. Other tests' children belong to other threads.
        let thread = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
        assert!(thread > 0, "the traced process is lost");
        if !libc::WIFSTOPPED(status) {
            if thread == process {
                assert!(trace.was_killed || status == 0, "`snapfork {args}` failed by itself");
                return Some(trace);
            }
            continue;
        }
        let mut signal = libc::WSTOPSIG(status);
        if status >> 16 == libc::PTRACE_EVENT_SECCOMP {
            if let Some(call) = Stopped::at_entry(thread).and_then(|stopped| stopped.call()).filter(Call::has_effect) {
                trace.was_killed |= !allows(&call);
                trace.calls.push(call);
            }
            signal = 0;
        } else if matches!(signal, libc::SIGTRAP | libc::SIGSTOP) {
            let options = libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL;
            // SAFETY: no pointer is passed.
            unsafe { libc::ptrace(libc::PTRACE_SETOPTIONS, thread, 0, options as usize) };
            signal = 0;
        }
        // SAFETY: no pointer is passed, and `process` is our child, not yet waited for.
        unsafe {
            if trace.was_killed {
                libc::kill(process, libc::SIGKILL);
            } else {
                libc::ptrace(libc::PTRACE_CONT, thread, 0, signal as usize);
            }
        }
    }
}
