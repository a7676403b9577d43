//! Builds arithmetic, bitwise operations and conversions in their canonical form.
//!
//! Of two operands that commute, the *regular* (invariant or affine) one is second. In a sum, all
//! regular terms gather in the outermost addition. A mask or a pair of shifts that extends is
//! written as an extension.

use super::{Expr, Graph, Node, Operator, Range, Sign, int, mask, sign_extend};
use cranelift_codegen::ir::{Opcode, Type};

impl Graph {
    /// Any operation of one operand, with result type `ty`.
    pub fn unary(&mut self, opcode: Opcode, a: Expr, ty: Type) -> Expr {
        match opcode {
            Opcode::Uextend => self.resize(a, ty, Sign::Unsigned),
            Opcode::Sextend | Opcode::Ireduce => self.resize(a, ty, Sign::Signed),
            Opcode::Ineg => self.neg(a),
            Opcode::Bnot if ty.is_int() => self.binary_const(Opcode::Bxor, a, -1),
            Opcode::Iabs => self.abs(a),
            Opcode::Bitcast => match self.node(a) {
                _ if self.ty(a) == ty => a,
                Node::Const(bits) => self.constant(ty, bits),
                Node::Unary(Opcode::Bitcast, original) => original,
                _ => self.intern(Node::Unary(opcode, a), ty),
            },
            _ => self.intern(Node::Unary(opcode, a), ty),
        }
    }

    /// Any operation of two operands whose result has the type of the first.
    pub fn binary(&mut self, opcode: Opcode, a: Expr, b: Expr) -> Expr {
        use Opcode::*;
        let ty = self.ty(a);
        // A sum orders its operands by itself.
        let commutes = opcode != Iadd && Operator::Apply(opcode).commutes();
        let (a, b) = if commutes { self.ordered(a, b) } else { (a, b) };
        let simpler = match opcode {
            _ if !ty.is_int() => None,
            Iadd => Some(self.add(a, b)),
            Isub => Some(self.sub(a, b)),
            Imul => self.simplify_product(a, b),
            Band | Bor | Bxor => self.simplify_bitwise(opcode, a, b),
            Ishl | Ushr | Sshr | Rotl | Rotr => self.simplify_shift(opcode, a, b),
            Smin | Smax | Umin | Umax => self.simplify_extremum(opcode, a, b),
            Udiv | Urem | Sdiv | Srem => self.simplify_division(opcode, a, b),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.intern(Node::Binary(opcode, a, b), ty))
    }

    pub fn binary_const(&mut self, opcode: Opcode, a: Expr, b: impl Into<i128>) -> Expr {
        let b = self.constant(self.ty(a), b);
        self.binary(opcode, a, b)
    }

    pub fn fma(&mut self, a: Expr, b: Expr, c: Expr) -> Expr {
        self.intern(Node::Fma(a, b, c), self.ty(a))
    }

    pub fn mul(&mut self, a: Expr, b: Expr) -> Expr {
        self.binary(Opcode::Imul, a, b)
    }

    pub fn neg(&mut self, a: Expr) -> Expr {
        let zero = self.constant(self.ty(a), 0);
        self.sub(zero, a)
    }

    pub fn add(&mut self, a: Expr, b: Expr) -> Expr {
        let ((x, p), (y, q)) = (self.split_regular(a), self.split_regular(b));
        let regular = self.add_regular(p, q, 1);
        let data = match (x, y) {
            (Some(x), Some(y)) => {
                let (x, y) = self.ordered(x, y);
                Some(self.intern(Node::Binary(Opcode::Iadd, x, y), self.ty(a)))
            }
            _ => x.or(y),
        };
        self.join_regular(data, regular)
    }

    pub fn sub(&mut self, a: Expr, b: Expr) -> Expr {
        // `(x ^ sign) - sign` is how Wasm spells `abs`.
        if let Some(x) = self.other_operand(a, Opcode::Bxor, b)
            && self.is_sign_of(b, x)
        {
            return self.abs(x);
        }
        let ty = self.ty(a);
        let ((x, p), (y, q)) = (self.split_regular(a), self.split_regular(b));
        let regular = self.add_regular(p, q, u64::MAX);
        let data = match (x, y) {
            (_, None) => x,
            _ if x == y => None,
            (None, Some(y)) => return self.intern(Node::Binary(Opcode::Isub, regular, y), ty),
            (Some(x), Some(y)) => Some(self.intern(Node::Binary(Opcode::Isub, x, y), ty)),
        };
        self.join_regular(data, regular)
    }

