//! What the passes may know of Wasmtime's memories.
//!
//! Wasmtime names the alias region of each field that it loads, and only a linear memory's base has
//! the region `VMMemoryDefinition+0x0`. The definition is reached in one of three ways:
//!
//! ```text
//! base = load vmctx+N                          defined here, never shared
//! base = load (load vmctx+N)   VMMemoryImport  imported: shared or not, the text does not say
//! base = load (load vmctx+N)   VMContext       defined here, and shared
//! ```

use crate::{Bulk, CallSite, Callee, Heap, Host, Sandbox};
use cranelift_codegen::ir::{
    AliasRegionData, ArgumentPurpose, Function, Inst, InstructionData, Opcode, Value,
};
use cranelift_codegen::isa::TargetIsa;
use wasmtime::Engine;
use wasmtime_environ::{BuiltinFunctionIndex, FuncKey};

const BASE_REGION: &str = "VMMemoryDefinition+0x0";
const IMPORT_REGIONS: &str = "VMMemoryImport+";

/// The facts of one engine.
#[derive(Clone, Debug)]
pub(super) struct WasmtimeHost {
    pub sandbox: Sandbox,
    pointer_bytes: u8,
    imports_may_be_shared: bool,
}

impl WasmtimeHost {
    pub fn new(engine: &Engine, isa: &dyn TargetIsa) -> Self {
        // Without signals a fault is no trap, so no guard region may be relied on.
        let mut sandbox = Sandbox::new(0);
        if engine.get_signals_based_traps() {
            let guard = engine.get_memory_guard_size();
            sandbox.reserved_bytes = engine.get_memory_reservation().saturating_add(guard);
        }
        sandbox.spectre_guards = isa.flags().enable_heap_access_spectre_mitigation();
        Self {
            sandbox,
            pointer_bytes: isa.pointer_bytes(),
            imports_may_be_shared: engine.get_shared_memory(),
        }
    }

    fn may_be_shared(&self, func: &Function, definition: Value) -> bool {
        if func.special_param(ArgumentPurpose::VMContext) == Some(definition) {
            return false;
        }
        let source = func.dfg.value_def(definition).inst();
        match source.and_then(|inst| as_load(func, inst)) {
            Some((_, region)) if region.description.starts_with(IMPORT_REGIONS) => {
                self.imports_may_be_shared
            }
            _ => true,
        }
    }
}

impl Host for WasmtimeHost {
    fn sandbox(&self) -> Option<Sandbox> {
        Some(self.sandbox)
    }

    fn heap(&self, func: &Function, load: Inst) -> Option<Heap> {
        let (definition, region) = as_load(func, load)?;
        if region.description != BASE_REGION {
            return None;
        }
        // The length is the next field, and a field's offset is the low part of its region's id.
        let mut heap = Heap::new(self.pointer_bytes.into());
        heap.length_region = Some(AliasRegionData {
            user_id: region.user_id + u32::from(self.pointer_bytes),
            // The passes ask this of every access, so it must not allocate.
            description: match self.pointer_bytes {
                4 => "VMMemoryDefinition+0x4".into(),
                _ => "VMMemoryDefinition+0x8".into(),
            },
        });
        heap.shared = self.may_be_shared(func, definition);
        heap.concurrent = func.special_param(ArgumentPurpose::VMContext) != Some(definition);
        Some(heap)
    }

    fn bulk(&self, call: &CallSite) -> Option<Bulk> {
        let Some(Callee::User(name)) = &call.callee else {
            return None;
        };
        let is = |builtin| {
            FuncKey::WasmToBuiltinTrampoline(builtin).into_raw_parts()
                == (name.namespace, name.index)
        };
        let fill = is(BuiltinFunctionIndex::memory_fill()).then_some(Bulk::Fill);
        fill.or(is(BuiltinFunctionIndex::memory_copy()).then_some(Bulk::Copy))
    }
}

