//! Builds an engine that has the plug-in.

use super::borrow::Layout;
use super::demand::Need;
use super::plugin::{Hooks, Plugin, Profiling};
use super::store::Socket;
use super::{EngineError, FunctionReport, Profile, Profiler, probe};
use crate::{Options, Report};
use cranelift_codegen::ir::Function;
use log::LevelFilter;
use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;
use wasmtime::{Config, Engine, Inlining, ModuleVersionStrategy};

/// An engine whose compiler runs Flyjib's passes. A [`Tap`](super::Tap) must be installed first.
///
/// To derive another engine from this one, pass the changed `engine.config().clone()` here again.
/// An engine that `Engine::new` makes from it gets right code too, but that code is stock's if
/// Cranelift's settings differ.
pub fn engine(config: impl Borrow<Config>, options: Options) -> Result<Engine, EngineError> {
    EngineBuilder::new(config, options).build()
}

/// [`engine`], with more to say.
#[must_use]
pub struct EngineBuilder {
    config: Config,
    options: Options,
    hooks: Hooks,
    #[cfg(feature = "_cache")]
    cache: Option<wasmtime::CacheConfig>,
}

impl EngineBuilder {
    /// Starts from Wasmtime's settings and Flyjib's. The plug-in takes the place of any store that
    /// was given to `Config::enable_incremental_compilation`.
    pub fn new(config: impl Borrow<Config>, options: Options) -> Self {
        Self {
            config: config.borrow().clone(),
            options,
            hooks: Hooks::default(),
            #[cfg(feature = "_cache")]
            cache: None,
        }
    }

    /// Calls `listener` for each Wasm function that is compiled, on the thread that compiles it.
    pub fn on_report(mut self, listener: impl Fn(&FunctionReport) + Send + Sync + 'static) -> Self {
        self.hooks.listener = Some(Box::new(listener));
        self
    }

    /// Adds the spills of Flyjib's code and of stock's to each report. Every function is then
    /// compiled up to three times. The code stays the same.
    pub fn count_spills(mut self, enable: bool) -> Self {
        self.hooks.counts_spills = enable;
        self
    }

    /// Has all code count for `profiler`, in place of being optimized.
    ///
    /// Such code is slow, and refers to this process. So nothing is inlined or cached, and the
    /// engine gets a `module_version` that keeps other processes from loading its artifacts.
    pub fn profile_generate(mut self, profiler: &Profiler) -> Self {
        self.hooks.profiling = Some(Profiling::Generate(profiler.clone()));
        self
    }

    /// Gives stock code to the functions that `profile` shows to be cold, and optimizes the others
    /// for what it measured. Other modules than its own are compiled as if there were none.
    pub fn profile_use(mut self, profile: Profile) -> Self {
        self.hooks.profiling = Some(Profiling::Use(profile));
        self
    }

    /// Adds each function's versions to its report, for `flyjib explore`.
    #[doc(hidden)]
    pub fn keep_versions(mut self) -> Self {
        self.hooks.keeps_versions = true;
        self
    }

    /// Caches compiled modules on disk, in a subfolder for this build of Flyjib and these options.
    ///
    /// A cache that was given to `Config::cache` is moved to such a subfolder too, but its limits
    /// cannot be read back and become the defaults.
    #[cfg(feature = "_cache")]
    pub fn cache(mut self, cache: wasmtime::CacheConfig) -> Self {
        self.cache = Some(cache);
        self
    }

    /// Lets a test edit each function after the early passes and the sandbox checker.
    #[doc(hidden)]
    pub fn instrument(
        mut self,
        hook: impl Fn(&mut Function, &Report) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.instrument = Some(Box::new(hook));
        self
    }

    /// Calls `advance` for each Wasm function. Unlike a listener, it adds nothing to the work.
    #[doc(hidden)]
    pub fn on_progress(mut self, advance: fn()) -> Self {
        self.hooks.on_progress = Some(advance);
        self
    }

