//! Runs `.wast` scripts through the plug-in.
//!
//! wasmtime-wast stops at a script's first failure, so it is given one directive at a time.

mod features;
mod script;

use crate::engine::{News, WatchedEngine};
use crate::panics;
use crate::tally::{self, Case};
use anyhow::{Result, ensure};
use flyjib::Options;
use flyjib::cli::PassFlags;
use script::{Command, Script};
use std::path::PathBuf;
use std::process::ExitCode;
use wasmtime::{Config, WasmFeatures};
use wasmtime_wast::{Async, SpectestConfig, WastContext};

/// The command line of `flyjib-harness wast`.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// `.wast` files, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// List what was skipped, and why
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    passes: PassFlags,
}

/// Runs the subcommand.
pub fn run(args: Args) -> Result<ExitCode> {
    let options = args.passes.options()?;
    tally::run_files(
        &args.paths,
        "wast",
        args.verbose,
        |path| match flyjib::cli::read_text(path) {
            Ok(text) => run_script(&text, options.clone()).cases,
            Err(error) => vec![Case::failed(0, format!("cannot read the file: {error}"))],
        },
    )
}

/// What came of a script.
#[derive(Debug, Default)]
pub struct ScriptResults {
    /// One for each assertion, and one for each other directive that failed.
    pub cases: Vec<Case>,
    /// How many functions went through the passes.
    pub optimized: usize,
}

/// Runs a script. With no options, the engine is stock.
pub fn run_script(text: &str, options: Option<Options>) -> ScriptResults {
    let mut results = ScriptResults::default();
    match Script::parse(text) {
        Ok(script) => {
            if let Err(error) = run_commands(&script, options, &mut results) {
                results.cases.push(Case::failed(0, format!("{error:#}")));
            }
        }
        Err(error) => {
            let (line, _) = error.span().linecol_in(text);
            results.cases.push(Case::failed(line + 1, error.message()));
        }
    }
    results
}

fn run_commands(
    script: &Script,
    options: Option<Options>,
    results: &mut ScriptResults,
) -> Result<()> {
    let features = match features::choose(script) {
        Ok(features) => features,
        Err(unsupported) => {
            let assertions = script
                .commands
                .iter()
                .filter(|command| command.is_assertion);
            let mut lines: Vec<_> = assertions.map(|command| command.line).collect();
            lines.resize(lines.len().max(1), 0);
            results.cases.extend(lines.into_iter().map(|line| Case {
                skips: vec![format!(
                    "the script needs what Wasmtime lacks: {unsupported}"
                )],
                ..Case::at(line)
            }));
            return Ok(());
        }
    };
    let threads = features.contains(WasmFeatures::THREADS);
    let mut config = Config::new();
    config
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(features, true)
        .shared_memory(threads);
    let watched = WatchedEngine::new(config, options.map(|o| o.verify_each(true)))?;
    let mut context = WastContext::new(&watched.engine, Async::No, |_| {});
    // Why a module is refused is worded by each validator in its own way. Traps' messages count.
    context.ignore_error_messages(true).generate_dwarf(false);
    context.register_spectest(&SpectestConfig {
        use_shared_memory: threads,
        suppress_prints: true,
    })?;
    context.register_wasmtime()?;
    // Those compile a module of their own, which is no part of the script.
    let failures = watched.take_news().failures;
    ensure!(failures.is_empty(), failures.join("\n"));

    for command in &script.commands {
        let result = panics::catch(|| run_command(&mut context, command));
        let News {
            optimized,
            mut failures,
            ..
        } = watched.take_news();
        results.optimized += optimized;
        match result {
            Ok(Ok(())) => {}
            Ok(Err(message)) => failures.push(message),
            Err(message) => failures.push(format!("panicked: {message}")),
        }
        if command.is_assertion || !failures.is_empty() {
            results.cases.push(Case {
                passed: failures.is_empty(),
                failures,
                ..Case::at(command.line)
            });
        }
    }
    Ok(())
}

fn run_command(context: &mut WastContext, command: &Command) -> Result<(), String> {
    // This name makes wasmtime-wast accept any Unicode, as `Script::parse` has.
    let result = context.run_wast("names.wast", command.text.as_bytes());
    result.map_err(|error| {
        let causes = error.chain().map(|cause| cause.to_string());
        // Its line numbers count from the command's start.
        let causes = causes.filter(|cause| !cause.starts_with("failed directive on "));
        causes.collect::<Vec<_>>().join(": ")
    })
}
