//! Takes one function through the passes to machine code, and tells the embedder what came of it.

use super::capture::{Captured, Symbol};
use super::demand::{Demand, Need};
use super::host::WasmtimeHost;
use super::lowering::Lowering;
use super::profile::Heat;
use super::release;
use super::stencil::{self, Parameters};
use super::{
    Decline, FunctionOutcome, FunctionReport, Profile, Profiler, Versions, lock, precheck,
};
use crate::panics::contain;
use crate::{Error, Optimizer, Options, Report, Spills};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use flyjib_passes::Interests;
use std::sync::{Arc, Mutex, Once};

pub(super) type Listener = Box<dyn Fn(&FunctionReport) + Send + Sync>;
pub(super) type Instrument = Box<dyn Fn(&mut Function, &Report) + Send + Sync>;

/// The embedder's callbacks, and the on-disk cache's.
#[derive(Default)]
pub(super) struct Hooks {
    pub on_progress: Option<fn()>,
    pub listener: Option<Listener>,
    pub instrument: Option<Instrument>,
    /// Called when a function gets stock code that Flyjib has not seen.
    pub on_miss: Option<Box<dyn Fn() + Send + Sync>>,
    pub profiling: Option<Profiling>,
    pub counts_spills: bool,
    pub keeps_versions: bool,
}

pub(super) enum Profiling {
    Generate(Profiler),
    Use(Profile),
}

/// The passes, set up for one target. They know nothing else of the engine that asks.
pub(super) struct Plugin {
    isa: OwnedTargetIsa,
    /// The twin that compiles what the late passes leave, if any run.
    lowering: Option<OwnedTargetIsa>,
    options: Options,
    hooks: Hooks,
    _demand: Demand,
    idle_workers: Mutex<Vec<Worker>>,
    /// Under bisection, held around each function, so that one optimizer counts all the steps.
    turn: Option<Mutex<()>>,
    told_of_deafness: Once,
    told_of_unseen: Once,
}

/// What a function gets.
pub(super) struct Answer {
    /// Its machine code, unless stock's will do.
    pub blob: Option<Vec<u8>>,
}

/// Scratch memory for one function at a time.
struct Worker {
    optimizer: Optimizer,
    context: Context,
}

impl Plugin {
    pub fn new(isa: OwnedTargetIsa, need: Need, mut options: Options, hooks: Hooks) -> Self {
        if let Some(Profiling::Generate(_)) = hooks.profiling {
            // The others would change the blocks that are counted.
            let rehearsed = options
                .enabled_passes()
                .filter(|&pass| pass == "loop-nest" || pass == "vectorize");
            options = options.only(rehearsed).expect("they were enabled");
        }
        Self {
            lowering: (options.has_late_passes())
                .then(|| crate::lowering_isa(&*isa).ok())
                .flatten(),
            isa,
            turn: options.get_bisect_limit().map(|_| Mutex::default()),
            options,
            hooks,
            _demand: Demand::new(need),
            idle_workers: Mutex::default(),
            told_of_deafness: Once::new(),
            told_of_unseen: Once::new(),
        }
    }

    /// The answer to a look-up of `key`, or none if `captured` is not the function that it is for.
    pub fn serve(&self, captured: Captured, key: &[u8]) -> Option<Answer> {
        let symbol = &captured.symbol;
        let mut report = blank_report(symbol.clone(), Decline::InlinedIntrinsic);
        // The key is costly, and is no use for a function that gets stock code and no report.
        let needs_key = captured.is_inlined || self.hooks.listener.is_some();
        let found = captured.candidates.into_iter().find_map(|func| {
            let named = release::with_region_names(&func, self.isa.pointer_bytes());
            let verdict = self.judge(symbol, &named, captured.is_inlined);
            let is_asked_for =
                verdict.is_err() && !needs_key || stencil::has_key(&func, &*self.isa, key);
            is_asked_for.then_some((named, verdict))
        });
        let Some((func, verdict)) = found else {
            return captured.has_intrinsic.then(|| {
                self.tell(&report);
                Answer { blob: None }
            });
        };

        report.stock_spills = self.count([&*func], &*self.isa);
        report.spills = report.stock_spills;
        report.versions = (self.hooks.keeps_versions)
            .then(|| Versions::new(self.isa.clone(), Function::clone(&func)));
        let func = Arc::unwrap_or_clone(func);
        let work = |(host, interests)| {
            self.with_worker(|worker| match &self.hooks.profiling {
                Some(Profiling::Generate(profiler)) => {
                    self.count_for(profiler, symbol, func, (&host, interests), worker)
                }
                _ => self.optimize(func, (&host, interests), worker, &mut report),
            })
        };
        let (outcome, blob) = match verdict.map(work) {
            Err(decline) => (FunctionOutcome::Declined(decline), None),
            Ok(Ok(result)) => result,
            Ok(Err(error)) => {
                let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
                let (name, cause) = (&report.name, cause.unwrap_or_default());
                log::warn!("{name} gets stock code: {error}{cause}");
                (FunctionOutcome::Failed(error), None)
            }
        };
        report.outcome = outcome;
        self.tell(&report);
        Some(Answer { blob })
    }

    /// The facts of `func` and the interests that it meets, unless it is to get stock code.
    fn judge(
        &self,
        symbol: &Symbol,
        func: &Function,
        is_inlined: bool,
    ) -> Result<(WasmtimeHost, Interests), Decline> {
        let profile = match &self.hooks.profiling {
            Some(Profiling::Generate(_)) => {
                let mut host = WasmtimeHost::of(func, &*self.isa);
                host.rehearses = true;
                return Ok((host, Interests::ALL));
            }
            Some(Profiling::Use(profile)) => match profile.heat(symbol, func) {
                // The work of its callees is its own now.
                Heat::Cold if is_inlined => None,
                Heat::Cold => return Err(Decline::Cold),
                Heat::Hot(profile) => Some(profile),
                Heat::Unknown => None,
            },
            None => None,
        };
        let mut host = WasmtimeHost::of(func, &*self.isa);
        host.profile = profile;
        precheck::check(func, &host, &*self.isa, &self.options).map(|interests| (host, interests))
    }

