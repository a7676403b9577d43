//! What each operation computes for one channel.

use crate::gpu::isa::{Op, Ty};
use cranelift_codegen::ir::AtomicRmwOp;

/// An element's bits and type.
pub(super) type Element = (u64, Ty);

/// The result, of which the bits that fit `ty` count. Sources that `op` lacks are ignored.
pub(super) fn compute(op: Op, ty: Ty, sources: [Element; 3]) -> u64 {
    let [a, b, _] = sources;
    match (op, a.1) {
        (Op::Mov, _) => convert(a, ty),
        (Op::Cmp(cond), Ty::F | Ty::Df) => cond.holds(real(a).partial_cmp(&real(b))).into(),
        (Op::Cmp(cond), _) => cond.holds(whole(a).partial_cmp(&whole(b))).into(),
        (_, Ty::F) => single(op, sources.map(|s| f32::from_bits(s.0 as u32))).into(),
        (_, Ty::Df) => double(op, sources.map(|s| f64::from_bits(s.0))),
        _ => integer(op, ty, whole(a), whole(b)) as u64,
    }
}

/// What an atomic operation leaves in memory.
pub(super) fn update(op: AtomicRmwOp, ty: Ty, old: u64, operand: u64) -> u64 {
    let signed = |bits: &u64| ty.signed().extend(*bits);
    match op {
        AtomicRmwOp::Add => old.wrapping_add(operand),
        AtomicRmwOp::Sub => old.wrapping_sub(operand),
        AtomicRmwOp::And => old & operand,
        AtomicRmwOp::Nand => !(old & operand),
        AtomicRmwOp::Or => old | operand,
        AtomicRmwOp::Xor => old ^ operand,
        AtomicRmwOp::Xchg => operand,
        AtomicRmwOp::Umin => old.min(operand),
        AtomicRmwOp::Umax => old.max(operand),
        AtomicRmwOp::Smin => std::cmp::min_by_key(old, operand, signed),
        AtomicRmwOp::Smax => std::cmp::max_by_key(old, operand, signed),
    }
}

fn whole((bits, ty): Element) -> i128 {
    ty.extend(bits)
}

fn real((bits, ty): Element) -> f64 {
    match ty {
        Ty::F => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

fn convert(source: Element, to: Ty) -> u64 {
    match (source.1.is_float(), to) {
        _ if source.1 == to => source.0,
        (true, Ty::F) => (real(source) as f32).to_bits().into(),
        (true, Ty::Df) => real(source).to_bits(),
        (true, _) => {
            let high = i128::from(to.ones() >> u32::from(to.is_signed()));
            let low = if to.is_signed() { !high } else { 0 };
            (real(source) as i128).clamp(low, high) as u64
        }
        (false, Ty::F) => (whole(source) as f32).to_bits().into(),
        (false, Ty::Df) => (whole(source) as f64).to_bits(),
        (false, _) => whole(source) as u64,
    }
}

fn integer(op: Op, ty: Ty, a: i128, b: i128) -> i128 {
    let (size, bits) = (ty.bits(), a as u64 & ty.ones());
    let count = b as u32 & (size - 1);
    let doubled = u128::from(bits) << size | u128::from(bits);
    match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Mulh => a.wrapping_mul(b) >> size,
        Op::Div => a.checked_div(b).unwrap_or(-1),
        Op::Rem => a.checked_rem(b).unwrap_or(a),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Abs => a.abs(),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => !a,
        Op::Shl => a << count,
        Op::Shr => a >> count,
        Op::Rol => (doubled >> (size - count)) as i128,
        Op::Ror => (doubled >> count) as i128,
        Op::Clz => (bits.leading_zeros() - (64 - size)).into(),
        Op::Ctz => bits.trailing_zeros().min(size).into(),
        Op::Popcnt => bits.count_ones().into(),
        Op::Bitrev => (bits.reverse_bits() >> (64 - size)).into(),
        Op::Bswap => (bits.swap_bytes() >> (64 - size)).into(),
        _ => unreachable!("`{op}` is validated not to take integers"),
    }
}

macro_rules! float_operations {
    ($name:ident, $float:ty, $bits:ty) => {
        fn $name(op: Op, [a, b, c]: [$float; 3]) -> $bits {
            let result = match op {
                Op::Add => a + b,
                Op::Sub => a - b,
                Op::Mul => a * b,
                Op::Div => a / b,
                Op::Min | Op::Max if a.is_nan() || b.is_nan() => [a, b][usize::from(a.is_nan())],
                Op::Min => std::cmp::min_by(a, b, <$float>::total_cmp),
                Op::Max => std::cmp::max_by(a, b, <$float>::total_cmp),
                Op::Sqrt => a.sqrt(),
                Op::Fma => a.mul_add(b, c),
                // The C library's rounding may let a signalling NaN through.
                _ if a.is_nan() => a + a,
                Op::Floor => a.floor(),
                Op::Ceil => a.ceil(),
                Op::Trunc => a.trunc(),
                Op::Round => a.round_ties_even(),
                _ => unreachable!("`{op}` is validated not to take floats"),
            };
            result.to_bits()
        }
    };
}

float_operations!(single, f32, u32);
float_operations!(double, f64, u64);
