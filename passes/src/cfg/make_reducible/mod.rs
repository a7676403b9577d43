//! Gives each cycle one entry, so that all loops are natural.
//!
//! ```text
//! block0:                            block0:
//!     brif v0, block1, block2            brif v0, block3(1), block3(0)
//!                                    block3(v3: i8):
//!                                        brif v3, block1, block2
//! block1:                            block1:
//!     jump block2                        jump block3(0)
//! block2:                            block2:
//!     brif v1, block1, block4            brif v1, block3(1), block4
//! ```
//!
//! Every edge to one of a cycle's entries goes through a [hub], which becomes the
//! header. Nothing is copied. No value needs repair: a block that strictly dominates one entry
//! dominates them all, and so the hub too.
//!
//! The cost is linear for a reducible function. Otherwise each block is visited once for each cycle
//! around it that is irreducible or holds one that is.

mod cycles;

use crate::budget::Budget;
use crate::cfg::hub::{self, Refusal, Rerouting, Router};
use crate::ir::flow::{Edge, Flow};
use crate::pass::{Interest, Pass};
use cranelift_codegen::ir::{Block, Function};

pub(crate) const PASS: Pass = Pass {
    name: "make-reducible",
    summary: "gives each cycle one entry",
    interest: Interest::Everything,
    run: hub::run::<Plan>,
};

pub(crate) struct Plan(Vec<Cycle>);

/// A cycle that can be entered at several blocks. No two share an entry.
struct Cycle {
    entries: Vec<Block>,
}

impl Rerouting for Plan {
    const REMARK: &str = "gave the cycle one entry";
    const COUNTER: &str = "cycles given one entry";

    fn plan(func: &Function, flow: &Flow, budget: &Budget) -> Result<Self, Refusal> {
        cycles::irreducible_cycles(func, flow, budget).map(Self)
    }

    fn places(&self) -> impl Iterator<Item = Block> {
        self.0.iter().map(|cycle| cycle.entries[0])
    }

    fn apply(&self, func: &mut Function, flow: &Flow, router: &mut Router) -> Result<(), Refusal> {
        for cycle in &self.0 {
            let incoming = cycle.entries.iter().flat_map(|&entry| flow.incoming(entry));
            let edges: Vec<Edge> = incoming.copied().collect();
            router.hub(func, &edges)?;
        }
        Ok(())
    }
}
