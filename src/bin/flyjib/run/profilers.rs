//! `--profile`, with the values that Wasmtime's own command takes.

use super::guest::Guest;
use super::launch::Program;
use crate::output;
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};
use wasmtime::{GuestProfiler, Module, ProfilingStrategy, Store, Trap, UpdateDeadline};
use wasmtime_cli_flags::opt::WasmtimeOptionValue;

#[derive(Clone)]
pub enum Strategy {
    /// Tells a profiler outside the process where the code is.
    Native(ProfilingStrategy),
    /// Samples the guest's stack at its polls for an epoch.
    Guest { path: PathBuf, interval: Duration },
}

impl FromStr for Strategy {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match Vec::from_iter(text.split(','))[..] {
            ["perfmap"] => Self::Native(ProfilingStrategy::PerfMap),
            ["jitdump"] => Self::Native(ProfilingStrategy::JitDump),
            ["vtune"] => Self::Native(ProfilingStrategy::VTune),
            ["guest", ref rest @ ..] if rest.len() <= 2 => {
                let interval = Duration::parse(Some(rest.get(1).unwrap_or(&"10ms")))?;
                ensure!(!interval.is_zero(), "the interval must not be zero");
                let path = rest
                    .first()
                    .unwrap_or(&"wasmtime-guest-profile.json")
                    .into();
                Self::Guest { path, interval }
            }
            _ => bail!("expected `perfmap`, `jitdump`, `vtune` or `guest[,FILE[,INTERVAL]]`"),
        })
    }
}

impl Strategy {
    pub fn native(&self) -> Option<ProfilingStrategy> {
        match *self {
            Self::Native(strategy) => Some(strategy),
            Self::Guest { .. } => None,
        }
    }

    /// The file that samples go to, and the time between them.
    pub fn sampling(&self) -> Option<(&Path, Duration)> {
        match self {
            Self::Native(_) => None,
            Self::Guest { path, interval } => Some((path, *interval)),
        }
    }
}

/// The samples of a run that is under way.
pub struct Samples(Arc<Mutex<Option<GuestProfiler>>>);

impl Samples {
    /// The epoch then no longer ends a guest, so this ends it after `timeout`.
    pub fn start(
        store: &mut Store<Guest>,
        (name, program): (&str, &Program),
        preloads: &[(&str, Module)],
        interval: Duration,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let engine = store.engine().clone();
        let others = preloads
            .iter()
            .map(|(name, module)| (name.to_string(), module.clone()));
        let profiler = match program {
            Program::Module(main) => GuestProfiler::new(
                &engine,
                name,
                interval,
                others.chain([(name.to_owned(), main.clone())]),
            ),
            Program::Component(main) => {
                GuestProfiler::new_component(&engine, name, interval, main.clone(), others)
            }
        };
        let shared = Arc::new(Mutex::new(Some(profiler?)));
        let (theirs, start) = (shared.clone(), Instant::now());
        store.epoch_deadline_callback(move |store| {
            if let Some(profiler) = &mut *theirs.lock().unwrap_or_else(PoisonError::into_inner) {
                profiler.sample(store, interval);
            }
            match timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
                true => Err(Trap::Interrupt.into()),
                false => Ok(UpdateDeadline::Continue(1)),
            }
        });
        thread::spawn(move || {
            loop {
                thread::sleep(interval);
                engine.increment_epoch();
            }
        });
        Ok(Self(shared))
    }

    /// Writes them in the form that the Firefox Profiler reads.
    pub fn write(self, path: &Path) -> Result<()> {
        let (profiler, mut json) = (
            self.0.lock().unwrap_or_else(PoisonError::into_inner).take(),
            Vec::new(),
        );
        profiler
            .context("there are no samples")?
            .finish(&mut json)?;
        output::write(path, &json)
    }
}