    /// Builds the engine, and checks that the plug-in works in it.
    pub fn build(mut self) -> Result<Engine, EngineError> {
        if log::STATIC_MAX_LEVEL < LevelFilter::Trace {
            return Err(EngineError::TraceCompiledOut);
        }
        Layout::get().map_err(EngineError::UnknownLayout)?;
        self.adapt_config()?;
        let socket = Arc::new(Socket::default());
        let config = self.config.enable_incremental_compilation(socket.clone());
        let engine = config.and_then(|config| Engine::new(config));
        let engine = engine.map_err(EngineError::wasmtime)?;
        let need = match engine.get_compiler_inlining() {
            Inlining::No => Need::Functions,
            _ => Need::Inlining,
        };
        let isa = probe::check_round_trip(&engine, need, &socket)?;
        if isa.flags().enable_incremental_compilation_cache_checks() {
            return unsupported(
                "Cranelift's incremental cache checks",
                "they require every function to be stock's",
            );
        }
        let engine = self.set_cache_apart(engine)?;
        socket.plug(Some(Plugin::new(isa, need, self.options, self.hooks)));
        Ok(engine)
    }

    fn adapt_config(&mut self) -> Result<(), EngineError> {
        // A `Config` has no getters.
        let settings = format!("{:?}", self.config);
        check_compiler(&settings)?;
        if self.options.get_bisect_limit().is_some() {
            // Steps are numbered in the order of compilation.
            self.config.parallel_compilation(false);
        }
        if !settings.contains("branch_hinting") && self.options.enabled_passes().next().is_some() {
            self.config.wasm_branch_hinting(true);
        }
        if let Some(Profiling::Generate(_)) = self.hooks.profiling {
            let version = ModuleVersionStrategy::Custom(Profiler::module_version());
            let config = self.config.compiler_inlining(Inlining::No);
            (config.module_version(version)).map_err(EngineError::wasmtime)?;
        }
        Ok(())
    }

    /// Gives `engine` back, or a twin that differs only in its cache.
    #[cfg(feature = "_cache")]
    fn set_cache_apart(&mut self, engine: Engine) -> Result<Engine, EngineError> {
        let Some(cache) = self.cache.take().or_else(|| {
            let mut cache = wasmtime::CacheConfig::new();
            cache.with_directory(probe::disk_cache(&engine)?);
            Some(cache)
        }) else {
            return Ok(engine);
        };
        let (profile, is_recording) = match &self.hooks.profiling {
            Some(Profiling::Use(profile)) => (Some(profile), false),
            profiling => (None, profiling.is_some()),
        };
        // Bisected and instrumented code is for one run only.
        let is_instrumented = is_recording || self.hooks.instrument.is_some();
        let keep = self.options.get_bisect_limit().is_none() && !is_instrumented;
        let apart = keep.then(|| super::cache::set_apart(cache, &(&self.options, profile)));
        let (cache, folder) = apart.transpose()?.flatten().unzip();
        self.hooks.on_miss = folder.map(|folder| Box::new(move || folder.suspend()) as _);
        // A pooling allocator may leave no room for a second one.
        drop(engine);
        Engine::new(self.config.cache(cache)).map_err(EngineError::wasmtime)
    }

    #[cfg(not(feature = "_cache"))]
    fn set_cache_apart(&mut self, engine: Engine) -> Result<Engine, EngineError> {
        match probe::disk_cache(&engine) {
            None => Ok(engine),
            Some(_) => unsupported(
                "a shared on-disk cache",
                "it would serve stock code; turn on Flyjib's `cache` feature",
            ),
        }
    }
}

/// These two cases fail obscurely before there is an engine to ask.
fn check_compiler(settings: &str) -> Result<(), EngineError> {
    if settings.contains("compiler_config: None") {
        unsupported("an engine without a compiler", "it has nothing to optimize")
    } else if settings.contains("strategy: Some(Winch)") {
        unsupported("the Winch compiler", "the passes work on Cranelift's IR")
    } else {
        Ok(())
    }
}

/// Stands in for a method that a `Config` has only with Wasmtime's feature of the same name.
#[allow(dead_code, reason = "the real method takes precedence")]
trait ParallelCompilation {
    fn parallel_compilation(&mut self, _enable: bool) {}
}

impl ParallelCompilation for Config {}

fn unsupported<T>(setting: &'static str, reason: &'static str) -> Result<T, EngineError> {
    Err(EngineError::Unsupported { setting, reason })
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("EngineBuilder")
            .field("config", &self.config)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
