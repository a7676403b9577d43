//! Decides how long the original runs before a fast copy is tried: a search, until it has shown itself
//! to be long, and a loop whose pointer lags another, until that one has its step.

use crate::analysis::expr::{Graph, Node};
use crate::host::Host;
use crate::ir::flow::Loop;
use crate::ir::insts::opcode;
use crate::loops::Refusal;
use crate::loops::analysis::{Access, Confinement, Home, MAX_OFFSET, Spaces, Variable};
use crate::loops::kernel::{Innermost, WarmUp};
use cranelift_codegen::ir::{Function, Opcode};

/// The elements that a search looks at one by one, before it takes itself to be a long one.
const SEARCH_WARM_UP: i64 = 32;
/// How many of those share one comparison. The branches that this saves pay for the fast copy's tests.
const ELEMENTS_PER_TEST: i64 = 4;
/// In a body with more instructions than this, one more comparison does not show.
const MAX_UNROLLED: usize = 64;

/// Each copy of a search's body counts as an element. A pointer that lags needs just one iteration.
pub(super) fn of(g: &mut Graph, lp: &Innermost) -> Result<WarmUp, Refusal> {
    let counts = |(counter, own): (usize, &Variable)| {
        let (_, step) = g
            .as_strided(own.current)
            .filter(|_| g.bits(own.current) >= 32)?;
        let is_guests = matches!(own.home, Home::Param(param) if own.init == g.leaf(Node::Value(param), g.ty(own.init)));
        (is_guests && step != 0).then_some((counter, step))
    };
    let counter = lp.body.variables.iter().enumerate().find_map(counts);
    let (counter, step) = counter.ok_or(Refusal::Uncounted)?;
    Ok(WarmUp {
        counter,
        step,
        iterations: match lp.count.is_search {
            true => (SEARCH_WARM_UP / lp.iteration.copies).max(2),
            false => 1,
        },
    })
}

/// How many copies of the search `lp` are to run between two tests of its warm-up, if more than one.
pub(super) fn copies(
    (func, lp): (&Function, &Loop),
    (host, spaces): (&dyn Host, &Spaces),
    search: &Innermost,
) -> Option<i64> {
    // The sandbox checker takes a copy for a new access, which must be safe by itself.
    let is_safe = |own: &Access| {
        let end = i128::from(own.offset) + i128::from(own.cell.ty.bytes());
        host.sandbox().is_none_or(|sandbox| {
            spaces[own.cell.space].confinement != Confinement::Check
                && i128::from(u32::MAX) + end <= sandbox.reserved_bytes.into()
                && end <= MAX_OFFSET.into()
        })
    };
    let is_simple = lp.insts(func).count() <= MAX_UNROLLED
        && lp
            .insts(func)
            .all(|own| opcode(func, own) != Opcode::BrTable)
        && search.body.effects.accesses.iter().all(is_safe);
    Some(ELEMENTS_PER_TEST / search.iteration.copies).filter(|&copies| is_simple && copies > 1)
}
