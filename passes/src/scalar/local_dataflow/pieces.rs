//! Puts a load's value together from the accesses that last touched its bytes.

use crate::ir::insts::{self, cast};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode, Type, Value};
use std::cmp::Ordering;

/// The most accesses that a load is put together from. More shifts and masks cost more than the
/// stall of a load that spans several stores.
const MAX_SOURCES: usize = 4;

/// An earlier access, and where it lies from the start of the load.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub inst: Inst,
    pub start: i32,
    pub size: u32,
}

impl Source {
    /// What was stored or loaded. Its low bytes are those of memory.
    fn value(self, func: &Function) -> Option<Value> {
        let value = match func.dfg.inst_results(self.inst) {
            &[loaded] => loaded,
            _ => func.dfg.inst_args(self.inst)[0],
        };
        let ty = func.dfg.value_type(value);
        let is_scalar = (ty.is_int() || ty.is_float() && ty.bits() >= 32) && ty.bits() <= 64;
        (is_scalar || ty.is_vector() && (ty.bytes(), self.size) == (16, 16)).then_some(value)
    }
}

/// What `load` would give, computed just before it. `sources` cover its `size` bytes, in the order
/// of their execution. None if the load is cheaper.
pub(super) fn assemble(
    func: &mut Function,
    load: Inst,
    size: u32,
    sources: &[Source],
) -> Option<Value> {
    let whole = Source {
        inst: load,
        start: 0,
        size,
    };
    let ty = func.dfg.value_type(whole.value(func)?);
    let values = sources
        .iter()
        .map(|source| Some((*source, source.value(func)?)));
    let values: smallvec::SmallVec<[_; MAX_SOURCES]> = values.collect::<Option<_>>()?;
    let type_of = |value| func.dfg.value_type(value);
    let is_stored = |source: &Source| insts::opcode(func, source.inst).can_store();
    let (&(first, value), rest) = values.split_first()?;
    let is_exact = (first.start, first.size) == (0, size);
    let is_free = rest.is_empty() && first.start == 0 && type_of(value).is_int() == ty.is_int();
    if values.len() > MAX_SOURCES || !(is_free || sources.iter().any(is_stored)) {
        return None;
    }

    let opcode = insts::opcode(func, load);
    let is_same = match is_stored(&first) {
        true => opcode == Opcode::Load && ty.bytes() == size,
        false => opcode == insts::opcode(func, first.inst),
    };
    if rest.is_empty() && is_exact && is_same && type_of(value) == ty {
        return Some(value);
    }
    if ty.is_vector() {
        let is_lane = |&(source, value): &(Source, Value)| {
            let within = u32::try_from(source.start).ok().filter(|&start| start < 16);
            !type_of(value).is_vector() && within.is_some_and(|start| start % source.size == 0)
        };
        return (is_exact && rest.iter().all(is_lane))
            .then(|| vector(&mut insts::before(func, load), ty, value, rest));
    }
    if values.iter().any(|&(_, value)| type_of(value).is_vector()) {
        return None;
    }

    let pos = &mut insts::before(func, load);
    let bits = integer(pos, size, &values);
    Some(match opcode {
        _ if ty.bytes() == size => cast(pos, bits, ty),
        Opcode::Sload8 | Opcode::Sload16 | Opcode::Sload32 => pos.ins().sextend(ty, bits),
        _ => pos.ins().uextend(ty, bits),
    })
}

fn vector(pos: &mut FuncCursor, ty: Type, mut vector: Value, lanes: &[(Source, Value)]) -> Value {
    for &(source, value) in lanes {
        let lane = resize(pos, int(source.size), value);
        let shape = int(source.size).by(16 / source.size);
        vector = cast(
            pos,
            vector,
            shape.expect("a lane's size divides a vector's"),
        );
        let index = source.start.cast_unsigned() / source.size;
        vector = pos.ins().insertlane(vector, lane, index as u8);
    }
    cast(pos, vector, ty)
}

/// The `size` bytes as an integer of that size.
fn integer(pos: &mut FuncCursor, size: u32, values: &[(Source, Value)]) -> Value {
    let ty = int(size);
    let mut hidden = 0_u64;
    let mut result = None;
    for &(source, value) in values.iter().rev() {
        let bytes = source.start.max(0)..(source.start + source.size as i32).min(size as i32);
        let own = bytes.fold(0_u64, |mask, byte| mask | 0xff << (8 * byte)) & !hidden;
        hidden |= own;
        let mut piece = resize(pos, int(source.size), value);
        let distance = i64::from(8 * source.start.abs());
        let distance = pos.ins().iconst(I32, distance);
        if source.start < 0 {
            piece = pos.ins().ushr(piece, distance);
        }
        piece = resize(pos, ty, piece);
        if source.start > 0 {
            piece = pos.ins().ishl(piece, distance);
        }
        if let Some(later) = result {
            let mask = insts::iconst(pos, ty, own.cast_signed());
            piece = pos.ins().band(piece, mask);
            piece = pos.ins().bor(piece, later);
        }
        result = Some(piece);
    }
    result.expect("some source covers the load")
}

fn int(bytes: u32) -> Type {
    [I8, I16, I32, I64][bytes.ilog2() as usize]
}

/// The bits of a scalar, cut or filled up with zeros.
fn resize(pos: &mut FuncCursor, ty: Type, value: Value) -> Value {
    let from = pos.func.dfg.value_type(value);
    let value = cast(pos, value, from.as_int());
    match from.bits().cmp(&ty.bits()) {
        Ordering::Less => pos.ins().uextend(ty, value),
        Ordering::Equal => value,
        Ordering::Greater => pos.ins().ireduce(ty, value),
    }
}
