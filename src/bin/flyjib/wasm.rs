//! What `run` and `compile` share: their flags, the engine, and reading Wasm.

use crate::diagnostics::{DiagnosticFlags, Diagnostics};
use crate::files::{Input, Language};
use crate::names;
use anyhow::{Context, Result, bail};
use flyjib::cli::{self, PassFlags, Progress};
use flyjib::wasm::EngineBuilder;
use std::path::Path;
use std::sync::Arc;
use wasmtime::{Cache, Engine};
use wasmtime_cli_flags::CommonOptions;

#[derive(clap::Args)]
pub struct EngineFlags {
    #[command(flatten, next_help_heading = "Wasmtime's settings")]
    wasmtime: CommonOptions,
    #[command(flatten)]
    passes: PassFlags,
    #[command(flatten)]
    diagnostics: DiagnosticFlags,
}

/// An engine, and what it has to tell of its work.
pub struct Compiler {
    pub engine: Engine,
    pub flags: CommonOptions,
    diagnostics: Arc<Diagnostics>,
    /// Without the plug-in, nothing tells how far a compilation has come.
    is_stock: bool,
}

impl Compiler {
    pub fn new(flags: EngineFlags) -> Result<Self> {
        let diagnostics = Arc::new(Diagnostics::new(flags.diagnostics, &flags.passes));
        let options = diagnostics.options(&flags.passes)?;
        match options {
            Some(_) => cli::install_tap(),
            None => cli::install_plain_logger(),
        }
        let mut flags = flags.wasmtime;
        let mut config = cli::wasmtime_config(&mut flags)?;
        // There is nothing to tell of a module that comes from the cache.
        let cache = cli::cache_config(&flags)?.filter(|_| !diagnostics.wanted());

        let is_stock = options.is_none();
        let engine = if let Some(options) = options {
            let mut builder = EngineBuilder::new(config, options).on_progress(Progress::advance);
            if let Some(cache) = cache {
                builder = builder.cache(cache);
            }
            if diagnostics.wanted() {
                builder = builder.count_spills(diagnostics.counts_spills());
                let diagnostics = diagnostics.clone();
                builder = builder.on_report(move |report| diagnostics.add_wasm(report));
            }
            builder.build()?
        } else {
            Engine::new(config.cache(cache.map(Cache::new).transpose()?))?
        };
        Ok(Self {
            engine,
            flags,
            diagnostics,
            is_stock,
        })
    }

    /// Runs one compilation of `input`, then prints what the flags ask to know of it.
    pub fn compile<T>(
        &self,
        input: &Input,
        wasm: &Wasm,
        work: impl FnOnce(&Engine) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let (Wasm::Module(binary) | Wasm::Component(binary)) = wasm;
        self.diagnostics.cover(&input.name, Some(binary), || {
            let _progress = match self.is_stock {
                true => Progress::spin("Compiling"),
                false => Progress::start("Compiling", Some(names::count(binary)), "functions"),
            };
            let result = work(&self.engine).map_err(anyhow::Error::from);
            result.with_context(|| input.name.clone())
        })
    }
}

/// A module or a component, in the binary format.
pub enum Wasm {
    Module(Vec<u8>),
    Component(Vec<u8>),
}

impl Wasm {
    /// Compiles it to an artifact.
    pub fn precompile(&self, engine: &Engine) -> wasmtime::Result<Vec<u8>> {
        match self {
            Self::Module(binary) => engine.precompile_module(binary),
            Self::Component(binary) => engine.precompile_component(binary),
        }
    }

    /// Takes either format.
    pub fn decode(input: &Input) -> Result<Self> {
        let name = &input.name;
        if input.bytes.starts_with(b"\x7fELF") {
            bail!("{name}: this is machine code, not WebAssembly");
        }
        let binary = if input.bytes.starts_with(b"\0asm") {
            input.bytes.clone()
        } else if input.bytes.starts_with(b"\0") && input.bytes.get(2) != Some(&0) {
            bail!("{name}: the WebAssembly header is wrong or cut short (at offset 0x0)");
        } else if input.language() == Some(Language::Clif) {
            bail!(
                "{name}: this is CLIF, not WebAssembly; `flyjib opt` optimizes it, \
                 and `flyjib-harness test` runs its `; run:` lines"
            );
        } else {
            match cli::assemble(Some(Path::new(name)), &input.text()?) {
                Err(error) if name.ends_with(".wast") => {
                    bail!("{error}\na script of tests is for `flyjib-harness wast`")
                }
                binary => binary?,
            }
        };
        // The header's last field tells the two apart.
        Ok(match binary.get(6..8) {
            Some([1, 0]) => Self::Component(binary),
            _ => Self::Module(binary),
        })
    }
}
