//! The values of a vector loop: several iterations of a nest's expression at once, in Wasm's SIMD.

use super::affine::Name;
use super::lower::Lowering;
use super::nest::{Cell, Op, Place, Value};
use crate::fuzz::generate::loops::builder::Builder;
use crate::fuzz::generate::loops::kernel::{Access, Expr, Sign, Stmt};
use cranelift_codegen::ir::{Opcode, Type, types};

/// Instructions that no nest asks for, by the number of their operands. They treat the bits of
/// integers as lanes of any width.
const STRAYS: [&str; 3] = [
    "v128.not i8x16.abs i16x8.neg i8x16.popcnt i16x8.extend_low_i8x16_s i16x8.extend_high_i8x16_u \
     i32x4.extend_high_i16x8_s i64x2.extend_low_i32x4_u i16x8.extadd_pairwise_i8x16_s \
     i32x4.extadd_pairwise_i16x8_u f32x4.convert_i32x4_s f64x2.convert_low_i32x4_u \
     i32x4.trunc_sat_f32x4_s i32x4.trunc_sat_f64x2_s_zero",
    "v128.and v128.or v128.andnot i8x16.add i16x8.mul i64x2.sub i8x16.max_u i16x8.min_s i8x16.eq \
     i16x8.lt_u i32x4.ge_s i64x2.ne f32x4.lt f64x2.pmax i8x16.narrow_i16x8_s i16x8.narrow_i32x4_u \
     i32x4.dot_i16x8_s i32x4.extmul_high_i16x8_u i8x16.avgr_u",
    "v128.bitselect",
];

fn vector_of(lane: Type) -> Type {
    lane.by(16 / lane.bytes()).expect("a lane type")
}

pub fn splat(scalar: Expr) -> Expr {
    Expr::simd(vector_of(scalar.ty()), "splat", [scalar])
}

pub fn extract(vector: Expr, lane: i64) -> Expr {
    let ty = vector.ty();
    Expr::Simd(
        format!("{ty}.extract_lane {lane}"),
        ty.lane_type(),
        vec![vector],
    )
}

/// The vector whose bytes are those that `source` names, of 32.
pub fn shuffle(pair: [Expr; 2], source: impl FnMut(u32) -> u32) -> Expr {
    let mask: String = (0..16).map(source).map(|byte| format!(" {byte}")).collect();
    Expr::Simd(format!("i8x16.shuffle{mask}"), pair[0].ty(), pair.into())
}

pub fn lanewise(builder: &mut Builder, op: Op, a: Expr, b: Expr) -> Expr {
    let ty = a.ty();
    let name = match (op, ty) {
        (Op::Add, _) => "add",
        (Op::Sub, _) => "sub",
        (Op::Mul, _) => "mul",
        (Op::Div, types::F32X4 | types::F64X2) => "div",
        (Op::Div, _) => return Expr::Simd("v128.xor".into(), ty, vec![a, b]),
        (Op::Min, types::I32X4) => "min_s",
        (Op::Max, types::I32X4) => "max_s",
        (Op::Min | Op::Max, _) => {
            let mut pair = [builder.share(a), builder.share(b)];
            let less = if ty == types::I64X2 { "lt_s" } else { "lt" };
            let is_less = Expr::simd(ty, less, pair.clone());
            pair.rotate_left(usize::from(op == Op::Max));
            return Expr::Simd(
                "v128.bitselect".into(),
                ty,
                [&pair[..], &[is_less]].concat(),
            );
        }
    };
    Expr::simd(ty, name, [a, b])
}