    /// Takes note of a Wasm function that got stock code because no copy of ours had its key.
    pub fn note_unseen(&self, symbol: Symbol) {
        self.hooks.on_miss.as_ref().inspect(|on_miss| on_miss());
        self.told_of_unseen.call_once(|| {
            log::warn!(
                "{} and others may get stock code: {}",
                symbol.name,
                Decline::Unseen
            );
        });
        self.tell(&blank_report(symbol, Decline::Unseen));
    }

    /// Takes note of a look-up that came while the log's level was too low to tell of anything.
    pub fn note_deafness(&self) {
        const MESSAGE: &str = "`log::set_max_level` was lowered below `Debug`, so Flyjib cannot \
                               hear Wasmtime and functions get stock code; use `Tap::max_level`";
        self.hooks.on_miss.as_ref().inspect(|on_miss| on_miss());
        self.told_of_deafness.call_once(|| {
            if log::log_enabled!(log::Level::Error) {
                log::error!("{MESSAGE}");
            } else {
                eprintln!("error: {MESSAGE}");
            }
        });
    }

    fn tell(&self, report: &FunctionReport) {
        self.hooks.listener.as_ref().inspect(|hear| hear(report));
        self.hooks.on_progress.inspect(|advance| advance());
    }

    fn count<'a>(
        &self,
        funcs: impl IntoIterator<Item = &'a Function>,
        isa: &dyn TargetIsa,
    ) -> Option<Spills> {
        let mut total = self.hooks.counts_spills.then(Spills::default)?;
        for func in funcs {
            total += contain(|| Spills::count(func, isa)).ok()?.ok()?;
        }
        Some(total)
    }

    /// Compiles `func` with counters, and with the tests of its fast copies but not those copies.
    fn count_for(
        &self,
        profiler: &Profiler,
        symbol: &Symbol,
        mut func: Function,
        (host, interests): (&WasmtimeHost, Interests),
        worker: &mut Worker,
    ) -> Result<(FunctionOutcome, Option<Vec<u8>>), Error> {
        let pipeline = worker.optimizer.pipeline();
        // If a pass fails, the function is as it was, and is counted all the same.
        let rehearse = |func: &mut _| {
            pipeline
                .run_for(interests, func, &*self.isa, host)
                .unwrap_or_default()
        };
        profiler.instrument(symbol, &mut func, self.isa.pointer_type(), rehearse);
        let code = stencil::compile(func, (&*self.isa, false), &mut worker.context)?;
        Ok((
            FunctionOutcome::Declined(Decline::Profiled),
            Some(code.blob),
        ))
    }

    /// Runs the passes, and compiles their result unless stock's code will do. On success, it
    /// completes the spills and versions of `report`.
    fn optimize(
        &self,
        mut func: Function,
        (host, interests): (&WasmtimeHost, Interests),
        worker: &mut Worker,
        report: &mut FunctionReport,
    ) -> Result<(FunctionOutcome, Option<Vec<u8>>), Error> {
        let original = Parameters::of(&func);
        let mut runs =
            (worker.optimizer.pipeline()).run_for(interests, &mut func, &*self.isa, host)?;
        let twin = (self.lowering.as_deref())
            .filter(|_| worker.optimizer.pipeline().wants_to_finish(&runs));
        if let Some(instrument) = &self.hooks.instrument {
            instrument(&mut func, &runs);
        } else if twin.is_none()
            && !host.wants_stubs(&runs)
            && !runs.changed()
            && !runs.runs().is_empty()
        {
            // With no passes, the round trip is the point.
            return Ok((FunctionOutcome::Optimized(runs), None));
        }
        let early = self.hooks.keeps_versions.then(|| func.clone());
        let mut lowering = Lowering {
            isa: &*self.isa,
            twin,
            host,
            optimizer: &mut worker.optimizer,
            context: &mut worker.context,
            keeps_parts: self.hooks.keeps_versions || self.hooks.counts_spills,
        };
        let (blob, parts) = lowering.run(func, &original, &mut runs)?;
        let isa = twin.unwrap_or(&*self.isa);
        report.spills = parts
            .as_ref()
            .and_then(|parts| self.count(parts.all(), isa));
        if let Some(versions) = &mut report.versions {
            (versions.early, versions.parts) = (early, parts);
            versions.is_lowered_alone = twin.is_some();
        }
        Ok((FunctionOutcome::Optimized(runs), Some(blob)))
    }

    fn with_worker<T>(&self, work: impl FnOnce(&mut Worker) -> T) -> T {
        let _turn = self.turn.as_ref().map(lock);
        let idle = lock(&self.idle_workers).pop();
        let mut worker = idle.unwrap_or_else(|| Worker {
            optimizer: Optimizer::new(self.options.clone()),
            context: Context::new(),
        });
        let result = work(&mut worker);
        lock(&self.idle_workers).push(worker);
        result
    }
}

fn blank_report(symbol: Symbol, decline: Decline) -> FunctionReport {
    FunctionReport {
        name: symbol.name,
        module: symbol.module,
        index: symbol.index,
        outcome: FunctionOutcome::Declined(decline),
        spills: None,
        stock_spills: None,
        versions: None,
    }
}
