//! Builds conditions and selections, and finds the minima, maxima and distances that they spell.
//!
//! A *condition* is an `i8` that is 0 or 1.

use super::{Expr, Graph, Node, Range, Sign};
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, types};

/// `small < large`, or `small <= large`.
#[derive(Clone, Copy)]
pub(crate) struct Order {
    pub small: Expr,
    pub large: Expr,
    pub sign: Sign,
    pub strict: bool,
}

impl Order {
    pub fn code(self) -> IntCC {
        match self.strict {
            true => self
                .sign
                .pick(IntCC::UnsignedLessThan, IntCC::SignedLessThan),
            false => self
                .sign
                .pick(IntCC::UnsignedLessThanOrEqual, IntCC::SignedLessThanOrEqual),
        }
    }
}

impl Graph {
    pub fn boolean(&mut self, value: bool) -> Expr {
        self.constant(types::I8, value)
    }

    pub fn not(&mut self, condition: Expr) -> Expr {
        self.binary_const(Opcode::Bxor, condition, 1)
    }

    pub fn and(&mut self, a: Expr, b: Expr) -> Expr {
        self.binary(Opcode::Band, a, b)
    }

    pub fn or(&mut self, a: Expr, b: Expr) -> Expr {
        match self.as_const(a).or(self.as_const(b)) {
            Some(1) => self.boolean(true),
            _ => self.binary(Opcode::Bor, a, b),
        }
    }

    /// The condition that the integer `e` is not zero.
    pub fn truth(&mut self, e: Expr) -> Expr {
        self.compare_const(IntCC::NotEqual, e, 0)
    }

    pub fn compare_const(&mut self, cc: IntCC, a: Expr, b: impl Into<i128>) -> Expr {
        let b = self.constant(self.ty(a), b);
        self.compare(cc, a, b)
    }

    pub fn compare(&mut self, cc: IntCC, a: Expr, b: Expr) -> Expr {
        use IntCC::*;
        let (sign, strict) = match cc {
            Equal => return self.equality(a, b),
            NotEqual => {
                let equal = self.equality(a, b);
                return self.not(equal);
            }
            SignedLessThan => (Sign::Signed, true),
            SignedLessThanOrEqual => (Sign::Signed, false),
            UnsignedLessThan => (Sign::Unsigned, true),
            UnsignedLessThanOrEqual => (Sign::Unsigned, false),
            _ => return self.compare(cc.swap_args(), b, a),
        };
        let (x, y) = (self.bounds(a, sign), self.bounds(b, sign));
        let gap = i128::from(strict);
        if a == b {
            self.boolean(!strict)
        } else if x.hi + gap <= y.lo || x.lo + gap > y.hi {
            self.boolean(x.hi + gap <= y.lo)
        } else {
            self.intern(Node::Compare(cc, a, b), types::I8)
        }
    }

    pub fn float_compare(&mut self, cc: FloatCC, a: Expr, b: Expr) -> Expr {
        use FloatCC::*;
        match cc {
            Equal | Unordered => {
                let (a, b) = self.ordered(a, b);
                self.intern(Node::FloatCompare(cc, a, b), types::I8)
            }
            LessThan | LessThanOrEqual => self.intern(Node::FloatCompare(cc, a, b), types::I8),
            GreaterThan | GreaterThanOrEqual => self.float_compare(cc.swap_args(), b, a),
            OrderedNotEqual => {
                let less = self.float_compare(LessThan, a, b);
                let greater = self.float_compare(LessThan, b, a);
                self.or(less, greater)
            }
            _ => {
                let opposite = self.float_compare(cc.complement(), a, b);
                self.not(opposite)
            }
        }
    }

    pub fn as_order(&self, condition: Expr) -> Option<Order> {
        let Node::Compare(cc, small, large) = self.node(condition) else {
            return None;
        };
        let sign = match cc {
            IntCC::Equal | IntCC::NotEqual => return None,
            _ => Sign::of_order(cc),
        };
        Some(Order {
            small,
            large,
            sign,
            strict: cc.without_equal() == cc,
        })
    }

