//! What differs between the releases of Cranelift.

use cranelift_codegen::ir::{
    AliasRegion, DataFlowGraph, Function, GlobalValue, InstructionData, TrapCode,
};
use cranelift_codegen::isa::TargetIsa;

/// The setting for loop-invariant code motion, which only some releases can turn off.
pub(crate) const CODE_MOTION: &str = "enable_licm";

pub(crate) fn forbids_code_motion(isa: &dyn TargetIsa) -> bool {
    (isa.flags().iter()).any(|flag| flag.name == CODE_MOTION && flag.as_bool() == Some(false))
}

/// What the prologue of `func` checks the stack against, if it does.
pub fn stack_limit(func: &Function) -> Option<GlobalValue> {
    #[cfg(feature = "cranelift-0.139")]
    return func.stack_limit.limit();
    #[cfg(not(feature = "cranelift-0.139"))]
    func.stack_limit
}

/// Questions about an access that the oldest release does not answer in one call.
pub(crate) trait AccessFlags {
    fn access_trap(&self, dfg: &DataFlowGraph) -> Option<TrapCode>;
    fn access_region(&self, dfg: &DataFlowGraph) -> Option<AliasRegion>;
}

impl AccessFlags for InstructionData {
    fn access_trap(&self, dfg: &DataFlowGraph) -> Option<TrapCode> {
        self.memflags_data(dfg)?.trap_code()
    }

    fn access_region(&self, dfg: &DataFlowGraph) -> Option<AliasRegion> {
        self.memflags_data(dfg)?.alias_region()
    }
}
