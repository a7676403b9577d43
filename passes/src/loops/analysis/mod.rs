//! Analyses of one loop, for the passes that give it a fast copy.
//!
//! Nothing here changes the function until [`version`] is called. The steps, in order:
//!
//! | Step | Finds |
//! |---|---|
//! | [`screen()`] | whether the loop is worth a closer look |
//! | [`Body`] | one round as pure expressions, with its induction variables |
//! | [`Count`] | how many rounds certainly run |
//! | [`Streams`] | affine accesses, and the tests of bounds and overlap that they need |
//! | [`Round`] | reductions and sliding windows, with unrolled copies rolled up again |
//! | [`Entry`] | the tests, run once before the loop, for all that could not be proved |

mod affine;
mod body;
mod changes;
mod count;
mod entry;
mod lift;
mod memory;
mod obstacle;
mod operation;
mod overlap;
mod reduction;
mod reroll;
mod round;
mod screen;
mod streams;
pub(crate) mod version;

pub(crate) use affine::Test;
pub(crate) use body::{Body, Home};
pub(crate) use changes::{Change, Site};
pub(crate) use count::Count;
pub(crate) use entry::Entry;
pub(crate) use memory::{Cell, Kind as MemoryKind, Spaces};
pub(crate) use obstacle::Obstacle;
pub(crate) use operation::{Class, classify};
pub(crate) use reduction::Combine;
pub(crate) use round::{Recurrence, Round};
pub(crate) use screen::{is_plain, screen, screen_inst};
pub(crate) use streams::Streams;
