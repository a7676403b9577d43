//! The "cache" through which optimized code goes out.

use super::demand::Demand;
use super::host::WasmtimeHost;
use super::pairing::{self, Captured};
use super::round_trip::{self, Parameters};
use super::scan::Shape;
use super::{Decline, FunctionOutcome, FunctionReport, Versions};
use crate::panics::contain;
use crate::{Error, Interest, Optimizer, Options, Outcome, PassRun, Report, Spills};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use log::LevelFilter;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use wasmtime::{CacheStore, Engine};

pub(super) type Listener = Box<dyn Fn(&FunctionReport) + Send + Sync>;
pub(super) type Instrument = Box<dyn Fn(&mut Function, &Report) + Send + Sync>;

/// The embedder's callbacks.
#[derive(Default)]
pub(super) struct Hooks {
    pub on_progress: Option<fn()>,
    pub listener: Option<Listener>,
    pub instrument: Option<Instrument>,
    pub counts_spills: bool,
    pub keeps_versions: bool,
}

impl Hooks {
    fn reads_all(&self) -> bool {
        self.counts_spills || self.keeps_versions
    }
}

/// One engine's `CacheStore`. It must exist before the engine does, so it starts with no plug-in.
#[derive(Default)]
pub(super) struct Socket {
    plugin: Mutex<Option<Arc<Plugin>>>,
}

impl Socket {
    pub fn plug(&self, plugin: Option<Plugin>) {
        *lock(&self.plugin) = plugin.map(Arc::new);
    }
}

impl CacheStore for Socket {
    fn get(&self, _key: &[u8]) -> Option<Cow<'_, [u8]>> {
        let captured = pairing::take();
        let plugin = lock(&self.plugin).clone()?;
        if log::max_level() < LevelFilter::Trace {
            // Records were missed, so what was captured may be another function's.
            plugin.warn_of_deafness();
            return None;
        }
        let blob = plugin.serve(captured?);
        plugin.hooks.on_progress.inspect(|advance| advance());
        blob.map(Cow::Owned)
    }

    fn insert(&self, _key: &[u8], _value: Vec<u8>) -> bool {
        false
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Flyjib")
    }
}

/// The passes, set up for one engine.
pub(super) struct Plugin {
    isa: OwnedTargetIsa,
    /// The twin that compiles what the late passes leave, if any run.
    lowering: Option<OwnedTargetIsa>,
    host: WasmtimeHost,
    options: Options,
    hooks: Hooks,
    /// The least shape whose code the passes may change.
    least: Option<Shape>,
    demand: Demand,
    /// Counts of spills and versions need every function's text.
    _for_reports: Option<Demand>,
    idle_workers: Mutex<Vec<Worker>>,
    /// Under bisection, held around each function, so that one optimizer counts all the steps.
    turn: Option<Mutex<()>>,
    deafness: Once,
}

/// A function's machine code.
struct Code {
    blob: Vec<u8>,
    spills: Option<Spills>,
}

/// Scratch memory for one function at a time.
struct Worker {
    optimizer: Optimizer,
    /// For functions in which the loop passes would find nothing.
    brief: Optimizer,
    context: Context,
}

impl Plugin {
    pub fn new(engine: &Engine, isa: OwnedTargetIsa, options: Options, hooks: Hooks) -> Self {
        let bisecting = options.get_bisect_limit().is_some();
        let interruptible = engine.get_consume_fuel() || engine.get_epoch_interruption();
        let host = WasmtimeHost::new(engine, &*isa);
        let least = match options.interest(host.sandbox) {
            Interest::LeafLoops | Interest::Dispatch if interruptible => None,
            Interest::LeafLoops => Some(Shape::LeafLoop),
            Interest::Dispatch => Some(Shape::Dispatch),
            Interest::HotCode => Some(Shape::LongStretch),
            _ => Some(Shape::Straight),
        };
        // A listener is told why each loop was left. Steps keep their numbers without one.
        let is_watched = hooks.listener.is_some() || bisecting;
        let read = least.map(|least| match is_watched {
            true => least.min(Shape::BusyLoops),
            false => least,
        });
        Self {
            host,
            lowering: (options.has_late_passes())
                .then(|| crate::lowering_isa(&*isa).ok())
                .flatten(),
            isa,
            options,
            _for_reports: (hooks.reads_all()).then(|| Demand::new(Some(Shape::Straight))),
            hooks,
            least,
            demand: Demand::new(read),
            idle_workers: Mutex::default(),
            turn: bisecting.then(Mutex::default),
            deafness: Once::new(),
        }
    }

    /// The function's machine code, unless stock's will do.
    fn serve(&self, captured: Captured) -> Option<Vec<u8>> {
        let input = self.read_for_report(&captured.text);
        let stock_spills = input.as_ref().and_then(|func| self.count(func, &*self.isa));
        let input = input.filter(|_| self.hooks.keeps_versions);
        let mut versions = input.map(|input| Versions::new(self.isa.clone(), input));
        let (shape, mut spills) = (captured.shape, stock_spills);
        let mut optimize =
            |text| self.with_worker(|worker| self.optimize(text, shape, worker, versions.as_mut()));
        let (outcome, blob) = match self.accept(shape, captured.text) {
            Err(decline) => (FunctionOutcome::Declined(decline), None),
            Ok(text) => match optimize(text) {
                Ok((report, None)) => (FunctionOutcome::Optimized(report), None),
                Ok((report, Some(code))) => {
                    spills = code.spills;
                    (FunctionOutcome::Optimized(report), Some(code.blob))
                }
                Err(error) => (FunctionOutcome::Failed(error), None),
            },
        };
        let name = captured.symbol.name();
        if let FunctionOutcome::Failed(error) = &outcome {
            let cause = std::error::Error::source(error).map(|cause| format!(": {cause}"));
            let cause = cause.unwrap_or_default();
            log::warn!("{name} gets stock code: {error}{cause}");
        }
        if let Some(listener) = &self.hooks.listener {
            let (module, index) = captured.symbol.indexes();
            listener(&FunctionReport {
                name: name.to_owned(),
                module,
                index,
                outcome,
                spills,
                stock_spills,
                versions,
            });
        }
        blob
    }

