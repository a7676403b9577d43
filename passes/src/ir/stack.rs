//! The limit of the stack, as a function's prologue finds it, and scratch memory on the stack.

use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    ArgumentPurpose, Function, GlobalValueData, InstBuilder, MemFlagsData, StackSlotKey, Type,
    Value,
};

/// The most scratch memory that a fast copy takes.
pub(crate) const MAX_SCRATCH: u32 = 16 << 10;

/// Marks a stack slot as scratch memory.
pub(crate) fn scratch_key() -> Option<StackSlotKey> {
    Some(StackSlotKey::new(u64::from_le_bytes(*b"scratch!")))
}

/// A pointer, and the type and the offset of each load from there to the limit.
pub(crate) fn limit_loads(func: &Function) -> Option<(Value, Vec<(Type, i32)>)> {
    let (mut loads, mut next) = (Vec::new(), crate::release::stack_limit(func)?);
    loop {
        match func.global_values[next] {
            GlobalValueData::VMContext => break,
            GlobalValueData::Load {
                base,
                offset,
                global_type,
                ..
            } if loads.len() < func.global_values.len() => {
                loads.insert(0, (global_type, offset.into()));
                next = base;
            }
            _ => return None,
        }
    }
    Some((func.special_param(ArgumentPurpose::VMContext)?, loads))
}

/// Whether so many more bytes fit the stack. None if the function has no limit.
pub fn has_stack_room(pos: &mut FuncCursor, bytes: u32) -> Option<Value> {
    let (mut limit, loads) = limit_loads(pos.func)?;
    for (ty, offset) in loads {
        limit = pos.ins().load(ty, MemFlagsData::trusted(), limit, offset);
    }
    let ty = pos.func.dfg.value_type(limit);
    let top = pos.ins().get_stack_pointer(ty);
    let least = pos.ins().iadd_imm_s(limit, i64::from(bytes));
    Some((pos.ins()).icmp(IntCC::UnsignedGreaterThanOrEqual, top, least))
}
