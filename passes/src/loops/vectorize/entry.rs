//! The tests before an innermost loop's vector code, and the count that they allow.

use crate::analysis::expr::{Expr, Graph};
use crate::host::Check;
use crate::loops::Refusal;
use crate::loops::analysis::{
    Conditions, Entry, Gather, MAX_ITERATIONS, Spaces, Stall, Stream, Test,
};
use crate::loops::kernel::Innermost;
use cranelift_codegen::ir::{Opcode, types};

/// Which test ensures that a loop's accesses stay in their heaps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bounds {
    Tested,
    /// The test before the enclosing nest already has.
    Known,
}

/// The tests for running at least `least` iterations, `group` at once, which is a power of two; and
/// how many iterations then run.
pub(super) fn tests(
    g: &mut Graph,
    (lp, spaces, bounds): (&Innermost, &Spaces, Bounds),
    group: i64,
    least: u64,
    stalls: &[Stall],
) -> Result<(Conditions, Expr), Refusal> {
    let chunk = (lp.count.chunk).map_or(2 * MAX_ITERATIONS, |chunk| chunk.max(least));
    let mut most = g.constant(types::I64, chunk);
    if let Some(fuel) = lp.count.fuel {
        let paid = fuel.iterations(g);
        most = g.binary(Opcode::Umin, most, paid);
    }
    let (mut counting, mut last_limit) = (Vec::new(), None);
    for &test in &lp.count.tests {
        counting.push(match test {
            Test::Holds(condition) => (condition, Check::Shape),
            Test::Limit(limit) => {
                let iterations = limit.iterations(g);
                most = g.binary(Opcode::Umin, most, iterations);
                (*last_limit.insert(limit.allows(g, least)), Check::Count)
            }
        });
    }
    let iterations = g.binary_const(Opcode::Band, most, -group);
    let last = g.binary_const(Opcode::Isub, iterations, 1);

    // The count comes first, so that a short loop pays for little else. But it may be kept in a
    // heap, and then it must be in bounds to be read.
    let (loading, mut plain): (Vec<_>, Vec<_>) =
        (counting.into_iter()).partition(|&(test, _)| g.inputs(test).any_load);
    // The other limits are those of index checks, which allow more.
    plain.sort_by_key(|&(test, _)| Some(test) != last_limit);
    let streams = lp.streams.0.iter().filter(|_| bounds == Bounds::Tested);
    let (fixed, moving): (Vec<_>, Vec<_>) = streams.partition(|stream| !stream.moves());
    let mut entry = Entry::default();
    plain
        .into_iter()
        .for_each(|(test, check)| entry.require(g, test, check));
    for stream in fixed {
        stream.require_in_bounds(g, spaces, last, &mut entry);
        entry.branch(g);
    }
    let overlap = lp.streams.overlap_tests(g, spaces, (group, last), stalls)?;
    let overlap = overlap.into_iter().map(|test| (test, Check::Overlap));
    (loading.into_iter().chain(overlap)).for_each(|(test, check)| entry.require(g, test, check));
    match g.as_const(last) {
        Some(0) => Stream::require_once_in_bounds(&moving, g, spaces, &mut entry),
        _ => (moving.iter()).for_each(|own| own.require_in_bounds(g, spaces, last, &mut entry)),
    }
    let reach = (last, bounds == Bounds::Tested);
    Gather::require_safe(&lp.gathers, g, (spaces, &lp.streams), reach, &mut entry)?;
    Ok((entry.finish(g)?, iterations))
}
