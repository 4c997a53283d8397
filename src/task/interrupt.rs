//! Tells a check that the user stopped from one that failed. Its exit status cannot: most test
//! runners catch Ctrl-C, and then exit as they do after a failure.

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// From now on these signals do not end us, so that what was begun can be tidied away.
    pub fn watch() -> std::io::Result<Self> {
        let seen = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, seen.clone())?;
        }
        Ok(Interrupt(seen))
    }

    /// `status` is that of the command that failed, if one did.
    pub fn has_come(&self, status: Option<ExitStatus>) -> bool {
        self.0.load(Ordering::Relaxed) || matches!(status.and_then(|status| status.signal()), Some(SIGINT | SIGHUP))
    }
}
