//! The IR in which a fast copy is planned, for an innermost loop and for a nest alike.
//!
//! A kernel is a tree of loops and statements over one [`Graph`], with the tests that it relies on
//! and its way back into the function. Building one costs the function nothing, and
//! [`emit`](super::emit) writes any kernel without a decision of its own.

mod chunks;
mod code;
mod innermost;
mod term;
mod text;
pub(crate) mod vector;

pub(crate) use chunks::{Chunks, Meter, Sum, WarmUp};
pub(crate) use code::{
    Code, CodeBlock, CodeLoop, Lanes, Packing, Range, Written, has_loop, written_size,
};
pub(crate) use innermost::{Extract, InLanes, Innermost, Outcome, Prefix, Shape, VectorBody};
pub(crate) use term::{Assign, Cell, MAX_TERM, Operand, Place, Scalar, Term};
pub(crate) use text::{Stage, Trace};

use super::analysis::{Conditions, Spaces};
use crate::analysis::expr::{Expr, Graph};
use crate::analysis::machine::Machine;
use crate::analysis::sets::Var;
use crate::ir::flow::Edge;
use cranelift_codegen::ir::{Block, Type, Value};
use std::collections::BTreeMap;

pub(crate) struct Kernel {
    /// The header of the original loop.
    pub header: Block,
    pub target: Machine,
    pub graph: Graph,
    pub spaces: Spaces,
    /// How the fast copy is divided between polls, if the loop polls for fuel or epochs.
    pub chunks: Option<Chunks>,
    /// The conditions under which it runs, as [`Entry`](super::analysis::Entry) made them.
    pub tests: Conditions,
    /// How many of those stay beside the original, if the rest of the kernel gets a function of its
    /// own. With none, all of it stays.
    pub near_tests: usize,
    /// What the parameters of its polynomials are, as `i64`.
    pub parameters: BTreeMap<Var, Expr>,
    pub scalars: Vec<Type>,
    /// The scalars that are live throughout the kernel, each with the leaf that stands for its last
    /// value.
    pub globals: Vec<(Scalar, Expr)>,
    /// Whether it nearly always runs, so that it takes the original's place in the layout.
    pub is_hot: bool,
    /// The size of its scratch memory, which is a power of two, or else zero.
    pub scratch_bytes: u32,
    pub body: Vec<Code>,
    pub exit: Exit,
}

/// Where control goes after the kernel.
pub(crate) enum Exit {
    /// To the original's header, with these arguments.
    Resume(Vec<Expr>),
    Leave(Departure),
    /// To the header if `stay` holds, and else out of the loop.
    Branch {
        stay: Expr,
        args: Vec<Expr>,
        departure: Departure,
    },
}

impl Exit {
    pub fn departure(&self) -> Option<&Departure> {
        match self {
            Self::Resume(_) => None,
            Self::Leave(departure) | Self::Branch { departure, .. } => Some(departure),
        }
    }
}

/// An exit of the original loop, with what stands for the loop's values among its arguments.
pub(crate) struct Departure {
    pub edge: Edge,
    pub results: Vec<(Value, Expr)>,
}