    fn read_for_report(&self, text: &Result<String, Decline>) -> Option<Function> {
        let text = text.as_ref().ok().filter(|_| self.hooks.reads_all())?;
        round_trip::check_size(text).ok()?;
        round_trip::parse(text).ok()
    }

    fn count(&self, func: &Function, isa: &dyn TargetIsa) -> Option<Spills> {
        let count = || contain(|| Spills::count(func, isa)).ok()?.ok();
        self.hooks.counts_spills.then(count)?
    }

    fn accept(&self, shape: Shape, text: Result<String, Decline>) -> Result<String, Decline> {
        if self.demand.covers(shape) {
            text.and_then(|text| round_trip::check_size(&text).map(|()| text))
        } else if shape < Shape::BusyLoops || self.demand.covers(Shape::LeafLoop) {
            Err(Decline::NothingToGain)
        } else {
            Err(Decline::Interruptible)
        }
    }

    fn optimize(
        &self,
        text: String,
        shape: Shape,
        worker: &mut Worker,
        versions: Option<&mut Versions>,
    ) -> Result<(Report, Option<Code>), Error> {
        let mut func = round_trip::parse(&text)?;
        drop(text);
        let original = Parameters::of(&func);
        let mut report = self.run_early_passes(&mut func, shape, worker)?;
        if let Some(instrument) = &self.hooks.instrument {
            instrument(&mut func, &report);
        } else if self.lowering.is_none() && !report.changed() && !report.runs().is_empty() {
            // Wasmtime's own copy is cheaper to compile. With no passes, the trip is the point.
            return Ok((report, None));
        }
        let early = versions.is_some().then(|| func.clone());
        if self.lowering.is_some() {
            (worker.optimizer).finish(&mut func, &*self.isa, &self.host, &mut report)?;
        }
        let late = (versions.is_some() && self.lowering.is_some()).then(|| func.clone());
        let isa = self.lowering.as_ref().unwrap_or(&self.isa);
        let spills = self.count(&func, &**isa);
        let blob = round_trip::compile(func, &original, &**isa, &mut worker.context)?;
        if let Some(versions) = versions {
            (versions.early, versions.late) = (early, late);
        }
        Ok((report, Some(Code { blob, spills })))
    }

    /// Spares the loop passes a function that the scan found no use for.
    ///
    /// A listener still gets their remarks on it. But it must not change the code, so where the scan
    /// was wrong, their work is dropped.
    fn run_early_passes(
        &self,
        func: &mut Function,
        shape: Shape,
        worker: &mut Worker,
    ) -> Result<Report, Error> {
        let (isa, host) = (&*self.isa, &self.host);
        let is_watched = self.hooks.listener.is_some();
        let is_tested = is_watched && self.hooks.instrument.is_some();
        if shape == Shape::LeafLoop || self.turn.is_some() || is_tested {
            return worker.optimizer.run(func, isa, host);
        }
        let is_wanted = self.least.is_some_and(|least| least <= shape);
        if is_watched {
            let (mut trial, brief) = (func.clone(), self.brief_options());
            let may_change = |pass| is_wanted && brief.enabled_passes().any(|p| p == pass);
            let is_allowed =
                |run: &PassRun| run.outcome != Outcome::Changed || may_change(run.pass);
            if let Ok(report) = worker.optimizer.run(&mut trial, isa, host)
                && report.runs().iter().all(is_allowed)
            {
                *func = trial;
                return Ok(report);
            }
        }
        match is_wanted {
            true => worker.brief.run(func, isa, host),
            false => Ok(Report::default()),
        }
    }

    fn brief_options(&self) -> Options {
        self.options.clone().skip_rarer_than(Interest::Dispatch)
    }

    fn with_worker<T>(&self, work: impl FnOnce(&mut Worker) -> T) -> T {
        let _turn = self.turn.as_ref().map(lock);
        let idle = lock(&self.idle_workers).pop();
        let mut worker = idle.unwrap_or_else(|| Worker {
            optimizer: Optimizer::new(self.options.clone()),
            brief: Optimizer::new(self.brief_options()),
            context: Context::new(),
        });
        let result = work(&mut worker);
        lock(&self.idle_workers).push(worker);
        result
    }

    fn warn_of_deafness(&self) {
        const MESSAGE: &str = "`log::set_max_level` was lowered below `Trace`, so Flyjib cannot \
                               hear Wasmtime and functions get stock code; use `Tap::max_level`";
        self.deafness.call_once(|| {
            if log::log_enabled!(log::Level::Error) {
                log::error!("{MESSAGE}");
            } else {
                eprintln!("error: {MESSAGE}");
            }
        });
    }
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
