//! Analyses of one loop, for the passes that give it a fast copy.
//!
//! Nothing here changes the function until [`version`] is called. The steps, in order:
//!
//! | Step | Finds |
//! |---|---|
//! | [`precheck()`] | whether the loop is worth a closer look |
//! | [`Body`] | one iteration as pure expressions, with its induction variables |
//! | [`Count`] | how many iterations certainly run |
//! | [`Streams`] | affine accesses, and the tests of bounds and overlap that they need |
//! | [`Iteration`] | reductions and first-order recurrences, with unrolled copies rolled up again |
//! | [`Entry`] | the tests, run once before the loop, for all that could not be proved |

mod affine;
mod body;
mod changes;
mod count;
mod entry;
mod iteration;
mod lift;
mod memory;
mod operation;
mod overlap;
mod precheck;
mod reduction;
mod refusal;
mod reroll;
mod streams;
pub(crate) mod version;

pub(crate) use affine::Test;
pub(crate) use body::{Body, Home};
pub(crate) use changes::{Change, Site};
pub(crate) use count::Count;
pub(crate) use entry::Entry;
pub(crate) use iteration::{Iteration, Recurrence};
pub(crate) use memory::{Cell, Kind as MemoryKind, Spaces};
pub(crate) use operation::{Class, classify};
pub(crate) use precheck::{is_plain, precheck, precheck_inst};
pub(crate) use reduction::Combine;
pub(crate) use refusal::LoopRefusal;
pub(crate) use streams::Streams;
