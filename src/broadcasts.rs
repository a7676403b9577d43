//! Has x86-64 load a value into all lanes with one instruction.
//!
//! ```text
//!     v1 = load.f64 v0                    v1 = load.f64 v0
//!     ...                                 v3 = splat.f64x2 v1
//!     v2 = splat.f64x2 v1        =>       jump block9(v3)
//!                                     block9(v2: f64x2):
//!                                         ...
//! ```
//!
//! Cranelift fuses no load that a value with several uses depends on, which in a sum of products is
//! every load. The broadcast is then a shuffle, and competes with the arithmetic. A block parameter
//! hides the uses, but only if it is added after Cranelift has removed the needless ones.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, Context};

/// Prepares the function in `context`, which the late passes have left, for
/// [`TargetIsa::compile_function`]. False if it has nothing to fuse, and is compiled as usual.
pub(crate) fn fuse(context: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<bool> {
    if isa.name() != "x64" || splatted_loads(&context.func).next().is_none() {
        return Ok(false);
    }
    context.optimize(isa, &mut Default::default())?;
    let func = &mut context.func;
    let mut uses = SecondaryMap::<Value, u32>::new();
    (insts(func).flat_map(|inst| func.dfg.inst_values(inst))).for_each(|value| uses[value] += 1);
    let is_alone = |&(load, _): &(Inst, Inst)| uses[func.dfg.first_result(load)] == 1;
    let mut pairs = Vec::from_iter(splatted_loads(func).filter(is_alone));
    // From the end, so that no split moves more than the instructions up to the next.
    let mut order = SecondaryMap::<Inst, usize>::new();
    (insts(func).enumerate()).for_each(|(position, inst)| order[inst] = position);
    pairs.sort_unstable_by_key(|&(load, _)| std::cmp::Reverse(order[load]));
    for (load, splat) in pairs {
        hide_uses(func, load, splat);
    }
    context.flowgraph();
    context.compute_loop_analysis();
    context.verify_if(isa)?;
    Ok(true)
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block))
}

/// Each `splat` of a load in its own block, after that load.
fn splatted_loads(func: &Function) -> impl Iterator<Item = (Inst, Inst)> {
    let is = |inst: Inst, opcode| func.dfg.insts[inst].opcode() == opcode;
    let splats = insts(func).filter(move |&inst| is(inst, Opcode::Splat));
    splats.filter_map(move |splat| {
        let load = func.dfg.value_def(func.dfg.inst_args(splat)[0]).inst()?;
        let is_near = func.layout.inst_block(load) == func.layout.inst_block(splat);
        (is(load, Opcode::Load) && is_near).then_some((load, splat))
    })
}

fn hide_uses(func: &mut Function, load: Inst, splat: Inst) {
    func.layout.remove_inst(splat);
    let (block, rest) = (func.layout.inst_block(load), func.dfg.make_block());
    let (block, next) = block
        .zip(func.layout.next_inst(load))
        .expect("a terminator");
    func.layout.split_block(rest, next);
    if func.layout.is_cold(block) {
        func.layout.set_cold(rest);
    }
    func.layout.append_inst(splat, block);
    // A fused load traps at the location of its user.
    func.srclocs[splat] = func.srclocs[load];
    let vector = func.dfg.first_result(splat);
    let ty = func.dfg.value_type(vector);
    let own = func.dfg.replace_result(vector, ty);
    func.dfg.attach_block_param(rest, vector);
    let mut pos = FuncCursor::new(func).at_bottom(block);
    pos.ins().jump(rest, &[own.into()]);
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use crate::Listing;
    use cranelift_codegen::isa;
    use cranelift_codegen::settings::{self, Configurable};

    #[test]
    fn a_load_is_fused_unless_the_scalar_is_needed_too() {
        let mut isa = isa::lookup_by_name("x86_64").unwrap();
        isa.enable("haswell").unwrap();
        let isa = isa
            .finish(settings::Flags::new(settings::builder()))
            .unwrap();
        for (scalar, is_fused) in [("v2", true), ("v1", false)] {
            let text = format!(
                "function %f(i64) -> f64x2, f64 {{
                 block0(v0: i64):
                     v1 = load.f64 v0
                     v2 = load.f64 v0+8
                     v3 = splat.f64x2 v1
                     v4 = fmul v3, v3
                     return v4, {scalar}
                 }}"
            );
            let func = &cranelift_reader::parse_functions(&text).unwrap()[0];
            let fuses = |listing: Listing| listing.text.contains("vmovddup (");
            assert!(!fuses(Listing::compile(func, &*isa).unwrap()));
            assert_eq!(fuses(Listing::compile_late(func, &*isa).unwrap()), is_fused);
        }
    }
}
