//! The logger through which Wasmtime's functions come in.

use super::capture::{self, Source};
use super::{inlining, level};
use log::{Level, LevelFilter, Log, Metadata, Record, SetLoggerError};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

/// The process's logger: it listens to Wasmtime's compiler, and passes records on to yours.
///
/// ```no_run
/// # let my_logger = log::logger();
/// flyjib::wasm::Tap::new()
///     .forward_to(my_logger)
///     .max_level(log::LevelFilter::Info)
///     .install()?;
/// # Ok::<(), log::SetLoggerError>(())
/// ```
///
/// If something else must own the global logger, have it hand every record to a `Tap` through
/// [`Log::log`], on the thread that made the record, and keep [`log::max_level`] at `Debug` or above.
#[must_use = "a tap does nothing until it is installed"]
pub struct Tap {
    host: Option<Box<dyn Log>>,
    /// The level that the host has chosen, if it has.
    host_level: Option<LevelFilter>,
    /// Whether we rest at `Debug` only because the host's logger seems to want no more.
    is_guessing: AtomicBool,
}

impl Tap {
    /// A tap that passes nothing on.
    pub fn new() -> Self {
        Self {
            host: None,
            host_level: Some(log::max_level()).filter(|&level| level != LevelFilter::Off),
            is_guessing: AtomicBool::new(false),
        }
    }

    /// Passes on each record that `logger` says it is [enabled](Log::enabled) for.
    pub fn forward_to(mut self, logger: impl Log + 'static) -> Self {
        self.host = Some(Box::new(logger));
        self
    }

    /// Passes on nothing more verbose than `level`. This stands in for [`log::set_max_level`],
    /// which the tap keeps at `Debug` or above. The default is the level that was set when the tap
    /// was made. If none was, your logger alone decides.
    pub fn max_level(mut self, level: LevelFilter) -> Self {
        self.host_level = Some(level);
        self
    }

    /// Makes this the global logger. It fails if there is one already.
    pub fn install(mut self) -> Result<(), SetLoggerError> {
        let wants_trace = match (self.host.as_deref(), self.host_level) {
            (None, _) => false,
            (Some(_), Some(level)) => level == LevelFilter::Trace,
            (Some(host), None) => {
                let program = std::env::current_exe().unwrap_or_default();
                let program = program.file_stem().unwrap_or_default().to_string_lossy();
                let targets = ["", "wasmtime", &program.replace('-', "_")];
                let wants_trace = targets.iter().any(|target| takes_trace(host, target));
                *self.is_guessing.get_mut() = !wants_trace;
                wants_trace
            }
        };
        log::set_boxed_logger(Box::new(self))?;
        level::rest_at(match wants_trace {
            true => LevelFilter::Trace,
            false => LevelFilter::Debug,
        });
        Ok(())
    }

    fn interested_host(&self, metadata: &Metadata) -> Option<&dyn Log> {
        let host = self.host.as_deref()?;
        let is_in_range = self.host_level.is_none_or(|most| metadata.level() <= most);
        (is_in_range && host.enabled(metadata)).then_some(host)
    }

    /// A logger's filter may differ by target, or change. Any record that it takes can show that.
    fn revise_guess(&self, host: &dyn Log, target: &str) {
        if self.is_guessing.load(Ordering::Relaxed) && takes_trace(host, target) {
            self.is_guessing.store(false, Ordering::Relaxed);
            level::rest_at(LevelFilter::Trace);
        }
    }
}

fn takes_trace(logger: &dyn Log, target: &str) -> bool {
    logger.enabled(
        &Metadata::builder()
            .level(Level::Trace)
            .target(target)
            .build(),
    )
}

fn source(metadata: &Metadata) -> Option<Source> {
    if metadata.level() < Level::Debug {
        return None;
    }
    Source::of(metadata)
}

impl Log for Tap {
    fn enabled(&self, metadata: &Metadata) -> bool {
        source(metadata).is_some() || self.interested_host(metadata).is_some()
    }

    fn log(&self, record: &Record) {
        inlining::sweep();
        if let Some(source) = source(record.metadata()) {
            capture::observe(source, record.args());
        }
        if let Some(host) = self.interested_host(record.metadata()) {
            host.log(record);
            self.revise_guess(host, record.target());
        }
    }

    fn flush(&self) {
        if let Some(host) = &self.host {
            host.flush();
        }
    }
}

impl Default for Tap {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Tap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Tap")
            .field("forwards", &self.host.is_some())
            .field("max_level", &self.host_level)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::{Arc, Mutex};

    struct Picky(Arc<Mutex<Vec<String>>>);

    impl Log for Picky {
        fn enabled(&self, metadata: &Metadata) -> bool {
            metadata.target() != "dull"
        }

        fn log(&self, record: &Record) {
            self.0.lock().unwrap().push(record.args().to_string());
        }

        fn flush(&self) {}
    }

    #[test]
    fn the_host_gets_only_what_it_asks_for() {
        let seen = Arc::default();
        let tap = Tap::new().forward_to(Picky(Arc::clone(&seen)));
        let tap = tap.max_level(LevelFilter::Info);
        for (target, level, wanted) in [
            ("app", Level::Info, true),
            ("app", Level::Debug, false),
            ("dull", Level::Error, false),
            ("wasmtime::runtime::vm", Level::Trace, false),
        ] {
            let mut record = Record::builder();
            record.target(target).level(level);
            assert_eq!(tap.enabled(record.build().metadata()), wanted);
            tap.log(&record.args(format_args!("{target} {level}")).build());
        }
        assert_eq!(*seen.lock().unwrap(), ["app INFO"]);
    }
}
