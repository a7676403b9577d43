//! Rewrites that keep what a well-defined function does with its memory.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{
    Endianness, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlotData,
    StackSlotKind,
};

/// The bytes that are added to each slot, and the most that are filled.
const PADDING: u32 = 64;
const MAX_FILLED: u32 = 1024;

/// Moves the slots apart and fills them with a pattern. That changes what a function does if it
/// reads bytes that it never wrote, or strays from a slot.
pub fn scramble(func: &mut Function) {
    let Some(entry) = func.layout.entry_block() else {
        return;
    };
    let mut pos = FuncCursor::new(func).at_first_insertion_point(entry);
    for slot in Vec::from_iter(pos.func.sized_stack_slots.keys()) {
        let size = &mut pos.func.sized_stack_slots[slot].size;
        *size = size.next_multiple_of(8) + PADDING;
        let filled = MAX_FILLED.min(*size);
        let address = pos.ins().stack_addr(I64, slot, 0);
        let pattern = pos.ins().iconst(I64, 0x5aa7_d3e9_6bc5_97b3);
        for offset in (0..filled as i32).step_by(8) {
            pos.ins()
                .store(MemFlagsData::trusted(), pattern, address, offset);
        }
    }
}

/// No back end here has big-endian accesses. Each becomes a little-endian one of a scratch slot,
/// and a move of single bytes that reverses each lane.
pub fn expand_big_endian(func: &mut Function) {
    let mut pos = FuncCursor::new(func);
    while pos.next_block().is_some() {
        while let Some(inst) = pos.next_inst() {
            expand(&mut pos, inst);
        }
    }
}

fn expand(pos: &mut FuncCursor, inst: Inst) -> Option<()> {
    use InstructionData::{Load, Store};
    let dfg = &pos.func.dfg;
    let (Load {
        opcode,
        flags,
        offset,
        ..
    }
    | Store {
        opcode,
        flags,
        offset,
        ..
    }) = dfg.insts[inst]
    else {
        return None;
    };
    (dfg.mem_flags[flags].explicit_endianness()? == Endianness::Big).then_some(())?;
    let (args, is_load) = (dfg.inst_args(inst), opcode.can_load());
    let value = if is_load {
        dfg.first_result(inst)
    } else {
        args[0]
    };
    let (ty, address) = (dfg.value_type(value), args[args.len() - 1]);
    let (bytes, lane) = match opcode {
        Opcode::Uload8 | Opcode::Sload8 | Opcode::Istore8 => (1, 1),
        Opcode::Uload16 | Opcode::Sload16 | Opcode::Istore16 => (2, 2),
        Opcode::Uload32 | Opcode::Sload32 | Opcode::Istore32 => (4, 4),
        Opcode::Load | Opcode::Store => (ty.bytes(), ty.lane_type().bytes()),
        _ => (8, ty.lane_type().bytes() / 2),
    };

    let plain = MemFlagsData::new();
    let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 16, 4);
    let slot = pos.func.create_sized_stack_slot(slot);
    let scratch = pos.ins().stack_addr(I64, slot, 0);
    let native = pos.func.dfg.mem_flags.insert_unchecked(plain);
    if let Load { flags, offset, .. } | Store { flags, offset, .. } = &mut pos.func.dfg.insts[inst]
    {
        (*flags, *offset) = (native, 0.into());
    }
    *pos.func.dfg.inst_args_mut(inst).last_mut()? = scratch;
    if !is_load {
        pos.goto_after_inst(inst);
    }
    for index in 0..bytes as i32 {
        let mut ends = [
            (address, i32::from(offset) + index),
            (scratch, index ^ (lane as i32 - 1)),
        ];
        if !is_load {
            ends.reverse();
        }
        let byte = pos.ins().load(I8, plain, ends[0].0, ends[0].1);
        pos.ins().store(plain, byte, ends[1].0, ends[1].1);
    }
    pos.goto_inst(inst);
    Some(())
}
