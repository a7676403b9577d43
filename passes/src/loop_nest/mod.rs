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
mod subscripts;
mod summary;
mod term;
#[cfg(test)]
mod tests;
mod tidy;
mod tree;

use crate::RemarkKind::{Applied, Missed};
use crate::driver::{Interest, Pass, PassContext};
use crate::flow::{Flow, Forest, defining_block, make_editable};
use crate::loop_form::{self, params};
use crate::vectorize::Target;
use cranelift_codegen::ir::{Block, Function};
use plan::{Analysis, Plan};
use refusal::Refusal;
use region::{Control, Region};
use std::borrow::Cow;
use std::fmt;
use summary::Census;

pub(crate) const PASS: Pass = Pass {
    name: "loop-nest",
    summary: "reorders, tiles and vectorizes loop nests",
    by_default: true,
    interest: Interest::LeafLoops,
    run: |func, cx| run(func, cx, Mode::Best),
};

pub(crate) const IDENTITY: Pass = Pass {
    name: "loop-nest-identity",
    summary: "models loop nests and writes them out in their own order, for tests",
    by_default: false,
    run: |func, cx| run(func, cx, Mode::Identity),
    ..PASS
};

pub(crate) const STRESS: Pass = Pass {
    name: "loop-nest-stress",
    summary: "gives loop nests arbitrary legal orders with tiny tiles, for tests",
    by_default: false,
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
    let (mut func, mut flow) = (Cow::Borrowed(original), Flow::of(original));
    let mut forest = Forest::of(&flow);
    let mut nests = Nests::of(&forest);
    let (mut attempts, mut models, mut changed) = (0, 0, false);
    while let Some(header) = nests.next() {
        let Some(root) = forest.innermost(header) else {
            continue;
        };
        attempts += 1;
        let mut census = None;
        let outcome = match Target::of(cx.isa) {
            None => Err(Refusal::Target),
            Some(_) if attempts > MAX_ATTEMPTS || models == MAX_MODELS => {
                Err(Refusal::TooManyNests)
            }
            Some(target) => Region::of(
                Control {
                    func: &func,
                    flow: &flow,
                    forest: &forest,
                    host: cx.host,
                },
                root,
            )
            .map(drop)
            .and_then(|()| {
                // A frontend's redundant parameters hide counters. Most nests never get this far.
                if let Cow::Borrowed(_) = func {
                    make_editable(func.to_mut(), &flow);
                    params::simplify(func.to_mut(), &flow);
                }
                let control = Control {
                    func: &func,
                    flow: &flow,
                    forest: &forest,
                    host: cx.host,
                };
                transform(&Region::of(control, root)?, cx, (mode, target), &mut census)
            }),
        };
        if let Some(census) = &census {
            models += 1;
            cx.count("regions", 1);
            census
                .counts
                .iter()
                .for_each(|&(name, count)| cx.count(name, count));
            census
                .parallel_loops
                .iter()
                .for_each(|&header| cx.parallel_loop(header));
        }
        let is_modelled = census.is_some();
        let describe = |text: Box<dyn fmt::Display + Send + Sync>| {
            fmt::from_fn(move |f| match &census {
                Some(census) => write!(f, "{text} ({census})"),
                None => text.fmt(f),
            })
        };
        match outcome {
            Ok((versioned, names)) => {
                cx.count("nests transformed", 1);
                names.iter().for_each(|name| cx.count(name, 1));
                let text = if names.is_empty() {
                    "regenerated".to_owned()
                } else {
                    names.join(", ")
                };
                cx.remark(Applied, original, Some(header), describe(Box::new(text)));
                flow = Flow::of(&versioned);
                (forest, func, changed) = (Forest::of(&flow), Cow::Owned(versioned), true);
            }
            Err(refusal) => {
                cx.count("nests declined", 1);
                cx.remark(Missed, original, Some(header), describe(Box::new(refusal)));
                // What gains nothing as a whole has no part that would.
                if !(is_modelled && matches!(refusal, Refusal::Unprofitable(_))) {
                    nests.descend(header);
                }
            }
        }
    }
    let mut func = changed.then(|| func.into_owned())?;
    // With nothing to test, the original is unreachable.
    make_editable(&mut func, &flow);
    params::simplify(&mut func, &flow);
    Some(func)
}

/// A copy of the function with a fast copy of one nest, and the names of what was done to it.
fn transform(
    region: &Region,
    cx: &mut PassContext,
    (mode, target): (Mode, Target),
    census: &mut Option<Census>,
) -> Result<(Function, Vec<&'static str>), Refusal> {
    let control = region.control;
    let analysis = Analysis::of(region)?;
    *census = Some(Census::of(
        region,
        &analysis.model,
        analysis.parallel_loops(),
    ));
    let plan = Plan::of(region, analysis, mode, target.registers())?;

    let closed = loop_form::close_nest(control.func, control.flow, &region.blocks);
    let (mut func, preheader) = closed.ok_or(Refusal::too_large("values used after it"))?;
    let is_known = |value| {
        plan.results.iter().any(|result| result.0 == value)
            || defining_block(&func, value).is_some_and(|block| !region.blocks.contains(block))
    };
    if !plan
        .exit
        .args(&func)
        .filter_map(|arg| arg.as_value())
        .all(is_known)
    {
        return Err(Refusal::too_large("values used after it"));
    }
    let site = emit::Site {
        preheader,
        spectre_guards: cx
            .host
            .sandbox()
            .is_some_and(|sandbox| sandbox.spectre_guards),
        reads_unaligned: target.reads_unaligned(),
    };
    cx.fast_copy(emit::apply(&mut func, &plan, &site));
    Ok((func, summary::transformations(&plan.model, &plan.schedule)))
}

/// The loops that hold others, largest first: a nest's parts come up only if it is declined.
struct Nests {
    /// The header of each, after that of the loop around it.
    all: Vec<(Option<Block>, Block)>,
    open: Vec<Block>,
}

impl Nests {
    fn of(forest: &Forest) -> Self {
        let parents = forest.outermost_first().filter_map(|lp| forest.parent(lp));
        let mut all: Vec<_> = parents
            .map(|lp| {
                (
                    forest.parent(lp).map(|up| forest.header(up)),
                    forest.header(lp),
                )
            })
            .collect();
        all.sort_unstable();
        all.dedup();
        let open = all
            .iter()
            .filter(|nest| nest.0.is_none())
            .rev()
            .map(|nest| nest.1)
            .collect();
        Self { all, open }
    }

    fn next(&mut self) -> Option<Block> {
        self.open.pop()
    }

    fn descend(&mut self, header: Block) {
        let start = self.all.partition_point(|nest| nest.0 < Some(header));
        let end = self.all.partition_point(|nest| nest.0 <= Some(header));
        self.open
            .extend(self.all[start..end].iter().rev().map(|nest| nest.1));
    }
}
