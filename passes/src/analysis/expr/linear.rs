//! Sums of invariants, and values that step with the iteration.

use super::{Expr, Graph, Node, mask, sign_extend};
use cranelift_codegen::entity::entity_impl;
use cranelift_codegen::ir::{Opcode, Type};
use smallvec::{SmallVec, smallvec};

/// A longer sum stays a tree, so that an operation on sums takes constant time.
const MAX_TERMS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LinearId(u32);
entity_impl!(LinearId, "sum");

/// `constant + factor * atom + ...`, sorted by atom, with no factor of zero.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Linear {
    pub constant: u64,
    pub terms: SmallVec<[(Expr, u64); 2]>,
}

impl Linear {
    fn add_scaled(&mut self, other: &Self, by: u64) {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(by));
        for &(atom, factor) in &other.terms {
            let factor = factor.wrapping_mul(by);
            match self.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(factor),
                Err(at) => self.terms.insert(at, (atom, factor)),
            }
        }
    }
}

impl Graph {
    /// `start + step * iteration`.
    pub fn affine(&mut self, start: Expr, step: Expr) -> Expr {
        if self.as_const(step) == Some(0) {
            return start;
        }
        self.intern(Node::Affine { start, step }, self.ty(start))
    }

    /// Whether `e` is invariant or affine.
    pub fn is_regular(&self, e: Expr) -> bool {
        self.is_invariant(e) || matches!(self.node(e), Node::Affine { .. })
    }

    /// The start and the step of a regular integer.
    pub fn as_affine(&mut self, e: Expr) -> Option<(Expr, Expr)> {
        match self.node(e) {
            Node::Affine { start, step } => Some((start, step)),
            _ if self.is_invariant(e) => Some((e, self.constant(self.ty(e), 0))),
            _ => None,
        }
    }

    /// The start and the step of a regular integer whose step is a constant.
    pub fn as_strided(&mut self, e: Expr) -> Option<(Expr, i64)> {
        let (start, step) = self.as_affine(e)?;
        Some((start, self.as_signed(step)?))
    }

    /// An invariant divided by `divisor`, if that divides each of its factors.
    pub fn divide_exactly(&mut self, e: Expr, divisor: i64) -> Option<Expr> {
        let (mut linear, bits) = (self.linear(e), self.bits(e));
        let factors = linear.terms.iter_mut().map(|term| &mut term.1);
        for factor in factors.chain([&mut linear.constant]) {
            let signed = sign_extend(*factor, bits);
            if signed % divisor != 0 {
                return None;
            }
            *factor = (signed / divisor) as u64;
        }
        Some(self.sum(linear, self.ty(e)))
    }

    /// How many low bits of a regular integer are zero in every iteration.
    pub fn trailing_zeros(&self, e: Expr) -> u32 {
        match self.node(e) {
            Node::Const(value) => value.trailing_zeros(),
            Node::Affine { start, step } => {
                self.trailing_zeros(start).min(self.trailing_zeros(step))
            }
            Node::Sum(id) => {
                let sum = &self.sums[id];
                let terms = sum.terms.iter();
                let zeros = terms.map(|&(e, by)| by.trailing_zeros() + self.atom_zeros(e));
                zeros.fold(sum.constant.trailing_zeros(), u32::min)
            }
            _ => self.atom_zeros(e),
        }
    }

    fn atom_zeros(&self, e: Expr) -> u32 {
        match self.node(e) {
            Node::Binary(Opcode::Band, _, b) => self.as_const(b).map_or(0, u64::trailing_zeros),
            _ => 0,
        }
    }

    /// `a + by * b`, for regular integers.
    pub(super) fn add_regular(&mut self, a: Expr, b: Expr, by: u64) -> Expr {
        let ty = self.ty(a);
        if self.is_invariant(a) && self.is_invariant(b) {
            let mut sum = self.linear(a);
            sum.add_scaled(&self.linear(b), by);
            if sum.terms.len() > MAX_TERMS {
                sum = atom(a);
                sum.add_scaled(&atom(b), by);
            }
            return self.sum(sum, ty);
        }
        let (a, b) = (self.regular(a), self.regular(b));
        let (start, step) = (
            self.add_regular(a.0, b.0, by),
            self.add_regular(a.1, b.1, by),
        );
        self.affine(start, step)
    }

    /// A regular integer times an invariant.
    pub(super) fn multiply_regular(&mut self, a: Expr, b: Expr) -> Expr {
        let ty = self.ty(a);
        if let Node::Affine { start, step } = self.node(a) {
            let (start, step) = (
                self.multiply_regular(start, b),
                self.multiply_regular(step, b),
            );
            return self.affine(start, step);
        }
        let (mut x, mut y) = (self.linear(a), self.linear(b));
        if x.terms.len() * y.terms.len() > 2 {
            (x, y) = (atom(a), atom(b));
        }
        let mut product = Linear::default();
        product.add_scaled(&x, y.constant);
        y.constant = 0;
        product.add_scaled(&y, x.constant);
        for &(p, by_p) in &x.terms {
            for &(q, by_q) in &y.terms {
                let both = self.intern(Node::Binary(Opcode::Imul, p.min(q), p.max(q)), ty);
                product.add_scaled(&self.linear(both), by_p.wrapping_mul(by_q));
            }
        }
        self.sum(product, ty)
    }

    /// The sum `id` with `map` applied to its atoms, at type `ty`.
    pub(super) fn map_sum(
        &mut self,
        id: LinearId,
        ty: Type,
        mut map: impl FnMut(&mut Self, Expr) -> Expr,
    ) -> Expr {
        let Linear { constant, terms } = self.sums[id].clone();
        let mut total = self.constant(ty, constant);
        for (atom, factor) in terms {
            let (atom, factor) = (map(self, atom), self.constant(ty, factor));
            let term = self.mul(atom, factor);
            total = self.add(total, term);
        }
        total
    }

    fn regular(&mut self, e: Expr) -> (Expr, Expr) {
        self.as_affine(e).expect("a regular integer")
    }

    fn linear(&self, e: Expr) -> Linear {
        match self.node(e) {
            Node::Const(constant) => Linear {
                constant,
                terms: smallvec![],
            },
            Node::Sum(id) => self.sums[id].clone(),
            _ => atom(e),
        }
    }

    fn sum(&mut self, mut linear: Linear, ty: Type) -> Expr {
        linear.constant &= mask(ty.bits());
        linear.terms.retain(|(_, factor)| {
            *factor &= mask(ty.bits());
            *factor != 0
        });
        match linear.terms[..] {
            [] => self.constant(ty, linear.constant),
            [(atom, 1)] if linear.constant == 0 => atom,
            _ => {
                let entry = self.sum_index.entry(linear);
                let id = *entry.or_insert_with_key(|linear| self.sums.push(linear.clone()));
                self.intern(Node::Sum(id), ty)
            }
        }
    }
}

fn atom(e: Expr) -> Linear {
    Linear {
        constant: 0,
        terms: smallvec![(e, 1)],
    }
}
