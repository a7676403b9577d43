//! Why a nest is left alone.

use crate::budget::Exhausted;
use crate::loops::analysis::LoopRefusal;
use cranelift_codegen::ir::Value;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    TooManyNests,
    Loop(LoopRefusal),
    BackEdges,
    Condition(Value),
    Subscript(Value),
    Periodic,
    Unbounded,
    Overflow,
    Shape,
    Illegal,
    /// The estimated gain, in percent.
    Unprofitable(u32),
}

impl Refusal {
    pub fn too_large(what: &'static str) -> Self {
        LoopRefusal::TooLarge(what).into()
    }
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
            Self::TooManyNests => write!(f, "the function is past the limit on nests"),
            Self::Loop(refusal) => refusal.fmt(f),
            Self::BackEdges => write!(f, "a loop has several back edges"),
            Self::Condition(value) => {
                write!(
                    f,
                    "the branch on {value} depends on more than counters and sizes"
                )
            }
            Self::Subscript(value) => {
                write!(f, "the address {value} is no sum of counters times strides")
            }
            Self::Periodic => write!(f, "the nest divides a counter, or clamps one in an address"),
            Self::Unbounded => write!(
                f,
                "an index has no bound that could be tested before the nest"
            ),
            Self::Overflow => write!(f, "its arithmetic has coefficients that are too large"),
            Self::Shape => write!(
                f,
                "the accesses to an array do not agree on its rows and elements"
            ),
            Self::Illegal => write!(
                f,
                "the best order that was found could not be shown to be safe"
            ),
            Self::Unprofitable(gain) => {
                write!(
                    f,
                    "the best order that was found would gain only about {gain}%"
                )
            }
        }
    }
}
