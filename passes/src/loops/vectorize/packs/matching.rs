//! Finds one operation for the tops of several expressions, and the operands of each lane.

use super::Packer;
use crate::analysis::expr::{Expr, Node, Operator, Sign, int};
use cranelift_codegen::ir::Opcode;

/// How deep operands are compared, to tell which of two that commute is which.
const LOOK_AHEAD: u32 = 2;

impl Packer<'_> {
    /// The pack of `scalars`, if they have an operation in common or can be given one.
    pub(super) fn matched(&mut self, scalars: &[Expr]) -> Option<Expr> {
        (self.padded(scalars))
            .or_else(|| self.alike(scalars))
            .or_else(|| self.alternating(scalars))
    }

    fn alike(&mut self, scalars: &[Expr]) -> Option<Expr> {
        let (g, first) = (&*self.g, scalars[0]);
        let operator = g.operator(first)?;
        let types = |e| g.operands(e).into_iter().map(|own| g.ty(own));
        let is_alike = |&e: &Expr| g.operator(e) == Some(operator) && types(e).eq(types(first));
        scalars.iter().all(is_alike).then_some(())?;
        let operands = self.operands(scalars, first);
        Some(self.g.with_operands(first, &operands))
    }

    /// Sums in some lanes, and differences in the others.
    fn alternating(&mut self, scalars: &[Expr]) -> Option<Expr> {
        let ty = self.g.ty(scalars[0]);
        let [plus, minus] = match ty.is_int() {
            true => [Opcode::Iadd, Opcode::Isub],
            false => [Opcode::Fadd, Opcode::Fsub],
        };
        let subtracts = |&e: &Expr| match self.g.operator(e)? {
            Operator::Apply(own) => (own == plus || own == minus).then_some(own == minus),
            _ => None,
        };
        let signs: Vec<bool> = scalars.iter().map(subtracts).collect::<Option<_>>()?;
        let model = scalars[signs.iter().position(|&own| own)?];
        let [a, b] = self.operands(scalars, model)[..] else {
            return None;
        };
        let by_sign = |this: &mut Self, ty, [positive, negative]: [i128; 2]| {
            let lane = |&own: &bool| this.g.constant(ty, if own { negative } else { positive });
            let lanes = Vec::from_iter(signs.iter().map(lane));
            this.pack(&lanes)
        };
        if ty.is_float() {
            let flips = by_sign(self, int(ty.bits()), [0, 1 << (ty.bits() - 1)]);
            let bits = self.g.as_integer(b);
            let flipped = self.g.binary(Opcode::Bxor, bits, flips);
            let flipped = self.g.unary(Opcode::Bitcast, flipped, ty);
            return Some(self.g.binary(plus, a, flipped));
        }
        // Only 16-bit lanes multiply as fast as they add.
        if scalars.iter().all(|&e| self.g.fits(e, 16, Sign::Signed)) {
            let factors = by_sign(self, ty, [1, -1]);
            let signed = self.g.mul(b, factors);
            return Some(self.g.add(a, signed));
        }
        let flags = by_sign(self, int(8), [0, 1]);
        let (sum, difference) = (self.g.add(a, b), self.g.sub(a, b));
        Some(self.g.select(flags, difference, sum))
    }

    /// An integer operation with an invariant, which the lanes that lack it do with its identity.
    fn padded(&mut self, scalars: &[Expr]) -> Option<Expr> {
        use Opcode::*;
        let ty = self.g.ty(scalars[0]);
        let mut opcodes = [Iadd, Imul, Bxor, Bor, Band, Ushr, Sshr].into_iter();
        let opcode = opcodes.find(|&opcode| {
            let lanes = scalars
                .iter()
                .map(|&e| (self.g.node(e), self.by_invariant(e, opcode)));
            let is_same = |own: Node| match (own, self.g.node(scalars[0])) {
                (Node::Binary(Ishl, _, a), Node::Binary(Ishl, _, b)) => a == b,
                (Node::Binary(a, _, by), Node::Binary(b, ..)) => a == b && self.g.is_invariant(by),
                _ => false,
            };
            lanes.clone().any(|own| own.1.is_some()) && !lanes.clone().all(|own| is_same(own.0))
        })?;
        let identity = match opcode {
            Imul => self.g.constant(ty, 1),
            _ => self.g.identity(opcode, ty),
        };
        let split = |&e: &Expr| match (self.by_invariant(e, opcode), self.g.node(e)) {
            (Some((a, by)), Node::Binary(Ishl, ..)) => {
                let one = self.g.constant(ty, 1);
                (a, self.g.binary(Ishl, one, by))
            }
            (split, _) => split.unwrap_or((e, identity)),
        };
        let (data, invariants): (Vec<_>, Vec<_>) = scalars.iter().map(split).unzip();
        let (a, b) = (self.pack(&data), self.pack(&invariants));
        Some(self.g.binary(opcode, a, b))
    }

    /// The operands of `e`, if it is `opcode` with an invariant. A shift to the left is a product.
    fn by_invariant(&self, e: Expr, opcode: Opcode) -> Option<(Expr, Expr)> {
        let Node::Binary(own, a, b) = self.g.node(e) else {
            return None;
        };
        let is_it = own == opcode || (own, opcode) == (Opcode::Ishl, Opcode::Imul);
        let fits = self.g.ty(e).is_int() && self.g.ty(b) == self.g.ty(e) && !self.g.is_invariant(e);
        (is_it && fits && self.g.is_invariant(b)).then_some((a, b))
    }

    /// The packs of the operands of `scalars`. Those that commute take the order of `model`'s.
    fn operands(&mut self, scalars: &[Expr], model: Expr) -> Vec<Expr> {
        let wanted = self.g.operands(model);
        let mut columns = vec![Vec::new(); wanted.len()];
        for &e in scalars {
            let mut own = self.g.operands(e);
            if self.g.operator(e).is_some_and(Operator::commutes) {
                let score = |a, b| {
                    self.likeness(wanted[0], a, LOOK_AHEAD)
                        + self.likeness(wanted[1], b, LOOK_AHEAD)
                };
                if score(own[1], own[0]) > score(own[0], own[1]) {
                    own.swap(0, 1);
                }
            }
            columns
                .iter_mut()
                .zip(own)
                .for_each(|(column, e)| column.push(e));
        }
        columns.iter().map(|column| self.pack(column)).collect()
    }

    /// How well `a` and `b` would share a pack.
    fn likeness(&self, a: Expr, b: Expr, depth: u32) -> u32 {
        let g = &*self.g;
        g.budget.charge(4);
        let sources = |e| self.packs.home(e).map(|own| own.0);
        match (self.place_of(a), self.place_of(b)) {
            _ if a == b => 24,
            (Some(a), Some(b)) if a.stream == b.stream => match (a.offset - b.offset).abs() {
                ..16 => 20,
                _ => 12,
            },
            (Some(_), Some(_)) => 4,
            _ if g.is_invariant(a) && g.is_invariant(b) => 16,
            _ if sources(a).is_some() && sources(a) == sources(b) => 20,
            _ if g.operator(a).is_none() || g.operator(a) != g.operator(b) => 0,
            _ if depth == 0 => 8,
            _ => {
                let best = |&own: &Expr| {
                    let others = g.operands(b).into_iter();
                    others
                        .map(|other| self.likeness(own, other, depth - 1))
                        .max()
                };
                let parts = g.operands(a);
                8 + parts.iter().filter_map(best).sum::<u32>() / (2 * parts.len() as u32)
            }
        }
    }
}
