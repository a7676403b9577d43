//! The logger through which Wasmtime's CLIF comes in.

use super::{demand, pairing};
use log::{Level, LevelFilter, Log, Metadata, Record, SetLoggerError};
use std::fmt;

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
/// [`Log::log`], on the thread that made the record, and keep [`log::max_level`] at `Trace`.
#[must_use = "a tap does nothing until it is installed"]
pub struct Tap {
    host: Option<Box<dyn Log>>,
    host_level: LevelFilter,
}

impl Tap {
    /// A tap that passes nothing on.
    pub fn new() -> Self {
        Self {
            host: None,
            host_level: match log::max_level() {
                LevelFilter::Off => LevelFilter::Trace,
                chosen => chosen,
            },
        }
    }

    /// Passes on each record that `logger` says it is [enabled](Log::enabled) for.
    pub fn forward_to(mut self, logger: impl Log + 'static) -> Self {
        self.host = Some(Box::new(logger));
        self
    }

    /// Passes on nothing more verbose than `level`. This stands in for [`log::set_max_level`],
    /// which the tap needs at `Trace`. The default is the level that was set when the tap was made,
    /// if one was.
    pub fn max_level(mut self, level: LevelFilter) -> Self {
        self.host_level = level;
        self
    }

    /// Makes this the global logger. It fails if there is one already.
    pub fn install(self) -> Result<(), SetLoggerError> {
        log::set_boxed_logger(Box::new(self))?;
        log::set_max_level(LevelFilter::Trace);
        Ok(())
    }

    fn interested_host(&self, metadata: &Metadata) -> Option<&dyn Log> {
        let host = self.host.as_deref()?;
        (metadata.level() <= self.host_level && host.enabled(metadata)).then_some(host)
    }
}

fn source(metadata: &Metadata) -> Option<pairing::Source> {
    if metadata.level() < Level::Debug || !demand::any() {
        return None;
    }
    pairing::Source::of(metadata.target())
}

impl Log for Tap {
    fn enabled(&self, metadata: &Metadata) -> bool {
        source(metadata).is_some() || self.interested_host(metadata).is_some()
    }

    fn log(&self, record: &Record) {
        if let Some(source) = source(record.metadata()) {
            pairing::observe(source, record.args());
        }
        if let Some(host) = self.interested_host(record.metadata()) {
            host.log(record);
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
            .finish()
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
