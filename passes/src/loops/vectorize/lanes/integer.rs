//! Integer operations in lanes of a given width.

use super::permute::Pick;
use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Node, Sign, mask};
use crate::loops::kernel::vector::{Half, Op, Vector};
use cranelift_codegen::ir::{Opcode, types};

impl Lowering<'_> {
    pub(super) fn integer(&mut self, e: Expr, width: u32) -> Option<Lanes> {
        match self.g.node(e) {
            Node::Compare(..) | Node::FloatCompare(..) => {
                let mask = self.mask(e, width)?;
                self.apply(Opcode::Ineg, width, &[&mask])
            }
            Node::Unary(opcode, a) if self.g.ty(a).is_int() => self.unary(opcode, a, width),
            Node::Unary(opcode, a) => {
                (width == self.g.bits(e)).then(|| self.float_to_integer(opcode, a, width))?
            }
            Node::Binary(opcode, a, b) => {
                let plain = self.binary(opcode, a, b, width);
                let fused = self.fused(e, width);
                self.cheapest([plain, fused])
            }
            _ => None,
        }
    }

    fn unary(&mut self, opcode: Opcode, a: Expr, width: u32) -> Option<Lanes> {
        let bits = self.g.bits(a);
        match opcode {
            Opcode::Ireduce => self.low(a, width),
            Opcode::Uextend => self.extend(a, width, Sign::Unsigned),
            Opcode::Sextend => self.extend(a, width, Sign::Signed),
            Opcode::Iabs if self.g.fits(a, width, Sign::Signed) => {
                let lanes = self.operand(a, width, Sign::Signed)?;
                self.apply(opcode, width, &[&lanes])
            }
            Opcode::Popcnt if self.g.fits(a, width, Sign::Unsigned) => {
                let lanes = self.operand(a, width, Sign::Unsigned)?;
                self.count_ones(lanes, width)
            }
            Opcode::Bswap if width == bits => {
                let last = bits as u8 / 8 - 1;
                let lanes = self.low(a, width)?.into_iter();
                let swapped = |v| std::array::from_fn(|at| Pick::Byte(v, at as u8 ^ last));
                lanes.map(|v| self.permute(swapped(v))).collect()
            }
            _ => None,
        }
    }

    fn extend(&mut self, a: Expr, width: u32, sign: Sign) -> Option<Lanes> {
        let bits = self.g.bits(a);
        if width <= bits {
            return self.low(a, width);
        }
        if self.g.are_conditions([a]) {
            let mask = self.mask(a, width)?;
            return self.apply(Opcode::Ineg, width, &[&mask]);
        }
        let in_place = self.low(a, width).and_then(|lanes| match sign {
            Sign::Unsigned => {
                let low_bits = self.splat_const(mask(bits), width)?;
                self.apply(Opcode::Band, width, &[&lanes, &low_bits])
            }
            Sign::Signed => {
                let raised = self.shift(Opcode::Ishl, width, &lanes, width - bits)?;
                self.shift(Opcode::Sshr, width, &raised, width - bits)
            }
        });
        let loaded = self.load_extended(a, width, sign);
        self.cheapest([loaded, in_place])
    }

    fn count_ones(&mut self, lanes: Lanes, width: u32) -> Option<Lanes> {
        let mut counts = self.apply(Opcode::Popcnt, 8, &[&lanes])?;
        for at in [8, 16].into_iter().filter(|&at| at < width) {
            counts = self.each(Op::AddPairs(Sign::Signed), self.ints(at), &[&counts])?;
        }
        if width < 64 {
            return Some(counts);
        }
        let raised = self.shift(Opcode::Ishl, 64, &counts, 32)?;
        let sums = self.apply(Opcode::Iadd, 64, &[&counts, &raised])?;
        self.shift(Opcode::Ushr, 64, &sums, 32)
    }

    fn binary(&mut self, opcode: Opcode, a: Expr, b: Expr, width: u32) -> Option<Lanes> {
        use Opcode::*;
        match opcode {
            Iadd | Isub | Band | Bor | Bxor => self.on_low_bits(opcode, a, b, width),
            Imul => {
                let mut options = vec![self.by_shifts(a, b, width)];
                options.push(self.on_low_bits(opcode, a, b, width));
                options.extend(Sign::BOTH.map(|sign| self.wide_product(a, b, width, sign)));
                self.cheapest(options)
            }
            Ishl | Ushr | Sshr => self.shift_by(opcode, a, b, width),
            Smin | Smax | Umin | Umax => self.extremum(opcode, a, b, width),
            UsubSat
                if [a, b]
                    .iter()
                    .all(|&e| self.g.fits(e, width, Sign::Unsigned)) =>
            {
                let a = self.operand(a, width, Sign::Unsigned)?;
                let b = self.operand(b, width, Sign::Unsigned)?;
                self.apply(UsubSat, width, &[&a, &b]).or_else(|| {
                    let larger = self.apply(Umax, width, &[&a, &b])?;
                    self.apply(Isub, width, &[&larger, &b])
                })
            }
            Rotl | Rotr if self.g.is_invariant(b) => {
                let back = self.g.neg(b);
                let (left, right) = if opcode == Rotl { (b, back) } else { (back, b) };
                let (high, low) = (self.g.binary(Ishl, a, left), self.g.binary(Ushr, a, right));
                self.on_low_bits(Bor, high, low, width)
            }
            Udiv | Sdiv | Urem | Srem => self.divide(opcode, a, b, width),
            _ => None,
        }
    }

    /// An operation whose low bits depend only on the low bits of its operands.
    fn on_low_bits(&mut self, opcode: Opcode, a: Expr, b: Expr, width: u32) -> Option<Lanes> {
        let low_bits = self.g.as_const(b).map(|bits| bits & mask(width));
        let a = self.low(a, width)?;
        if opcode == Opcode::Band && low_bits == Some(mask(width)) {
            return Some(a);
        }
        let b = self.low(b, width)?;
        self.apply(opcode, width, &[&a, &b])
    }

    /// A product by `2^i`, `2^i + 2^j` or `2^i - 2^j`.
    fn by_shifts(&mut self, a: Expr, b: Expr, width: u32) -> Option<Lanes> {
        let factor = self.g.as_const(b)? & mask(width);
        let lowest = factor & factor.wrapping_neg();
        let (opcode, other) = match factor.count_ones() {
            0 => return self.splat_const(0, width),
            1 | 2 => (Opcode::Iadd, factor - lowest),
            _ => (
                Opcode::Isub,
                factor
                    .checked_add(lowest)
                    .filter(|sum| sum.is_power_of_two())?,
            ),
        };
        let lanes = self.low(a, width)?;
        let small = self.shift(Opcode::Ishl, width, &lanes, lowest.ilog2())?;
        let Some(by) = other.checked_ilog2() else {
            return Some(small);
        };
        let large = (by < width).then(|| self.shift(Opcode::Ishl, width, &lanes, by))??;
        self.apply(opcode, width, &[&large, &small])
    }

    fn wide_product(&mut self, a: Expr, b: Expr, width: u32, sign: Sign) -> Option<Lanes> {
        if width == 64 && self.shape.narrowest == 64 {
            return self.product_of_words(a, b, sign);
        }
        let (a, b) = self
            .factors(a, b, width / 2, sign)
            .filter(|_| width <= self.g.bits(a))?;
        let pairs = a.into_iter().zip(b);
        let halves = pairs.flat_map(|(a, b)| [Half::Low, Half::High].map(|half| ([a, b], half)));
        let push = |(args, half): ([Vector; 2], _)| {
            self.code
                .push(Op::WideMul(sign, half), self.ints(width / 2), &args)
        };
        halves.map(push).collect()
    }

    /// A product of 32-bit factors, where all lanes have 64 bits.
    fn product_of_words(&mut self, a: Expr, b: Expr, sign: Sign) -> Option<Lanes> {
        let fits = |&e: &Expr| self.g.bits(e) == 64 && self.g.fits(e, 32, sign);
        [a, b].iter().all(fits).then_some(())?;
        let mut words = |e| {
            let lanes = self.low(e, 64)?.into_iter().map(|vector| {
                let low = |at: usize| Pick::Byte(vector, (at / 4 * 8 + at % 4) as u8);
                let picks = std::array::from_fn(|at| {
                    if at < 8 {
                        self.trace(low(at))
                    } else {
                        Pick::Any
                    }
                });
                self.permute(picks)
            });
            lanes.collect::<Option<Lanes>>()
        };
        let (a, b) = (words(a)?, words(b)?);
        self.each(Op::WideMul(sign, Half::Low), types::I32X4, &[&a, &b])
    }

    /// Both operands of a widening product, if they fit lanes of `width`.
    pub(super) fn factors(
        &mut self,
        a: Expr,
        b: Expr,
        width: u32,
        sign: Sign,
    ) -> Option<(Lanes, Lanes)> {
        let narrow = width >= 8 && width < self.g.bits(a);
        if !narrow || !self.g.fits(a, width, sign) || !self.g.fits(b, width, sign) {
            return None;
        }
        let (a, mut b) = (self.low(a, width)?, self.low(b, width)?);
        // The e-graph would widen a splat by itself, and so undo the pattern.
        if let Op::Splat(_) = self.code[b[0]].op {
            let unchanged = Op::Shuffle(std::array::from_fn(|at| at as u8));
            b = self.each(unchanged, types::I8X16, &[&b, &b])?;
        }
        Some((a, b))
    }

    fn extremum(&mut self, opcode: Opcode, a: Expr, b: Expr, width: u32) -> Option<Lanes> {
        let sign = Sign::of(opcode);
        let orders = self.lane_orders(a, b, sign, width);
        orders.first()?;
        let (a, b) = (self.operand(a, width, sign)?, self.operand(b, width, sign)?);
        let options = orders
            .iter()
            .map(|&sign| self.apply(with_sign(opcode, sign), width, &[&a, &b]));
        let options: Vec<_> = options.collect();
        self.cheapest(options)
    }
}

/// A minimum or maximum for lanes of this sign. Other operations stay as they are.
pub(super) fn with_sign(opcode: Opcode, sign: Sign) -> Opcode {
    match opcode {
        Opcode::Smin | Opcode::Umin => sign.pick(Opcode::Umin, Opcode::Smin),
        Opcode::Smax | Opcode::Umax => sign.pick(Opcode::Umax, Opcode::Smax),
        _ => opcode,
    }
}
