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
//! | [`region`], [`sequence`], [`scalarize`], [`lift`] | a tree of counted loops, with polynomials for addresses |
//! | [`canonicalize`] | the same without unrolling, remainders and cached values |
//! | [`arrays`], [`subscripts`], [`model`], [`dependences`] | the polyhedral model |
//! | [`schedule`] | an order, by a cost model, and a check of it |
//! | [`generate`], [`registers`], [`packing`], [`thrift`] | the kernel's loops |
//! | [`sizes`], [`entry`] | its tests |
//!
//! [`Refusal`] lists the cases left alone. Each nest pays from its share of the function's
//! [budget](crate::budget) for all of these steps, and for the code that it adds.

mod arrays;
mod bounds;
mod canonicalize;
mod chunks;
mod dependences;
mod elements;
mod entry;
mod equality;
mod fuel;
mod generate;
mod guard;
mod lift;
mod logic;
mod model;
mod packing;
mod plan;
mod privatization;
mod region;
mod registers;
mod scalarize;
mod schedule;
mod sequence;
mod sizes;
mod split;
mod subject;
mod subscripts;
mod summary;
#[cfg(test)]
mod tests;
mod thrift;
mod tree;
mod verdicts;
mod worklist;

use crate::analysis::machine::Machine;
use crate::analysis::sets::exactly;
use crate::budget::Budget;
use crate::ir::flow::defining_block;
use crate::loops::Refusal;
use crate::loops::analysis::PollSite;
use crate::loops::emit;
use crate::loops::form::close_nest;
use crate::loops::kernel::{Departure, Kernel, Trace, written_size};
use crate::pass::{FastCopy, Interest, Pass, PassContext, kept_insts};
use cranelift_codegen::ir::{Block, Function};
use plan::Analysis;
use region::{Control, Region};
use sequence::Sequence;
use subject::Subject;
use summary::{Census, Summary, Transformation};
use verdicts::Verdicts;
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

/// What a kernel is planned for.
#[derive(Clone, Copy)]
struct Settings {
    mode: Mode,
    target: Machine,
    poll_work: u64,
    allows_scratch: bool,
}

/// How many nests of a function may get a model.
const MAX_MODELS: usize = 16;
/// How many nests of a function may be looked at.
const MAX_ATTEMPTS: usize = 128;
/// The most budget that one nest may spend, about 40 ms. However large its function, a nest that
/// needs more is hopeless.
const MAX_STEPS: usize = 4_000_000;

fn run(original: &Function, cx: &mut PassContext, mode: Mode) -> Option<Function> {
    let mut subject = Subject::of(original, cx.flow(original), cx.host);
    let mut worklist = Worklist::of(subject.control());
    worklist.upcoming().next()?;
    let mut verdicts = Verdicts::of(original, cx);
    // `vectorize` comes next, and takes the innermost loops of the nests that are declined.
    let budget = cx.budget.for_loops();
    let budget = budget.share(budget.left() - budget.left() / 32);
    let (mut attempts, mut models) = (0, 0);
    while let Some((header, size)) = worklist.pop() {
        attempts += 1;
        let (mut census, mut trace) = (None, Trace::new(cx, header));
        let outcome = match Machine::of(cx.isa) {
            None => Err(Refusal::Target),
            _ if attempts > MAX_ATTEMPTS || models == MAX_MODELS => Err(Refusal::TooManyNests),
            Some(target) => subject.region(header).and_then(|region| {
                let settings = Settings {
                    mode,
                    target,
                    poll_work: cx.limits.poll_work,
                    allows_scratch: cx.host.allows_scratch(),
                };
                let fused = attempt_fusion(
                    region.control,
                    (header, size),
                    &mut worklist,
                    settings,
                    &budget,
                    cx,
                );
                if let Some((made, own_census, own_trace)) = fused {
                    (census, trace) = (own_census, own_trace);
                    return Ok(made);
                }
                let share = budget.fair_share(size, worklist.size_left());
                attempt(&region, settings, &share, (&mut census, &mut trace))
            }),
        };
        models += usize::from(census.is_some());
        let copy = outcome
            .as_ref()
            .map(|made| made.1.taken)
            .map_err(|&why| why);
        let outcome = outcome.map(|(versioned, fast_copy, names)| {
            cx.made_for_loop(&versioned, subject.control().func.dfg.num_blocks(), header);
            cx.fast_copy(fast_copy);
            subject.replace(versioned);
            names
        });
        // If a whole nest gains too little, so would its inner nests. But where a nest polls, one
        // iteration may be too long for a chunk, so its inner nests are tried too.
        let Control { func, host, .. } = subject.control();
        let polls = || PollSite::ending(func, host, header).is_some();
        if !matches!(outcome, Ok(_) | Err(Refusal::SmallGain(_))) || outcome.is_ok() && polls() {
            worklist.descend(header);
        }
        trace.report(cx);
        let summary = Summary { outcome, census };
        summary.count(cx);
        verdicts.tell(cx, header, copy, summary);
    }
    subject.finish()
}

