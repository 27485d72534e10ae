//! The sample shop and its simulated crowd.
// SEAM(kit)

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Options {}

/// Runs on the control runtime. Start logging (`telemetry::log::start`), then `app::App::start(Source::from_text(…)?)`.
pub async fn run(_options: Options) -> anyhow::Result<ExitCode> {
    Ok(ExitCode::FAILURE)
}