    /// `x < 256` as `x <= 255`, and so on, for an order that came from [`as_order`](Self::as_order).
    pub fn other_reading(&mut self, mut order: Order) -> Option<Order> {
        // The constant cannot wrap: a comparison with the end of its type would have been folded.
        let step = if order.strict { -1 } else { 1 };
        if self.as_const(order.large).is_some() {
            order.large = self.binary_const(Opcode::Iadd, order.large, step);
        } else {
            self.as_const(order.small)?;
            order.small = self.binary_const(Opcode::Isub, order.small, step);
        }
        order.strict = !order.strict;
        Some(order)
    }

    /// The conditions that together make up `condition`.
    pub fn conjuncts(&mut self, condition: Expr) -> Vec<Expr> {
        let (mut stack, mut parts) = (vec![condition], Vec::new());
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(e) = stack.pop() {
            if !seen.insert(e) {
                continue;
            }
            let negated = self.as_negation(e).map(|inner| self.node(inner));
            match (self.node(e), negated) {
                (Node::Const(1), _) => {}
                (Node::Binary(Opcode::Band, a, b), _) if self.are_conditions([a, b]) => {
                    stack.extend([b, a]);
                }
                (_, Some(Node::Binary(Opcode::Bor, a, b))) if self.are_conditions([a, b]) => {
                    stack.extend([self.not(b), self.not(a)]);
                }
                _ => parts.push(e),
            }
        }
        parts
    }

    pub fn as_negation(&self, e: Expr) -> Option<Expr> {
        let (inner, one) = self.as_binary_const(e, Opcode::Bxor)?;
        (one == 1 && self.are_conditions([inner])).then_some(inner)
    }

    pub fn are_conditions<const N: usize>(&self, exprs: [Expr; N]) -> bool {
        let is_condition = |e| self.ty(e) == types::I8 && self.is_bit(e);
        exprs.into_iter().all(is_condition)
    }

    pub fn select(&mut self, condition: Expr, a: Expr, b: Expr) -> Expr {
        let ty = self.ty(a);
        match (self.as_const(condition), self.node(a), self.node(b)) {
            _ if a == b => return a,
            (Some(0), ..) => return b,
            (Some(_), ..) => return a,
            (_, Node::Select(inner, a, _), _) if inner == condition => {
                return self.select(condition, a, b);
            }
            (_, _, Node::Select(inner, _, b)) if inner == condition => {
                return self.select(condition, a, b);
            }
            _ => {}
        }
        if let Some(opposite) = self.as_negation(condition) {
            return self.select(opposite, b, a);
        }
        // A variable and its narrow copy in memory must make the same choices in the same form.
        if let Some((wide_a, wide_b)) = self.as_reduced(a, b, condition) {
            let wide = self.select(condition, wide_a, wide_b);
            return self.resize(wide, ty, Sign::Unsigned);
        }
        if let Some(e) = self.simplify_clamp(condition, a, b) {
            return e;
        }
        if ty.is_int() {
            let opposite = self.not(condition);
            for (condition, a, b) in [(condition, a, b), (opposite, b, a)] {
                let logic = self.select_as_logic(condition, a, b);
                if let Some(e) = logic.or_else(|| self.select_as_arithmetic(condition, a, b)) {
                    return e;
                }
            }
        }
        self.intern(Node::Select(condition, a, b), ty)
    }

    pub(super) fn negated_comparison(&mut self, e: Expr) -> Option<Expr> {
        match self.node(e) {
            Node::Compare(IntCC::Equal, ..) => None,
            Node::Compare(cc, a, b) => Some(self.compare(cc.complement(), a, b)),
            _ => None,
        }
    }

