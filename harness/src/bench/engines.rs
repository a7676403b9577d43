//! The two engines that are compared.
//!
//! The tap is the whole process's, and formats a function's text if any live engine wants it. So
//! that each side pays just what it would pay alone, stock compiles with logging off, Flyjib's
//! engine has no listener, and any other engine lives only while it compiles.

use super::case::Workload;
use super::clock::all_threads_timed;
use super::sampling::{Effort, Series};
use super::settings::Setting;
use anyhow::{Context, Result, anyhow, ensure};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use flyjib::Options;
use flyjib::wasm::{EngineBuilder, Profile, Profiler, Tap};
use log::{Level, LevelFilter, Log, Metadata, Record};
use std::sync::Mutex;
use wasmtime::{Config, Engine, Module, Store};

pub(super) struct Engines {
    config: Config,
    stock: Engine,
    /// A second stock engine under `--stock`, which shows the noise.
    flyjib: Engine,
    options: Option<Options>,
    profile: Option<Profile>,
}

/// A precompiled module that came from this process.
#[derive(Default)]
pub(super) struct Artifact(Vec<u8>);

impl Artifact {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Engines {
    /// Installs the process's logger too.
    pub fn new(config: Config, options: Option<Options>) -> Result<Self> {
        Tap::new().forward_to(&WARNINGS).install()?;
        Self::build(config, options, None)
    }

    /// Two engines like these, with `setting` too.
    pub fn under(&self, setting: Setting) -> Result<Self> {
        let mut config = self.config.clone();
        setting.configure(&mut config);
        Self::build(config, self.options.clone(), self.profile.clone())
    }

    /// Two engines like these, where Flyjib has the profile of `training` on `wasm`.
    pub fn trained(&self, wasm: &[u8], training: &Workload) -> Result<Self> {
        let profiler = Profiler::new();
        let counting = self
            .like_flyjib()
            .context("`--profiled` needs the plug-in")?;
        let module = Module::new(&counting.profile_generate(&profiler).build()?, wasm)?;
        training.calibrate(&module)?.run(&module)?;
        let profile = profiler.profile(wasm);
        if let Ok(path) = std::env::var("FJ_PROFILE") {
            std::fs::write(path, profile.to_bytes())?;
        }
        Self::build(self.config.clone(), self.options.clone(), Some(profile))
    }

    fn build(config: Config, options: Option<Options>, profile: Option<Profile>) -> Result<Self> {
        let stock = Engine::new(&config)?;
        let mut engines = Self {
            flyjib: stock.clone(),
            stock,
            config,
            options,
            profile,
        };
        engines.flyjib = match engines.like_flyjib() {
            Some(builder) => builder.build()?,
            None => Engine::new(&engines.config)?,
        };
        Ok(engines)
    }

    pub fn stock(&self) -> &Engine {
        &self.stock
    }

    /// None under `--stock`.
    pub fn options(&self) -> Option<&Options> {
        self.options.as_ref()
    }

    /// The start of an engine that sends every function through the plug-in untouched.
    pub fn with_no_passes(&self) -> EngineBuilder {
        EngineBuilder::new(&self.config, Options::default().no_passes())
    }

    /// The start of an engine like Flyjib's. None under `--stock`.
    pub fn like_flyjib(&self) -> Option<EngineBuilder> {
        Some(self.builder(self.options.as_ref()?))
    }

    /// The start of an engine like Flyjib's that compiles for `target`. None under `--stock`.
    pub fn for_target(&self, target: &str) -> Result<Option<EngineBuilder>> {
        let mut config = self.config.clone();
        // This machine keeps its CPU features.
        if !target.starts_with(std::env::consts::ARCH) {
            config.target(target)?;
        }
        Ok((self.options.clone()).map(|options| EngineBuilder::new(config, options)))
    }

    pub fn compile_stock(&self, wasm: &[u8]) -> Result<Artifact> {
        without_logging(|| compile(&self.stock, wasm))
    }

    pub fn compile_flyjib(&self, wasm: &[u8]) -> Result<Artifact> {
        match &self.options {
            None => without_logging(|| compile(&self.flyjib, wasm)),
            // Steps are counted over an engine's life, and each compilation must get the same ones.
            Some(options) if options.get_bisect_limit().is_some() => {
                compile(&self.builder(options).build()?, wasm)
            }
            Some(_) => compile(&self.flyjib, wasm),
        }
    }

    fn builder(&self, options: &Options) -> EngineBuilder {
        let builder = EngineBuilder::new(&self.config, options.clone());
        (self.profile.iter().cloned()).fold(builder, EngineBuilder::profile_use)
    }

    /// The CPU times and the artifacts of stock and of Flyjib.
    pub fn compile_in_turn(
        &self,
        wasm: &[u8],
        effort: Effort,
    ) -> Result<(Vec<Series>, [Artifact; 2])> {
        let mut artifacts = <[Artifact; 2]>::default();
        let series = effort.interleave(2, |side| {
            let compile = [Self::compile_stock, Self::compile_flyjib][side];
            let (artifact, time) = all_threads_timed(|| compile(self, wasm));
            artifacts[side] = artifact?;
            Ok(time)
        })?;
        Ok((series, artifacts))
    }

    /// Loads either side's artifact into the stock engine.
    pub fn load(&self, artifact: &Artifact) -> Result<Module> {
        // SAFETY: only `compile` fills an `Artifact`, with Wasmtime's own output.
        let module = unsafe { Module::deserialize(&self.stock, &artifact.0) };
        let module = module.map_err(anyhow::Error::from);
        module.context("a stock engine does not load the artifact")
    }
}

/// Fails if Flyjib warns, as it does when it falls back to stock code after a fault of its own.
pub(super) fn compile(engine: &Engine, wasm: &[u8]) -> Result<Artifact> {
    let artifact = engine.precompile_module(wasm);
    let warnings = std::mem::take(&mut *WARNINGS.0.lock().expect("logging does not panic"));
    ensure!(warnings.is_empty(), "{}", warnings.join("\n"));
    Ok(Artifact(artifact?))
}

pub(super) fn without_logging<T>(work: impl FnOnce() -> T) -> T {
    let level = log::max_level();
    log::set_max_level(LevelFilter::Off);
    let result = work();
    log::set_max_level(level);
    result
}

/// A store that runs out of neither fuel nor time, if the engine counts them.
pub(super) fn new_store<T>(engine: &Engine, data: T) -> Result<Store<T>> {
    let mut store = Store::new(engine, data);
    if engine.get_consume_fuel() {
        store.set_fuel(u64::MAX)?;
    }
    // Nothing advances the epoch.
    store.set_epoch_deadline(1);
    Ok(store)
}

static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));

/// Keeps Flyjib's warnings.
struct Warnings(Mutex<Vec<String>>);

impl Log for Warnings {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= Level::Warn && metadata.target().starts_with("flyjib")
    }

    fn log(&self, record: &Record) {
        let message = record.args().to_string();
        self.0.lock().expect("logging does not panic").push(message);
    }

    fn flush(&self) {}
}

/// This machine, as a frontend that cares for speed sets it up.
pub fn native_isa() -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.set("enable_verifier", "false")?;
    let isa = cranelift_native::builder().map_err(|message| anyhow!(message))?;
    Ok(isa.finish(settings::Flags::new(flags))?)
}
