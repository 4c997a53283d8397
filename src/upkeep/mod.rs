//! Looking after everything else: maintenance, the account that `status` gives, and `doctor`.

pub mod doctor;
pub mod maintenance;
mod published;
pub mod retention;
pub mod status;
