//! The daemon's log, on standard error.

use std::sync::{Mutex, PoisonError};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use crate::config::{LogConfig, LogFormat, LogLevel};

/// Changes how much is logged.
pub struct LogControl {
    level: Mutex<LogLevel>,
    filter: reload::Handle<Targets, Registry>,
}

impl LogControl {
    pub fn start(config: &LogConfig) -> Self {
        let (layer, filter) = reload::Layer::new(ours_from(config.console.level));
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match config.console.format {
            LogFormat::Human => lines.with_ansi(false).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(layer).with(lines).init();
        Self { level: Mutex::new(config.console.level), filter }
    }

    pub fn level(&self) -> LogLevel {
        *self.level.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_level(&self, level: LogLevel) {
        if self.filter.reload(ours_from(level)).is_ok() {
            *self.level.lock().unwrap_or_else(PoisonError::into_inner) = level;
        }
    }
}

fn ours_from(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
    };
    Targets::new().with_target("fulmar", level)
}
