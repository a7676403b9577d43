//! The registers of the two targets.

use cranelift_codegen::ir::Type;
use cranelift_codegen::isa::TargetIsa;

/// A count for the integer registers, and one for the float and vector registers.
pub(super) type PerClass = [i32; 2];

/// The index of the registers that hold a `ty`, in a [`PerClass`].
pub(super) fn class_of(ty: Type) -> usize {
    usize::from(!ty.is_int())
}

#[derive(Clone, Copy)]
pub(super) struct Machine {
    /// What regalloc2 may hand out.
    pub registers: PerClass,
    /// How many of those survive a call.
    pub preserved: PerClass,
    pub is_x86: bool,
    /// Whether a float or vector instruction overwrites an operand, and faults on an unaligned one.
    pub is_legacy_sse: bool,
}

impl Machine {
    pub fn of(isa: &dyn TargetIsa) -> Option<Self> {
        let pinned = i32::from(isa.flags().enable_pinned_reg());
        match isa.name() {
            "x64" => Some(Self {
                registers: [14 - pinned, 16],
                preserved: [5 - pinned, 0],
                is_x86: true,
                is_legacy_sse: !(isa.isa_flags().iter())
                    .any(|flag| flag.name == "has_avx" && flag.as_bool() == Some(true)),
            }),
            // Cranelift takes every vector register for clobbered, as only halves are preserved.
            "aarch64" => Some(Self {
                registers: [26 - pinned, 32],
                preserved: [10 - pinned, 0],
                is_x86: false,
                is_legacy_sse: false,
            }),
            _ => None,
        }
    }
}
