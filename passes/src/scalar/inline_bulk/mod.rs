//! Does a short fill or copy of a heap in place of its call.
//!
//! ```text
//!                                  if n - 16 <= 48:      four moves of 16 bytes
//!                                  else if n - 4 <= 12:  four moves of 4 bytes
//! call copy(dst, src, n)    =>     else if n - 1 <= 3:   four moves of 1 byte
//!                                  else if n != 0:       call copy(dst, src, n)
//! ```
//!
//! The moves may overlap each other, so one arm serves a range of lengths with no further branch. All
//! loads come before the first store, so the two ranges may overlap too. The runtime has checked the
//! bounds before the call, and the moves touch just the bytes that the call would. On a mispredicted
//! branch they reach no further than any other access behind guard pages. The cost is linear.

mod plan;
mod rewrite;

use crate::analysis::machine::Machine;
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::ir::Function;
use plan::Planner;

pub(crate) const PASS: Pass = Pass {
    name: "inline-bulk",
    summary: "does short fills and copies of a heap without a call",
    interest: Interest::BulkCalls,
    run,
};

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    Machine::of(cx.isa)?;
    let planner = Planner::new(func, cx.host, cx.budget);
    let mut operations = Vec::new();
    for call in insts::all(func) {
        match planner.plan(call) {
            Some(Ok(operation)) => {
                cx.remark_on(RemarkKind::Applied, func, call, operation.summary());
                cx.count("calls inlined", 1);
                operations.push(operation);
            }
            Some(Err(refusal)) => cx.remark_on(RemarkKind::Missed, func, call, refusal),
            None => {}
        }
    }
    let mut output = (!operations.is_empty()).then(|| func.clone())?;
    // A split costs as much as the rest of its block, so the last goes first.
    for operation in operations.iter().rev() {
        rewrite::apply(&mut output, operation);
    }
    Some(output)
}
