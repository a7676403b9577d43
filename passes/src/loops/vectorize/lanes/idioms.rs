//! Vector idioms: groups of scalar operations that vectors do at once, or in narrower lanes than
//! their parts need.

use super::integer::with_sign;
use super::permute::Pick;
use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Node, Range, Sign};
use crate::loops::cost::vector::zip;
use crate::loops::kernel::vector::Op;
use cranelift_codegen::ir::{Opcode, types};

impl Lowering<'_> {
    /// Ways to get the low `width` bits of `e` that do not compute all of it.
    pub(super) fn idioms(&mut self, e: Expr, width: u32) -> Vec<Option<Lanes>> {
        match self.g.node(e) {
            _ if width >= self.g.bits(e) => Vec::new(),
            Node::Binary(Opcode::Ushr | Opcode::Sshr, a, amount) => {
                self.bit_field(a, amount, width)
            }
            Node::Select(condition, a, b) if width == 8 => {
                vec![self.guarded_byte([condition, a, b])]
            }
            _ => Sign::BOTH.map(|sign| self.saturated(e, width, sign)).into(),
        }
    }

    /// One instruction for the top two or three operations of `e`, in lanes of `width`.
    pub(super) fn fused(&mut self, e: Expr, width: u32) -> Option<Lanes> {
        let Node::Binary(opcode, a, b) = self.g.node(e) else {
            return None;
        };
        let narrower = width < self.g.bits(e);
        match (opcode, self.g.as_const(b)) {
            (Opcode::Ushr, Some(1)) if narrower => self.average(a, width),
            (Opcode::Ushr | Opcode::Sshr, Some(15)) if narrower && width == 16 => self.q15(a),
            (Opcode::Bor, None) => self.moved_bytes(a, b, width),
            (Opcode::Iadd, None) if width == 32 => self.two_products(a, b),
            _ => None,
        }
    }

    /// `width` bits from the middle of `a`. The bits above them do not matter.
    fn bit_field(&mut self, a: Expr, amount: Expr, width: u32) -> Vec<Option<Lanes>> {
        let bits = self.g.bits(a);
        let Some(by) = self
            .g
            .as_const(amount)
            .map(|by| by as u32)
            .filter(|by| by + width <= bits)
        else {
            return Vec::new();
        };
        let mut options = Vec::new();
        for sign in Sign::BOTH {
            let opcode = sign.pick(Opcode::Ushr, Opcode::Sshr);
            for at in self.widths().filter(|&at| at >= by + width && at <= bits) {
                let range = self.g.range(a).view(at, sign);
                options.push(self.low(a, at).and_then(|lanes| {
                    let shifted = self.shift(opcode, at, &lanes, by)?;
                    self.truncate(
                        shifted,
                        at,
                        width,
                        Range::new(range.lo >> by, range.hi >> by),
                    )
                }));
            }
            // Either right shift gives these bits. LLVM picks one, and the other may fit narrower
            // lanes.
            let twin = self.g.binary(opcode, a, amount);
            if matches!(self.g.node(twin), Node::Binary(..)) && !self.g.is_invariant(twin) {
                for at in self.widths().filter(|&at| at >= width && at < by + width) {
                    let lanes = self.direct(twin, at);
                    let range = self.g.range(twin);
                    options.push(lanes.and_then(|lanes| self.truncate(lanes, at, width, range)));
                }
            }
        }
        options
    }

    /// A clamp to constants inside the type of `width` bits and `sign`.
    fn saturated(&mut self, e: Expr, width: u32, sign: Sign) -> Option<Lanes> {
        let (x, limits) = self.as_clamp(e).filter(|&(x, _)| x != e)?;
        let (bounds, lane) = (self.g.bounds(x, Sign::Signed), Range::of_type(width, sign));
        if !limits.within(lane) {
            return None;
        }
        let mut options = vec![self.saturating_sum(x, width, sign)];
        for from in self
            .widths()
            .filter(|&at| at > width && at <= self.g.bits(x))
            .collect::<Vec<_>>()
        {
            if self.g.fits(x, from, Sign::Signed) {
                options.push(
                    self.low(x, from)
                        .and_then(|lanes| self.saturate(lanes, from, width, sign)),
                );
            }
        }
        let mut lanes = self.cheapest(options)?;
        for (opcode, limit, binds) in [
            (Opcode::Smax, limits.lo, limits.lo > bounds.lo.max(lane.lo)),
            (Opcode::Smin, limits.hi, limits.hi < bounds.hi.min(lane.hi)),
        ] {
            if binds {
                let limit = self.splat_const(limit, width)?;
                lanes = self.apply(with_sign(opcode, sign), width, &[&lanes, &limit])?;
            }
        }
        Some(lanes)
    }

    /// `e` as a signed value that is clamped to a range.
    fn as_clamp(&self, e: Expr) -> Option<(Expr, Range)> {
        use Opcode::{Smax, Smin, Umax, Umin};
        let unclamped = (e, self.g.bounds(e, Sign::Signed));
        let Node::Binary(opcode @ (Smin | Smax | Umin | Umax), a, b) = self.g.node(e) else {
            return Some(unclamped);
        };
        let Some(limit) = self.g.as_signed(b).map(i128::from) else {
            return Some(unclamped);
        };
        let (x, inner) = self.as_clamp(a)?;
        Some(match opcode {
            Umin | Umax if inner.lo < 0 || limit < 0 => unclamped,
            Smin | Umin if limit >= inner.lo => (x, Range::new(inner.lo, inner.hi.min(limit))),
            Smax | Umax if limit <= inner.hi => (x, Range::new(inner.lo.max(limit), inner.hi)),
            _ => unclamped,
        })
    }

    fn saturate(&mut self, lanes: Lanes, from: u32, to: u32, sign: Sign) -> Option<Lanes> {
        if from == 2 * to {
            return self.pack(&lanes, from, sign);
        }
        let half = self.pack(&lanes, from, Sign::Signed)?;
        self.saturate(half, from / 2, to, sign)
    }

    /// The sum or difference `e` of two narrow values, saturated to their type.
    fn saturating_sum(&mut self, e: Expr, width: u32, sign: Sign) -> Option<Lanes> {
        use Opcode::*;
        let Node::Binary(opcode @ (Iadd | Isub), a, b) = self.g.node(e) else {
            return None;
        };
        self.g.fits(a, width, sign).then_some(())?;
        let mut steps = Vec::new();
        if self.g.fits(b, width, sign) {
            let pair = if opcode == Iadd {
                (UaddSat, SaddSat)
            } else {
                (UsubSat, SsubSat)
            };
            steps.push((sign.pick(pair.0, pair.1), b));
        } else if opcode == Iadd && sign == Sign::Unsigned && self.g.is_invariant(b) {
            // The invariant is split into an amount to add and an amount to subtract, one of which
            // is zero.
            self.g
                .fits(b, self.g.bits(b) - 1, Sign::Signed)
                .then_some(())?;
            for (opcode, amount) in [(UaddSat, b), (UsubSat, self.g.neg(b))] {
                let natural = self.g.binary_const(Smax, amount, 0);
                let amount = self
                    .g
                    .binary_const(Smin, natural, Range::of_type(width, sign).hi);
                steps.extend((self.g.as_const(amount) != Some(0)).then_some((opcode, amount)));
            }
        } else {
            return None;
        }
        steps
            .into_iter()
            .try_fold(self.low(a, width)?, |lanes, (opcode, operand)| {
                let operand = self.low(operand, width)?;
                self.apply(opcode, width, &[&lanes, &operand])
            })
    }

    /// `a | b` as a shuffle, where shifts and masks only move whole bytes, as in a byte swap.
    fn moved_bytes(&mut self, a: Expr, b: Expr, width: u32) -> Option<Lanes> {
        let (a, b) = (self.low(a, width)?, self.low(b, width)?);
        let joined = self.apply(Opcode::Bor, width, &[&a, &b])?;
        let shuffled = joined.into_iter().map(|vector| {
            let picks = std::array::from_fn(|at| self.trace(Pick::Byte(vector, at as u8)));
            let mixed = picks
                .iter()
                .any(|pick| matches!(pick, Pick::Byte(v, _) if *v == vector));
            (!mixed).then(|| self.permute(picks))?
        });
        shuffled.collect()
    }

    /// Half of `sum`, where that is `a + b + 1` or `a + b`.
    fn average(&mut self, sum: Expr, width: u32) -> Option<Lanes> {
        let rounded = self.g.binary_const(Opcode::Isub, sum, 1);
        [(rounded, true), (sum, false)]
            .into_iter()
            .find_map(|(sum, rounds_up)| {
                let Node::Binary(Opcode::Iadd, a, b) = self.g.node(sum) else {
                    return None;
                };
                let narrow = [a, b]
                    .iter()
                    .all(|&e| self.g.fits(e, width, Sign::Unsigned));
                let (a, b) = (narrow.then(|| self.low(a, width))??, self.low(b, width)?);
                let mean = self.apply(Opcode::AvgRound, width, &[&a, &b])?;
                if rounds_up {
                    return Some(mean);
                }
                let (differing, one) = (
                    self.apply(Opcode::Bxor, width, &[&a, &b])?,
                    self.splat_const(1, width)?,
                );
                let odd = self.apply(Opcode::Band, width, &[&differing, &one])?;
                self.apply(Opcode::Isub, width, &[&mean, &odd])
            })
    }

    /// The Q15 product `(a * b + 0x4000) >> 15`, given the `sum` that is shifted.
    fn q15(&mut self, sum: Expr) -> Option<Lanes> {
        let (product, 0x4000) = self.g.as_binary_const(sum, Opcode::Iadd)? else {
            return None;
        };
        let Node::Binary(Opcode::Imul, a, b) = self.g.node(product) else {
            return None;
        };
        let saturates = [a, b]
            .iter()
            .all(|&e| self.g.bounds(e, Sign::Signed).lo == -0x8000);
        let (a, b) = self.factors(a, b, 16, Sign::Signed)?;
        self.apply(Opcode::X86Pmulhrsw, 16, &[&a, &b])
            .or_else(|| (!saturates).then(|| self.apply(Opcode::SqmulRoundSat, 16, &[&a, &b]))?)
    }

    /// `a * b + c * d` of 16-bit values, in 32-bit lanes.
    fn two_products(&mut self, left: Expr, right: Expr) -> Option<Lanes> {
        let [left, right] = [left, right].map(|product| match self.g.node(product) {
            Node::Binary(Opcode::Imul, a, b) => self.factors(a, b, 16, Sign::Signed),
            _ => None,
        });
        let ((a, b), (c, d)) = (left?, right?);
        let mut zipped = |x: &Lanes, y: &Lanes| {
            let [low, high] =
                [0, 8].map(|at| self.each(Op::Shuffle(zip(2, at)), types::I8X16, &[x, y]));
            Some(
                low?.into_iter()
                    .zip(high?)
                    .flat_map(<[_; 2]>::from)
                    .collect::<Lanes>(),
            )
        };
        let (ac, bd) = (zipped(&a, &c)?, zipped(&b, &d)?);
        self.each(Op::Dot, types::I16X8, &[&ac, &bd])
    }
}
