//! The `structurize` pass, which rewrites the function without returning its tree, so that any
//! target can show, run and time that.

use super::{Step, structurize_within};
use crate::cfg::hub::Refusal;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::ir::Function;

pub(crate) const PASS: Pass = Pass {
    name: "structurize",
    summary: "reshapes control flow into nested ifs and loops",
    interest: Interest::Everything,
    run,
};

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    let mut output = func.clone();
    match structurize_within(&mut output, cx.budget) {
        Err(error) => cx.remark(RemarkKind::Missed, func, None, error),
        // Every change to a live branch adds an instruction.
        Ok(_) if output.dfg.num_insts() == func.dfg.num_insts() => {}
        Ok(_) if cx.host.sandbox().is_some() => {
            cx.remark(RemarkKind::Missed, func, None, Refusal::Sandboxed);
        }
        Ok(tree) => {
            cx.count(
                "loops",
                tree.walk().filter(|&step| step == Step::Loop).count(),
            );
            cx.count(
                "blocks added",
                output.dfg.num_blocks() - func.dfg.num_blocks(),
            );
            return Some(output);
        }
    }
    None
}
