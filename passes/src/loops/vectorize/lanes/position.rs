//! Keeps, in each lane, the best term so far and where it was found.

use super::Lowering;
use crate::analysis::expr::{Expr, Node, Sign, int, mask};
use crate::loops::analysis::{Combine, Rank};
use crate::loops::kernel::Extract;
use crate::loops::kernel::vector::{Op, Register};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, types};

impl Lowering<'_> {
    /// The register of the positions of `terms` that beat `start`, and how the result comes out of it.
    pub(super) fn position(
        &mut self,
        rank: Rank,
        start: Expr,
        terms: &[Expr],
    ) -> Option<(Register, Extract)> {
        let (width, sign) = (
            self.g.bits(start).max(32),
            rank.sign.unwrap_or(Sign::Unsigned),
        );
        let widened = |this: &mut Self, e| match rank.sign {
            Some(_) => this.g.resize(e, int(width), sign),
            None => e,
        };
        let start = widened(self, start);
        let (ty, init) = (
            self.vector_of(self.g.ty(start)),
            self.splat_vector(start, width)?,
        );
        let none = self.constant(self.ints(width), |_| mask(width))?;
        let (ranked, mut best) = self.code.register(ty, init)?;
        let (register, mut found) = self.code.register(self.ints(width), none)?;

        let mut updates = Vec::new();
        for (order, &term) in terms.iter().enumerate() {
            let Node::Binary(Opcode::Iconcat, value, position) = self.g.node(term) else {
                return None;
            };
            let (value, first) = (widened(self, value), self.g.as_strided(position)?.0);
            let (values, positions) = (self.low(value, width)?, self.low(position, width)?);
            for (at, pair) in values.into_iter().zip(positions).enumerate() {
                let at = if self.shape.backward { !at } else { at };
                updates.push(((at, self.g.as_const(first)?, order), pair));
            }
        }
        // Each lane must meet its terms in the order of their positions.
        updates.sort_unstable_by_key(|own| own.0);
        let (less, keep) = match rank.combine() {
            Combine::Int(opcode) => {
                let cc = sign.pick(IntCC::UnsignedLessThan, IntCC::SignedLessThan);
                (Op::Compare(cc), Op::Apply(opcode))
            }
            Combine::FloatMax => (Op::FloatCompare(FloatCC::LessThan), Op::PseudoMax),
            _ => (Op::FloatCompare(FloatCC::LessThan), Op::PseudoMin),
        };
        for (_, (value, position)) in updates {
            let pair = if rank.is_max {
                [best, value]
            } else {
                [value, best]
            };
            let beats = self.code.push(less, ty, &pair)?;
            found = self
                .code
                .push(Op::Blend, types::I8X16, &[beats, position, found])?;
            best = self.code.push(keep, ty, &[value, best])?;
        }
        self.code.set_next(ranked, best);
        self.code.set_next(register, found);
        Some((register, Extract::Position(ranked, rank)))
    }
}
