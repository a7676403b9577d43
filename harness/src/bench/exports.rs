//! Modules in which each export is a benchmark, as are those in `benches/cases`.
//!
//! Such an export takes nothing, makes its own inputs, repeats its loop, and returns a checksum.

use super::case::{self, Run};
use super::clock::timed;
use super::engines::new_store;
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use wasmparser::{ExternalKind, Parser, Payload};
use wasmtime::{Instance, Module};

/// The committed modules, by name.
pub(super) fn all() -> Result<Vec<PathBuf>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("benches/cases/wasm");
    let entries = fs::read_dir(&folder)
        .with_context(|| format!("cannot list the cases in {}", folder.display()))?;
    let paths = entries.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The functions that the module at `path` exports. None if it is a kernel, a command or no module.
pub(super) fn of(path: &Path) -> Vec<String> {
    let wasm = case::read(path).unwrap_or_default();
    let mut payloads = Parser::new(0).parse_all(&wasm).map_while(Result::ok);
    let section = payloads.find_map(|payload| match payload {
        Payload::ExportSection(exports) => Some(exports),
        _ => None,
    });
    let exports = section.into_iter().flatten().map_while(Result::ok);
    let functions = exports.filter(|export| export.kind == ExternalKind::Func);
    let names: Vec<_> = functions.map(|export| export.name.to_owned()).collect();
    match names.iter().any(|name| name == "_start" || name == "setup") {
        true => Vec::new(),
        false => names,
    }
}

/// Calls the export `name` of a fresh instance.
pub(super) fn run(module: &Module, name: &str) -> Result<Run> {
    let mut store = new_store(module.engine(), ())?;
    let instance = Instance::new(&mut store, module, &[])?;
    let export = instance.get_typed_func::<(), u32>(&mut store, name)?;
    let (checksum, time) = timed(|| export.call(&mut store, ()));
    let output = checksum?.to_le_bytes().to_vec();
    Ok(Run { time, output })
}
