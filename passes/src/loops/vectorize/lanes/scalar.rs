//! Chooses code for what stays scalar, where the lanes are statements of one iteration.

use super::{Lowering, MAX_DEPTH};
use crate::analysis::expr::{Expr, Node};
use crate::loops::analysis::Recurrence;
use crate::loops::kernel::vector::{Op, Register, Vector};
use cranelift_codegen::ir::{Opcode, types};
use smallvec::SmallVec;

impl Lowering<'_> {
    pub(in crate::loops::vectorize) fn scalar(&mut self, e: Expr) -> Option<Vector> {
        if let Some(&known) = self.singles.get(&e) {
            return known;
        }
        if self.depth == MAX_DEPTH {
            self.code.give_up();
            return None;
        }
        self.depth += 1;
        let vector = self.find_scalar(e);
        self.depth -= 1;
        self.singles.insert(e, vector);
        vector
    }

    /// Gives `variable` a register for one scalar.
    pub(in crate::loops::vectorize) fn hold_scalar(
        &mut self,
        variable: &Recurrence,
    ) -> Option<Register> {
        let init = self.scalar(variable.init)?;
        let (register, read) = self.code.register(self.g.ty(variable.init), init)?;
        self.singles.insert(variable.current, Some(read));
        Some(register)
    }

    fn find_scalar(&mut self, e: Expr) -> Option<Vector> {
        let ty = self.g.ty(e);
        if self.g.is_invariant(e) {
            return self.code.push(Op::Scalar(e, false), ty, &[]);
        }
        if let Some(place) = self.packer().place_of(e) {
            return self.load_vector(place, ty);
        }
        if let Some(vector) = self.extracted(e).or_else(|| self.total(e)) {
            return Some(vector);
        }
        match self.g.node(e) {
            Node::Carried(_) | Node::Operand(_) => None,
            Node::Affine { .. } => {
                let iteration =
                    *(self.code.iteration).get_or_insert_with(|| self.g.fresh(types::I64));
                let value = self.g.in_iteration(e, iteration);
                self.code.push(Op::Scalar(value, true), ty, &[])
            }
            _ => {
                let mut operands = self.g.operands(e);
                operands.retain(|&mut own| !self.g.is_invariant(own));
                let args = operands.into_iter().map(|own| self.scalar(own));
                let args: SmallVec<[_; 3]> = args.collect::<Option<_>>()?;
                self.code.push(Op::Scalar(e, true), ty, &args)
            }
        }
    }

    /// `e` from the lane of a pack that has it.
    fn extracted(&mut self, e: Expr) -> Option<Vector> {
        // The scalar emitter looks into conditions.
        let (pack, lane) = self.packs.home(e).filter(|_| !self.g.are_conditions([e]))?;
        let (bits, ty) = (self.g.bits(e), self.vector_of(self.g.ty(e)));
        let count = ty.lane_count() as usize;
        let source = self.low(pack, bits)?[lane / count];
        self.code
            .push(Op::Extract((lane % count) as u8), ty, &[source])
    }

    /// `e` as the total of some vectors, if it is a sum of terms that fill them.
    fn total(&mut self, e: Expr) -> Option<Vector> {
        let (bits, ty) = (self.g.bits(e), self.g.ty(e));
        let (packs, others) = self.packer().terms_of(e)?;
        let pooled = self.pooled(&packs, bits)?;
        let mut total = self.code.push(Op::Total, self.ints(bits), &[pooled])?;
        for other in others {
            let other = self.scalar(other)?;
            let sum = Op::Apply(Opcode::Iadd);
            total = self.code.push(sum, ty, &[total, other])?;
        }
        Some(total)
    }
}