    /// `a` reduced to `ty`, or extended to it by `sign`.
    pub fn resize(&mut self, a: Expr, ty: Type, sign: Sign) -> Expr {
        let (from, to) = (self.bits(a), ty.bits());
        if from == to {
            return a;
        }
        match (self.node(a), self.as_extension(a)) {
            (Node::Const(value), _) => {
                let signed = sign_extend(value, from) as u64;
                self.constant(ty, sign.pick(value, signed))
            }
            (_, Some((inner, first))) if to < from || sign == first || first == Sign::Unsigned => {
                self.resize(inner, ty, first)
            }
            (Node::Unary(Opcode::Ireduce, wide), _) if to < from || self.fits(wide, from, sign) => {
                self.resize(wide, ty, sign)
            }
            (Node::Affine { start, step }, _) if to < from => {
                let (start, step) = (self.resize(start, ty, sign), self.resize(step, ty, sign));
                self.affine(start, step)
            }
            (Node::Sum(id), _) if to < from => match self.reduced_sums.get(&(a, ty)) {
                Some(&known) => known,
                None => {
                    let reduced = self.map_sum(id, ty, |g, e| g.resize(e, ty, sign));
                    *self.reduced_sums.entry((a, ty)).or_insert(reduced)
                }
            },
            _ if to < from => self.intern(Node::Unary(Opcode::Ireduce, a), ty),
            _ if sign == Sign::Signed && self.bounds(a, sign).lo < 0 => {
                self.intern(Node::Unary(Opcode::Sextend, a), ty)
            }
            _ => self.intern(Node::Unary(Opcode::Uextend, a), ty),
        }
    }

    /// The low `bits` of `a`, extended back to its type.
    pub fn wrap(&mut self, a: Expr, bits: u32, sign: Sign) -> Expr {
        if self.fits(a, bits, sign) {
            return a;
        }
        let low = self.resize(a, int(bits), sign);
        self.resize(low, self.ty(a), sign)
    }

    pub fn as_extension(&self, e: Expr) -> Option<(Expr, Sign)> {
        match self.node(e) {
            Node::Unary(Opcode::Uextend, narrow) => Some((narrow, Sign::Unsigned)),
            Node::Unary(Opcode::Sextend, narrow) => Some((narrow, Sign::Signed)),
            _ => None,
        }
    }

    /// The operands of `e`, if it is a subtraction, or the addition of an invariant.
    pub fn as_difference(&mut self, e: Expr) -> Option<(Expr, Expr)> {
        match self.node(e) {
            Node::Binary(Opcode::Isub, a, b) => Some((a, b)),
            Node::Binary(Opcode::Iadd, a, b) if self.is_invariant(b) => Some((a, self.neg(b))),
            _ => None,
        }
    }

    /// The operands of `e` if it is this operation by a constant.
    pub fn as_binary_const(&self, e: Expr, opcode: Opcode) -> Option<(Expr, i64)> {
        match self.node(e) {
            Node::Binary(found, a, b) if found == opcode => Some((a, self.as_signed(b)?)),
            _ => None,
        }
    }

    /// The other operand of `e`, if `e` is `opcode` with `operand` on either side.
    pub(super) fn other_operand(&self, e: Expr, opcode: Opcode, operand: Expr) -> Option<Expr> {
        match self.node(e) {
            Node::Binary(found, a, b) if found == opcode && a == operand => Some(b),
            Node::Binary(found, a, b) if found == opcode && b == operand => Some(a),
            _ => None,
        }
    }

    pub(super) fn ordered(&self, a: Expr, b: Expr) -> (Expr, Expr) {
        let key = |e| {
            (
                self.as_const(e).is_some(),
                self.is_invariant(e),
                self.is_regular(e),
                e,
            )
        };
        if key(a) <= key(b) { (a, b) } else { (b, a) }
    }

    pub(super) fn abs(&mut self, a: Expr) -> Expr {
        if self.bounds(a, Sign::Signed).lo >= 0 {
            return a;
        }
        if let Some((x, y)) = self.as_difference(a)
            && self.difference_is_exact(x, y)
        {
            return self.distance(x, y, Sign::Signed);
        }
        self.intern(Node::Unary(Opcode::Iabs, a), self.ty(a))
    }

    /// Whether `a - b` cannot overflow as a signed number.
    pub(super) fn difference_is_exact(&self, a: Expr, b: Expr) -> bool {
        let (x, y) = (self.bounds(a, Sign::Signed), self.bounds(b, Sign::Signed));
        let all = Range::of_type(self.bits(a), Sign::Signed);
        x.plus(y.negated()).within(all)
    }

    /// `max(a, b) - min(a, b)`, which needs lanes no wider than `a` and `b` do.
    pub(super) fn distance(&mut self, a: Expr, b: Expr, sign: Sign) -> Expr {
        let max = self.binary(sign.pick(Opcode::Umax, Opcode::Smax), a, b);
        let min = self.binary(sign.pick(Opcode::Umin, Opcode::Smin), a, b);
        self.sub(max, min)
    }

    /// The part of a sum that is not regular, if there is one, and the rest.
    pub fn split_regular(&mut self, e: Expr) -> (Option<Expr>, Expr) {
        match self.node(e) {
            _ if self.is_regular(e) => (None, e),
            Node::Binary(Opcode::Iadd, data, b) if self.is_regular(b) => (Some(data), b),
            _ => (Some(e), self.constant(self.ty(e), 0)),
        }
    }

