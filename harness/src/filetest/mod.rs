//! Runs Cranelift's filetests through the pipeline.
//!
//! A `File` is read once. Each of its `test` lines then makes tries, and records them in a
//! `Ledger` against the run line or the function that they are about.

mod command;
mod execute;
mod expect;
mod file;
mod gpu;
mod inspect;
mod interpret;
mod ledger;
mod targets;

use crate::stages::Stages;
use crate::tally::{self, Case};
use crate::{aarch64, panics};
use anyhow::{Context, Result, bail};
use command::{Command, Kind};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::print_errors::pretty_verifier_error;
use cranelift_codegen::settings::FlagsOrIsa;
use cranelift_codegen::verify_function;
use expect::Blessings;
use file::File;
use flyjib::cli::PassFlags;
use flyjib::{Optimizer, Options, Report};
use ledger::Ledger;
use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

/// The command line of `flyjib-harness test`.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// `.clif` files, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Where the code runs
    #[arg(long, value_enum, default_value_t)]
    target: Machine,

    /// Rewrite `precise-output` expectations to match; also CRANELIFT_TEST_BLESS=1
    #[arg(long)]
    bless: bool,

    /// Seconds of processor time for each run line
    #[arg(long, value_name = "SECONDS", default_value_t = TIME_LIMIT.as_secs())]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,

    /// List what was skipped, and why
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    passes: PassFlags,
}

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Where a test's code runs.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Machine {
    /// This machine; other targets are compiled, and not run
    #[default]
    Host,
    /// qemu-user; other targets are left out
    Aarch64,
    /// The simulator, with a function's run lines as the lanes of one dispatch
    SimdGpu,
}

/// How to run filetests.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where the code runs.
    pub machine: Machine,
    /// Which passes run.
    pub passes: PassFlags,
    /// Whether to rewrite `precise-output` expectations that do not match.
    pub bless: bool,
    /// Processor time for each run line.
    pub time_limit: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            machine: Machine::Host,
            passes: PassFlags::default(),
            bless: false,
            time_limit: TIME_LIMIT,
        }
    }
}

/// Whether the environment asks for blessing, as it would ask Cranelift's own runner.
pub fn bless_requested() -> bool {
    env::var_os("CRANELIFT_TEST_BLESS").is_some_and(|value| value == "1")
}

/// Runs the subcommand.
pub fn run(args: Args) -> Result<ExitCode> {
    args.passes.options()?;
    if args.target == Machine::Aarch64
        && let Some(reason) = aarch64::reason_to_skip(aarch64::Need::Clif)?
    {
        eprintln!("warning: no aarch64 code can run: {reason}");
    }
    let settings = Settings {
        machine: args.target,
        passes: args.passes,
        bless: args.bless || bless_requested(),
        time_limit: Duration::from_secs(args.timeout),
    };
    tally::run_files(&args.paths, "clif", args.verbose, |path| {
        run_file(path, &settings)
    })
}

/// Runs one file. One that cannot be read or parsed is one failed case.
pub fn run_file(path: &Path, settings: &Settings) -> Vec<Case> {
    let result = panics::catch(|| try_file(path, settings));
    match result {
        Ok(Ok(cases)) => cases,
        Ok(Err(error)) => match error.downcast_ref::<file::BadLine>() {
            Some(bad) => vec![Case::failed(bad.line, &bad.message)],
            None => vec![Case::failed(0, format!("{error:#}"))],
        },
        Err(message) => vec![Case::failed(0, format!("panicked: {message}"))],
    }
}

