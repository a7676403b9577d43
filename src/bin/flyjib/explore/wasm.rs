//! Explores a module or a component, by listening to a real compilation of it.

use super::record::{Identity, Record, Verdict};
use super::source::Sources;
use super::{Filter, Findings};
use crate::input::Input;
use crate::names::Names;
use crate::remarks::Map;
use crate::wasm;
use anyhow::Result;
use flyjib::Options;
use flyjib::cli::Progress;
use flyjib::wasm::{EngineBuilder, FunctionOutcome, FunctionReport, Profile};
use std::sync::mpsc;
use wasmtime::Config;

pub fn explore(
    input: &Input,
    (config, options): (Config, Options),
    profile: Option<Profile>,
    mut sources: Sources,
    filter: &Filter,
) -> Result<Findings> {
    let binary = input.wasm()?;
    let (names, filter) = (Names::of(&binary), Filter(filter.0.clone()));
    let (sender, receiver) = mpsc::channel();
    // Each record is made on the thread that compiled its function, and is small once it is made.
    let listener = move |function: &FunctionReport| {
        let name = names.name(function.module, function.index);
        let is_wanted = filter.admits(&name, function.index);
        let _ = sender.send(is_wanted.then(|| record(name, function)));
    };
    let (mut builder, work) = (
        EngineBuilder::new(config, options).keep_versions(),
        profile.as_ref().map(Profile::work),
    );
    if let Some(profile) = profile {
        builder = builder.profile_use(profile);
    }
    let builder = builder.on_progress(Progress::advance);
    let engine = builder.on_report(listener).build()?;
    let _progress = wasm::progress(&binary);
    wasm::compile(&engine, input, &binary, wasm::precompile)?;

    let heard: Vec<_> = receiver.try_iter().collect();
    let total = heard.len();
    let mut records: Vec<Record> = heard.into_iter().flatten().collect();
    records.sort_by_key(|record| (record.identity.module, record.identity.index));
    let map = Map::of(&binary);
    for record in &mut records {
        let Identity { module, index, .. } = record.identity;
        record.callees = map.names.callees(&binary, module, index);
        record.place_notes(&map, work);
        let places = record
            .offsets
            .iter()
            .filter_map(|&at| Some((at, map.dwarf.place(module, at)?)));
        record.source = sources.excerpt(places).as_ref().map(super::page::pack);
    }
    let kind = match wasmparser::Parser::is_component(&binary) {
        true => "component",
        false => "module",
    };
    Ok(Findings {
        kind,
        total,
        records,
        is_stripped: map.names.is_stripped(),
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
