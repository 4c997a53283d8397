use snapfork::task::brief;

use super::prelude::*;

/// Print a short account of where the work stands
///
/// The hooks give the same to the agent at the start of each session.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork brief\n  snapfork brief --session 3c56")]
pub struct Args {
    /// Add what has changed since this session last looked
    #[arg(long)]
    session: Option<String>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let mut workspace = app.reader()?;
        let saved = workspace.timeline.last_number();
        snapfork::watch::glance(&mut workspace)?;
        let find = |wanted: &String| {
            let found = workspace.activity.sessions.iter().find(|(id, _)| id.starts_with(wanted));
            found
                .map(|(id, session)| (id.as_str(), session))
                .ok_or_else(|| refuse(format!("session `{}` has not been seen here", text::escape(wanted))))
        };
        let text = brief::brief(&workspace, saved, self.session.as_ref().map(find).transpose()?)?;
        if app.json { app.ui.json(&json!({"brief": text})) } else { app.ui.line(text.trim_end()) }?;
        Ok(ExitCode::SUCCESS)
    }
}
