//! The commands' logger. `FLYJIB_LOG` filters it, in `env_logger`'s syntax.

use super::Progress;
use crate::wasm::Tap;
use log::Level;
use std::io::{self, Write};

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

fn logger() -> env_logger::Logger {
    let filter = env_logger::Env::new().filter_or("FLYJIB_LOG", "flyjib=warn");
    env_logger::Builder::from_env(filter)
        .format(|out, record| match record.level() {
            Level::Warn => writeln!(out, "warning: {}", record.args()),
            level => writeln!(out, "[{level} {}] {}", record.target(), record.args()),
        })
        .target(env_logger::Target::Pipe(Box::new(Stderr)))
        .build()
}

/// Installs the tap in front of a logger to stderr, unless the process has a logger already.
pub fn install_tap() {
    let logger = logger();
    let tap = Tap::new().max_level(logger.filter()).forward_to(logger);
    // If the other logger is no tap, building an engine says so.
    let _ = tap.install();
}

/// Installs the same logger with no tap, for `--stock`.
pub fn install_plain_logger() {
    let logger = logger();
    let level = logger.filter();
    if log::set_boxed_logger(Box::new(logger)).is_ok() {
        log::set_max_level(level);
    }
}
