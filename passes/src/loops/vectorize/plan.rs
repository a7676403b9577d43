//! Decides whether a loop gets a fast copy, and everything about it. Changes nothing.

use super::Refusal;
use super::code::{Manner, Op};
use super::kernel::{Kernel, Setting};
use super::lanes::Shape;
use super::speculate;
use crate::analysis::expr::Graph;
use crate::analysis::machine::Machine;
use crate::budget::Budget;
use crate::host::Host;
use crate::ir::flow::Loop;
use crate::loops::analysis::version::MAX_OFFSET;
use crate::loops::analysis::{Body, Count, Entry, Iteration, LoopRefusal, Streams};
use crate::loops::form::LoopForm;
use cranelift_codegen::ir::Block;
use std::fmt;

/// In instructions. When counts vary, the fast copy's loops and the remainder each end unforeseen.
const MISPREDICTIONS: u32 = 80;
/// In instructions. Scalar code branches on data for a conditional store, and is sometimes wrong.
const STORE_BRANCH: u32 = 3;

pub(super) struct Plan {
    pub header: Block,
    pub preheader: Block,
    pub body: Body,
    pub streams: Streams,
    pub iteration: Iteration,
    pub entry: Entry,
    pub shape: Shape,
    /// The first whose condition holds runs. The last has none.
    pub kernels: Vec<Kernel>,
}

impl Plan {
    pub fn of(
        form: &LoopForm,
        lp: &Loop,
        host: &dyn Host,
        target: Machine,
        budget: &Budget,
    ) -> Result<Self, Refusal> {
        let mut body = Body::of(&form.func, &form.flow, lp, host, budget.clone())?;
        let streams = Streams::of(&mut body)?;
        let (iteration, count) = Iteration::of(&mut body)?;
        if iteration.roots().is_empty() {
            return Err(Refusal::NoWork);
        }
        let iteration = iteration.rerolled(&mut body.graph, &body.spaces);
        let shape = Shape::of(&mut body.graph, &iteration);
        let group = i64::from(shape.lanes) / iteration.copies;
        if count.likely_most < 2 * group as u64 {
            return Err(Refusal::TooShort {
                needed: 2 * group as u64,
            });
        }
        // The tests are built twice, as their cost decides the minimum that they ask for. Most
        // loops fail this trial, which spares them a kernel.
        let trial = Entry::of(&mut body, &streams, &count, (group, group as u64))?;

        let setting = Setting {
            streams: &streams,
            spaces: &body.spaces,
            shape,
            target,
        };
        let mut kernels = kernels(&mut body.graph, &iteration, setting)?;
        for kernel in &mut kernels {
            fit_unrolling(kernel, &streams, group, &count)?;
        }
        let mut tests = body.graph.reachable(trial.tests).len() as u32 * 2 / 3;
        if body.graph.as_const(trial.iterations).is_none() {
            tests += MISPREDICTIONS;
        }
        let stored = body.effects.stores.iter().map(|&(cell, _)| cell);
        let branches = stored.filter(|&cell| !body.always_stores(cell)).count() as u32;
        let scalar = (body.effects.weight + STORE_BRANCH * branches) * group as u32;
        let needed = break_even(&kernels, target, tests, scalar)? * group as u64;
        if count.likely_most < needed {
            return Err(Refusal::TooShort { needed });
        }

        let entry = Entry::of(&mut body, &streams, &count, (group, needed))?;
        if body.graph.is_full() {
            return Err(LoopRefusal::TooLarge("expressions").into());
        }
        let scalars = body.graph.reachable(entry.tests.iter().copied()).len();
        budget.afford_code(
            scalars + kernels.iter().map(Kernel::size).sum::<usize>(),
            entry.tests.len() + 5 * kernels.len(),
        )?;
        Ok(Self {
            header: lp.header(),
            preheader: lp.entries(&form.flow).next().expect("a preheader").source,
            body,
            streams,
            iteration,
            entry,
            shape,
            kernels,
        })
    }

    /// The original's iterations in one group.
    pub fn group(&self) -> i64 {
        i64::from(self.shape.lanes) / self.iteration.copies
    }