impl Lowering<'_> {
    pub fn lanes(&self) -> i64 {
        vector_of(self.nest.ty).lane_count().into()
    }

    /// `value` in this iteration of `counter` and the next few.
    pub fn vector(&mut self, counter: Name, value: &Value) -> Expr {
        let ty = vector_of(self.nest.ty);
        let vector = match value {
            Value::Read(Place::Cell(cell)) if cell.follows(counter) => {
                self.load_vector(counter, cell, value)
            }
            Value::Read(Place::Cell(cell)) if cell.moves_with(counter) => {
                self.gather(counter, value)
            }
            Value::Index(index) if index.factors[counter] != 0 => self.gather(counter, value),
            Value::Root(arg) if self.nest.ty.is_int() => Expr::simd(
                ty,
                "shr_s",
                [self.vector(counter, arg), Expr::int(types::I32, 1)],
            ),
            Value::Root(arg) => Expr::simd(
                ty,
                "sqrt",
                [Expr::simd(ty, "abs", [self.vector(counter, arg)])],
            ),
            Value::Binary(op, args) => {
                let [a, b] = args.each_ref().map(|arg| self.vector(counter, arg));
                lanewise(&mut self.builder, *op, a, b)
            }
            _ => match self.value(value) {
                // `v128.load64_splat` and its like load an integer.
                Expr::Load(own, sign, access) if own == access.ty => {
                    let access = Access {
                        ty: own.as_int(),
                        ..*access
                    };
                    let name = format!("{}.splat", ty.as_int());
                    Expr::Simd(name, ty, vec![Expr::Load(access.ty, sign, access.into())])
                }
                scalar => splat(scalar),
            },
        };
        match self.nest.ty.is_int() && self.builder.dice.percent(self.style.stray_lanes) {
            true => self.stray(vector),
            false => vector,
        }
    }

    fn load_vector(&mut self, counter: Name, cell: &Cell, value: &Value) -> Expr {
        let (ty, element) = (
            vector_of(self.nest.ty),
            self.nest.arrays[cell.array].element,
        );
        let sign = [Sign::Signed, Sign::Unsigned][cell.array % 2];
        let load = |this: &mut Self, loaded: Type, stored: Type| {
            let access = Access {
                ty: stored,
                ..this.access(cell)
            };
            Expr::Load(loaded, sign, access.into())
        };
        match ty.lane_bits() / element.bits() {
            1 => load(self, ty, ty),
            2 if element.is_int() => load(self, ty, element.by(ty.lane_count()).expect("a half")),
            2 => {
                let pair = splat(load(self, types::I64, types::I64));
                Expr::simd(ty, "promote_low_f32x4", [pair])
            }
            _ => self.gather(counter, value),
        }
    }

    /// What `build` makes in the iteration of `counter` that `lane` stands for.
    fn in_lane<T>(&mut self, counter: Name, lane: i64, build: impl FnOnce(&mut Self) -> T) -> T {
        let first = self.counters[counter];
        self.counters[counter] = first.map(|(var, ahead)| (var, ahead + lane));
        let made = build(self);
        self.counters[counter] = first;
        made
    }

    fn gather(&mut self, counter: Name, value: &Value) -> Expr {
        (1..self.lanes()).fold(splat(self.value(value)), |vector, lane| {
            let scalar = self.in_lane(counter, lane, |this| this.value(value));
            Expr::simd(
                vector.ty(),
                &format!("replace_lane {lane}"),
                [vector, scalar],
            )
        })
    }

    pub fn store_vector(&mut self, counter: Name, cell: &Cell, value: &Value) {
        let (vector, element) = (
            self.vector(counter, value),
            self.nest.arrays[cell.array].element,
        );
        if cell.follows(counter) && element == self.nest.ty {
            let access = Access {
                ty: vector.ty(),
                ..self.access(cell)
            };
            return self.builder.push(Stmt::Store(access, vector));
        }
        let vector = self.builder.share(vector);
        for lane in 0..self.lanes() {
            let access = self.in_lane(counter, lane, |this| this.access(cell));
            let mut scalar = extract(vector.clone(), lane);
            if element.is_float() && element != self.nest.ty {
                scalar = scalar.convert(Opcode::Fdemote, element);
            }
            self.builder.store(access, scalar);
        }
    }

    /// `vector`, after some instruction that does not keep to its lanes.
    fn stray(&mut self, vector: Expr) -> Expr {
        let (ty, dice) = (vector.ty(), &mut self.builder.dice);
        let other = splat(Expr::Const(types::I64, dice.scalar(types::I64)));
        let (count, granule) = (
            dice.weighted(&[(3, 0), (3, 1), (5, 2), (1, 3)]),
            dice.pick(&[1, 2, 4, 8]),
        );
        if count == 0 {
            let starts: Vec<_> = (0..16)
                .map(|_| granule * dice.below(32 / granule))
                .collect();
            let source = |byte| (starts[byte as usize / granule] + byte as usize % granule) as u32;
            return shuffle([vector, other], source);
        }
        let name = dice.pick(&Vec::from_iter(STRAYS[count - 1].split_whitespace()));
        let vector = self.builder.share(vector);
        let turned = shuffle([vector.clone(), other.clone()], |byte| (byte + 8) % 16);
        let mut operands = vec![vector, turned, other];
        self.builder.dice.shuffle(&mut operands[1..]);
        operands.truncate(count);
        Expr::Simd(name.into(), ty, operands)
    }
}
