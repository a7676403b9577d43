//! Moves values between lanes of different widths.

use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Range, Sign, mask};
use crate::loops::cost::vector::unzip;
use crate::loops::kernel::vector::widening;
use crate::loops::kernel::vector::{Half, Op};
use cranelift_codegen::ir::{Opcode, Type, types};

impl Lowering<'_> {
    /// The low bits of `e`, by way of computing it in lanes of another width.
    pub(super) fn via(&mut self, e: Expr, at: u32, width: u32) -> Option<Lanes> {
        let (bits, range) = (self.g.bits(e), self.g.range(e));
        if at > width {
            let lanes = self.direct(e, at)?;
            let range = if at <= bits {
                range
            } else {
                Range::of_type(at, Sign::Signed)
            };
            return self.truncate(lanes, at, width, range);
        }
        let needed = bits.min(width);
        let holds = |&sign: &Sign| range.view(needed, sign).within(Range::of_type(at, sign));
        let sign = Sign::BOTH.into_iter().find(holds)?;
        let lanes = self.direct(e, at)?;
        self.widen(lanes, at, width, sign)
    }

    pub(super) fn widen(&mut self, lanes: Lanes, from: u32, to: u32, sign: Sign) -> Option<Lanes> {
        if from == to {
            return Some(lanes);
        }
        let halves = lanes
            .iter()
            .flat_map(|&v| [Half::Low, Half::High].map(|half| (v, half)));
        let push = |(v, half)| {
            self.code
                .push(Op::Apply(widening(sign, half)), self.ints(from), &[v])
        };
        let wider = halves.map(push).collect::<Option<_>>()?;
        self.widen(wider, from * 2, to, sign)
    }

    /// The low `to` bits of lanes whose values are in `range`.
    pub(super) fn truncate(
        &mut self,
        lanes: Lanes,
        from: u32,
        to: u32,
        range: Range,
    ) -> Option<Lanes> {
        if from == to {
            return Some(lanes);
        }
        // Packing saturates, so it serves only values that it leaves as they are.
        let fits = |sign| {
            range
                .view(from, Sign::Signed)
                .within(Range::of_type(from / 2, sign))
        };
        let shuffled = self.in_pairs(Op::Shuffle(unzip(from as usize / 16)), types::I8X16, &lanes);
        let mut steps = Vec::new();
        if let Some(sign) = [Sign::Signed, Sign::Unsigned]
            .into_iter()
            .find(|&sign| fits(sign))
        {
            steps.push((self.pack(&lanes, from, sign), range));
        } else {
            let low_bits = self.splat_const(mask(to), from)?;
            let masked = self.apply(Opcode::Band, from, &[&lanes, &low_bits])?;
            let sign = if to < from / 2 {
                Sign::Signed
            } else {
                Sign::Unsigned
            };
            steps.push((
                self.pack(&masked, from, sign),
                Range::of_type(to, Sign::Unsigned),
            ));
        }
        steps.push((shuffled, range));
        let options: Vec<_> = (steps.into_iter())
            .map(|(lanes, range)| self.truncate(lanes?, from / 2, to, range))
            .collect();
        self.cheapest(options)
    }

    /// Signed lanes, saturated to half their width.
    pub(super) fn pack(&mut self, lanes: &Lanes, from: u32, sign: Sign) -> Option<Lanes> {
        let opcode = sign.pick(Opcode::Unarrow, Opcode::Snarrow);
        self.in_pairs(Op::Apply(opcode), self.ints(from), lanes)
    }

    pub(super) fn in_pairs(&mut self, op: Op, ty: Type, lanes: &Lanes) -> Option<Lanes> {
        lanes
            .chunks(2)
            .map(|pair| self.code.push(op, ty, pair))
            .collect()
    }
}
