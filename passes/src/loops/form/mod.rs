//! Puts innermost loops into the form that the loop passes expect.
//!
//! ```text
//! block0:                            block0:
//!     brif v0, block1(v1), block2        brif v0, block3, block2
//!                                    block3:                 ; the preheader
//!                                        jump block1(v1)
//! block1(v2):                        block1(v2):
//!     v3 = iadd v2, v0                   v3 = iadd v2, v0
//!     brif v3, block1(v3), block4        brif v3, block1(v3), block4(v3)
//! block4:                            block4(v4):             ; a dedicated exit
//!     return v3                          return v4
//! ```
//!
//! Such a loop is entered by one `jump` and has one back edge. Only it reaches its exit blocks, bare
//! traps aside, and its values are used elsewhere only through their parameters. A copy of the loop
//! can therefore join those exits with no further repair. Dead and duplicate block parameters go as well.
//!
//! Only jumps and parameters are added, and only unused pure instructions are removed. The cost is
//! linear in the function, plus the parameters added.

mod check;
mod close;
mod edges;

use crate::ir::flow::{Flow, Forest, Loop, leaf_loops};
use crate::ir::ssa::params;
use crate::pass::{Interest, Pass, PassContext};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function};

pub(crate) const PASS: Pass = Pass {
    name: "loop-form",
    summary: "gives innermost loops preheaders, dedicated exits and closed values",
    interest: Interest::Everything,
    run,
};

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    let flow = Flow::of(func);
    let loops = leaf_loops(&flow);
    if loops.is_empty() {
        return None;
    }
    let formed = LoopForm::of(func, &flow, &loops);
    cx.count("loops put into form", formed.loops.len());
    (formed.func != *func).then_some(formed.func)
}

/// A copy of a function in which some loops have the form above.
pub(crate) struct LoopForm {
    pub func: Function,
    pub flow: Flow,
    pub loops: Vec<Loop>,
    /// The loops that would have cost too much to close.
    pub unclosed: Vec<Loop>,
}

impl LoopForm {
    /// Forms `loops`, which are innermost loops of `func`.
    pub fn of(func: &Function, flow: &Flow, loops: &[Loop]) -> Self {
        let mut func = func.clone();
        let mut headers = EntitySet::new();
        headers.extend(loops.iter().map(Loop::header));
        edges::isolate(&mut func, flow, loops);

        let flow = Flow::of(&func);
        params::simplify(&mut func, &flow);
        let mut loops = leaf_loops(&flow);
        loops.retain(|lp| headers.contains(lp.header()));
        let (loops, unclosed) = close::close(&mut func, &flow, loops);
        Self {
            func,
            flow,
            loops,
            unclosed,
        }
    }
}

/// A copy of `func` in which the loop `nest`, with all in it, has the form above, and its preheader.
///
/// No value is removed or renamed in the nest or before it. None if closing would cost too much.
pub(crate) fn close_nest(func: &Function, flow: &Flow, nest: &Loop) -> Option<(Function, Block)> {
    let mut func = func.clone();
    edges::isolate(&mut func, flow, std::slice::from_ref(nest));
    let flow = Flow::of(&func);
    let forest = Forest::of(&flow);
    let nest = forest.blocks(&flow, forest.innermost(nest.header())?, usize::MAX)?;
    let (closed, _) = close::close(&mut func, &flow, vec![nest]);
    let nest = closed.first()?;
    assert_eq!(
        check::check(&func, &flow, nest),
        Ok(()),
        "a nest is out of form"
    );
    let preheader = nest.entries(&flow).next()?.source;
    Some((func, preheader))
}
