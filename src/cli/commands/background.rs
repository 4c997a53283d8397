use std::path::PathBuf;

use snapfork::{
    base::{platform, work},
    fork::{drop, spare},
    project::{Project, Seek},
    upkeep::maintenance,
    watch,
};

use super::prelude::*;

/// The work that other commands start apart from themselves
#[derive(clap::Args)]
pub struct Args {
    job: Job,
    path: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Job {
    Watch,
    Publish,
    Maintain,
    Spare,
    Delete,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        // SAFETY: no file is opened before a command runs.
        unsafe { platform::close_inherited() };
        let project = || {
            Ok(Project::find(&app.home()?, &self.path, Seek::Nearest)?
                .filter(|project| project.root == self.path && project.has_timeline())
                .ok_or_else(|| refuse("the project has no timeline"))?)
        };
        if !matches!(self.job, Job::Watch | Job::Publish) {
            work::step_back();
        }
        match self.job {
            Job::Watch => project().and_then(watch::serve),
            Job::Publish => project().map(snapfork::ops::Workspace::publish_for_hook),
            Job::Maintain => project().and_then(maintenance::run_in_background),
            Job::Spare => project().and_then(spare::prepare),
            Job::Delete => drop::delete_draft(&self.path),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
