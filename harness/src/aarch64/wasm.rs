//! Compiles a Wasm module for aarch64 through the plug-in, and runs it in a stock Wasmtime.

use super::{TRIPLE, output_of, qemu, runner};
use crate::engine::{News, WatchedEngine};
use anyhow::Result;
use flyjib::Options;
use std::fs;
use wasmtime::{Config, WasmFeatures};

/// How the engine differs from the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// Not at all.
    Default,
    /// It checks the bounds of each access.
    ExplicitChecks,
    /// It has epochs, and the deadline is always due.
    Epochs,
}

/// Makes `calls` on one instance of `wasm`, which has no imports, under qemu.
///
/// A call is an export's name and its integer arguments, as in `add 1 2`. Its line of output is its
/// integer results, or `trap: ` and the cause. With no options, the code is stock.
pub fn run_wasm(
    wasm: &[u8],
    calls: &[String],
    setting: Setting,
    options: Option<Options>,
) -> Result<(Vec<String>, News)> {
    let mut config = Config::new();
    config.target(TRIPLE)?;
    // The runner is built without these, and refuses an artifact that was compiled with them.
    config
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(WasmFeatures::WASM2 - WasmFeatures::GC_TYPES, true)
        .gc_support(false)
        .concurrency_support(false);
    let mut command = qemu(&runner());
    match setting {
        Setting::Default => {}
        Setting::ExplicitChecks => {
            config.memory_reservation(0).memory_guard_size(0);
            command.arg("--explicit-checks");
        }
        Setting::Epochs => {
            config.epoch_interruption(true);
            command.arg("--epochs");
        }
    }
    let watched = WatchedEngine::new(config, options)?;
    let artifact = tempfile::NamedTempFile::new()?;
    fs::write(&artifact, watched.engine.precompile_module(wasm)?)?;

    let output = output_of(command.arg(artifact.path()), calls.join("\n").as_bytes())?;
    let lines = String::from_utf8(output)?
        .lines()
        .map(str::to_owned)
        .collect();
    Ok((lines, watched.take_news()))
}
