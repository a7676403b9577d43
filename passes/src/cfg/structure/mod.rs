//! Turns any control flow into a tree of sequences, ifs and loops, for targets with no `goto`.
//!
//! ```text
//! block0:                            block0
//!     jump block1(v0)                -> block1(v0)
//! block1(v1):                        loop
//!     v2 = ushr v1, v0                   block1
//!     brif v2, block1(v2), block2        if v2 else { -> block2; break }
//! block2:                                -> block1(v2); continue
//!     return v2                      block2; leave
//! ```
//!
//! The tree suits a machine that runs many lanes in lockstep. No block is copied, `break` and
//! `continue` concern only the innermost loop, and the lanes that part at a branch meet again at
//! the end of an `if` or a loop.
//!
//! The function itself is rewritten until it has that shape: cycles get one entry, loops get one
//! exit, tables become comparisons, and a block at which only some of the waiting paths meet gets a
//! guard. It stays valid CLIF with the same behaviour, and the tree mirrors it edge for edge. The
//! cost is near-linear in the output, whose size has a budget.

mod build;
mod guards;
mod outline;
mod pass;
mod tables;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use pass::PASS;
pub use tree::{Node, Sequence, Step, Transfer, Tree};

use crate::budget::Budget;
use crate::cfg::hub::{Refusal, Router, reroute};
use crate::cfg::{make_reducible, unify_loop_exits};
use crate::host::NoHost;
use crate::ir::flow::{Flow, make_editable};
use cranelift_codegen::ir::{Function, Inst};
use std::fmt;

/// The most targets of a hub that uses flags. One flag is a test for free. More would each take a
/// register, where an index takes one in all.
const FLAG_LIMIT: u32 = 2;

/// Why a function has no tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// It has no blocks.
    NoBody,
    /// This `try_call` or `try_call_indirect` has edges that no condition chooses among.
    ExceptionEdges(Inst),
    /// The work would be out of all proportion to its size.
    TooComplex,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoBody => write!(f, "the function has no blocks"),
            Self::ExceptionEdges(inst) => {
                write!(f, "{inst} is a `try_call`, which has no structured form")
            }
            Self::TooComplex => write!(f, "the control flow is too complex to structure"),
        }
    }
}

impl std::error::Error for Error {}

/// Gives `func` structured control flow, and returns the tree that mirrors it.
///
/// `func` must pass Cranelift's verifier. It loses its unreachable blocks and its aliases, and may
/// gain blocks, integer comparisons, and constants at the top of its entry block. On an error it is
/// as it was.
pub fn structurize(func: &mut Function) -> Result<Tree, Error> {
    structurize_within(func, &Budget::of(func, &NoHost))
}

fn structurize_within(func: &mut Function, budget: &Budget) -> Result<Tree, Error> {
    func.layout.entry_block().ok_or(Error::NoBody)?;
    let flow = Flow::of(func);
    let is_call = |inst: &Inst| func.dfg.insts[*inst].opcode().is_call();
    if let Some(inst) = flow.edges(func).map(|edge| edge.inst).find(is_call) {
        return Err(Error::ExceptionEdges(inst));
    }
    let mut output = func.clone();
    make_editable(&mut output, &flow);
    let tree = rewrite(&mut output, budget).map_err(|_| Error::TooComplex)?;
    *func = output;
    Ok(tree)
}

fn rewrite(func: &mut Function, budget: &Budget) -> Result<Tree, Refusal> {
    let router = &mut Router::new(func, budget, FLAG_LIMIT);
    // Tables are lowered first, because a test between two loop exits would be a new exit itself.
    tables::lower(func, &mut router.constants);

    let mut flow = Flow::of(func);
    if reroute::<make_reducible::Plan>(func, &flow, router)? > 0 {
        flow = Flow::of(func);
    }
    reroute::<unify_loop_exits::Plan>(func, &flow, router)?;
    // At most one target of a hub is outside the loop around it, so its tests stay in that loop.
    tables::lower(func, &mut router.constants);

    let outline = outline::Outline::prepare(func);
    build::build(func, &outline, router)
}
