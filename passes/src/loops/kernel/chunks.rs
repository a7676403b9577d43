//! How a kernel shares its loop with polls for fuel and epochs.
//!
//! ```text
//! header(done):   the original's polls
//! start:          if done >= 0 and the tests hold:
//!                     if a chunk is worth running:  run it, and jump header(end)
//!                     else:                         next = done + 1
//!                 else:                             next = -1
//!                 one iteration of the original, and jump header(next)
//! ```
//!
//! A *chunk* is a range of whole iterations of the outermost loop, so the original's own polls come
//! between chunks, in a state that it has there. All tests are made again after them, since the
//! runtime may have changed anything. Under fuel a chunk ends while the count is still negative:
//! the original then runs out where it always did, and after a refill the next chunk runs.

use crate::analysis::expr::Expr;
use crate::ir::flow::Edge;
use cranelift_codegen::ir::Block;

pub(crate) struct Chunks {
    /// The block after the polls.
    pub start: Block,
    pub back_edge: Edge,
    /// The leaf for the number of iterations that have run.
    pub done: Expr,
    /// A condition for a chunk that is cheap to test, and comes before the kernel's tests.
    pub has_fuel: Option<Expr>,
    pub meter: Option<Meter>,
    /// A condition for a chunk that comes after those, and after the meter.
    pub is_long: Option<Expr>,
    /// The number of iterations that have run after the chunk.
    pub end: Expr,
}

/// A loop that counts how many iterations the fuel pays for, where they differ in cost. All its
/// expressions are `i64`, and none can overflow.
pub(crate) struct Meter {
    /// The leaf for the iteration at hand, from `done` up to `limit`. Afterwards it is the first
    /// that is not paid for.
    pub iteration: Expr,
    pub limit: Expr,
    /// The leaf for the fuel that the iterations before that one use, which is at most `room`.
    pub spent: Expr,
    pub room: Expr,
    pub sums: Vec<Sum>,
    /// What the iteration costs, in terms of the sums.
    pub cost: Expr,
}

/// The leaf `total` is the sum of `term` over the values of the leaf `counter` below `count`.
pub(crate) struct Sum {
    pub counter: Expr,
    pub count: Expr,
    pub term: Expr,
    pub total: Expr,
}
