//! The ceiling for a program: its speed as `wasm2c` and LLVM compile it, and on V8.
//!
//! Each peer is a process that repeats a [`Trace`] of stock's run. It prints the CPU time inside
//! the exports, in nanoseconds, and the checksum of the memory, which must be stock's.

mod wasm2c;

use super::fetch::output;
use super::guest::Library;
use super::trace::Trace;
use crate::bench::case::{Case, Workload};
use crate::bench::engines::Engines;
use crate::bench::sampling::{Effort, Ratio, geometric_mean};
use crate::bench::sides::Sides;
use crate::bench::table::{Table, cell, duration};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use wasmtime::{ExternType, Module};

const PEERS: [&str; 2] = ["wasm2c", "V8"];

/// One program. Each ratio is stock's run time over another's.
#[derive(Debug, Serialize)]
pub(in crate::bench) struct Row {
    name: String,
    stock_run_seconds: f64,
    flyjib: Ratio,
    wasm2c: Ratio,
    v8: Ratio,
}

pub(in crate::bench) fn measure(
    name: &str,
    case: &Case,
    engines: &Engines,
    samples: Option<u32>,
) -> Result<Row> {
    let (Workload::Library(library, _), wasm) = (&case.workload, &case.wasm) else {
        bail!("`--peers` applies only to the programs that are libraries");
    };
    let builds = [engines.compile_stock(wasm)?, engines.compile_flyjib(wasm)?];
    let module = engines.load(&builds[0])?;
    let trace = library.trace(&module)?;
    let folder = tempfile::tempdir()?;
    let (wasm_file, trace_file) = (folder.path().join("m.wasm"), folder.path().join("trace"));
    fs::write(&wasm_file, wasm)?;
    fs::write(&trace_file, trace.to_bytes())?;
    let mut peers = [
        Command::new(wasm2c::build(&wasm_file, library, &module, &trace)?),
        v8(&wasm_file, library, &module, &trace)?,
    ];
    for peer in &mut peers {
        peer.arg(&trace_file);
    }

    let mut sides = Sides::new(&case.workload, engines, builds)?;
    let runs = Effort::new(samples, 5).interleave(4, |side| match side.checked_sub(2) {
        None => sides.run(side),
        Some(peer) => replay(&mut peers[peer], &trace).context(PEERS[peer]),
    })?;
    let [flyjib, wasm2c, v8] = [1, 2, 3].map(|side| runs[0].over(&runs[side]));
    Ok(Row {
        name: name.to_owned(),
        stock_run_seconds: runs[0].median(),
        flyjib,
        wasm2c,
        v8,
    })
}

fn replay(peer: &mut Command, trace: &Trace) -> Result<Duration> {
    let text = String::from_utf8(output(peer)?)?;
    let (time, checksum) = text.trim().split_once(' ').context("it printed no time")?;
    ensure!(
        checksum.parse() == Ok(trace.checksum),
        "its memory ends up other than stock's"
    );
    Ok(Duration::from_nanos(time.parse()?))
}

/// Node.js, with all code made by V8's optimizing compiler before the first call.
fn v8(wasm: &Path, library: &Library, module: &Module, trace: &Trace) -> Result<Command> {
    let script = wasm.with_file_name("replay.mjs");
    fs::write(&script, include_str!("replay.mjs"))?;
    let imports = library.imports.iter();
    let setup = json!({
        "memory": library.memory,
        "pages": imported_pages(module),
        "imports": Vec::from_iter(imports.map(|(name, stub)| (name, format!("{stub:?}")))),
        "exports": Vec::from_iter(trace.exports.iter().map(|export| &export.name)),
    });
    let mut node = Command::new("node");
    node.args(["--no-liftoff", "--no-wasm-lazy-compilation"]);
    node.arg(script).arg(wasm).arg(setup.to_string());
    Ok(node)
}

/// The least and the greatest size of the memory that `module` imports, if it imports one.
fn imported_pages(module: &Module) -> Option<[u64; 2]> {
    module.imports().find_map(|import| match import.ty() {
        ExternType::Memory(ty) => Some([ty.minimum(), ty.maximum().unwrap_or(1 << 16)]),
        _ => None,
    })
}

pub(in crate::bench) fn table(title: &str, rows: &[Row]) -> Table {
    let mut table = Table::new(&[title, "Stock runs in", "Flyjib", PEERS[0], PEERS[1]]);
    let ratios = |row: &Row| [row.flyjib, row.wasm2c, row.v8];
    for row in rows {
        let [a, b, c] = ratios(row).map(|ratio| ratio.to_string());
        table.push([row.name.clone(), duration(row.stock_run_seconds), a, b, c]);
    }
    if rows.len() > 1 {
        let medians = |column: usize| rows.iter().map(move |row| Some(ratios(row)[column].median));
        let [a, b, c] = [0, 1, 2].map(|column| cell(geometric_mean(medians(column))));
        table.push(["Geometric mean".to_owned(), String::new(), a, b, c]);
    }
    table
}
