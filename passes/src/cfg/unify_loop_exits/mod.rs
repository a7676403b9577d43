//! Gives each natural loop one exit block.
//!
//! ```text
//! block1(v1):                        block1(v1):
//!     brif v1, block2, block3            brif v1, block2, block5(1, 0)
//! block2:                            block2:
//!     v2 = ushr v1, v0                   v2 = ushr v1, v0
//!     brif v2, block1(v2), block4        brif v2, block1(v2), block5(0, v2)
//!                                    block5(v3: i8, v4: i64):
//!                                        brif v3, block3, block4
//! block4:                            block4:
//!     return v2                          return v4
//! ```
//!
//! The exit block is the start of a [hub]. Its extra paths take dominance from the
//! loop's own blocks only, so it is enough to pass the loop's values through it. An exit that a
//! value's definition does not dominate passes a placeholder. That is never used: a run that went
//! on from there to a use would show that the definition did not dominate the use.
//!
//! Loops go outermost first. A loop then has at most one target outside its parent, so each block
//! of its hub can reach the parent's header, and joins that loop.
//!
//! The cost is near-linear in the output. That has a parameter for each value and each loop that it
//! leaves, and an argument for each exit and each parameter of its hub.

mod bundle;
mod exits;
mod plan;
mod rewrite;
mod values;

pub(crate) use plan::Plan;

use crate::budget::Budget;
use crate::cfg::hub::{self, Refusal, Rerouting, Router};
use crate::ir::flow::Flow;
use crate::pass::{Interest, Pass};
use cranelift_codegen::ir::{Block, Function};

pub(crate) const PASS: Pass = Pass {
    name: "unify-loop-exits",
    summary: "gives each loop one exit block",
    interest: Interest::Everything,
    run: hub::run::<Plan>,
};

impl Rerouting for Plan {
    const REMARK: &str = "unified the exits";
    const COUNTER: &str = "loops unified";

    fn plan(func: &Function, flow: &Flow, budget: &Budget) -> Result<Self, Refusal> {
        Self::of(func, flow, budget)
    }

    fn places(&self) -> impl Iterator<Item = Block> {
        self.loops.iter().map(|lp| self.forest.header(lp.id))
    }

    fn apply(&self, func: &mut Function, flow: &Flow, router: &mut Router) -> Result<(), Refusal> {
        rewrite::apply(func, flow, self, router)
    }
}