/// A copy of the function with a fast copy, where that starts, and what was done to its nest.
type Versioned = (Function, FastCopy, Vec<Transformation>);

/// One fast copy for the nest at `header`, which has `size` instructions, and the next of `worklist`,
/// if it fuses some of them. They are then taken off the list. Otherwise each gets its own verdict.
fn attempt_fusion(
    control: Control,
    (header, size): (Block, usize),
    worklist: &mut Worklist,
    settings: Settings,
    budget: &Budget,
    cx: &PassContext,
) -> Option<(Versioned, Option<Census>, Trace)> {
    let next = worklist.upcoming().take(sequence::MAX_LENGTH - 1);
    let (headers, sizes): (Vec<_>, Vec<_>) = std::iter::once((header, size)).chain(next).unzip();
    let joint: usize = sizes.iter().sum();
    let share = budget.fair_share(joint, worklist.size_left() + size - joint);
    // If they are not fused, they need the rest.
    let share = share.share(share.left() / 2);
    let sequence = Sequence::of(control, &headers, &share)?;
    let region = sequence.region(control.host).ok()?;
    let (mut census, mut trace) = (None, Trace::new(cx, header));
    let mut made = attempt(&region, settings, &share, (&mut census, &mut trace)).ok()?;
    sequence.dissolve(&mut made.0);
    for _ in 1..sequence.length {
        worklist.pop();
    }
    Some((made, census, trace))
}

fn attempt(
    region: &Region,
    settings: Settings,
    budget: &Budget,
    (census, trace): (&mut Option<Census>, &mut Trace),
) -> Result<Versioned, Refusal> {
    let mut planning = budget.share(MAX_STEPS);
    let plan = exactly(|| {
        let mut analysis = Analysis::of(region, settings.mode, &planning)?;
        // Such a nest is its inner nests several times over. If it is too costly, they need the rest.
        if analysis.nest.undone.contains(tree::WITH_PERIOD) {
            planning = planning.share(planning.left() / 2);
            analysis.logic.set_budget(&planning);
        }
        *census = Some(Census::of(region, &analysis));
        analysis.into_kernel(region, settings, trace)
    });
    // After an overflow the census may call a loop parallel that is not.
    census.take_if(|_| plan.is_none());
    // A proof that runs out of steps fails like any other, so only the budget knows the cause.
    planning.check()?;
    let (kernel, names) = plan.ok_or(Refusal::Overflow)??;
    trace.show_finished(&kernel);

    let func = region.control.func;
    let writing = written_size(&kernel.body).saturating_mul(20);
    budget.afford(writing.saturating_add(50 * func.dfg.num_insts()))?;
    let (mut versioned, preheader) =
        close(region, &kernel).ok_or(Refusal::TooLarge("values used after it"))?;
    let (kernels, host) = (std::slice::from_ref(&kernel), region.control.host);
    let fast_copies = exactly(|| emit::version(&mut versioned, preheader, kernels, host));
    let fast_copy = fast_copies.ok_or(Refusal::Overflow)?.remove(0);
    let paid = budget.afford_code(
        kept_insts(&versioned).saturating_sub(kept_insts(func)),
        versioned.dfg.num_blocks() - func.dfg.num_blocks(),
    );
    // The price of code includes writing and counting it, which has been done either way.
    paid.inspect_err(|_| budget.charge(30 * versioned.dfg.num_insts()))?;
    Ok((versioned, fast_copy, names))
}

/// A copy of the function in which `region` has loop form, and its preheader. None if the nest then
/// leaves with a value that `kernel` does not have.
fn close(region: &Region, kernel: &Kernel) -> Option<(Function, Block)> {
    let (func, preheader) = close_nest(region.control.func, region.control.flow, &region.blocks)?;
    let Some(Departure { edge, results }) = kernel.exit.departure() else {
        return Some((func, preheader));
    };
    let is_known = |value| {
        results.iter().any(|result| result.0 == value)
            || defining_block(&func, value).is_some_and(|block| !region.blocks.contains(block))
    };
    let is_complete = edge
        .args(&func)
        .filter_map(|arg| arg.as_value())
        .all(is_known);
    is_complete.then_some((func, preheader))
}
