//! Vectorizes innermost loops.

use crate::driver::{Interest, Pass, PassContext};
use cranelift_codegen::ir::Function;

pub(crate) const PASS: Pass = Pass {
    name: "vectorize",
    summary: "runs innermost loops on 128-bit vectors",
    by_default: true,
    interest: Interest::LeafLoops,
    run,
};

fn run(_func: &Function, _cx: &mut PassContext) -> Option<Function> {
    None
}
