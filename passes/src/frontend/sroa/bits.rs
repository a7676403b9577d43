//! Makes a value of any type from the bytes of other values, as memory would.
//!
//! What does not match exactly goes through little-endian integers of at most 64 bits. No float
//! operation is ever used, so NaNs keep their bits.

use super::operation::Transfer;
use super::survey::{Bytes, Survey};
use crate::ir::insts::{self, constant};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64, I64X2, I128};
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Type, Value};
use smallvec::SmallVec;
use std::cmp::Ordering;

/// How a value lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub ty: Type,
    pub order: Endianness,
}

impl Shape {
    pub fn of(transfer: &Transfer, survey: &Survey) -> Self {
        Self {
            ty: transfer.ty,
            order: survey.order(transfer),
        }
    }

    pub fn little(ty: Type) -> Self {
        let order = Endianness::Little;
        Self { ty, order }
    }

    pub fn is_big(self) -> bool {
        self.order == Endianness::Big && self.ty.lane_bits() > 8
    }
}

/// Says that `bytes` hold what `value` has from its byte `skip` on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub bytes: Bytes,
    pub value: Value,
    pub shape: Shape,
    pub skip: u32,
}

pub(super) type Parts = SmallVec<[Part; 8]>;

impl Part {
    pub fn new(bytes: Bytes, value: Value, shape: Shape) -> Self {
        let skip = 0;
        Self {
            bytes,
            value,
            shape,
            skip,
        }
    }

    /// The piece of this part that lies within `range`.
    pub fn within(self, range: Bytes) -> Option<Self> {
        let bytes = self.bytes.overlap(range)?;
        let skip = self.skip + bytes.start - self.bytes.start;
        Some(Self {
            bytes,
            skip,
            ..self
        })
    }

    pub fn moved(self, from: u32, to: u32) -> Self {
        let bytes = self.bytes.moved(from, to);
        Self { bytes, ..self }
    }

    /// Whether it is all of its value.
    pub fn is_whole(self) -> bool {
        self.bytes.len() == self.shape.ty.bytes()
    }
}

/// The parts that overlap `range`, cut to it. `parts` are in order and apart.
pub(super) fn within(parts: &[Part], range: Bytes) -> impl Iterator<Item = Part> {
    let first = parts.partition_point(|part| part.bytes.end <= range.start);
    parts[first..]
        .iter()
        .map_while(move |part| part.within(range))
}

/// The narrowest integer type that holds 1 to 8 bytes.
pub(super) fn integer_for(bytes: u32) -> Type {
    match bytes {
        ..=1 => I8,
        2 => I16,
        3 | 4 => I32,
        _ => I64,
    }
}

/// Emits instructions at a cursor.
pub(super) struct Bits<'a, 'f>(pub &'a mut FuncCursor<'f>);

impl Bits<'_, '_> {
    /// The value that a load of `shape` would find at `range`, which `parts` cover.
    pub fn assemble(&mut self, parts: &[Part], range: Bytes, shape: Shape) -> Value {
        let parts: Parts = within(parts, range).collect();
        if let Some(value) = self.without_shifts(&parts, range, shape) {
            return value;
        }
        if shape.ty.bytes() <= 8 {
            let word = self.word(&parts, range, integer_for(shape.ty.bytes()));
            let word = self.swap_lanes(word, shape);
            return self.cast(word, shape.ty);
        }
        let mut halves = [0, 8].map(|half| {
            let word = self.word(&parts, Bytes::at(range.start + half, 8), I64);
            self.swap_lanes(word, shape)
        });
        if shape.is_big() && !shape.ty.is_vector() {
            halves.reverse();
        }
        let whole = match shape.ty.is_vector() {
            true => self.vector(&halves, I64X2),
            false => self.0.ins().iconcat(halves[0], halves[1]),
        };
        self.cast(whole, shape.ty)
    }

