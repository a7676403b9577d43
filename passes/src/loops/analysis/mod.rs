//! Analyses of one innermost loop, and the parts of them that nests use too.
//!
//! Nothing here changes the function. The steps, in order:
//!
//! | Step | Finds |
//! |---|---|
//! | [`precheck()`], [`is_vector_remainder`] | whether the loop is worth a closer look |
//! | [`Polls`] | the tests of fuel and epochs with which an iteration begins |
//! | [`Body`] | one iteration as pure expressions, with its induction variables |
//! | [`Count`] | how many iterations certainly run |
//! | [`Streams`] | affine accesses, and the tests of bounds and overlap that they need |
//! | [`Gather`] | the other loads, and what they can reach |
//! | [`Iteration`] | reductions and first-order recurrences |
//! | [`reroll`] | the statements of which an unrolled body has several copies |
//! | [`Entry`] | the tests, run once before the loop, for all that could not be proved |

mod affine;
mod body;
mod count;
mod entry;
mod gathers;
mod iteration;
mod lift;
mod memory;
mod operation;
mod overlap;
mod polls;
mod position;
mod precheck;
mod reduction;
mod remainder;
pub(crate) mod reroll;
mod streams;

pub(crate) use affine::{Limit, MAX_ITERATIONS, Test};
pub(crate) use body::{Access, Body, Effects, Exit, Home, Restart, Variable};
pub(crate) use count::Count;
pub(crate) use entry::{Conditions, Entry};
pub(crate) use gathers::{Gather, LEAST_DIVISOR, Quotient};
pub(crate) use iteration::{Group, Iteration, Recurrence};
pub(crate) use memory::{
    Cell, Confinement, Kind as MemoryKind, LOW_HALF, MAX_OFFSET, Spaces, is_in_memory,
};
pub(crate) use operation::{Class, Translator, classify};
pub(crate) use overlap::Stall;
pub(crate) use polls::{PollSite, Polls};
pub(crate) use position::Rank;
pub(crate) use precheck::{is_plain, precheck, precheck_frequency, precheck_inst};
pub(crate) use reduction::{Combine, Reduction};
pub(crate) use remainder::is_vector_remainder;
pub(crate) use streams::{Stream, Streams};
