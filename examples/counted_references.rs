//! A frontend that states ownership naively, and lets Flyjib count.
//!
//! It compiles `fn twice(boxed) { let alias = boxed; alias.value + boxed.value }`, which consumes
//! its argument. Of the three copies and four destroys that it writes, one destroy is left.

use cranelift_jit::{JITBuilder, JITModule};
use flyjib::cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, types::I64};
use flyjib::cranelift_codegen::ir::{Function, UserExternalName, Value};
use flyjib::cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use flyjib::cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use flyjib::ownership::{OwnershipBuilder, verify};
use flyjib::{Callee, Counting, Host, Optimizer, Options, Ownership};

#[repr(C)]
struct Boxed {
    count: i64,
    value: i64,
}

extern "C" fn free_boxed(boxed: Box<Boxed>) {
    println!("freed {} at count {}", boxed.value, boxed.count);
}

/// Says how this runtime counts.
struct Runtime {
    free: FuncId,
}

impl Host for Runtime {
    fn ownership(&self, _: &Function) -> Ownership {
        let mut ownership = Ownership::default();
        ownership.counting = Some(Counting::Inline {
            offset: 0,
            ty: I64,
            atomic: false,
            free: Callee::User(UserExternalName::new(0, self.free.as_u32())),
        });
        ownership
    }
}

/// `variable.value`, as a frontend writes it that copies each variable it reads.
fn value_of(builder: &mut FunctionBuilder, variable: Value) -> Value {
    let copy = builder.own_copy(variable);
    let value = builder.ins().load(I64, MemFlagsData::trusted(), copy, 8);
    builder.own_destroy(copy);
    value
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut jit = JITBuilder::new(default_libcall_names())?;
    jit.symbol("free_boxed", free_boxed as *const u8);
    let mut module = JITModule::new(jit);
    let mut signature = Signature::new(module.isa().default_call_conv());
    signature.params.push(AbiParam::new(I64));
    let free = module.declare_function("free_boxed", Linkage::Import, &signature)?;
    signature.returns.push(AbiParam::new(I64));
    let twice = module.declare_function("twice", Linkage::Export, &signature)?;

    let (mut ctx, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    ctx.func.signature = signature;
    let mut builder = FunctionBuilder::new(&mut ctx.func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let boxed = builder.own_owned(builder.block_params(entry)[0]);
    let alias = builder.own_copy(boxed);
    let (left, right) = (value_of(&mut builder, alias), value_of(&mut builder, boxed));
    let sum = builder.ins().iadd(left, right);
    builder.own_destroy(alias);
    builder.own_destroy(boxed);
    builder.ins().return_(&[sum]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());

    let runtime = Runtime { free };
    verify(&ctx.func, &runtime).map_err(|mut violations| violations.remove(0))?;
    let mut optimizer = Optimizer::new(Options::default());
    let report = optimizer.define_function(&mut module, twice, &mut ctx, &runtime)?;
    report.remarks().for_each(|remark| println!("{remark}"));
    module.finalize_definitions()?;

    type Twice = extern "C" fn(Box<Boxed>) -> i64;
    let code = module.get_finalized_function(twice);
    // SAFETY: the function was compiled with this signature, and the module is still alive.
    let twice = unsafe { std::mem::transmute::<*const u8, Twice>(code) };
    let (count, value) = (1, 21);
    println!("{}", twice(Box::new(Boxed { count, value })));
    Ok(())
}
