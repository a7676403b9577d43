//! `flyjib run`: loads the files, launches the guest, and turns its end into an exit code.

mod guest;
mod invoke;
mod launch;
mod profilers;

use crate::input::{Contents, Input};
use crate::output;
use crate::wasm::{Compiler, EngineFlags};
use anyhow::{Context, Result, bail, ensure};
use flyjib::wasm::Profiler;
use guest::{Guest, GuestFlags};
use launch::{Launch, Program};
use profilers::{Samples, Strategy};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wasmtime::component::Component;
use wasmtime::{CodeHint, Module, Precompiled, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

/// The exit code after a trap: that of a process that aborted.
const TRAPPED: u8 = if cfg!(windows) { 3 } else { 134 };

#[derive(clap::Args)]
pub struct Args {
    /// The module or component, binary or text, and then the guest's arguments
    #[arg(
        value_name = "FILE [ARGS]",
        trailing_var_arg = true,
        required_unless_present = "print_passes"
    )]
    file_and_args: Vec<OsString>,

    /// Call this export and print its results; for a component, write `name(arguments)`
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,

    /// The program's name, as the guest sees it [default: the file's name]
    #[arg(long, value_name = "NAME")]
    argv0: Option<OsString>,

    /// Load a module first, and offer its exports as imports from NAME
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_preload)]
    preload: Vec<(String, PathBuf)>,

    /// Accept the output of `compile`. It is machine code, so it must come from a source you trust
    #[arg(long)]
    allow_precompiled: bool,

    /// Serve a profiler: `perfmap`, `jitdump`, `vtune`, or `guest[,FILE[,INTERVAL]]` to sample the guest
    #[arg(long, value_name = "STRATEGY", help_heading = "Profiles")]
    profile: Option<Strategy>,

    /// Count what runs instead of optimizing it, and write a profile for `--profile-use`
    #[arg(long, value_name = "FILE", help_heading = "Profiles")]
    #[arg(conflicts_with_all = ["stock", "profile_use", "allow_precompiled"])]
    profile_generate: Option<PathBuf>,

    #[command(flatten)]
    guest: GuestFlags,

    #[command(flatten)]
    engine: EngineFlags,
}

fn parse_preload(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, file) = text.split_once('=').ok_or("expected NAME=FILE")?;
    Ok((name.to_owned(), file.into()))
}

impl Args {
    pub fn execute(mut self) -> Result<ExitCode> {
        let file = Path::new(self.file_and_args.first().context("no input file")?);
        let argv = self.argv(file)?;
        // The guest has stdin and stdout.
        let stream = Path::new("-");
        let mut inputs = vec![file, stream];
        inputs.extend(self.preload.iter().map(|(_, path)| path.as_path()));
        let mut outputs = vec![stream];
        let sampling = self.profile.as_ref().and_then(Strategy::sampling);
        let profiles = [self.profile_generate.as_deref(), sampling.map(|own| own.0)];
        outputs.extend(profiles.iter().flatten());
        // The run may be long, so its profiles must be known to have a place.
        profiles
            .into_iter()
            .flatten()
            .try_for_each(output::ensure_writable)?;
        let recording = (self.profile_generate.as_deref()).map(|path| (path, Profiler::new()));
        self.engine.profiler = recording.as_ref().map(|(_, profiler)| profiler.clone());
        self.engine.native_profiler = self.profile.as_ref().and_then(Strategy::native);
        self.engine.is_sampled = sampling.is_some();
        let input = Input::read(file)?;
        let compiler = Compiler::new(self.engine, &input, &inputs, &outputs)?;
        let mut wasi = self.guest.wasi(&compiler.flags)?;

        let load = |input: &Input| load(&compiler, input, self.allow_precompiled);
        let program = load(&input)?;
        let mut preloads = Vec::new();
        for (name, path) in &self.preload {
            let preload = load(&Input::read(path)?)?;
            let (Program::Module(_), Program::Module(module)) = (&program, preload) else {
                bail!("{}: only a module can preload a module", path.display());
            };
            preloads.push((name.as_str(), module));
        }

        let mut store = Guest::store(&compiler.engine, &compiler.flags, wasi.args(&argv))?;
        let timeout = compiler.flags.wasm.timeout;
        let sample = |(path, interval)| {
            anyhow::Ok((
                path,
                Samples::start(
                    &mut store,
                    (&argv[0], &program),
                    &preloads,
                    interval,
                    timeout,
                )?,
            ))
        };
        let samples = sampling.map(sample).transpose()?;
        let launch = Launch {
            store,
            flags: &compiler.flags,
            preloads: &preloads,
            invoke: self.invoke.as_deref(),
            args: &argv[1..],
        };
        let code = match launch.run(&program) {
            Ok(results) => output::print(results.as_bytes()).map(|()| ExitCode::SUCCESS)?,
            Err(error) => report_end(&error, file),
        };
        // A guest that ends by a trap or a timeout has shown where its time goes all the same.
        samples.map_or(Ok(()), |(path, samples)| samples.write(path))?;
        if let Some((path, profiler)) = recording {
            let profile = profiler.profile(&input.wasm()?);
            ensure!(
                profile.work() > 0,
                "{}: nothing ran, so no profile is written",
                path.display()
            );
            output::write(path, &profile.to_bytes())?;
        }
        Ok(code)
    }

    /// The program's name and its arguments. The name gives away none of the host's folders.
    fn argv(&self, file: &Path) -> Result<Vec<String>> {
        let name = self.argv0.as_deref().or(file.file_name());
        let args = self.file_and_args[1..].iter().map(AsRef::as_ref);
        let argv = [name.unwrap_or(file.as_ref())].into_iter().chain(args);
        let argv = argv.map(|arg| guest::utf8(arg, || format!("the argument {arg:?}")));
        argv.map(|arg| arg.map(str::to_owned)).collect()
    }
}

fn load(compiler: &Compiler, input: &Input, allow_precompiled: bool) -> Result<Program> {
    let Contents::Artifact(kind, bytes) = &input.contents else {
        return compiler.compile(input, |code| match code.hint() {
            Some(CodeHint::Component) => code.compile_component().map(Program::Component),
            _ => code.compile_module().map(Program::Module),
        });
    };
    let (engine, name) = (&compiler.engine, input.name.clone());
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

/// Prints why the guest ended, unless it asked to, and gives the exit code.
fn report_end(error: &wasmtime::Error, file: &Path) -> ExitCode {
    if let Some(&I32Exit(code)) = error.downcast_ref() {
        // The system keeps only the low byte, as it would for a native program.
        return ExitCode::from(code as u8);
    }
    // The backtrace is one of the causes, but reads best after them.
    let backtrace = error.downcast_ref().map(WasmBacktrace::to_string);
    let causes = error.chain().map(ToString::to_string);
    let causes = causes.filter(|cause| Some(cause) != backtrace.as_ref());
    let causes = causes.collect::<Vec<_>>().join(": ");
    let backtrace = backtrace.map(|frames| frames + "\n").unwrap_or_default();
    crate::print_to_stderr(&format!("error: {}: {causes}\n{backtrace}", file.display()));
    match error.is::<Trap>() {
        true => ExitCode::from(TRAPPED),
        false => ExitCode::FAILURE,
    }
}
