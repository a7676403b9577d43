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

use crate::{Heap, Host, Sandbox};
use cranelift_codegen::ir::{
    AliasRegionData, ArgumentPurpose, Function, Inst, InstructionData, Opcode, Value,
};
use cranelift_codegen::isa::TargetIsa;
use wasmtime::Engine;

const BASE_REGION: &str = "VMMemoryDefinition+0x0";
const IMPORT_REGIONS: &str = "VMMemoryImport+";

/// The facts of one engine.
#[derive(Clone, Debug)]
pub(super) struct WasmtimeHost {
    sandbox: Sandbox,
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
            description: format!("VMMemoryDefinition+{:#x}", self.pointer_bytes).into(),
        });
        heap.shared = self.may_be_shared(func, definition);
        Some(heap)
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
