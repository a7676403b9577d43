//! Integer division, which no target has for vectors, in terms of what they do have.

use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Graph, Range, Sign, int};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};

impl Lowering<'_> {
    pub(super) fn divide(&mut self, opcode: Opcode, a: Expr, b: Expr, width: u32) -> Option<Lanes> {
        use Opcode::{Sdiv, Srem, Udiv, Urem};
        let g = &mut *self.g;
        let forms = match opcode {
            Urem | Srem => {
                // The lowest number's remainder by -1 is defined, but its quotient has no room.
                let may_be_lowest =
                    g.bounds(a, Sign::Signed).lo == Range::of_type(g.bits(a), Sign::Signed).lo;
                let b = if opcode == Srem && may_be_lowest {
                    let (negates, one) =
                        (g.compare_const(IntCC::Equal, b, -1), g.constant(g.ty(b), 1));
                    g.select(negates, one, b)
                } else {
                    b
                };
                let quotient = g.binary(if opcode == Urem { Udiv } else { Sdiv }, a, b);
                let product = g.mul(quotient, b);
                vec![Some(g.sub(a, product))]
            }
            Udiv => unsigned_forms(g, a, b),
            _ => signed_forms(g, a, b),
        };
        let options: Vec<_> = forms
            .into_iter()
            .map(|form| self.low(form?, width))
            .collect();
        self.cheapest(options)
    }
}

fn unsigned_forms(g: &mut Graph, a: Expr, b: Expr) -> Vec<Option<Expr>> {
    let mut forms = vec![by_floats(g, a, b, Sign::Unsigned)];
    if let Some(divisor) = g.as_const(b).filter(|&divisor| divisor > 1) {
        let most = g.bounds(a, Sign::Unsigned).hi as u128;
        for form in [by_reciprocal, by_all_ones, by_rounding_product] {
            let quotient = form(g, a, divisor.into(), most);
            forms.push(quotient.map(|e| g.resize(e, g.ty(a), Sign::Unsigned)));
        }
    }
    forms
}

fn signed_forms(g: &mut Graph, a: Expr, b: Expr) -> Vec<Option<Expr>> {
    let mut forms = vec![by_floats(g, a, b, Sign::Signed)];
    let Some(divisor) = g.as_signed(b).filter(|&divisor| divisor > 1) else {
        return forms;
    };
    let sign = g.binary_const(Opcode::Sshr, a, g.bits(a) - 1);
    forms.push(Some(if divisor.count_ones() == 1 {
        let bias = g.binary_const(Opcode::Band, sign, divisor - 1);
        let biased = g.add(a, bias);
        g.binary_const(Opcode::Sshr, biased, divisor.ilog2())
    } else {
        let magnitude = g.unary(Opcode::Iabs, a, g.ty(a));
        let quotient = g.binary(Opcode::Udiv, magnitude, b);
        let flipped = g.binary(Opcode::Bxor, quotient, sign);
        g.sub(flipped, sign)
    }));
    forms
}

/// `a * m >> s`, with the smallest `m` that is exact up to `most` (Granlund and Montgomery).
fn by_reciprocal(g: &mut Graph, a: Expr, divisor: u128, most: u128) -> Option<Expr> {
    let (factor, shift) = (0..64).find_map(|shift| {
        let factor = (1u128 << shift).div_ceil(divisor);
        let error = factor * divisor - (1 << shift);
        (error * most < 1 << shift).then_some((factor, shift))
    })?;
    let bits = [32, 64]
        .into_iter()
        .find(|&bits| (factor * most) >> bits == 0 && shift < bits)?;
    let wide = g.resize(a, int(bits), Sign::Unsigned);
    let product = g.binary_const(Opcode::Imul, wide, factor as u64);
    Some(g.binary_const(Opcode::Ushr, product, shift))
}

/// For a divisor of `2^k - 1`, such as the 255 of image code: `(a + 1 + (a >> k)) >> k`.
fn by_all_ones(g: &mut Graph, a: Expr, divisor: u128, most: u128) -> Option<Expr> {
    let k = divisor.trailing_ones();
    if divisor >> k != 0 || k > 15 || most >= (1 << (2 * k)) - 1 {
        return None;
    }
    let a = g.resize(a, types::I32, Sign::Unsigned);
    let high = g.binary_const(Opcode::Ushr, a, k);
    let sum = g.add(a, high);
    let sum = g.binary_const(Opcode::Iadd, sum, 1);
    Some(g.binary_const(Opcode::Ushr, sum, k))
}

/// `((a - bias) * m + 0x4000) >> 15`, which is two instructions, where trial shows it to be exact.
fn by_rounding_product(g: &mut Graph, a: Expr, divisor: u128, most: u128) -> Option<Expr> {
    let (divisor, most) = (
        i64::from(i16::try_from(divisor).ok()?),
        i64::from(i16::try_from(most).ok()?),
    );
    g.budget.charge((most / divisor) as usize);
    let trials = [0, 1]
        .into_iter()
        .flat_map(|up| [0, 1].map(|less| (0x8000 / divisor + up, divisor / 2 - less)));
    let (factor, bias) = trials.into_iter().find(|&(factor, bias)| {
        let exact = |a: i64| ((a - bias) * factor + 0x4000) >> 15 == a / divisor;
        // Both sides only ever rise, so it is enough to look where the quotient does.
        let steps = (0..=most).step_by(divisor as usize);
        steps
            .flat_map(|a| [a, (a + divisor - 1).min(most)])
            .all(exact)
    })?;
    let a = g.resize(a, types::I32, Sign::Unsigned);
    let biased = g.binary_const(Opcode::Isub, a, bias);
    let product = g.binary_const(Opcode::Imul, biased, factor);
    let rounded = g.binary_const(Opcode::Iadd, product, 0x4000);
    Some(g.binary_const(Opcode::Sshr, rounded, 15))
}

/// Divides in floating point. A rounded quotient cannot reach the next integer while the dividend
/// leaves a bit of the significand to spare.
fn by_floats(g: &mut Graph, a: Expr, b: Expr, sign: Sign) -> Option<Expr> {
    let dividend = g.bounds(a, sign);
    let float = match dividend.magnitude() {
        ..0x80_0000 => types::F32,
        0x80_0000..0x8000_0000 => types::F64,
        0x8000_0000 if sign == Sign::Signed && g.bits(a) == 32 => types::F64,
        _ => return None,
    };
    let convert = sign.pick(Opcode::FcvtFromUint, Opcode::FcvtFromSint);
    let [x, y] = [a, b].map(|e| {
        let wide = g.resize(e, int(g.bits(e).max(32)), sign);
        g.unary(convert, wide, float)
    });
    let quotient = g.binary(Opcode::Fdiv, x, y);
    let quotient = g.unary(Opcode::X86Cvtt2dq, quotient, types::I32);
    Some(g.resize(quotient, g.ty(a), Sign::Signed))
}
