//! Replaces every marker: with calls or counter updates, or with nothing.
//!
//! ```text
//! v1 = call %own_copy(v0)     =>  v2 = load.i64 v0
//!                                 v3 = iadd v2, 1
//!                                 store v3, v0
//! ```
//!
//! It runs whether or not `copy-prop` has, and then counts just as the frontend wrote. Each update
//! stands where its marker stood, and any other marker only renames its operand, so no count changes
//! at any point. The cost is linear in the function and in the leaves of its aggregates.

use super::edit::{self, Target};
use super::{Marker, desugar};
use crate::host::{Callee, Counting};
use crate::ir::flow::Flow;
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, AtomicRmwOp, Function, Inst, InstBuilder, MemFlagsData, Signature, Type, Value,
};
use cranelift_codegen::isa::TargetIsa;
use rustc_hash::FxHashMap;

pub(crate) const PASS: Pass = Pass {
    name: "lower-ownership",
    summary: "turns stated copies and destroys into calls or counter updates",
    interest: Interest::FrontendCode,
    run,
};

fn run(input: &Function, cx: &mut PassContext) -> Option<Function> {
    let is_marker = |inst| Marker::of(input, inst).is_some();
    if cx.host.sandbox().is_some()
        || !Marker::any_declared(input)
        || !insts::all(input).any(is_marker)
    {
        return None;
    }
    let mut func = match desugar::desugar(input, &Flow::of(input)) {
        Ok(counted) => counted.func,
        Err(violation) => {
            cx.remark_on(RemarkKind::Missed, input, violation.inst, violation);
            return None;
        }
    };
    let counting = cx.host.ownership(input).counting;
    let mut lowering = Lowering {
        isa: cx.isa,
        declared: FxHashMap::default(),
    };
    // Backwards, so that splitting a block moves each instruction once.
    for (inst, marker) in markers(&func).into_iter().rev() {
        let args = func.dfg.inst_args(inst);
        let value = args[args.len() - 1];
        if matches!(marker, Marker::Retain | Marker::Release) {
            let Some(counting) = &counting else {
                let message = "the markers stay: the host does not say how references are counted";
                cx.remark(RemarkKind::Missed, input, None, message);
                return None;
            };
            let mut pos = insts::before(&mut func, inst);
            lowering.count(&mut pos, counting, marker, value);
            cx.count("count operations lowered", 1);
        }
        edit::replace(&mut func, inst, &[value]);
    }
    insts::labels::resolve_aliases(&mut func);
    Some(func)
}

fn markers(func: &Function) -> Vec<(Inst, Marker)> {
    let found = insts::all(func).filter_map(|inst| Some((inst, Marker::of(func, inst)?)));
    found.collect()
}

struct Lowering<'a> {
    isa: &'a dyn TargetIsa,
    declared: FxHashMap<(Callee, Type), Target>,
}

impl Lowering<'_> {
    fn count(&mut self, pos: &mut FuncCursor, counting: &Counting, marker: Marker, object: Value) {
        let is_retain = marker == Marker::Retain;
        let inst = pos.current_inst().expect("the cursor is at the marker");
        match *counting {
            Counting::Calls { ref retain, .. } if is_retain => self.call(pos, retain, object, inst),
            Counting::Calls { ref release, .. } => self.call(pos, release, object, inst),
            Counting::Inline {
                offset,
                ty,
                atomic,
                ref free,
            } => {
                let flags = MemFlagsData::trusted();
                let one = pos.ins().iconst(ty, 1);
                let old = if atomic {
                    let address = pos.ins().iadd_imm_s(object, i64::from(offset));
                    let op = if is_retain {
                        AtomicRmwOp::Add
                    } else {
                        AtomicRmwOp::Sub
                    };
                    pos.ins().atomic_rmw(ty, flags, op, address, one)
                } else {
                    let old = pos.ins().load(ty, flags, object, offset);
                    let new = match is_retain {
                        true => pos.ins().iadd(old, one),
                        false => pos.ins().isub(old, one),
                    };
                    pos.ins().store(flags, new, object, offset);
                    old
                };
                if !is_retain {
                    let left = pos.ins().isub(old, one);
                    self.free_at_zero(pos, left, free, object);
                }
            }
        }
    }

    fn free_at_zero(&mut self, pos: &mut FuncCursor, count: Value, free: &Callee, object: Value) {
        let (Some(block), Some(marker)) = (pos.current_block(), pos.current_inst()) else {
            unreachable!("the cursor is at the marker");
        };
        let (last, rest) = (pos.func.dfg.make_block(), pos.func.dfg.make_block());
        pos.func.layout.split_block(rest, marker);
        pos.func.layout.insert_block_after(last, block);
        pos.func.layout.set_cold(last);
        if pos.func.layout.is_cold(block) {
            pos.func.layout.set_cold(rest);
        }
        pos.goto_bottom(block);
        pos.ins().brif(count, rest, &[], last, &[]);
        pos.goto_bottom(last);
        self.call(pos, free, object, marker);
        pos.ins().jump(rest, &[]);
    }

    fn call(&mut self, pos: &mut FuncCursor, callee: &Callee, object: Value, marker: Inst) {
        let ty = pos.func.dfg.value_type(object);
        let target = self
            .declared
            .entry((callee.clone(), ty))
            .or_insert_with(|| {
                let mut signature = Signature::new(self.isa.default_call_conv());
                signature.params.push(AbiParam::new(ty));
                let signature = pos.func.import_signature(signature);
                Target::declare(pos.func, callee, signature)
            });
        let call = target.call(pos, self.isa.pointer_type(), &[object]);
        edit::inherit(pos.func, marker, call);
    }
}
