//! Carries out the plan for one clone, and keeps the record of effects true.

use super::plan::{End, Plan};
use crate::frontend::ownership::edit::Target;
use crate::frontend::ownership::memory::effects::{Access, Effects, Kind, Reach, Span};
use crate::frontend::ownership::memory::{Home, Memory};
use crate::host::{Callee, Part};
use crate::ir::insts;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, MemFlagsData, Type, Value};

pub(super) fn apply(func: &mut Function, memory: &mut Memory, plan: Plan) {
    let (source, pointer) = (plan.source, memory.pointer);
    let mut changed = Vec::new();
    for &(inst, arg) in &plan.forwarded {
        let old = memory.locate(func, func.dfg.inst_variable_args(inst)[arg]);
        let inside = old
            .zip(plan.copy)
            .map_or(0, |(old, copy)| old.start - copy.start);
        let new = address(&mut insts::before(func, inst), memory, source, inside);
        func.dfg.inst_variable_args_mut(inst)[arg] = new;
        changed.push(inst);
    }
    if let Some((edges, template, span)) = &plan.side_entries {
        for &edge in edges {
            let (target, onward) = (edge.target(func), edge.split(func));
            memory.incoming[onward.source].push(edge);
            memory.incoming[target].retain(|known| *known != edge);
            memory.incoming[target].push(onward);
            let mut pos = insts::before(func, onward.inst);
            let subject = address(&mut pos, memory, *span, 0);
            changed.push(template.emit(&mut pos, &memory.names, subject));
        }
    }
    for (index, (inst, end)) in plan.ends.iter().enumerate() {
        match end {
            End::Drop(access, parts) => {
                let place = match plan.side_entries {
                    None => Some(*inst),
                    Some(_) => func.layout.next_inst(plan.clone).filter(|_| index == 0),
                };
                for (part, place) in parts.iter().zip(place.iter().cycle()) {
                    changed.push(drop_part(
                        &mut insts::before(func, *place),
                        memory,
                        *inst,
                        *access,
                        part,
                    ));
                }
                func.layout.remove_inst(*inst);
            }
            End::Twin(twin, _) => {
                declare(func, twin, *inst).redirect(func, *inst, pointer);
                changed.push(*inst);
            }
        }
    }
    if plan.copies_bits {
        copy_bits(func, memory, &plan);
    }
    func.layout.remove_inst(plan.clone);
    for (inst, end) in &plan.ends {
        if let End::Twin(_, arg) = end {
            memory.twinned.insert((*inst, *arg));
        }
    }
    changed.sort_unstable();
    changed.dedup();
    for inst in changed {
        memory.classify(func, inst);
        memory.summarize(inst);
    }
}

fn declare(func: &mut Function, callee: &Callee, like: Inst) -> Target {
    let signature = func.dfg.call_signature(like).expect("it is a call");
    Target::declare(func, callee, signature)
}

fn address(pos: &mut FuncCursor, memory: &mut Memory, span: Span, offset: i64) -> Value {
    let base = match memory.bases[span.base].home {
        Home::Slot(slot) => pos.ins().stack_addr(memory.pointer, slot, 0),
        Home::Taken(param) => param,
    };
    let address = match span.start + offset {
        0 => base,
        offset => pos.ins().iadd_imm_s(base, offset),
    };
    memory.place(address, span.base, span.start + offset);
    address
}

fn drop_part(
    pos: &mut FuncCursor,
    memory: &mut Memory,
    drop: Inst,
    whole: Access,
    part: &Part,
) -> Inst {
    let target = declare(pos.func, &part.drop, drop);
    let mut args = pos.func.dfg.inst_variable_args(drop).to_vec();
    args[whole.arg] = address(pos, memory, whole.span, part.offset.into());
    target.call(pos, memory.pointer, &args)
}

fn copy_bits(func: &mut Function, memory: &mut Memory, plan: &Plan) {
    let call = memory.clone_at(plan.clone).expect("it is a clone");
    let args = func.dfg.inst_variable_args(plan.clone);
    let (to, from) = (args[call.dst_arg], args[call.src_arg]);
    let mut pos = insts::before(func, plan.clone);
    let (flags, size) = (MemFlagsData::new(), plan.source.len() as i32);
    // Cranelift would forward one copy's stores to the next one's loads, past a store to a region.
    if pos.func.dfg.alias_regions.iter().next().is_some() {
        pos.ins().sequence_point();
    }
    let (mut offset, mut last) = (0, plan.clone);
    while offset < size {
        let bytes = (1 << (size - offset).ilog2().min(3)).min(memory.pointer.bytes() as u16);
        let ty = Type::int_with_byte_size(bytes).expect("it is a power of two");
        let word = pos.ins().load(ty, flags, from, offset);
        last = pos.ins().store(flags, word, to, offset);
        offset += i32::from(bytes);
    }
    let kind = plan.copy.map_or(Kind::Load(Reach::Departing), Kind::CopyTo);
    let access = Access {
        span: plan.source,
        kind,
        arg: 0,
    };
    memory.effects[last] = Effects {
        accesses: smallvec::smallvec![access],
        barrier: plan.copy.is_none(),
        hazard: memory.effects[plan.clone].hazard,
        ..Effects::default()
    };
    memory.summarize(last);
}
