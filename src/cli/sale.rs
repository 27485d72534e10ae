//! anteroom sale …
// SEAM(ledger)

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Command {}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        Ok(ExitCode::FAILURE)
    }
}
