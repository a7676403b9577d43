//! Writes the moves of a short fill or copy.

use super::plan::{Length, MOVES, Operation, Range, Source, WIDTHS};
use crate::ir::insts;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I8X16, I32, I64};
use cranelift_codegen::ir::{Function, InstBuilder, Type, Value};

pub(super) fn apply(func: &mut Function, operation: &Operation) {
    match operation.length {
        Length::Constant(bytes) => write_out(func, operation, bytes),
        Length::Variable(length) => branch_on(func, operation, length),
    }
}

fn write_out(func: &mut Function, operation: &Operation, bytes: u32) {
    if let Some(log) = bytes.checked_ilog2() {
        let width = WIDTHS[0].min(1 << log);
        let pos = &mut insts::before(func, operation.call);
        let starts = (0..bytes)
            .step_by(width as usize)
            .map(|start| start.min(bytes - width));
        let starts = Vec::from_iter(starts.map(|start| pos.ins().iconst(I32, i64::from(start))));
        moves(pos, operation, width, &starts);
    }
    func.layout.remove_inst(operation.call);
}

fn branch_on(func: &mut Function, operation: &Operation, length: Value) {
    let (call, done) = (operation.call, func.dfg.make_block());
    let next = func.layout.next_inst(call).expect("a call ends no block");
    func.layout.split_block(done, next);
    let block = func.layout.inst_block(call).expect("a call in the layout");
    insts::before(func, call)
        .at_bottom(block)
        .ins()
        .jump(done, &[]);
    for width in WIDTHS {
        let block = func.layout.inst_block(call).expect("a call in the layout");
        let [arm, otherwise] = [(); 2].map(|()| func.dfg.make_block());
        func.layout.split_block(otherwise, call);
        func.layout.insert_block_after(arm, block);
        let pos = &mut insts::before(func, call).at_bottom(block);
        let excess = pos.ins().iadd_imm_s(length, -i64::from(width));
        let most = insts::iconst(pos, I32, ((MOVES - 1) * width).into());
        let fits = pos.ins().icmp(IntCC::UnsignedLessThanOrEqual, excess, most);
        pos.ins().brif(fits, arm, &[], otherwise, &[]);

        // The first and the last move, and one beside each as far in as the length needs.
        pos.goto_bottom(arm);
        let log = i64::from(width.ilog2());
        let pairs = pos.ins().ushr_imm_u(length, log + 1);
        let inset = pos.ins().ishl_imm_u(pairs, log);
        let starts = [
            pos.ins().iconst(I32, 0),
            inset,
            pos.ins().isub(excess, inset),
            excess,
        ];
        moves(pos, operation, width, &starts);
        pos.ins().jump(done, &[]);
    }
    let block = func.layout.inst_block(call).expect("a call in the layout");
    let long = func.dfg.make_block();
    func.layout.split_block(long, call);
    let pos = &mut insts::before(func, call).at_bottom(block);
    pos.ins().brif(length, long, &[], done, &[]);
}

/// Moves `width` bytes at each of `starts`, which count from the start of the ranges.
fn moves(pos: &mut FuncCursor, operation: &Operation, width: u32, starts: &[Value]) {
    let ty = Type::int_with_byte_size(width as u16).filter(|_| width < 16);
    let ty = ty.unwrap_or(I8X16);
    let values = match operation.source {
        Source::Byte(byte) => vec![repeated(pos, byte, ty); starts.len()],
        Source::Range(source) => Vec::from_iter(starts.iter().map(|&start| {
            let address = address(pos, source, start);
            pos.ins().load(ty, source.flags, address, 0)
        })),
    };
    for (&start, value) in starts.iter().zip(values) {
        let address = address(pos, operation.target, start);
        pos.ins().store(operation.target.flags, value, address, 0);
    }
}

fn address(pos: &mut FuncCursor, range: Range, start: Value) -> Value {
    let index = pos.ins().iadd(range.index, start);
    let index = pos.ins().uextend(I64, index);
    pos.ins().iadd(range.base, index)
}

/// The low byte of `value` in each byte of a `ty`.
fn repeated(pos: &mut FuncCursor, value: Value, ty: Type) -> Value {
    let byte = match pos.func.dfg.value_type(value) {
        I8 => value,
        _ => pos.ins().ireduce(I8, value),
    };
    match ty {
        I8 => byte,
        I8X16 => pos.ins().splat(ty, byte),
        _ => {
            let (wide, ones) = (
                pos.ins().uextend(ty, byte),
                insts::iconst(pos, ty, 0x0101_0101_0101_0101),
            );
            pos.ins().imul(wide, ones)
        }
    }
}
