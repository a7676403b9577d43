//! How a kernel shares its loop with polls for fuel and epochs.
//!
//! ```text
//! before:         jump header(if the loop is long enough { 0 } else { -1 })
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
//!
//! A loop with a [`WarmUp`] is entered like this too, with polls or without. In place of a count it
//! carries the value of a counter at which the next chunk is tried.

use crate::analysis::expr::{Expr, Graph, Memo, Node};
use crate::ir::flow::{Edge, Loop, defining_block};
use cranelift_codegen::ir::{Block, Function, types};

pub(crate) struct Chunks {
    /// The block after the polls.
    pub start: Block,
    pub back_edge: Edge,
    /// The leaf for the number of iterations that have run.
    pub done: Expr,
    pub warm_up: Option<WarmUp>,
    /// The original, and how many copies of its body share one comparison of the warm-up.
    pub unrolled: Option<(Loop, i64)>,
    /// A condition that is tested before the loop. Without it no chunk is tried.
    pub is_promising: Option<Expr>,
    /// A condition for a chunk that is cheap to test, and comes before the kernel's tests.
    pub has_fuel: Option<Expr>,
    pub meter: Option<Meter>,
    /// A condition for a chunk that comes after those, and after the meter.
    pub is_long: Option<Expr>,
    /// What the loop carries after the chunk.
    pub end: Expr,
}

/// Some iterations of the original that run before each chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WarmUp {
    /// The position of the header's parameter that counts them, and its step.
    pub counter: usize,
    pub step: i64,
    pub iterations: i64,
}

impl WarmUp {
    pub fn distance(self) -> i64 {
        self.step.wrapping_mul(self.iterations)
    }
}

impl Chunks {
    /// Has the first of the kernel's `tests` made before the loop `lp` too, if it can be. That one
    /// turns short loops away, which then never leave the original's straight path.
    pub fn test_early(&mut self, g: &mut Graph, tests: &[Expr], func: &Function, lp: &Loop) {
        let mut at_first = Memo::from_iter([(self.done, g.constant(types::I64, 0))]);
        let test = tests.first().map(|&test| g.substitute(test, &mut at_first));
        let is_early = |e| match g.node(e) {
            Node::Value(value) => {
                defining_block(func, value).is_some_and(|block| !lp.contains(block))
            }
            Node::Load(..) | Node::Later(_) => false,
            _ => true,
        };
        let is_open = |&test: &Expr| g.as_const(test).is_none();
        self.is_promising = test
            .filter(is_open)
            .filter(|&test| g.reachable([test]).into_iter().all(is_early));
    }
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
