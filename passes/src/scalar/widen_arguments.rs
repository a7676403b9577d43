//! Passes each narrow integer that goes on the stack as a whole word.
//!
//! ```text
//! sig0 = (i64, ..., i32) tail             sig0 = (i64, ..., i64) tail
//!                                   =>        v8 = uextend.i64 v7
//!     call fn0(v0, ..., v7)                   call fn0(v0, ..., v8)
//! ```
//!
//! On x86-64 Cranelift's callee loads all eight bytes of such an argument, where the caller stores
//! four. The processor cannot forward that store, and the load waits for it to reach the cache. The
//! argument has a slot of eight bytes either way, and the callee ignores the upper half, so it needs
//! no change. The cost is linear.

use crate::analysis::machine::Machine;
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Signature};
use cranelift_codegen::isa::{CallConv, TargetIsa};

pub(crate) const PASS: Pass = Pass {
    name: "widen-arguments",
    summary: "stores whole words for the arguments on the stack, since the callee loads whole words",
    interest: Interest::StackArguments,
    run,
};

/// The integer arguments that the `tail` convention has registers for.
const REGISTERS: usize = 6;

/// Whether a call in `func` may have an argument to widen.
pub fn has_narrow_stack_arguments(func: &Function, isa: &dyn TargetIsa) -> bool {
    (func.dfg.signatures.values()).any(|signature| narrow_on_stack(signature).next().is_some())
        && Machine::of(isa).is_some_and(Machine::is_x86)
}

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    // A frontend's linker may hold a call to the signature that it declared.
    (cx.host.sandbox().is_some() && has_narrow_stack_arguments(func, cx.isa)).then_some(())?;
    let mut output = func.clone();
    for call in insts::all(func) {
        let Some(signature) = func.dfg.call_signature(call) else {
            continue;
        };
        let first = func.dfg.inst_fixed_args(call).len();
        for position in narrow_on_stack(&func.dfg.signatures[signature]) {
            let narrow = func.dfg.inst_args(call)[first + position];
            let wide = insts::before(&mut output, call).ins().uextend(I64, narrow);
            output.dfg.inst_args_mut(call)[first + position] = wide;
            output.dfg.signatures[signature].params[position].value_type = I64;
            cx.count("arguments widened", 1);
        }
    }
    Some(output)
}

/// The positions of the plain `i32`s that are sure to find no register.
fn narrow_on_stack(signature: &Signature) -> impl Iterator<Item = usize> {
    let is_plain = signature.call_conv == CallConv::Tail
        && signature
            .params
            .iter()
            .all(|own| own.value_type.lane_bits() <= 64);
    let params = signature.params.iter().enumerate();
    let integers = params.filter(move |(_, param)| is_plain && param.value_type.is_int());
    let narrow = integers
        .skip(REGISTERS)
        .filter(|(_, param)| **param == AbiParam::new(I32));
    narrow.map(|(position, _)| position)
}
