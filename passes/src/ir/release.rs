//! What differs between the releases of Cranelift.

use cranelift_codegen::ir::{Function, GlobalValue};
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
