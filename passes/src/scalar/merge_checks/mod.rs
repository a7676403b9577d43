//! Lets one bounds check serve several accesses at one index.
//!
//! ```text
//! load (guard i+4 > len, base+i)               brif i+12 > len, slow, fast
//! load (guard i+8 > len, base+i+4)     =>    fast:
//! load (guard i+12 > len, base+i+8)            p = guard i+12 > len, base+i
//!                                              load p;  load p+4;  load p+8
//! ```
//!
//! Accesses share a guard only where none of them can trap: after a branch on the same check, or
//! after an access that reached at least as far, since a heap never shrinks. The shared pointer
//! still passes through `select_spectre_guard`, and is made anew after a call. If the branch fails,
//! a cold copy of the code checks each access by itself, and so traps where the original does,
//! after the same stores. The cost is linear.

mod access;
mod call_free;
mod plan;
mod rewrite;

use crate::ir::flow::{Flow, make_editable};
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext};
use cranelift_codegen::ir::{Function, Opcode, types};

pub(crate) const PASS: Pass = Pass {
    name: "merge-checks",
    summary: "lets one bounds check serve several accesses at one index",
    interest: Interest::CheckedAccesses,
    run,
};

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    cx.host
        .sandbox()
        .filter(|_| cx.isa.pointer_type() == types::I64)?;
    let is_guard = |&inst: &_| insts::opcode(func, inst) == Opcode::SelectSpectreGuard;
    insts::all(func).filter(is_guard).nth(2)?;
    let accesses = access::find(func, cx.host)?;

    let flow = Flow::of(func);
    let plan = plan::build(func, &flow, &accesses);
    let shared = plan.guards.iter().map(|guard| guard.users.len());
    cx.count("accesses that share a check", shared.sum());
    cx.count("shared checks", plan.guards.len());
    cx.count("slow copies", plan.regions.len());
    plan.guards.first()?;

    let mut output = func.clone();
    make_editable(&mut output, &flow);
    rewrite::apply(&mut output, &accesses, &plan);
    Some(output)
}
