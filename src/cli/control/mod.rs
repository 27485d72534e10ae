//! init, status, set, unset, history, rollback and completions; and the admin client that other commands share.
// SEAM(control)

pub mod client;
pub mod output;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    Status,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        Ok(ExitCode::FAILURE)
    }
}
