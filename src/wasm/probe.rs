//! The start-up check. The seam rests on behaviour that Wasmtime does not promise, so each engine
//! shows that it works before it is handed out.

use super::demand::Need;
use super::host::{WasmtimeHost, as_load};
use super::level::Raised;
use super::plugin::{Hooks, Plugin};
use super::store::Socket;
use super::{EngineError, FunctionOutcome, capture, level, target};
use crate::{Host, Options};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use std::path::PathBuf;
use std::sync::mpsc;
use wasmtime::{Engine, Module};

/// It uses no proposal, so that every engine accepts it. Its name keeps a counter out of its DWARF.
///
/// ```wat
/// (module $probe
///   (memory 1)
///   (func (param i32) (result i32)
///     (loop (br_if 0 (i32.load (local.get 0))))
///     (call 1 (memory.size)))
///   (func (param i32) (result i32) (local.get 0)))
/// ```
const PROBE: &[u8] = b"\0asm\x01\0\0\0\
    \x01\x06\x01\x60\x01\x7f\x01\x7f\
    \x03\x03\x02\x00\x00\
    \x05\x03\x01\x00\x01\
    \x0a\x17\x02\x10\x00\x03\x40\x20\x00\x28\x02\x00\x0d\x00\x0b\x3f\x00\x10\x01\x0b\
    \x04\x00\x20\x00\x0b\
    \x00\x0d\x04name\x00\x06\x05probe";
const PROBE_FUNCTIONS: usize = 2;

/// Compiles the probe with and without the seam, requires the same bytes, and returns the ISA.
pub(super) fn check_round_trip(
    engine: &Engine,
    need: Need,
    socket: &Socket,
) -> Result<OwnedTargetIsa, EngineError> {
    let incompatible = |cause: &str| EngineError::Incompatible(cause.to_owned());
    let precompile = || {
        engine
            .precompile_module(PROBE)
            .map_err(EngineError::wasmtime)
    };
    if level::is_too_low() {
        return Err(EngineError::TapMissing);
    }
    let stock = precompile()?;
    let isa = target::isa_of(&stock)
        .map_err(|cause| incompatible(&format!("its settings cannot be read: {cause}")))?;

    let (failures, failure) = mpsc::channel();
    let (sender, funcs) = mpsc::channel();
    let hooks = Hooks {
        listener: Some(Box::new(move |report| {
            let _ = match &report.outcome {
                FunctionOutcome::Failed(error) => failures.send(error.to_string()),
                FunctionOutcome::Declined(_) => {
                    failures.send("its log does not give a function as it is compiled".to_owned())
                }
                _ => Ok(()),
            };
        })),
        instrument: Some(Box::new(move |func, _| {
            let _ = sender.send(func.clone());
        })),
        ..Hooks::default()
    };
    let no_passes = Options::default().no_passes();
    socket.plug(Some(Plugin::new(isa.clone(), need, no_passes, hooks)));
    let plugged = precompile();
    socket.plug(None);

    if plugged? != stock {
        return Err(incompatible("a function does not survive the round trip"));
    }
    if let Ok(cause) = failure.try_recv() {
        return Err(incompatible(&cause));
    }
    let funcs: Vec<Function> = funcs.try_iter().collect();
    if funcs.len() < PROBE_FUNCTIONS {
        return Err(EngineError::TapMissing);
    }
    if !(funcs.iter()).any(|func| finds_heap(&WasmtimeHost::of(func, &*isa), func)) {
        return Err(incompatible("its memories are not laid out as expected"));
    }
    Ok(isa)
}

/// Whether the host sees the probe's memory, and puts its length where `memory.size` reads it.
fn finds_heap(host: &WasmtimeHost, func: &Function) -> bool {
    let blocks = || func.layout.blocks();
    let insts = || blocks().flat_map(|block| func.layout.block_insts(block));
    let offset = |inst| func.dfg.insts[inst].load_store_offset();
    let Some((base, heap)) = insts().find_map(|inst| Some((inst, host.heap(func, inst)?))) else {
        return false;
    };
    insts().any(|inst| {
        as_load(func, inst).map(|(_, region)| region) == heap.length_region.as_ref()
            && offset(inst) == offset(base).map(|base| base + heap.length_offset)
    })
}

/// The folder of Wasmtime's on-disk cache, if `engine` has one. A `Config` does not tell, but the
/// cache logs each file that it looks for: `FOLDER/modules/COMPILER/HASH`.
pub(super) fn disk_cache(engine: &Engine) -> Option<PathBuf> {
    let _listening = Raised::new();
    capture::take_cache_entry();
    // An engine that cannot load modules, such as a cross-compiler, never reads its cache.
    let _ = Module::from_binary(engine, &PROBE[..8]);
    let entry = capture::take_cache_entry()?;
    Some(entry.ancestors().nth(3).unwrap_or(&entry).to_owned())
}
