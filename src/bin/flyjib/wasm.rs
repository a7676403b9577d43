//! What the commands that compile Wasm share: their flags, the engine, and one compilation.

use crate::diagnostics::{DiagnosticFlags, Diagnostics};
use crate::input::Input;
use crate::{names, output, stamp};
use anyhow::{Context, Result};
use flyjib::cli::{self, Logger, PassFlags, Progress};
use flyjib::wasm::{EngineBuilder, Profile, Profiler};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wasmtime::{Cache, CacheConfig, CodeBuilder, CodeHint, Engine, ProfilingStrategy};
use wasmtime_cli_flags::CommonOptions;

#[derive(clap::Args)]
pub struct EngineFlags {
    #[command(flatten, next_help_heading = "Wasmtime's settings")]
    wasmtime: CommonOptions,
    #[command(flatten)]
    passes: PassFlags,
    #[command(flatten)]
    diagnostics: DiagnosticFlags,
    /// Optimize for the profile that `run --profile-generate` wrote of this module
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with = "stock",
        help_heading = "Profiles"
    )]
    profile_use: Option<PathBuf>,
    /// Only `run` has flags for these.
    #[arg(skip)]
    pub native_profiler: Option<ProfilingStrategy>,
    #[arg(skip)]
    pub is_sampled: bool,
    #[arg(skip)]
    pub profiler: Option<Profiler>,
}

/// An engine, and what it has to tell of its work.
pub struct Compiler {
    pub engine: Engine,
    pub flags: CommonOptions,
    /// What its artifacts are to say of themselves. Stock's say nothing.
    pub stamp: Vec<u8>,
    diagnostics: Arc<Diagnostics>,
    /// Whether the engine has no plug-in. Nothing then tells how far a compilation has come.
    is_stock: bool,
}

impl Compiler {
    /// `inputs` and `outputs` are the command's files, apart from those that `flags` name. A
    /// profile must be of `main`.
    pub fn new(
        own: EngineFlags,
        main: &Input,
        inputs: &[&Path],
        outputs: &[&Path],
    ) -> Result<Self> {
        let profile = own
            .profile_use
            .as_deref()
            .map(|path| read_profile(path, main))
            .transpose()?;
        let diagnostics = Arc::new(Diagnostics::new(
            own.diagnostics,
            &own.passes,
            profile.as_ref(),
        ));
        let options = diagnostics.options(&own.passes)?;
        let mut flags = own.wasmtime;
        let mut config = cli::wasmtime_config(&mut flags)?;
        config.profiler(own.native_profiler.unwrap_or(ProfilingStrategy::None));
        if own.is_sampled {
            config.epoch_interruption(true);
        }
        let stamp = options
            .as_ref()
            .map(|options| stamp::of(options, profile.is_some()));
        let mut inputs = with_settings_files(inputs, &flags);
        inputs.extend(own.profile_use.as_deref());
        output::ensure_apart(&inputs, &diagnostics.outputs_with(outputs))?;
        // There is nothing to tell of a module that comes from the cache.
        let cache = cache_config(&flags)?.filter(|_| !diagnostics.wanted());

        let (is_stock, logger) = (options.is_none(), Logger::new(flags.debug.logging));
        let engine = if let Some(options) = options {
            logger.install_behind_tap();
            let mut builder = EngineBuilder::new(config, options).on_progress(Progress::advance);
            if let Some(cache) = cache {
                builder = builder.cache(cache);
            }
            if let Some(profile) = profile {
                builder = builder.profile_use(profile);
            }
            if let Some(profiler) = &own.profiler {
                builder = builder.profile_generate(profiler);
            }
            if diagnostics.wanted() {
                builder = builder.count_spills(diagnostics.counts_spills());
                let diagnostics = diagnostics.clone();
                builder = builder.on_report(move |report| diagnostics.add_wasm(report));
            }
            builder.build()?
        } else {
            logger.install();
            Engine::new(config.cache(cache.map(Cache::new).transpose()?))?
        };
        Ok(Self {
            engine,
            flags,
            stamp: stamp.unwrap_or_default(),
            diagnostics,
            is_stock,
        })
    }

    /// Runs one compilation of `input`, then prints what the flags ask to know of it.
    pub fn compile<T>(
        &self,
        input: &Input,
        finish: impl FnOnce(&CodeBuilder) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let binary = input.wasm()?;
        self.diagnostics.cover(&input.name, Some(&binary), || {
            let _progress = match self.is_stock {
                true => Progress::spin("Compiling"),
                false => progress(&binary),
            };
            compile(&self.engine, input, &binary, finish)
        })
    }
}

pub fn read_profile(path: &Path, module: &Input) -> Result<Profile> {
    let bytes = fs::read(path).with_context(|| format!("{}: cannot read", path.display()))?;
    Profile::from_bytes(&bytes, &module.wasm()?).with_context(|| path.display().to_string())
}

/// `inputs`, and the files that Wasmtime's settings are read from.
pub fn with_settings_files<'a>(inputs: &[&'a Path], flags: &'a CommonOptions) -> Vec<&'a Path> {
    let cache = flags.codegen.cache_config.as_ref().map(Path::new);
    let files = [flags.config.as_deref(), cache].into_iter().flatten();
    files.chain(inputs.iter().copied()).collect()
}

/// The on-disk cache that `-C cache=y` or `-C cache-config=FILE` asks for.
fn cache_config(flags: &CommonOptions) -> Result<Option<CacheConfig>> {
    let file = flags.codegen.cache_config.as_ref().map(Path::new);
    let wanted = flags.codegen.cache.unwrap_or(file.is_some());
    Ok(wanted.then(|| CacheConfig::from_file(file)).transpose()?)
}

/// The bar for compiling `binary` with the plug-in.
pub fn progress(binary: &[u8]) -> Progress {
    let total = Progress::is_wanted().then(|| names::count(binary));
    Progress::start("Compiling", total, "functions")
}

/// Has `finish` compile `binary`, which is the Wasm of `input`.
pub fn compile<T>(
    engine: &Engine,
    input: &Input,
    binary: &[u8],
    finish: impl FnOnce(&CodeBuilder) -> wasmtime::Result<T>,
) -> Result<T> {
    let mut code = CodeBuilder::new(engine);
    // Given the path, Wasmtime finds the DWARF package that lies beside it.
    let result = code.wasm_binary(binary, input.path.as_deref());
    let result = result.and_then(|code| finish(code));
    (result.map_err(anyhow::Error::from)).with_context(|| input.name.clone())
}

/// Compiles a module or a component to an artifact.
pub fn precompile(code: &CodeBuilder) -> wasmtime::Result<Vec<u8>> {
    match code.hint() {
        Some(CodeHint::Component) => code.compile_component_serialized(),
        _ => code.compile_module_serialized(),
    }
}