    pub fn summary(&self) -> impl fmt::Display + use<> {
        let (lanes, copies, kernel) = (self.shape.lanes, self.iteration.copies, &self.kernels[0]);
        let (unroll, cost, needed) = (kernel.unroll, kernel.cost, self.entry.min_iterations);
        let guesses = kernel.condition.is_some();
        fmt::from_fn(move |f| {
            let plural = if cost == 1 { "" } else { "s" };
            write!(
                f,
                "vectorized with {lanes} lanes in about {cost} instruction{plural}"
            )?;
            if copies > 1 {
                write!(f, ", rerolled from {copies} copies")?;
            }
            if unroll > 1 {
                write!(f, ", unrolled {unroll} times")?;
            }
            if guesses {
                write!(f, ", specialized for small invariants")?;
            }
            write!(f, ", from {needed} iterations on")
        })
    }

    pub fn stats(&self) -> [(&'static str, usize); 9] {
        let recurrences = &self.iteration.recurrences;
        let reductions = recurrences.iter().filter(|r| r.reduction.is_some()).count();
        let kernel = &self.kernels[0];
        let mut ops = kernel.vectors.iter().map(|&vector| kernel.code[vector].op);
        let shuffles = ops.any(|op| matches!(op, Op::Shuffle(_) | Op::Table(_)));
        let is_conditional = kernel.stores.iter().any(|it| it.manner != Manner::Always);
        [
            ("loops vectorized", 1),
            ("loops rerolled", usize::from(self.iteration.copies > 1)),
            ("loops run backward", usize::from(self.shape.backward)),
            ("loops with shuffles", usize::from(shuffles)),
            (
                "loops with tests on data",
                usize::from(!kernel.bails.is_empty()),
            ),
            (
                "loops specialized for small invariants",
                self.kernels.len() - 1,
            ),
            ("loops with conditional stores", usize::from(is_conditional)),
            ("reductions", reductions),
            (
                "recurrences and last values",
                recurrences.len() - reductions,
            ),
        ]
    }
}

fn kernels(g: &mut Graph, iteration: &Iteration, setting: Setting) -> Result<Vec<Kernel>, Refusal> {
    let mut general = Kernel::of(g, iteration, setting)?;
    // Guesses are optional, so they must leave enough to finish without them.
    let whole = g.budget.clone();
    g.budget = whole.share(whole.left() / 2);
    let special = speculate::kernel(g, iteration, setting, &general);
    g.budget = whole;
    if special.is_some() {
        general.unroll = 1;
    }
    Ok(special.into_iter().chain([general]).collect())
}

/// Unrolls no further than the loop is long, or than one checked address reaches.
fn fit_unrolling(
    kernel: &mut Kernel,
    streams: &Streams,
    group: i64,
    count: &Count,
) -> Result<(), Refusal> {
    let reaches = |iterations| {
        let mut extents = streams.0.iter().map(|stream| stream.extent(iterations));
        extents.all(|extent| extent.end - extent.start <= MAX_OFFSET)
    };
    while kernel.unroll > 0 {
        let iterations = group * kernel.unroll as i64;
        if iterations as u64 <= count.likely_most && reaches(iterations) {
            return Ok(());
        }
        kernel.unroll /= 2;
    }
    Err(LoopRefusal::TooLarge("the spread of accesses").into())
}

/// How many groups it takes to earn back `tests` and the setup, when a group's scalar iterations cost
/// `scalar` instructions.
fn break_even(
    kernels: &[Kernel],
    target: Machine,
    tests: u32,
    scalar: u32,
) -> Result<u64, Refusal> {
    let mut groups = 1;
    for kernel in kernels {
        let stepping = (2 + kernel.streams().len() as u32).div_ceil(kernel.unroll as u32);
        let vector = target.against_scalar(kernel.cost) + stepping;
        // The estimates are rough, so a narrow win is none.
        if vector * 10 > scalar * 9 {
            return Err(Refusal::Unprofitable { vector, scalar });
        }
        groups = groups.max((tests + kernel.setup).div_ceil(scalar - vector));
    }
    Ok(groups.into())
}
