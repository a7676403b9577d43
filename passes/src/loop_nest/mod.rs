//! Reorders loop nests for the caches, the registers and the vector unit.
//!
//! ```text
//!                                    if enough work, in bounds, no overlap, no wrap:
//!                                        for each tile of k, and of i:
//! for i, j:                                  for j by 8, for i by 2:
//!     for k:                    =>               keep c[i..i + 2][j..j + 8] in registers
//!         c[i][j] += a[i][k] * b[k][j]           for k in the tile: ...
//!                                    else: the original nest
//! ```
//!
//! The original stays. One test before it shows that the nest takes no side exit, stays in its
//! memory, and that its arrays have the rows and the distance from each other that the model
//! assumes. The fast copy then cannot trap, so only the final memory and results can be seen. It
//! runs each statement instance once, with the original's own operations, in an order that keeps
//! every dependence. So floats keep their bits.
//!
//! | Step | Makes |
//! |---|---|
//! | [`region`], [`lift`] | a tree of counted loops, with polynomials for addresses |
//! | [`tidy`] | the same without unrolling, remainders and cached values |
//! | [`arrays`], [`subscripts`], [`model`], [`dependences`] | the polyhedral model |
//! | [`schedule`] | an order, by a cost model, and a check of it |
//! | [`generate`], [`registers`], [`entry`], [`emit`] | its loops, the test, and CLIF |
//!
//! [`Refusal`] lists the cases left alone. Each nest has a fixed budget, and each fast copy costs a
//! pass over the function.

mod arrays;
mod bounds;
mod code;
mod dependences;
mod elements;
mod emit;
mod entry;
mod generate;
mod guard;
mod lift;
mod logic;
mod model;
mod plan;
mod privacy;
mod refusal;
mod region;
mod registers;
mod schedule;
mod split;
mod subject;
mod subscripts;
mod summary;
mod term;
#[cfg(test)]
mod tests;
mod tidy;
mod tree;
mod worklist;

use crate::driver::{Interest, Pass, PassContext};
use crate::loops::Obstacle;
use crate::vectorize::Target;
use cranelift_codegen::ir::Function;
use plan::{Analysis, Plan};
use refusal::Refusal;
use subject::Subject;
use summary::{Census, Summary};
use worklist::Worklist;

pub(crate) const PASS: Pass = Pass {
    name: "loop-nest",
    summary: "reorders, tiles and vectorizes loop nests",
    interest: Interest::Loops,
    run: |func, cx| run(func, cx, Mode::Best),
};

pub(crate) const IDENTITY: Pass = Pass {
    name: "loop-nest-identity",
    summary: "models loop nests and writes them out in their own order, for tests",
    run: |func, cx| run(func, cx, Mode::Identity),
    ..PASS
};

pub(crate) const STRESS: Pass = Pass {
    name: "loop-nest-stress",
    summary: "gives loop nests arbitrary legal orders with tiny tiles, for tests",
    run: |func, cx| run(func, cx, Mode::Stress),
    ..PASS
};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Best,
    Identity,
    Stress,
}

/// How many nests of a function may get a model.
const MAX_MODELS: usize = 16;
/// How many may be looked at.
const MAX_ATTEMPTS: usize = 128;

fn run(original: &Function, cx: &mut PassContext, mode: Mode) -> Option<Function> {
    let mut subject = Subject::of(original, cx.host);
    let mut worklist = Worklist::of(subject.control().forest);
    let (mut attempts, mut models) = (0, 0);
    while let Some(header) = worklist.pop() {
        attempts += 1;
        let mut census = None;
        let outcome = match Target::of(cx.isa) {
            None => Err(Obstacle::Target.into()),
            _ if attempts > MAX_ATTEMPTS || models == MAX_MODELS => Err(Refusal::TooManyNests),
            Some(target) => subject.region(header).and_then(|region| {
                let analysis = Analysis::of(&region)?;
                census = Some(Census::of(&region, &analysis));
                let plan = Plan::of(&region, analysis, mode, target.registers())?;
                let (versioned, fast_copy) = emit::version(&region, &plan, target)?;
                let first = region.control.func.dfg.num_blocks();
                cx.made_for_loop(&versioned, first, header);
                cx.fast_copy(fast_copy);
                Ok((
                    versioned,
                    summary::transformations(&plan.model, &plan.schedule),
                ))
            }),
        };
        models += usize::from(census.is_some());
        let outcome = outcome.map(|(versioned, names)| {
            subject.replace(versioned);
            names
        });
        // What gains nothing as a whole has no part that would.
        if !matches!(outcome, Ok(_) | Err(Refusal::Unprofitable(_))) {
            worklist.descend(header);
        }
        Summary { outcome, census }.report(cx, original, header);
    }
    subject.finish()
}
