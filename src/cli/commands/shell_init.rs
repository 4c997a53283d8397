use std::os::unix::ffi::OsStrExt;

use super::prelude::*;

/// Print the shell code that makes `snapfork cd` work
///
/// With --protect, the shell also snapshots around each command that you type in a protected
/// project, so that your own `rm -rf` can be undone too.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  eval \"$(snapfork shell-init bash)\"\n  eval \"$(snapfork shell-init zsh --protect)\"\n  snapfork shell-init fish | source"
)]
pub struct Args {
    shell: Shell,
    /// Snapshot around each command too. Bash needs to be 4.4 or later
    #[arg(long)]
    protect: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let (cd, protect) = match self.shell {
            Shell::Bash => (include_str!("../shell/cd.sh"), include_str!("../shell/protect.bash")),
            Shell::Zsh => (include_str!("../shell/cd.sh"), include_str!("../shell/protect.zsh")),
            Shell::Fish => (include_str!("../shell/cd.fish"), include_str!("../shell/protect.fish")),
        };
        let program = snapfork::agent::install::program()?;
        let setting = match self.shell {
            Shell::Bash | Shell::Zsh => format!("__snapfork={}", text::word(std::ffi::OsStr::new(&program).as_bytes())),
            Shell::Fish => format!("set -g __snapfork '{}'", program.replace('\\', "\\\\").replace('\'', "\\'")),
        };
        let script = [setting.as_str(), cd, if self.protect { protect } else { "" }].join("\n");
        if app.json { app.ui.json(&json!({"script": script})) } else { app.ui.line(script.trim_end()) }?;
        Ok(ExitCode::SUCCESS)
    }
}
