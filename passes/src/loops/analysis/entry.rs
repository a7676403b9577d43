//! Puts together everything that is tested before a fast copy runs.

use super::affine::MAX_ITERATIONS;
use super::{Body, Count, LoopRefusal, Streams, Test};
use crate::analysis::expr::Expr;
use cranelift_codegen::ir::{Opcode, types};
use rustc_hash::FxHashSet;

pub(crate) struct Entry {
    /// Conditions that must all hold. Each may load only what those before it show to be readable.
    pub tests: Vec<Expr>,
    /// How many iterations the fast copy then runs: a multiple of the group, as an `i64`.
    pub iterations: Expr,
    pub min_iterations: u64,
}

impl Entry {
    /// For a fast copy that runs `group` iterations at once, a power of two, and `min_iterations`
    /// at least.
    pub fn of(
        body: &mut Body,
        streams: &Streams,
        count: &Count,
        (group, min_iterations): (i64, u64),
    ) -> Result<Self, LoopRefusal> {
        let g = &mut body.graph;
        let mut most = g.constant(types::I64, 2 * MAX_ITERATIONS);
        let mut counting = Vec::new();
        for &test in &count.tests {
            counting.push(match test {
                Test::Holds(condition) => condition,
                Test::Limit(limit) => {
                    let iterations = limit.iterations(g);
                    most = g.binary(Opcode::Umin, most, iterations);
                    limit.allows(g, min_iterations)
                }
            });
        }
        let iterations = g.binary_const(Opcode::Band, most, -group);
        let last = g.binary_const(Opcode::Isub, iterations, 1);

        // The count comes first, so that a short loop pays for little else. But it may be kept in
        // a heap, and then it must be in bounds to be read.
        let (later, mut tests): (Vec<_>, Vec<_>) = counting
            .into_iter()
            .partition(|&test| g.inputs(test).any_load);
        let (fixed, moving): (Vec<_>, Vec<_>) = streams.0.iter().partition(|s| s.stride == 0);
        for stream in fixed {
            tests.extend(stream.bounds_tests(g, &body.spaces, last));
        }
        tests.extend(later);
        tests.extend(streams.overlap_tests(g, &body.spaces, group, last)?);
        for stream in moving {
            tests.extend(stream.bounds_tests(g, &body.spaces, last));
        }

        if tests.iter().any(|&test| g.as_const(test) == Some(0)) {
            return Err(LoopRefusal::NeverSafe);
        }
        let mut seen = FxHashSet::default();
        tests.retain(|&test| g.as_const(test).is_none() && seen.insert(test));
        Ok(Self {
            tests,
            iterations,
            min_iterations,
        })
    }
}