    /// The cases in which values stay whole, or are whole lanes.
    fn without_shifts(&mut self, parts: &[Part], range: Bytes, shape: Shape) -> Option<Value> {
        let (&first, size) = (parts.first()?, shape.ty.bytes());
        if let [part] = parts
            && part.skip == 0
            && part.shape == shape
        {
            return Some(part.value);
        }
        if shape.is_big() || parts.iter().any(|part| part.shape.is_big()) {
            return None;
        }
        let lanes_of = |ty: Type| {
            let is_lane = matches!(ty, I8 | I16 | I32 | I64 | F32 | F64);
            ty.by(16 / ty.bytes()).filter(|_| is_lane)
        };
        let is_vector = |ty: Type| ty.is_vector() && ty.bytes() == 16;
        match *parts {
            [part] if part.is_whole() && part.bytes.len() == size => {
                Some(self.cast(part.value, shape.ty))
            }
            [part] if is_vector(part.shape.ty) && part.skip % size == 0 => {
                let vector = self.cast(part.value, lanes_of(shape.ty)?);
                Some(self.0.ins().extractlane(vector, (part.skip / size) as u8))
            }
            _ if !is_vector(shape.ty) => None,
            _ if parts.iter().all(|p| p.is_whole() && p.shape == first.shape) => {
                let lanes: SmallVec<[_; 4]> = parts.iter().map(|part| part.value).collect();
                let vector = self.vector(&lanes, lanes_of(first.shape.ty)?);
                Some(self.cast(vector, shape.ty))
            }
            _ => {
                let offset = |part: &Part| part.bytes.start - range.start;
                let is_old = |part: &&Part| part.shape == shape && part.skip == offset(part);
                let old = parts.iter().find(is_old)?.value;
                let mut new = parts
                    .iter()
                    .filter(|part| !is_old(part) || part.value != old);
                let lane = new.next().filter(|_| new.next().is_none())?;
                let size = lane.shape.ty.bytes();
                let ty = lanes_of(lane.shape.ty)
                    .filter(|_| lane.is_whole() && offset(lane) % size == 0)?;
                let old = self.cast(old, ty);
                let vector = self
                    .0
                    .ins()
                    .insertlane(old, lane.value, (offset(lane) / size) as u8);
                Some(self.cast(vector, shape.ty))
            }
        }
    }

    fn vector(&mut self, lanes: &[Value], ty: Type) -> Value {
        let first = match ty.lane_type() {
            // x86-64 has no `scalar_to_vector` of a byte.
            I8 | I16 => self.0.ins().splat(ty, lanes[0]),
            _ => self.0.ins().scalar_to_vector(ty, lanes[0]),
        };
        let rest = lanes.iter().zip(0_u8..).skip(1);
        rest.fold(first, |vector, (&lane, index)| {
            self.0.ins().insertlane(vector, lane, index)
        })
    }

    /// The bytes of `range` as a little-endian `ty`. Its bytes beyond the range are arbitrary.
    fn word(&mut self, parts: &[Part], range: Bytes, ty: Type) -> Value {
        let mut word = None;
        for part in within(parts, range) {
            for half in [0, 8] {
                let Some(own) = Bytes::at(part.skip, part.bytes.len()).overlap(Bytes::at(half, 8))
                else {
                    continue;
                };
                let at = own.moved(part.skip, part.bytes.start - range.start);
                let source = self.half(part, half);
                let source_bytes = self.0.func.dfg.value_type(source).bytes();
                let mut bits = self.shift_right(source, own.start - half);
                bits = self.resize(bits, ty);
                if own.end - half < source_bytes && at.end < range.len() {
                    bits = self.mask(bits, own.len());
                }
                bits = self.shift_left(bits, at.start);
                word = Some(word.map_or(bits, |word| self.0.ins().bor(word, bits)));
            }
        }
        word.expect("the parts cover the range")
    }

