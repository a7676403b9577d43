//! A kernel: a whole program for the `simd-gpu`, with its width and its signature.

use super::{Inst, Op};
use cranelift_codegen::ir::Type;

pub(crate) const MAX_REGISTERS: u32 = 1024;
/// The most scratch bytes that each lane may have in slots, and again in spills.
pub(crate) const MAX_SCRATCH_BYTES: u32 = 1 << 20;

/// How many invocations a thread runs in lockstep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Width {
    /// 8 lanes.
    Simd8 = 8,
    /// 16 lanes.
    #[default]
    Simd16 = 16,
    /// 32 lanes.
    Simd32 = 32,
}

impl Width {
    /// Every width, from the narrowest.
    pub const ALL: &[Self] = &[Self::Simd8, Self::Simd16, Self::Simd32];

    /// The width with this many lanes, if there is one.
    pub fn with_lanes(lanes: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|w| w.lanes() == lanes)
    }

    /// The number of lanes.
    pub fn lanes(self) -> u32 {
        self as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Param {
    pub ty: Type,
    /// Whether all invocations must be given the same value.
    pub uniform: bool,
}

/// Valid code for the `simd-gpu`, with its registers allocated.
///
/// `Display` prints the text form and `FromStr` reads it back. Text that one version of Flyjib
/// prints, every later one reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) width: Width,
    pub(crate) registers: u32,
    pub(crate) peak_registers: u32,
    pub(crate) slot_bytes: u32,
    pub(crate) spill_bytes: u32,
    pub(crate) params: Vec<Param>,
    pub(crate) results: Vec<Type>,
    pub(crate) code: Vec<Inst>,
}

impl Kernel {
    pub(crate) fn empty() -> Self {
        Self {
            name: String::new(),
            width: Width::default(),
            registers: 0,
            peak_registers: 0,
            slot_bytes: 0,
            spill_bytes: 0,
            params: Vec::new(),
            results: Vec::new(),
            code: Vec::new(),
        }
    }

    /// The name of the function, with `_` for each space or `;` in it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The width for which it was compiled.
    pub fn width(&self) -> Width {
        self.width
    }

    /// The most 32-byte registers that its live values fill at any point, had none been spilled.
    pub fn peak_registers(&self) -> u32 {
        self.peak_registers
    }

    /// How many of its instructions spill a register to scratch or fill one from there.
    pub fn spills(&self) -> usize {
        let moves = |inst: &&Inst| matches!(inst.op, Op::Spill | Op::Fill);
        self.code.iter().filter(moves).count()
    }
}
