//! The pass `superword`, which vectorizes statements that stand side by side in straight code.
//!
//! ```text
//!                                        if all three are in bounds:
//! c[0] = a[0] * b[0]; ...        =>          c[0..4] = a[0..4] * b[0..4]
//! c[3] = a[3] * b[3]                     else: the original, out of line
//! ```
//!
//! A stretch is a kernel of depth zero: a [loop whose statements get lanes](super::superword), and that
//! runs once. So its fast copy cannot trap, and every trap still happens in the original.

mod lift;
mod stretches;

use crate::analysis::machine::Machine;
use crate::budget::Budget;
use crate::ir::flow::{Edge, Forest, stretch};
use crate::ir::insts;
use crate::loops::analysis::{Group, Spaces, Translator, precheck_frequency};
use crate::loops::kernel::{Code, Departure, Exit, Innermost, Kernel, Trace};
use crate::loops::{Refusal, emit};
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Value};
use lift::Lifter;
use rustc_hash::FxHashSet;

pub(crate) const PASS: Pass = Pass {
    name: "superword",
    summary: "runs statements that stand side by side on 128-bit vectors",
    interest: Interest::Arithmetic,
    run,
};

/// The most fast copies in one function.
const MAX_COPIES: usize = 16;

fn run(original: &Function, cx: &mut PassContext) -> Option<Function> {
    let target = Machine::of(cx.isa)?;
    let is_open = |&block: &Block| precheck_frequency(original, cx.host, &[block]).is_ok();
    let blocks = original.layout.blocks().filter(is_open);
    let found = blocks.map(|block| (block, stretches::of(original, cx.host, block)));
    let mut found = Vec::from_iter(found.filter(|own| !own.1.is_empty()));
    found.first()?;
    let flow = cx.flow(original);
    let forest = Forest::of(&flow);
    found.retain(|&(block, _)| {
        let mut around = std::iter::successors(forest.innermost(block), |&lp| forest.parent(lp));
        flow.domtree.is_reachable(block) && !around.any(|lp| cx.has_fast_copy(forest.header(lp)))
    });
    // A fast copy adds uses only of values that come before it, so the counts of later ones stay true.
    found.sort_by_key(|own| flow.rank(own.0));
    let stretches = Vec::from_iter(found.into_iter().flat_map(|own| own.1));
    stretches.first()?;

    let mut func = original.clone();
    insts::labels::resolve_aliases(&mut func);
    let (counts, budget) = (insts::use_counts(&func), cx.budget.for_loops());
    let (mut size_left, mut copies) = (stretches.iter().map(Vec::len).sum::<usize>(), 0);
    for stretch in stretches {
        size_left -= stretch.len();
        let share = budget.fair_share(stretch.len(), size_left);
        let (early, stretch) = split_off_invariants(&func, stretch);
        let escaping = stretch::escaping(&func, &stretch, &counts);
        let planned = match copies < MAX_COPIES {
            true => plan(&func, (&stretch, &escaping), (cx, target), &share),
            false => Err(Refusal::TooManyLoops),
        };
        match planned {
            Ok(kernel) => {
                if let [Code::Innermost(lp)] = &kernel.body[..] {
                    cx.remark_on(RemarkKind::Applied, original, stretch[0], lp.summary());
                }
                cx.count("stretches vectorized", 1);
                early
                    .iter()
                    .for_each(|&inst| insts::move_before(&mut func, inst, stretch[0]));
                version(&mut func, (&stretch, &escaping), kernel, cx);
                copies += 1;
            }
            Err(Refusal::NoPacks | Refusal::NoWork) => {}
            Err(why) => {
                cx.count("stretches declined", 1);
                cx.remark_on(RemarkKind::Missed, original, stretch[0], Declined(why));
            }
        }
    }
    (copies > 0).then_some(func)
}

/// A refusal, in words that suit straight code.
struct Declined(Refusal);

