//! Makes a kernel of an innermost loop that stands alone. Changes nothing.

use super::entry::Bounds;
use crate::analysis::machine::Machine;
use crate::budget::Budget;
use crate::host::Host;
use crate::ir::flow::Loop;
use crate::loops::Refusal;
use crate::loops::analysis::{Body, Spaces, Translator};
use crate::loops::form::LoopForm;
use crate::loops::kernel::{Code, Departure, Exit, Innermost, Kernel, Stage, Trace};
use cranelift_codegen::ir::{Block, Function};

pub(super) fn kernel(
    (form, lp): (&LoopForm, &Loop),
    (host, target): (&dyn Host, Machine),
    budget: &Budget,
    trace: &mut Trace,
) -> Result<Kernel, Refusal> {
    let (mut translator, mut spaces) = (Translator::new(budget.clone()), Spaces::default());
    let body = Body::of(
        &form.func,
        &form.flow,
        lp,
        host,
        &mut translator,
        &mut spaces,
    )?;
    let g = &mut translator.graph;
    let mut innermost = Innermost::of(g, &spaces, body)?;
    trace.show(Stage::Lifted, g, &spaces, |text| text.innermost(&innermost));
    innermost.iteration = innermost.iteration.rerolled(g, &spaces);
    trace.show(Stage::Rescheduled, g, &spaces, |text| {
        text.innermost(&innermost)
    });
    innermost.choose_lanes(g, (&spaces, Bounds::Tested), target)?;

    let lanes = innermost.lanes.as_mut().expect("lanes were chosen");
    let tests = std::mem::take(&mut lanes.tests);
    let blocks = tests.len() + 5 * lanes.bodies.len();
    budget.afford_code(
        g.reachable(tests.iter().copied()).len() + innermost.size(),
        blocks,
    )?;
    Ok(Kernel {
        header: lp.header(),
        target,
        graph: translator.graph,
        spaces,
        tests,
        parameters: Default::default(),
        scalars: Vec::new(),
        globals: Vec::new(),
        exit: exit(&form.func, lp.header(), &innermost),
        body: vec![Code::Innermost(Box::new(innermost))],
    })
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