    pub(super) fn simplify_extremum(&mut self, opcode: Opcode, a: Expr, b: Expr) -> Option<Expr> {
        use Opcode::*;
        let is_min = matches!(opcode, Smin | Umin);
        let sign = Sign::of(opcode);
        for (small, large) in [(a, b), (b, a)] {
            if a == b || self.bounds(small, sign).hi <= self.bounds(large, sign).lo {
                return Some(if is_min { small } else { large });
            }
        }
        if opcode == Smax
            && self.as_const(b) == Some(0)
            && let Some((x, y)) = self.as_difference(a)
            && [x, y].iter().all(|&e| self.bounds(e, sign).lo >= 0)
        {
            return Some(self.binary(UsubSat, x, y));
        }
        // A running extremum of narrow values is kept narrow, so that it reads as a reduction.
        for (running, other) in [(a, b), (b, a)] {
            if let Some((narrow, extension)) = self.as_extension(running)
                && self.inputs(narrow).carried != 0
                && self.fits(other, self.bits(narrow), extension)
            {
                let opcode = if extension == Sign::Unsigned {
                    if is_min { Umin } else { Umax }
                } else {
                    opcode
                };
                let other = self.resize(other, self.ty(narrow), extension);
                let extremum = self.binary(opcode, narrow, other);
                return Some(self.resize(extremum, self.ty(a), extension));
            }
        }
        None
    }

    /// The operands that `condition` orders, if `a` and `b` are their low bits.
    fn as_reduced(&mut self, a: Expr, b: Expr, condition: Expr) -> Option<(Expr, Expr)> {
        let (Order { small, large, .. }, ty) = (self.as_order(condition)?, self.ty(a));
        if !ty.is_int() || ty.bits() >= self.bits(small) {
            return None;
        }
        let low = [small, large].map(|e| self.resize(e, ty, Sign::Unsigned));
        [([a, b], (small, large)), ([b, a], (large, small))]
            .into_iter()
            .find_map(|(arms, wide)| (arms == low).then_some(wide))
    }

    fn is_bit(&self, e: Expr) -> bool {
        self.bounds(e, Sign::Unsigned).within(Range::new(0, 1))
    }

    fn equality(&mut self, a: Expr, b: Expr) -> Expr {
        let (a, b) = self.ordered(a, b);
        let apart = Sign::BOTH.into_iter().any(|sign| {
            let (x, y) = (self.bounds(a, sign), self.bounds(b, sign));
            x.hi < y.lo || y.hi < x.lo
        });
        match self.as_const(b) {
            _ if a == b || apart => self.boolean(a == b),
            Some(0) if let Some(member) = self.as_set_test(a) => self.not(member),
            Some(bit @ (0 | 1)) if self.is_bit(a) => {
                let set = self.bit_as_condition(a, 4);
                if bit == 1 { set } else { self.not(set) }
            }
            _ => self.intern(Node::Compare(IntCC::Equal, a, b), types::I8),
        }
    }

    /// LLVM tests `x == 9 || x == 10 || x == 32` by shifting a bit against a constant. Vectors
    /// cannot shift each lane by its own amount, so this gives the condition that `e` is not zero
    /// as tests of ranges.
    fn as_set_test(&mut self, e: Expr) -> Option<Expr> {
        let (shifted, other) = self.as_binary_const(e, Opcode::Band)?;
        let Node::Binary(opcode, a, x) = self.node(shifted) else {
            return None;
        };
        let bits = self.bits(e);
        let mut set = match (opcode, self.as_const(a)?, other) {
            (Opcode::Ishl, 1, set) => set as u64 & super::mask(bits),
            (Opcode::Ushr, set, 1) => set,
            _ => return None,
        };
        if self.is_invariant(x) || (set & !(set << 1)).count_ones() > 8 {
            return None;
        }
        let (x, mut member) = (
            self.binary_const(Opcode::Band, x, bits - 1),
            self.boolean(false),
        );
        while set != 0 {
            let first = set.trailing_zeros();
            let count = (set >> first).trailing_ones();
            let inside = if count == 1 {
                self.compare_const(IntCC::Equal, x, first)
            } else {
                let above = self.binary_const(Opcode::Isub, x, first);
                self.compare_const(IntCC::UnsignedLessThan, above, count)
            };
            member = self.or(member, inside);
            set &= !(super::mask(count) << first);
        }
        Some(member)
    }