    /// Up to eight bytes of the value of `part`, from `start` on, as a little-endian integer.
    fn half(&mut self, Part { value, shape, .. }: Part, start: u32) -> Value {
        let word = if shape.ty.bytes() <= 8 {
            self.cast(value, integer_for(shape.ty.bytes()))
        } else if shape.ty.is_vector() {
            let halves = self.cast(value, I64X2);
            self.0.ins().extractlane(halves, (start / 8) as u8)
        } else {
            let wide = self.cast(value, I128);
            let (low, high) = self.0.ins().isplit(wide);
            if (start == 0) != shape.is_big() {
                low
            } else {
                high
            }
        };
        self.swap_lanes(word, shape)
    }

    /// Reverses the bytes of each lane in `word`, if `shape` is big-endian.
    fn swap_lanes(&mut self, word: Value, shape: Shape) -> Value {
        if !shape.is_big() {
            return word;
        }
        let ty = self.0.func.dfg.value_type(word);
        match shape.ty.lane_bits() {
            bits if bits >= ty.bits() => self.0.ins().bswap(word),
            32 => {
                let swapped = self.0.ins().bswap(word);
                let half = self.integer(I32, 32);
                self.0.ins().rotl(swapped, half)
            }
            _ => {
                let even = self.integer(ty, 0x00ff_00ff_00ff_00ff);
                let low = self.0.ins().band(word, even);
                let high = self.shift_right(word, 1);
                let (up, down) = (self.shift_left(low, 1), self.0.ins().band(high, even));
                self.0.ins().bor(up, down)
            }
        }
    }

    /// The same bits as another type of their size.
    pub fn cast(&mut self, value: Value, ty: Type) -> Value {
        let from = self.0.func.dfg.value_type(value);
        if from == ty {
            return value;
        }
        match (constant::signed(self.0.func, value), ty) {
            (Some(bits), F32) => self.0.ins().f32const(Ieee32::with_bits(bits as u32)),
            (Some(bits), F64) => self.0.ins().f64const(Ieee64::with_bits(bits as u64)),
            _ => {
                let mut flags = MemFlagsData::new();
                if from.lane_count() != ty.lane_count() {
                    flags.set_endianness(Endianness::Little);
                }
                self.0.ins().bitcast(ty, flags, value)
            }
        }
    }

    /// Truncates, or extends with zeros.
    pub fn resize(&mut self, value: Value, ty: Type) -> Value {
        match self.0.func.dfg.value_type(value).bits().cmp(&ty.bits()) {
            Ordering::Equal => value,
            Ordering::Less => self.0.ins().uextend(ty, value),
            Ordering::Greater => match constant::signed(self.0.func, value) {
                Some(bits) => self.integer(ty, bits as u64),
                None => self.0.ins().ireduce(ty, value),
            },
        }
    }

    /// The low bits of `bits`.
    pub fn integer(&mut self, ty: Type, bits: u64) -> Value {
        insts::iconst(self.0, ty, bits.cast_signed())
    }

    pub fn zero(&mut self, ty: Type) -> Value {
        if ty.is_vector() {
            let zeros = self.0.func.dfg.constants.insert([0; 16].as_slice().into());
            return self.0.ins().vconst(ty, zeros);
        }
        let zero = self.integer(ty.as_int(), 0);
        self.cast(zero, ty)
    }

    fn mask(&mut self, value: Value, bytes: u32) -> Value {
        let mask = self.integer(self.0.func.dfg.value_type(value), (1 << (8 * bytes)) - 1);
        self.0.ins().band(value, mask)
    }

    fn shift_left(&mut self, value: Value, bytes: u32) -> Value {
        if bytes == 0 {
            return value;
        }
        let amount = self.integer(I32, (8 * bytes).into());
        self.0.ins().ishl(value, amount)
    }

    fn shift_right(&mut self, value: Value, bytes: u32) -> Value {
        if bytes == 0 {
            return value;
        }
        let amount = self.integer(I32, (8 * bytes).into());
        self.0.ins().ushr(value, amount)
    }
}
