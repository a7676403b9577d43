//! The commands' log, on stderr. `FLYJIB_LOG` filters it, or else `WASMTIME_LOG`.

use super::Progress;
use crate::wasm::Tap;
use log::Level;
use std::env;
use std::io::{self, Write};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const WARNINGS: &str = "flyjib=warn";

/// Stderr, with the progress bar out of the way.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        Progress::aside(|| io::stderr().write_all(record)).map(|()| record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The log, before it is installed. Installing does nothing if the process has a logger already.
pub struct Logger {
    /// None if only Flyjib's warnings are wanted.
    filter: Option<String>,
}

impl Logger {
    /// `logging` is Wasmtime's `-D logging`. Turning it off leaves only Flyjib's warnings.
    pub fn new(logging: Option<bool>) -> Self {
        let wasmtimes = || Some(format!("{WARNINGS},{}", env::var("WASMTIME_LOG").ok()?));
        let filter = env::var("FLYJIB_LOG").ok().or_else(wasmtimes);
        Self {
            filter: filter.filter(|_| logging != Some(false)),
        }
    }

    /// Installs it with no tap, for work without the plug-in.
    pub fn install(self) {
        self.subscribe();
        let logger = self.build();
        let level = logger.filter();
        if log::set_boxed_logger(Box::new(logger)).is_ok() {
            log::set_max_level(level);
        }
    }

    /// Installs the tap, and has it pass on no more than the filter admits.
    pub fn install_behind_tap(self) {
        self.subscribe();
        let logger = self.build();
        let tap = Tap::new().max_level(logger.filter()).forward_to(logger);
        // If the other logger is no tap, building an engine says so.
        let _ = tap.install();
    }

    fn build(&self) -> env_logger::Logger {
        env_logger::Builder::new()
            .parse_filters(self.filter.as_deref().unwrap_or(WARNINGS))
            .format(|out, record| match record.level() {
                Level::Warn => writeln!(out, "warning: {}", record.args()),
                level => writeln!(out, "[{level} {}] {}", record.target(), record.args()),
            })
            .target(env_logger::Target::Pipe(Box::new(Stderr)))
            .build()
    }

    /// WASI speaks through `tracing`, not `log`. If the filter is bad, `env_logger` says so.
    fn subscribe(&self) {
        if let Some(Ok(targets)) = self.filter.as_deref().map(str::parse::<Targets>) {
            let lines = tracing_subscriber::fmt::layer().with_writer(|| Stderr);
            let subscriber = tracing_subscriber::registry().with(lines.without_time());
            let _ = tracing::subscriber::set_global_default(subscriber.with(targets));
        }
    }
}
