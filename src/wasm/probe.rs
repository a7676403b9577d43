//! The start-up check. The seam rests on behaviour that Wasmtime does not promise, so each engine
//! shows that it works before it is handed out.

use super::host::{WasmtimeHost, as_load};
use super::store::{Hooks, Plugin, Socket};
use super::{EngineError, FunctionOutcome, demand, pairing, target};
use crate::{Host, Options};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use std::path::PathBuf;
use std::sync::mpsc;
use wasmtime::{Engine, Module};

/// It uses no proposal, so that every engine accepts it.
///
/// ```wat
/// (module
///   (memory 1)
///   (func (param i32) (result i32)
///     (loop (br_if 0 (i32.load (local.get 0))))
///     (call 0 (memory.size))))
/// ```
const PROBE: &[u8] = b"\0asm\x01\0\0\0\
    \x01\x06\x01\x60\x01\x7f\x01\x7f\
    \x03\x02\x01\x00\
    \x05\x03\x01\x00\x01\
    \x0a\x12\x01\x10\x00\x03\x40\x20\x00\x28\x02\x00\x0d\x00\x0b\x3f\x00\x10\x00\x0b";

/// Compiles the probe with and without the seam, requires the same bytes, and returns the ISA.
pub(super) fn check_round_trip(
    engine: &Engine,
    socket: &Socket,
) -> Result<OwnedTargetIsa, EngineError> {
    let incompatible = |cause: &str| EngineError::Incompatible(cause.to_owned());
    let precompile = || {
        engine
            .precompile_module(PROBE)
            .map_err(EngineError::wasmtime)
    };
    let stock = precompile()?;
    let isa = target::isa_of(&stock)
        .map_err(|cause| incompatible(&format!("its settings cannot be read: {cause}")))?;

    let (failures, failure) = mpsc::channel();
    let (funcs, func) = mpsc::channel();
    let hooks = Hooks {
        listener: Some(Box::new(move |report| {
            if let FunctionOutcome::Failed(error) = &report.outcome {
                let _ = failures.send(error.to_string());
            }
        })),
        instrument: Some(Box::new(move |func, _| {
            let _ = funcs.send(func.clone());
        })),
        ..Hooks::default()
    };
    let no_passes = Options::default().no_passes();
    socket.plug(Some(Plugin::new(engine, isa.clone(), no_passes, hooks)));
    let plugged = precompile();
    socket.plug(None);

    if plugged? != stock {
        return Err(incompatible("a function does not survive the round trip"));
    }
    if let Ok(cause) = failure.try_recv() {
        return Err(incompatible(&cause));
    }
    let func = func.try_recv().map_err(|_| EngineError::TapMissing)?;
    if !finds_heap(&WasmtimeHost::new(engine, &*isa), &func) {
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
    let _listening = demand::Demand::new(None);
    pairing::take_cache_entry();
    // An engine that cannot load modules, such as a cross-compiler, never reads its cache.
    let _ = Module::from_binary(engine, &PROBE[..8]);
    let entry = pairing::take_cache_entry()?;
    Some(entry.ancestors().nth(3).unwrap_or(&entry).to_owned())
}