impl std::fmt::Display for Declined {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 {
            Refusal::TooShort { .. } => write!(f, "vector code would not pay for its tests"),
            Refusal::Dependence => write!(f, "a store meets a part of another access"),
            Refusal::TooManyLoops => write!(f, "the function is past the limit on fast copies"),
            why => f.write_str(&why.to_string().replace("the loop", "the code")),
        }
    }
}

/// The instructions of `stretch` that could come before it, and the others.
fn split_off_invariants(func: &Function, stretch: Vec<Inst>) -> (Vec<Inst>, Vec<Inst>) {
    let mut inner = FxHashSet::<Value>::default();
    stretch.into_iter().partition(|&inst| {
        let mut args = func.dfg.inst_args(inst).iter();
        let is_early = insts::is_pure(func, inst) && !args.any(|own| inner.contains(own));
        inner.extend(func.dfg.inst_results(inst).iter().filter(|_| !is_early));
        is_early
    })
}

/// A kernel that lacks only its header and its exit, which the stretch does not have yet.
fn plan(
    func: &Function,
    (stretch, escaping): (&[Inst], &[Value]),
    (cx, target): (&PassContext, Machine),
    budget: &Budget,
) -> Result<Kernel, Refusal> {
    let (mut translator, mut spaces) = (Translator::new(budget.clone()), Spaces::default());
    let header = func.layout.inst_block(stretch[0]).expect("a block");
    let edge = Edge {
        source: header,
        inst: stretch[0],
        index: 0,
    };
    let lifter = Lifter {
        func,
        host: cx.host,
        translator: &mut translator,
        spaces: &mut spaces,
        values: Default::default(),
        effects: Default::default(),
    };
    let body = lifter.body(stretch, escaping, edge)?;
    let g = &mut translator.graph;
    let mut innermost = Innermost::of(g, &spaces, body, Group::Statements)?;
    innermost.choose_packs(g, &spaces, target)?;
    let closing = innermost.iteration.closing.as_ref();
    let args = &closing
        .ok_or(Refusal::TooLarge("values used after it"))?
        .args;
    let results = escaping.iter().copied().zip(args.iter().copied()).collect();
    let tests = std::mem::take(&mut innermost.lanes.as_mut().expect("lanes were chosen").tests);
    let size = g.reachable(tests.iter().copied()).len() + innermost.size();
    budget.afford_code(size, tests.len() + 3)?;
    Ok(Kernel {
        header,
        target,
        graph: translator.graph,
        spaces,
        chunks: None,
        tests,
        near_tests: 0,
        parameters: Default::default(),
        scalars: Vec::new(),
        globals: Vec::new(),
        is_hot: true,
        scratch_bytes: 0,
        body: vec![Code::Innermost(Box::new(innermost))],
        exit: Exit::Leave(Departure { edge, results }),
    })
}

/// Gives the stretch a cold block of its own, and puts the fast copy in its place.
fn version(
    func: &mut Function,
    (stretch, escaping): (&[Inst], &[Value]),
    mut kernel: Kernel,
    cx: &mut PassContext,
) {
    let (_, renamed) = stretch::add_join(func, stretch, escaping);
    let (before, header) = stretch::split_before(func, stretch[0]);
    let srcloc = func.srcloc(stretch[0]);
    (FuncCursor::new(func)
        .at_bottom(before)
        .with_srcloc(srcloc)
        .ins())
    .jump(header, &[]);
    kernel.header = header;
    if let Exit::Leave(Departure { edge, results }) = &mut kernel.exit {
        *edge = Edge::leaving(func, header).next().expect("a jump");
        (results.iter_mut().zip(renamed)).for_each(|(result, value)| result.0 = value);
    }
    let mut trace = Trace::new(cx, header);
    trace.show_finished(&kernel);
    trace.report(cx);
    let fast_copies = emit::version(func, before, &[kernel], cx.host);
    fast_copies.into_iter().for_each(|own| cx.fast_copy(own));
    func.layout.set_cold(header);
}
