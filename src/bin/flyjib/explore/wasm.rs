//! Explores a module or a component, by listening to a real compilation of it.

use super::record::{Identity, Record, Verdict};
use super::{Filter, Findings};
use crate::files::Input;
use crate::names::{self, Names};
use crate::wasm::Wasm;
use anyhow::{Context, Result};
use flyjib::cli::Progress;
use flyjib::wasm::{EngineBuilder, FunctionOutcome, FunctionReport};
use flyjib::{Options, cli};
use std::sync::mpsc;
use wasmtime_cli_flags::CommonOptions;

pub fn explore(
    input: &Input,
    mut flags: CommonOptions,
    options: Options,
    filter: &Filter,
) -> Result<Findings> {
    cli::install_tap();
    let config = cli::wasmtime_config(&mut flags)?;
    let wasm = Wasm::decode(input)?;
    let (Wasm::Module(binary) | Wasm::Component(binary)) = &wasm;

    let (names, filter) = (Names::of(binary), Filter(filter.0.clone()));
    let (sender, receiver) = mpsc::channel();
    // Each record is made on the thread that compiled its function, and is small once it is made.
    let listener = move |function: &FunctionReport| {
        let name = names.name(function.module, function.index);
        let is_wanted = filter.admits(&name, function.index);
        let _ = sender.send(is_wanted.then(|| record(name, function)));
    };
    let builder = EngineBuilder::new(config, options).keep_versions();
    let builder = builder.on_progress(Progress::advance);
    let engine = builder.on_report(listener).build()?;
    let _progress = Progress::start("Compiling", Some(names::count(binary)), "functions");
    let compiled = wasm.precompile(&engine).map_err(anyhow::Error::from);
    compiled.with_context(|| input.name.clone())?;

    let heard: Vec<_> = receiver.try_iter().collect();
    let total = heard.len();
    let mut records: Vec<Record> = heard.into_iter().flatten().collect();
    records.sort_by_key(|record| (record.identity.module, record.identity.index));
    let kind = match wasm {
        Wasm::Module(_) => "module",
        Wasm::Component(_) => "component",
    };
    Ok(Findings {
        kind,
        total,
        records,
    })
}

fn record(name: String, function: &FunctionReport) -> Record {
    let identity = Identity {
        name,
        module: function.module,
        index: function.index,
        line: None,
    };
    let verdict = match &function.outcome {
        FunctionOutcome::Optimized(report) => Verdict::Ran(report),
        FunctionOutcome::Declined(decline) => Verdict::Declined(decline.to_string()),
        FunctionOutcome::Failed(error) => Verdict::Failed(error),
        other => Verdict::Declined(format!("{other:?}")),
    };
    Record::new(identity, verdict, function.versions.as_ref(), |_| None)
}
