//! Why a loop is left alone.

use crate::budget::Exhausted;
use crate::loops::analysis::LoopRefusal;
use cranelift_codegen::ir::{Opcode, Type};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    TooManyLoops,
    Loop(LoopRefusal),
    NoLowering(Opcode, Type),
    NoShuffle,
    NoWork,
    /// In instructions for one group of iterations.
    Unprofitable {
        vector: u32,
        scalar: u32,
    },
    TooShort {
        needed: u64,
    },
}

impl From<LoopRefusal> for Refusal {
    fn from(refusal: LoopRefusal) -> Self {
        Self::Loop(refusal)
    }
}

impl From<Exhausted> for Refusal {
    fn from(exhausted: Exhausted) -> Self {
        Self::Loop(exhausted.into())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TooManyLoops => write!(f, "the function is past the limit on vectorized loops"),
            Self::Loop(refusal) => refusal.fmt(f),
            Self::NoLowering(opcode, ty) => {
                write!(f, "the target has no vector form of this `{opcode}.{ty}`")
            }
            Self::NoWork => write!(f, "the loop only counts"),
            Self::NoShuffle => write!(f, "the accesses cannot be gathered into whole vectors"),
            Self::Unprofitable { vector, scalar } => write!(
                f,
                "vector code would cost about {vector} instructions where scalar code costs {scalar}"
            ),
            Self::TooShort { needed } => {
                write!(
                    f,
                    "the loop ends before the {needed} iterations that would pay"
                )
            }
        }
    }
}