    fn join_regular(&mut self, data: Option<Expr>, regular: Expr) -> Expr {
        match data {
            None => regular,
            // Its range may have shown the data to be a constant.
            Some(data) if self.is_regular(data) => self.add_regular(data, regular, 1),
            Some(data) if self.as_const(regular) == Some(0) => data,
            Some(data) => self.intern(Node::Binary(Opcode::Iadd, data, regular), self.ty(data)),
        }
    }

    fn is_sign_of(&self, sign: Expr, x: Expr) -> bool {
        self.as_binary_const(sign, Opcode::Sshr) == Some((x, i64::from(self.bits(x) - 1)))
    }

    fn simplify_product(&mut self, a: Expr, b: Expr) -> Option<Expr> {
        if self.is_regular(a) && self.is_invariant(b) {
            return Some(self.multiply_regular(a, b));
        }
        match self.as_signed(b)? {
            1 => Some(a),
            -1 => Some(self.neg(a)),
            _ => None,
        }
    }

    fn simplify_bitwise(&mut self, opcode: Opcode, a: Expr, b: Expr) -> Option<Expr> {
        use Opcode::{Band, Bor, Bxor};
        let (ty, bits) = (self.ty(a), self.bits(a));
        if a == b {
            return Some(if opcode == Bxor {
                self.constant(ty, 0)
            } else {
                a
            });
        }
        // `(x + sign) ^ sign` is the other spelling of `abs`.
        for (sum, sign) in [(a, b), (b, a)] {
            if let Some(x) = self.other_operand(sum, Opcode::Iadd, sign)
                && opcode == Bxor
                && self.is_sign_of(sign, x)
            {
                return Some(self.abs(x));
            }
        }
        let c = self.as_const(b)?;
        let apply = |x: u64| match opcode {
            Band => x & c,
            Bor => x | c,
            _ => x ^ c,
        };
        if let Some(x) = self.as_const(a) {
            return Some(self.constant(ty, apply(x)));
        }
        if let Some((x, inner)) = self.as_binary_const(a, opcode) {
            return Some(self.binary_const(opcode, x, apply(inner as u64)));
        }
        let low_ones = c.wrapping_add(1) & c == 0;
        match opcode {
            Bor | Bxor if c == 0 => Some(a),
            Bor if c == mask(bits) => Some(b),
            Bor | Bxor if self.is_regular(a) && self.trailing_zeros(a) > c.ilog2() => {
                Some(self.add(a, b))
            }
            Bxor if c == mask(bits) && self.is_regular(a) => Some(self.sub(b, a)),
            Bxor if c == 1 => self.negated_comparison(a),
            Band if low_ones && self.bounds(a, Sign::Unsigned).hi <= c.into() => Some(a),
            Band if low_ones && matches!(c.count_ones(), 8 | 16 | 32) => {
                Some(self.wrap(a, c.count_ones(), Sign::Unsigned))
            }
            _ => None,
        }
    }

    fn simplify_shift(&mut self, opcode: Opcode, a: Expr, b: Expr) -> Option<Expr> {
        let (ty, bits) = (self.ty(a), self.bits(a));
        if opcode == Opcode::Sshr && self.bounds(a, Sign::Signed).lo >= 0 {
            return Some(self.binary(Opcode::Ushr, a, b));
        }
        let amount = (self.as_const(b)? % u64::from(bits)) as u32;
        let canonical = self.constant(ty, amount);
        if canonical != b {
            return Some(self.binary(opcode, a, canonical));
        }
        let unshifted = self.as_binary_const(a, Opcode::Ishl);
        match (opcode, unshifted) {
            _ if amount == 0 => Some(a),
            (Opcode::Ishl, _) if self.is_regular(a) => {
                Some(self.binary_const(Opcode::Imul, a, 1u64 << amount))
            }
            (Opcode::Sshr, Some((x, up)))
                if up <= amount.into() && matches!(i64::from(bits) - up, 8 | 16 | 32) =>
            {
                let extended = self.wrap(x, bits - up as u32, Sign::Signed);
                Some(self.binary_const(opcode, extended, i64::from(amount) - up))
            }
            _ => None,
        }
    }

    fn simplify_division(&mut self, opcode: Opcode, a: Expr, b: Expr) -> Option<Expr> {
        use Opcode::{Sdiv, Srem, Udiv, Urem};
        let natural = |e| self.bounds(e, Sign::Signed).lo >= 0;
        let power = self.as_const(b).filter(|divisor| divisor.is_power_of_two());
        Some(match (opcode, power) {
            (Sdiv, _) if natural(a) && natural(b) => self.binary(Udiv, a, b),
            (Srem, _) if natural(a) && natural(b) => self.binary(Urem, a, b),
            (Udiv, Some(power)) => self.binary_const(Opcode::Ushr, a, power.ilog2()),
            (Urem, Some(power)) => self.binary_const(Opcode::Band, a, power - 1),
            _ => return None,
        })
    }
}
