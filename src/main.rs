//! The `snapfork` command.

mod cli;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: snapfork::base::memory::HugePages = snapfork::base::memory::HugePages;

fn main() -> std::process::ExitCode {
    cli::main(std::env::args_os().collect())
}