fn try_file(path: &Path, settings: &Settings) -> Result<Vec<Case>> {
    let text = flyjib::cli::read_text(path).context("cannot read the file")?;
    let file = File::parse(&text, settings.machine)?;
    let (mut ledger, mut blessings) = (Ledger::default(), Blessings::default());
    for command in &file.commands {
        let mut test = Test {
            file: &file,
            command,
            settings,
            options: None,
            ledger: &mut ledger,
            blessings: &mut blessings,
        };
        if let Some(pass) = command.pass_ruled_out_by(&settings.passes) {
            test.skip_all(&format!("it needs the pass `{pass}`"));
            continue;
        }
        test.options = command.options(&settings.passes)?;
        match command.kind {
            _ if settings.machine == Machine::SimdGpu => gpu::run(&mut test)?,
            Kind::Run => execute::run(&mut test)?,
            Kind::Interpret => interpret::run(&mut test)?,
            Kind::Compile => inspect::compile(&mut test)?,
            Kind::Optimize => inspect::optimize(&mut test)?,
            Kind::Verifier => inspect::verifier(&mut test)?,
            Kind::Foreign => test.skip_all("it tests a part of Cranelift that no pass touches"),
        }
    }
    if !file.commands.iter().any(Command::executes) {
        for run in &file.runs {
            ledger.skip(run.line, "the file has no `test run` or `test interpret`");
        }
    }
    if let Some(blessed) = blessings.apply(&text) {
        expect::replace_file(path, &blessed).context("cannot bless the file")?;
    }
    Ok(ledger.into_cases())
}

/// One `test` line at work on its file.
struct Test<'a> {
    file: &'a File,
    command: &'a Command,
    settings: &'a Settings,
    /// None under `--stock`.
    options: Option<Options>,
    ledger: &'a mut Ledger,
    blessings: &'a mut Blessings,
}

impl Test<'_> {
    /// The lines that this test is about.
    fn lines(&self) -> Vec<usize> {
        if self.command.executes() && !self.file.runs.is_empty() {
            self.file.runs.iter().map(|run| run.line).collect()
        } else {
            self.file.subjects.iter().map(|s| s.line).collect()
        }
    }

    fn skip_all(&mut self, reason: &str) {
        let reason = format!("`test {}`: {reason}", self.command.name);
        for line in self.lines() {
            self.ledger.skip(line, &reason);
        }
    }

    /// Records what came of compiling the whole file. Run lines pass only once they have run.
    fn record_compilation<T>(&mut self, how: &str, result: Result<T>) -> Option<T> {
        for line in self.lines() {
            match &result {
                Err(error) => self.ledger.fail(line, how, format!("{error:#}")),
                Ok(_) if self.file.runs.is_empty() => self.ledger.pass(line),
                Ok(_) => {}
            }
        }
        result.ok()
    }

    /// The early passes, with their own count of steps for bisection.
    fn pipeline(&self) -> impl FnMut(&mut Function, &dyn TargetIsa) -> Result<Report> + use<> {
        let mut optimizer = self.options.clone().map(Optimizer::new);
        let facts = self.file.facts.clone();
        move |func, isa| {
            if isa.flags().enable_verifier() {
                verify(func, isa)?;
            }
            match &mut optimizer {
                Some(optimizer) => Ok(optimizer.run(func, isa, &facts)?),
                None => Ok(Report::default()),
            }
        }
    }

    /// All the passes for `isa`, and the target that must compile what they leave.
    fn whole_pipeline(&self, isa: OwnedTargetIsa) -> Result<(Box<Pipeline>, OwnedTargetIsa)> {
        let mut stages = Stages::new(self.options.clone(), isa);
        let (facts, lowering) = (self.file.facts.clone(), stages.lowering_isa()?);
        let pipeline = move |func: &mut Function, isa: &dyn TargetIsa| {
            if isa.flags().enable_verifier() {
                verify(func, isa)?;
            }
            let mut report = stages.early(func, &facts)?;
            stages.late(func, &facts, &mut report)?;
            Ok(report)
        };
        Ok((Box::new(pipeline), lowering))
    }
}

type Pipeline = dyn FnMut(&mut Function, &dyn TargetIsa) -> Result<Report>;

fn verify<'a>(func: &Function, against: impl Into<FlagsOrIsa<'a>>) -> Result<()> {
    if let Err(errors) = verify_function(func, against) {
        let listing = pretty_verifier_error(func, None, errors);
        bail!("the function is not valid CLIF:\n{listing}");
    }
    Ok(())
}
