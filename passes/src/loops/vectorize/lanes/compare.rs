//! Conditions as masks, and selections by them.

use super::{Lanes, Lowering, Query};
use crate::analysis::expr::{Expr, Node, Order, Range, Sign, int, mask};
use crate::loops::kernel::vector::Op;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, types};
use smallvec::SmallVec;

impl Lowering<'_> {
    /// Lanes that are all ones where `condition` holds, and else zero.
    pub(super) fn mask(&mut self, condition: Expr, width: u32) -> Option<Lanes> {
        self.memoized((Query::Mask, condition, width), |this| {
            if this.g.is_invariant(condition) {
                let bit = this.g.resize(condition, int(width), Sign::Unsigned);
                let all = this.g.neg(bit);
                return this.splat(all, width);
            }
            let mut options = vec![this.mask_at(condition, width)];
            for at in this.widths().filter(|&at| at != width) {
                options.push(
                    this.mask_at(condition, at)
                        .and_then(|lanes| match at < width {
                            true => this.widen(lanes, at, width, Sign::Signed),
                            false => this.truncate(lanes, at, width, Range::new(-1, 0)),
                        }),
                );
            }
            this.cheapest(options)
        })
    }

    fn mask_at(&mut self, condition: Expr, width: u32) -> Option<Lanes> {
        use Opcode::{Band, Bnot, Bor, Bxor};
        if let Some(opposite) = self.g.as_negation(condition) {
            let opposite = self.mask(opposite, width)?;
            return self.apply(Bnot, width, &[&opposite]);
        }
        match self.g.node(condition) {
            Node::Compare(_, a, _) if width > self.g.bits(a).max(self.shape.narrowest) => None,
            Node::Compare(_, a, b) => match self.g.as_order(condition) {
                Some(order) => self.order_mask(order, width),
                None => self.equality_mask(a, b, width),
            },
            Node::FloatCompare(cc, a, b) => {
                (width == self.g.bits(a)).then_some(())?;
                let ty = self.vector_of(self.g.ty(a));
                let (a, b) = (self.low(a, width)?, self.low(b, width)?);
                self.each(Op::FloatCompare(cc), ty, &[&a, &b])
            }
            Node::Binary(opcode @ (Band | Bor | Bxor), a, b) if self.g.are_conditions([a, b]) => {
                let (a, b) = (self.mask(a, width)?, self.mask(b, width)?);
                self.apply(opcode, width, &[&a, &b])
            }
            // The condition is some other value that is 0 or 1. Lanes wider than its type would
            // hold more than it does.
            node => {
                let bit = match node {
                    Node::Unary(Opcode::Ireduce, a) if self.g.fits(a, 1, Sign::Unsigned) => a,
                    _ => condition,
                };
                let lanes = self.low(bit, width)?;
                let lanes = if width > self.g.bits(bit) {
                    let one = self.splat_const(1, width)?;
                    self.apply(Band, width, &[&lanes, &one])?
                } else {
                    lanes
                };
                self.apply(Opcode::Ineg, width, &[&lanes])
            }
        }
    }

    fn equality_mask(&mut self, a: Expr, b: Expr, width: u32) -> Option<Lanes> {
        // Values that lie this close together differ in their low bits if they differ at all.
        let close =
            |sign| self.g.bounds(a, sign).union(self.g.bounds(b, sign)).width() >> width == 0;
        let sign = Sign::BOTH.into_iter().find(|&sign| close(sign))?;
        let (a, b) = (self.operand(a, width, sign)?, self.operand(b, width, sign)?);
        self.each(Op::Compare(IntCC::Equal), self.ints(width), &[&a, &b])
    }

    fn order_mask(&mut self, order: Order, width: u32) -> Option<Lanes> {
        let mut options = Vec::new();
        for order in [Some(order), self.g.other_reading(order)]
            .into_iter()
            .flatten()
        {
            for lanes in self.lane_orders(order.small, order.large, order.sign, width) {
                let small = self.operand(order.small, width, order.sign)?;
                let large = self.operand(order.large, width, order.sign)?;
                let cc = Order {
                    sign: lanes,
                    ..order
                }
                .code();
                options.push(self.each(Op::Compare(cc), self.ints(width), &[&small, &large]));
            }
        }
        self.cheapest(options)
    }

    /// The readings of `width`-bit lanes that order `a` and `b` as `sign` orders their whole values.
    pub(super) fn lane_orders(
        &self,
        a: Expr,
        b: Expr,
        sign: Sign,
        width: u32,
    ) -> SmallVec<[Sign; 2]> {
        let both = |sign| self.g.bounds(a, sign).union(self.g.bounds(b, sign));
        let signed = both(Sign::Signed);
        // Negative numbers stay above the others as long as the two groups do not meet.
        let straddles = sign == Sign::Unsigned && signed.lo < 0 && signed.hi >= 0;
        let holds = |&lanes: &Sign| {
            both(sign).within(Range::of_type(width, lanes))
                || lanes == Sign::Unsigned && straddles && signed.width() >> width == 0
        };
        Sign::BOTH.into_iter().filter(holds).collect()
    }

    pub(super) fn select(&mut self, [condition, a, b]: [Expr; 3], width: u32) -> Option<Lanes> {
        if let Some(special) = self.float_select([condition, a, b], width) {
            return Some(special);
        }
        let opposite = self.g.not(condition);
        let options = [(condition, a, b), (opposite, b, a)].map(|(condition, a, b)| {
            let lanes = self.mask(condition, width)?;
            let needed = mask(width.min(self.g.bits(a)));
            let known = |e| self.g.as_const(e).map(|bits| bits & needed);
            let selected = match (known(a), known(b)) {
                (Some(ones), Some(0)) if ones == needed => return Some(lanes),
                (_, Some(0)) => self.masked(Op::Apply(Opcode::Band), a, &lanes, width),
                (Some(0), _) => self.masked(Op::AndNot, b, &lanes, width),
                (Some(ones), _) if ones == needed => {
                    self.masked(Op::Apply(Opcode::Bor), b, &lanes, width)
                }
                _ => {
                    let (a, b) = (self.low(a, width)?, self.low(b, width)?);
                    self.each(Op::Blend, types::I8X16, &[&lanes, &a, &b])
                }
            }?;
            if self.is_branch(condition) {
                let lanes = self.code.target.lanes(width);
                (selected.iter()).for_each(|&vector| self.code.note_selection(vector, lanes));
            }
            Some(selected)
        });
        self.cheapest(options)
    }

    /// Whether the original branches on `condition`, or on a part of it.
    pub(super) fn is_branch(&self, condition: Expr) -> bool {
        use Opcode::{Band, Bor, Bxor};
        let (g, branches) = (&*self.g, &self.iteration.branches);
        let is_logic = |e| {
            matches!(
                g.node(e),
                Node::Binary(Band | Bor | Bxor, ..) | Node::Select(..)
            )
        };
        !branches.is_empty()
            && (g.reachable_while([condition], is_logic).iter()).any(|part| branches.contains(part))
    }

    fn masked(&mut self, op: Op, e: Expr, mask: &Lanes, width: u32) -> Option<Lanes> {
        let lanes = self.low(e, width)?;
        self.each(op, self.ints(width), &[&lanes, mask])
    }

    fn float_select(&mut self, [condition, a, b]: [Expr; 3], width: u32) -> Option<Lanes> {
        if let Node::Unary(Opcode::FcvtToSintSat, x) = self.g.node(a) {
            // LLVM's guard around a conversion yields what x86 does by itself.
            let guarded = (width, self.g.bits(a), self.g.as_const(b)) == (32, 32, Some(1 << 31))
                && condition == self.g.converts(x, 32, Sign::Signed);
            return guarded.then(|| self.convert_to_words(Opcode::X86Cvtt2dq, x))?;
        }
        let op = match self.g.node(condition) {
            Node::FloatCompare(FloatCC::LessThan, x, y) if (x, y) == (a, b) => Op::PseudoMin,
            Node::FloatCompare(FloatCC::LessThan, x, y) if (x, y) == (b, a) => Op::PseudoMax,
            _ => return None,
        };
        let ty = self.vector_of(self.g.ty(a));
        let (a, b) = (self.low(a, width)?, self.low(b, width)?);
        self.each(op, ty, &[&a, &b])
    }
}
