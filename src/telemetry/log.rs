//! JSON lines on standard error.

use tracing::level_filters::LevelFilter;

/// Starts logging at `level`, unless `ANTEROOM_LOG` names another.
pub fn start(level: LevelFilter) {
    let level = std::env::var("ANTEROOM_LOG").ok().and_then(|name| name.parse().ok()).unwrap_or(level);
    let subscriber = tracing_subscriber::fmt().json().flatten_event(true).with_target(false);
    let _ = subscriber.with_max_level(level).with_writer(std::io::stderr).try_init();
}
