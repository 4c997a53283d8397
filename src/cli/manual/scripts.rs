//! The completion scripts. clap_complete writes what never changes, and a few lines for each shell
//! first ask `snapfork complete` for what the project has now.

use clap_complete::aot;
use snapfork::base::error::{Context, Result};

use crate::cli::commands::shell_init::Shell;

pub fn completion(shell: Shell) -> Result<String> {
    // Each generated script ends by registering itself, which ours does in its place.
    let (generator, registration, ours) = match shell {
        Shell::Bash => (aot::Shell::Bash, Some("\nif [[ "), include_str!("values.bash")),
        Shell::Zsh => (aot::Shell::Zsh, Some("\nif [ \"$funcstack[1]\""), include_str!("values.zsh")),
        Shell::Fish => (aot::Shell::Fish, None, include_str!("values.fish")),
    };
    let (mut root, mut bytes) = (super::public(), Vec::new());
    if let Shell::Bash = shell {
        // clap_complete splits the output of `compgen` on purpose.
        bytes.extend(b"# shellcheck shell=bash disable=SC2207\n");
    }
    aot::generate(generator, &mut root, "snapfork", &mut bytes);
    let mut script = String::from_utf8(bytes)?;
    if let Some(registration) = registration {
        script.truncate(script.rfind(registration).context("clap_complete's script has an unknown form")?);
        script = script.replacen("_snapfork() {", "_snapfork_fixed() {", 1);
    }
    script.extend(["\n", ours]);
    if let Shell::Fish = shell {
        // For an option's value, fish consults only the rules that name the option.
        for option in super::values::options(&root) {
            script += &format!("__snapfork_offer -r -l {option}\n");
        }
    }
    Ok(script)
}