/// The address operand and the region of a plain load.
pub(super) fn as_load(func: &Function, inst: Inst) -> Option<(Value, &AliasRegionData)> {
    let data = &func.dfg.insts[inst];
    let InstructionData::Load {
        opcode: Opcode::Load,
        arg,
        ..
    } = *data
    else {
        return None;
    };
    let region = data.memflags_data(&func.dfg)?.alias_region()?;
    Some((
        func.dfg.resolve_aliases(arg),
        &func.dfg.alias_regions[region],
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;
    use crate::wasm::{EngineBuilder, Tap, target};
    use std::sync::mpsc;
    use wasmtime::Config;

    /// The host of such an engine, and the first function of `wat` as the passes see it.
    fn translate(config: &Config, wat: &str) -> (WasmtimeHost, Function) {
        let _ = Tap::new().install();
        let (sender, funcs) = mpsc::channel();
        let engine = EngineBuilder::new(config, Options::default().no_passes())
            .instrument(move |func, _| sender.send(func.clone()).unwrap())
            .build()
            .unwrap();
        let isa = target::isa_of(&engine.precompile_module(wat.as_bytes()).unwrap()).unwrap();
        (WasmtimeHost::new(&engine, &*isa), funcs.recv().unwrap())
    }

    fn insts(func: &Function) -> impl Iterator<Item = Inst> {
        let blocks = func.layout.blocks();
        blocks.flat_map(|block| func.layout.block_insts(block))
    }

    fn heaps(host: &WasmtimeHost, func: &Function) -> Vec<(Inst, Heap)> {
        let heaps = insts(func).filter_map(|inst| Some((inst, host.heap(func, inst)?)));
        heaps.collect()
    }

    fn memory_input(name: &str) -> String {
        let root = env!("CARGO_MANIFEST_DIR");
        std::fs::read_to_string(format!("{root}/tests/seam/inputs/memories/{name}.wat")).unwrap()
    }

    #[test]
    fn each_access_has_a_heap_that_is_shared_if_it_may_be() {
        for (name, accesses, shared_if_forbidden, shared_if_allowed) in [
            ("defined", 2, false, false),
            ("exported", 2, false, false),
            ("mem64", 2, false, false),
            ("multi", 3, false, false),
            ("imported", 2, false, true),
            ("imported_shared", 2, false, true),
            ("shared", 2, true, true),
        ] {
            for (allow, shared) in [(false, shared_if_forbidden), (true, shared_if_allowed)] {
                let (host, func) =
                    translate(Config::new().shared_memory(allow), &memory_input(name));
                let found = heaps(&host, &func).into_iter().map(|(_, heap)| heap.shared);
                assert_eq!(found.collect::<Vec<_>>(), vec![shared; accesses], "{name}");
            }
        }
    }

    #[test]
    fn the_length_is_where_wasmtime_checks_it() {
        for target in ["pulley32", "pulley64", "aarch64-unknown-linux-gnu"] {
            for name in ["defined", "imported", "mem64", "multi"] {
                let mut config = Config::new();
                config.target(target).unwrap().memory_reservation(0);
                // An index that is known to be zero needs no check.
                let wat = memory_input(name).replace("(result i64 i64) (local ", "(param ");
                let (host, func) = translate(&config, &wat.replace("(i64.const 777)", ""));
                let offset = |inst| func.dfg.insts[inst].load_store_offset().unwrap();
                let heaps = heaps(&host, &func);
                assert!(!heaps.is_empty());
                for (base, heap) in heaps {
                    let reads_length = |inst| {
                        as_load(&func, inst).map(|(_, region)| region)
                            == heap.length_region.as_ref()
                            && offset(inst) == offset(base) + heap.length_offset
                    };
                    assert!(insts(&func).any(reads_length), "{name} on {target}");
                }
            }
        }
    }

    #[test]
    fn tables_globals_and_the_gc_heap_are_no_heaps() {
        let wat = "(module (type $bytes (array (mut i8))) (memory 1) (table 1 funcref)
            (global (mut i32) (i32.const 0))
            (func (param (ref $bytes)) (result i32 funcref i32)
              (array.get_u $bytes (local.get 0) (global.get 0))
              (table.get (global.get 0))
              (memory.size)))";
        let (host, func) = translate(Config::new().wasm_gc(true), wat);
        assert!(func.to_string().contains("GcHeap"));
        assert_eq!(heaps(&host, &func), []);
    }

    #[test]
    fn the_sandbox_follows_the_settings() {
        let sandbox = |config: &Config| translate(config, "(module (func))").0.sandbox().unwrap();
        let mut config = Config::new();
        config
            .memory_reservation(1 << 24)
            .memory_guard_size(1 << 16);
        assert_eq!(sandbox(&config), Sandbox::new((1 << 24) + (1 << 16)));
        let unguarded = sandbox(config.signals_based_traps(false));
        assert_eq!(unguarded.reserved_bytes, 0);
        assert!(!unguarded.spectre_guards);
    }
}
