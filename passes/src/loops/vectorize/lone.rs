//! Makes a kernel of an innermost loop that stands alone. Changes nothing.

use super::entry::Bounds;
use crate::analysis::machine::Machine;
use crate::budget::Budget;
use crate::ir::flow::Loop;
use crate::loops::Refusal;
use crate::loops::analysis::{Body, Polls, Restart, Spaces, Translator};
use crate::loops::form::LoopForm;
use crate::loops::kernel::{Chunks, Code, Departure, Exit, Innermost, Kernel, Stage, Trace};
use crate::pass::PassContext;
use cranelift_codegen::ir::{Block, Function, types};

pub(super) fn kernel(
    (form, lp, is_nested): (&LoopForm, &Loop, bool),
    (cx, target): (&PassContext, Machine),
    budget: &Budget,
    trace: &mut Trace,
) -> Result<Kernel, Refusal> {
    let (mut translator, mut spaces) = (Translator::new(budget.clone()), Spaces::default());
    let polls = Polls::of(&form.func, cx.host, lp)?;
    let restart = polls.as_ref().map(|polls| Restart {
        polls,
        done: translator.graph.fresh(types::I64),
    });
    let body = Body::of(
        (&form.func, &form.flow, lp),
        cx.host,
        restart,
        &mut translator,
        &mut spaces,
    )?;
    let g = &mut translator.graph;
    let mut innermost = Innermost::of(g, &spaces, body)?;
    if let Some(polls) = &polls {
        innermost.limit_by(g, polls, cx.limits.poll_work)?;
    }
    trace.show(Stage::Lifted, g, &spaces, |text| text.innermost(&innermost));
    innermost.iteration = innermost.iteration.rerolled(g, &spaces);
    trace.show(Stage::Rescheduled, g, &spaces, |text| {
        text.innermost(&innermost)
    });
    innermost.choose_lanes(g, (&spaces, Bounds::Tested), target)?;

    let least = innermost.in_lanes().min_iterations;
    let mut chunks = restart.map(|Restart { polls, done }| Chunks {
        start: polls.start,
        back_edge: lp.back_edges(&form.flow).next().expect("a back edge"),
        done,
        is_promising: None,
        has_fuel: innermost.count.fuel.map(|fuel| fuel.allows(g, least)),
        meter: None,
        is_long: None,
        end: g.add(done, innermost.iteration.done),
    });

    let lanes = innermost.lanes.as_mut().expect("lanes were chosen");
    let tests = std::mem::take(&mut lanes.tests);
    // A copy that nearly always runs would only pay for the call.
    let may_be_short = g.as_const(lanes.iterations).is_none();
    if let Some(chunks) = &mut chunks {
        chunks.test_early(g, &tests, &form.func, lp);
    }
    let blocks = tests.len() + 5 * lanes.bodies.len() + 3 * chunks.iter().len();
    budget.afford_code(
        g.reachable(tests.iter().copied()).len() + innermost.size(),
        blocks,
    )?;
    Ok(Kernel {
        header: lp.header(),
        target,
        graph: translator.graph,
        spaces,
        chunks,
        near_tests: near_tests(tests.len(), is_nested) * usize::from(may_be_short),
        tests,
        parameters: Default::default(),
        scalars: Vec::new(),
        globals: Vec::new(),
        scratch_bytes: 0,
        exit: exit(&form.func, lp.header(), &innermost),
        body: vec![Code::Innermost(Box::new(innermost))],
    })
}

/// How many of a loop's tests stay beside it. The last is of the bounds, and hardly ever fails. Within
/// another loop, Cranelift hoists the parts of all that stay, which then take the original's registers.
/// Elsewhere each still adds an edge into the original, with its moves.
fn near_tests(tests: usize, is_nested: bool) -> usize {
    let likely = if tests > 1 { tests - 1 } else { tests };
    likely.min(if is_nested { 2 } else { 6 })
}

fn exit(func: &Function, header: Block, lp: &Innermost) -> Exit {
    let params = func.dfg.num_block_params(header);
    let args = lp.iteration.finals[..params].to_vec();
    let Some(closing) = &lp.iteration.closing else {
        return Exit::Resume(args);
    };
    let values = closing.edge.args(func).filter_map(|arg| arg.as_value());
    let departure = Departure {
        edge: closing.edge,
        results: values.zip(closing.args.iter().copied()).collect(),
    };
    Exit::Branch {
        stay: closing.stay,
        args,
        departure,
    }
}
