//! Adds Flyjib to a Cranelift frontend with one call, and times the code with and without it.
//!
//! ```sh
//! cargo run --release --example records
//! ```

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{
    AbiParam, Function, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind,
};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use flyjib::{NoHost, Optimizer, Options};
use std::error::Error;
use std::time::Instant;

const STEPS: i64 = 20_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    let jit = JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names())?;
    let mut module = JITModule::new(jit);
    let mut optimizer = Optimizer::new(Options::default());

    for name in ["stock", "Flyjib"] {
        let mut ctx = module.make_context();
        build_fall(&mut ctx.func, module.target_config());
        if name == "Flyjib" {
            optimizer.run(&mut ctx.func, module.isa(), &NoHost)?;
        }
        let id = module.declare_anonymous_function(&ctx.func.signature)?;
        module.define_function(id, &mut ctx)?;
        module.finalize_definitions()?;

        let code = module.get_finalized_function(id);
        // SAFETY: the function has this signature, and the module outlives the call.
        let fall = unsafe { std::mem::transmute::<*const u8, extern "C" fn(i64) -> f64>(code) };
        let start = Instant::now();
        let height = fall(STEPS);
        println!("{name:<6} {:>8.1?}  height {height:e}", start.elapsed());
    }
    Ok(())
}

/// Compiles this as a simple frontend would, with a stack slot for each record:
///
/// ```text
/// let body = Body { height: 0, speed: 0 };
/// repeat n times:
///     let next = Body { height: body.height + body.speed, speed: body.speed - 0.001 };
///     body = next;
/// return body.height;
/// ```
fn build_fall(func: &mut Function, target: TargetFrontendConfig) {
    func.signature.params.push(AbiParam::new(I64));
    func.signature.returns.push(AbiParam::new(F64));
    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(func, &mut context);
    let [entry, step, done] = [(); 3].map(|()| b.create_block());
    let flags = MemFlagsData::trusted();

    b.switch_to_block(entry);
    let count = b.append_block_param(entry, I64);
    let [body, next] = [(); 2].map(|()| {
        let slot =
            b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 16, 3));
        b.ins().stack_addr(target.pointer_type(), slot, 0)
    });
    let zero = b.ins().f64const(0.0);
    b.ins().store(flags, zero, body, 0);
    b.ins().store(flags, zero, body, 8);
    b.ins().brif(count, step, &[count.into()], done, &[]);

    b.switch_to_block(step);
    let left = b.append_block_param(step, I64);
    let [height, speed] = [0, 8].map(|offset| b.ins().load(F64, flags, body, offset));
    let (gravity, one) = (b.ins().f64const(0.001), b.ins().iconst(I64, 1));
    let (height, speed) = (b.ins().fadd(height, speed), b.ins().fsub(speed, gravity));
    b.ins().store(flags, height, next, 0);
    b.ins().store(flags, speed, next, 8);
    b.emit_small_memory_copy(target, body, next, 16, 8, 8, true, flags);
    let left = b.ins().isub(left, one);
    b.ins().brif(left, step, &[left.into()], done, &[]);

    b.switch_to_block(done);
    let height = b.ins().load(F64, flags, body, 0);
    b.ins().return_(&[height]);
    b.seal_all_blocks();
    b.finalize(target);
}
