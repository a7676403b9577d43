//! Rebuilds expressions with some of their parts replaced.

use super::{Expr, Graph, Node, Sign};
use rustc_hash::FxHashMap;

/// What expressions have become. Seed it with the replacements to make.
pub(crate) type Memo = FxHashMap<Expr, Expr>;

impl Graph {
    /// `e` with each part replaced as `memo` or else `replace` says, and simplified anew.
    /// A replacement has the type of what it replaces, and is not looked into.
    pub fn rebuild(
        &mut self,
        e: Expr,
        memo: &mut Memo,
        replace: &mut dyn FnMut(&mut Self, Expr) -> Option<Expr>,
    ) -> Expr {
        if let Some(&known) = memo.get(&e) {
            return known;
        }
        self.budget.charge(6);
        let new = replace(self, e).unwrap_or_else(|| {
            let old = self.operands(e);
            let mut new = old.clone();
            for operand in &mut new {
                *operand = self.rebuild(*operand, memo, replace);
            }
            if new == old {
                e
            } else {
                self.with_operands(e, &new)
            }
        });
        memo.insert(e, new);
        new
    }

    /// `e` with the replacements in `memo`.
    pub fn substitute(&mut self, e: Expr, memo: &mut Memo) -> Expr {
        self.rebuild(e, memo, &mut |_, _| None)
    }

    /// `e` as it is `iterations` later, apart from the variables, which `memo` may replace.
    pub fn advance(&mut self, e: Expr, iterations: i64, memo: &mut Memo) -> Expr {
        self.rebuild(e, memo, &mut |g, e| match g.node(e) {
            Node::Affine { start, step } => {
                let start = g.add_regular(start, step, iterations as u64);
                Some(g.affine(start, step))
            }
            _ => g.is_invariant(e).then_some(e),
        })
    }

    /// The value of a regular integer in the given iteration, which is an invariant of any width.
    pub fn in_iteration(&mut self, e: Expr, iteration: Expr) -> Expr {
        let Node::Affine { start, step } = self.node(e) else {
            return e;
        };
        let iteration = self.resize(iteration, self.ty(e), Sign::Unsigned);
        let distance = self.mul(step, iteration);
        self.add(start, distance)
    }

    /// The operation of `e` on other operands.
    pub fn with_operands(&mut self, e: Expr, operands: &[Expr]) -> Expr {
        let ty = self.ty(e);
        match (self.node(e), operands) {
            (Node::Sum(id), _) => {
                let mut atoms = operands.iter();
                self.map_sum(id, ty, |_, old| atoms.next().copied().unwrap_or(old))
            }
            (Node::Affine { .. }, &[start, step]) => self.affine(start, step),
            (Node::Load(space, _), &[address]) => self.intern(Node::Load(space, address), ty),
            (Node::Unary(opcode, _), &[a]) => self.unary(opcode, a, ty),
            (Node::Binary(opcode, ..), &[a, b]) => self.binary(opcode, a, b),
            (Node::Compare(cc, ..), &[a, b]) => self.compare(cc, a, b),
            (Node::FloatCompare(cc, ..), &[a, b]) => self.float_compare(cc, a, b),
            (Node::Select(..), &[condition, a, b]) => self.select(condition, a, b),
            (Node::Fma(..), &[a, b, c]) => self.fma(a, b, c),
            _ => e,
        }
    }
}
