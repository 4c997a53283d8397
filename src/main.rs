//! The `snapfork` command.
//!
//! Rust's own start-up reads the process's memory map to report stack overflows, which is a tenth
//! of a hook's time. So the command starts as a C program does, and sets up the rest itself.

#![cfg_attr(not(test), no_main)]

mod cli;

use std::process::ExitCode;

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn main() -> std::ffi::c_int {
    // SAFETY: no thread has started and no descriptor is owned yet.
    unsafe {
        // A reader that has gone is then an error, and cannot kill us halfway through a change.
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        // Or a file of ours would take a closed stream's number, and be printed into.
        for stream in 0..3 {
            if libc::fcntl(stream, libc::F_GETFD) == -1 && libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) != stream {
                libc::abort();
            }
        }
    }
    let code = std::panic::catch_unwind(|| cli::main(std::env::args_os().collect())).ok();
    // Unlike a return, this flushes standard output. An `ExitCode` can only be compared, and 101 is for a panic.
    std::process::exit((0..=u8::MAX).find(|&number| Some(ExitCode::from(number)) == code).map_or(101, i32::from))
}