    /// Wasm computes its logic on `i32`. This sees through `depth` levels of that.
    fn bit_as_condition(&mut self, e: Expr, depth: u32) -> Expr {
        use Opcode::{Band, Bor, Bxor};
        match self.node(e) {
            Node::Binary(opcode @ (Band | Bor | Bxor), a, b)
                if depth > 0 && self.is_bit(a) && self.is_bit(b) =>
            {
                let [a, b] = [a, b].map(|e| self.bit_as_condition(e, depth - 1));
                self.binary(opcode, a, b)
            }
            _ => self.resize(e, types::I8, Sign::Unsigned),
        }
    }

    fn select_as_logic(&mut self, condition: Expr, a: Expr, b: Expr) -> Option<Expr> {
        let ty = self.ty(a);
        let result = match (self.as_const(a), self.as_const(b)) {
            (_, Some(0)) if self.is_bit(a) => {
                let a = self.truth(a);
                self.and(condition, a)
            }
            (Some(1), _) if self.is_bit(b) && self.as_const(b).is_none() => {
                let b = self.truth(b);
                self.or(condition, b)
            }
            _ => return None,
        };
        Some(self.resize(result, ty, Sign::Unsigned))
    }

    /// `if condition { a } else { b }`, where the condition is an order.
    fn select_as_arithmetic(&mut self, condition: Expr, a: Expr, b: Expr) -> Option<Expr> {
        let order = self.as_order(condition)?;
        if self.ty(order.small) != self.ty(a) {
            return None;
        }
        // `x - y` exceeds `x` just when it wrapped.
        if let Some((x, y)) = self.as_difference(b)
            && (order.small, order.large) == (x, b)
            && (order.sign, order.strict, self.as_const(a)) == (Sign::Unsigned, true, Some(0))
        {
            return Some(self.binary(Opcode::UsubSat, x, y));
        }
        let mut readings = [Some(order), self.other_reading(order)]
            .into_iter()
            .flatten();
        readings
            .find_map(|order| self.select_by_order((order.small, order.large), order.sign, a, b))
    }

    /// `if small < large { a } else { b }`, for the arms that agree when the two are equal.
    fn select_by_order(
        &mut self,
        (small, large): (Expr, Expr),
        sign: Sign,
        a: Expr,
        b: Expr,
    ) -> Option<Expr> {
        let min = sign.pick(Opcode::Umin, Opcode::Smin);
        let max = sign.pick(Opcode::Umax, Opcode::Smax);
        if (a, b) == (small, large) {
            return Some(self.binary(min, a, b));
        }
        if (a, b) == (large, small) {
            return Some(self.binary(max, a, b));
        }

        // These are two-sided clamps whose second side has already been found.
        let at_most = |g: &Self, x, y| g.bounds(x, sign).hi <= g.bounds(y, sign).lo;
        if a == large
            && self
                .other_operand(b, min, small)
                .is_some_and(|top| at_most(self, a, top))
        {
            return Some(self.binary(max, b, a));
        }
        if a == small
            && self
                .other_operand(b, max, large)
                .is_some_and(|low| at_most(self, low, a))
        {
            return Some(self.binary(min, b, a));
        }

        if self.is_invariant(a) && self.is_invariant(b) {
            return None;
        }
        let zero = |g: &Self, e| g.as_const(e) == Some(0);
        let unsigned = self.bounds(small, sign).union(self.bounds(large, sign)).lo >= 0;
        if a == self.sub(large, small) {
            if zero(self, b) && unsigned {
                return Some(self.binary(Opcode::UsubSat, large, small));
            }
            if b == self.sub(small, large) {
                return Some(match sign {
                    Sign::Signed if zero(self, large) => self.abs(small),
                    Sign::Signed if zero(self, small) => self.abs(large),
                    _ => self.distance(small, large, sign),
                });
            }
        }
        None
    }
}
