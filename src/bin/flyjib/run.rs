//! `flyjib run`.

use crate::files::{self, Input};
use crate::invoke;
use crate::wasm::{Compiler, EngineFlags, Wasm};
use anyhow::{Context, Result, ensure};
use flyjib::cli::{Guest, GuestFlags};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wasmtime::component::Component;
use wasmtime::{Engine, Linker, Module, Precompiled, Store, Trap, WasmBacktrace};
use wasmtime_cli_flags::CommonOptions;
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::bindings::sync::Command;

/// The exit code after a trap: a shell's for a process that aborted.
const TRAPPED: u8 = 134;

#[derive(clap::Args)]
pub struct Args {
    /// The module or component, binary or text, and then the guest's arguments
    #[arg(
        value_name = "FILE [ARGS]",
        trailing_var_arg = true,
        required_unless_present = "print_passes"
    )]
    file_and_args: Vec<String>,

    /// Call this export and print its results; for a component, write `name(arguments)`
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,

    /// Load a module first, and offer its exports as imports from NAME
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_preload)]
    preload: Vec<(String, PathBuf)>,

    /// Accept the output of `compile`. It is machine code, so it must come from a source you trust
    #[arg(long)]
    allow_precompiled: bool,

    #[command(flatten)]
    guest: GuestFlags,

    #[command(flatten)]
    engine: EngineFlags,
}

fn parse_preload(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, file) = text.split_once('=').ok_or("expected NAME=FILE")?;
    Ok((name.to_owned(), file.into()))
}

enum Program {
    Module(Module),
    Component(Component),
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let (file, args) = self.file_and_args.split_first().context("no input file")?;
        let compiler = Compiler::new(self.engine)?;
        let mut wasi = self.guest.wasi(&compiler.flags)?;
        let program_name = Path::new(file).file_name().and_then(|name| name.to_str());
        wasi.arg(program_name.unwrap_or(file)).args(args);

        let load = |path: &Path| load(&compiler, path, self.allow_precompiled);
        let program = load(file.as_ref())?;
        let mut preloads = Vec::new();
        for (name, path) in &self.preload {
            let (Program::Module(_), Program::Module(module)) = (&program, load(path)?) else {
                anyhow::bail!("{}: only a module can preload a module", path.display());
            };
            preloads.push((name.as_str(), module));
        }

        let mut launch = Launch {
            store: Guest::store(&compiler.engine, &compiler.flags, &mut wasi)?,
            flags: &compiler.flags,
            invoke: self.invoke.as_deref(),
            args,
        };
        let result = match &program {
            Program::Module(module) => launch.module(module, &preloads),
            Program::Component(component) => launch.component(component),
        };
        match result {
            Ok(results) => files::print(results.as_bytes()).map(|()| ExitCode::SUCCESS),
            Err(error) => exit_code(error, file),
        }
    }
}

fn load(compiler: &Compiler, path: &Path, allow_precompiled: bool) -> Result<Program> {
    let input = Input::read(path)?;
    let Some(kind) = Engine::detect_precompiled(&input.bytes) else {
        let wasm = Wasm::decode(&input)?;
        return compiler.compile(&input, &wasm, |engine| match &wasm {
            Wasm::Module(binary) => Module::from_binary(engine, binary).map(Program::Module),
            Wasm::Component(binary) => {
                Component::from_binary(engine, binary).map(Program::Component)
            }
        });
    };
    let (engine, Input { name, bytes }) = (&compiler.engine, input);
    ensure!(
        allow_precompiled,
        "{name}: this is precompiled machine code; if you trust it, pass `--allow-precompiled`"
    );
    // SAFETY: with `--allow-precompiled`, the user vouches that Wasmtime wrote these bytes.
    let program = unsafe {
        match kind {
            Precompiled::Module => Module::deserialize(engine, bytes).map(Program::Module),
            Precompiled::Component => Component::deserialize(engine, bytes).map(Program::Component),
        }
    };
    program.map_err(anyhow::Error::from).context(name)
}

/// One run of a guest. Its methods return the text of the results.
struct Launch<'a> {
    store: Store<Guest>,
    flags: &'a CommonOptions,
    invoke: Option<&'a str>,
    args: &'a [String],
}

impl Launch<'_> {
    fn module(&mut self, main: &Module, preloads: &[(&str, Module)]) -> wasmtime::Result<String> {
        let mut linker = Guest::module_linker(main.engine(), self.flags)
            .map_err(wasmtime::Error::from_anyhow)?;
        for (name, module) in preloads {
            linker
                .module(&mut self.store, name, module)
                .map_err(|error| error.context(format!("cannot preload `{name}`")))?;
        }
        self.define_unknown_imports(&mut linker, main)?;
        let store = &mut self.store;
        let instance = linker.instantiate(&mut *store, main)?;
        if let Some(initialize) = instance.get_func(&mut *store, "_initialize") {
            initialize.typed::<(), ()>(&*store)?.call(&mut *store, ())?;
        }
        if let Some(name) = self.invoke {
            return invoke::core(store, instance, name, self.args);
        }
        match instance.get_func(&mut *store, "_start") {
            Some(_) => invoke::core(store, instance, "_start", &[]),
            // Instantiation may be all there is to it, as with a `start` function.
            None => Ok(String::new()),
        }
    }

    fn define_unknown_imports(
        &mut self,
        linker: &mut Linker<Guest>,
        module: &Module,
    ) -> wasmtime::Result<()> {
        if self.flags.wasm.unknown_imports_trap == Some(true) {
            linker.define_unknown_imports_as_traps(module)?;
        }
        if self.flags.wasm.unknown_imports_default == Some(true) {
            linker.define_unknown_imports_as_default_values(&mut self.store, module)?;
        }
        Ok(())
    }

    fn component(&mut self, component: &Component) -> wasmtime::Result<String> {
        let mut linker = Guest::component_linker(component.engine(), self.flags)
            .map_err(wasmtime::Error::from_anyhow)?;
        if self.flags.wasm.unknown_imports_trap == Some(true) {
            linker.define_unknown_imports_as_traps(component)?;
        }
        let store = &mut self.store;
        let instance = linker.instantiate(&mut *store, component)?;
        if let Some(call) = self.invoke {
            return invoke::component(store, component, instance, call, self.args);
        }
        let command = Command::new(&mut *store, &instance)
            .map_err(|error| error.context("not a WASI command, so it needs `--invoke`"))?;
        match command.wasi_cli_run().call_run(store)? {
            Ok(()) => Ok(String::new()),
            Err(()) => Err(I32Exit(1).into()),
        }
    }
}

/// Tells a guest's exit and a trap from an error of ours.
fn exit_code(error: wasmtime::Error, file: &str) -> Result<ExitCode> {
    if let Some(&I32Exit(code)) = error.downcast_ref() {
        // The system keeps only the low byte, as it would for a native program.
        return Ok(ExitCode::from(code as u8));
    }
    let backtrace = error.downcast_ref::<WasmBacktrace>();
    if backtrace.is_none() && !error.is::<Trap>() {
        return Err(anyhow::Error::from(error).context(file.to_owned()));
    }
    let backtrace = backtrace.map(|frames| format!("{frames}\n"));
    let (cause, backtrace) = (error.root_cause(), backtrace.unwrap_or_default());
    crate::print_to_stderr(&format!("error: {file}: {cause}\n{backtrace}"));
    Ok(ExitCode::from(TRAPPED))
}
