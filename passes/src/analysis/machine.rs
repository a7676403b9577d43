//! The machines that the passes know: their registers and their vector extensions.

use cranelift_codegen::ir::{Endianness, Type};
use cranelift_codegen::isa::TargetIsa;

/// A count for the integer registers, and one for the float and vector registers.
pub(crate) type PerClass = [i32; 2];

/// The index of the registers that hold a `ty`, in a [`PerClass`].
pub(crate) fn class_of(ty: Type) -> usize {
    usize::from(!ty.is_int())
}

/// The extensions of x86-64 that change a lowering, each implying those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Sse2,
    Ssse3,
    Sse41,
    Sse42,
    Avx,
    Fma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Architecture {
    X64(Level),
    Aarch64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Machine {
    pub architecture: Architecture,
    /// The registers that regalloc2 may hand out.
    pub registers: PerClass,
    /// How many of those survive a call.
    pub preserved: PerClass,
    /// The width of the vectors that fast copies use.
    pub vector_bits: u32,
    /// Whether a float or vector instruction overwrites an operand, and faults on an unaligned one.
    /// Cranelift 0.135 folds a float load into `cmpps` all the same; it does not fold a bitcast.
    pub is_legacy_sse: bool,
}

impl Machine {
    /// Plain x86-64, which has the fewest registers.
    pub const BASELINE: Self = Self {
        architecture: Architecture::X64(Level::Sse2),
        registers: [14, 16],
        preserved: [5, 0],
        vector_bits: 128,
        is_legacy_sse: true,
    };

    pub fn of(isa: &dyn TargetIsa) -> Option<Self> {
        if isa.endianness() != Endianness::Little || isa.pointer_bits() != 64 {
            return None;
        }
        let mut machine = match isa.name() {
            "x64" => Self::x64(isa),
            // Cranelift takes every vector register for clobbered, as only halves are preserved.
            "aarch64" => Self {
                architecture: Architecture::Aarch64,
                registers: [26, 32],
                preserved: [10, 0],
                vector_bits: 128,
                is_legacy_sse: false,
            },
            _ => return None,
        };
        let pinned = i32::from(isa.flags().enable_pinned_reg());
        machine.registers[0] -= pinned;
        machine.preserved[0] -= pinned;
        Some(machine)
    }

    fn x64(isa: &dyn TargetIsa) -> Self {
        let flags = isa.isa_flags();
        let has =
            |name| (flags.iter()).any(|flag| flag.name == name && flag.as_bool() == Some(true));
        let levels = [
            ("has_ssse3", Level::Ssse3),
            ("has_sse41", Level::Sse41),
            ("has_sse42", Level::Sse42),
            ("has_avx", Level::Avx),
            ("has_fma", Level::Fma),
        ];
        let level = levels.into_iter().take_while(|&(name, _)| has(name)).last();
        Self {
            architecture: Architecture::X64(level.map_or(Level::Sse2, |(_, level)| level)),
            is_legacy_sse: !has("has_avx"),
            ..Self::BASELINE
        }
    }

    pub fn is_x86(self) -> bool {
        matches!(self.architecture, Architecture::X64(_))
    }

    /// How many lanes of `bits` bits a vector has.
    pub fn lanes(self, bits: u32) -> u32 {
        self.vector_bits / bits
    }

    /// The vector of this lane type.
    pub fn vector_of(self, lane: Type) -> Type {
        lane.by(self.lanes(lane.bits())).expect("a vector type")
    }

    /// How many vectors a loop can hold without spilling.
    pub fn vector_registers(self) -> u32 {
        self.registers[1].cast_unsigned()
    }
}
