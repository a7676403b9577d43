//! Clamps of floats: their canonical form, and the bounds that they give.

use super::{Expr, Graph, Node, Range, Sign};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Opcode, types};

/// How deep selections are followed. A clamp has two sides, and perhaps a test for NaN.
const DEPTH: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct FloatBounds {
    pub lo: f64,
    pub hi: f64,
    pub may_be_nan: bool,
}

impl FloatBounds {
    const ANY: Self = Self {
        lo: f64::NEG_INFINITY,
        hi: f64::INFINITY,
        may_be_nan: true,
    };

    /// Whether the value is a number from `lo` to `hi`.
    pub fn within(self, lo: f64, hi: f64) -> bool {
        !self.may_be_nan && lo <= self.lo && self.hi <= hi
    }
}

struct Side {
    limit: f64,
    is_floor: bool,
}

impl Graph {
    pub fn float_bounds(&self, e: Expr) -> FloatBounds {
        self.float_bounds_within(e, DEPTH)
    }

    /// A simpler form of a selection that compares a float with a constant.
    pub(super) fn simplify_clamp(&mut self, condition: Expr, a: Expr, b: Expr) -> Option<Expr> {
        let Node::FloatCompare(FloatCC::LessThan | FloatCC::LessThanOrEqual, small, large) =
            self.node(condition)
        else {
            return None;
        };
        let (limit, x) = if self.as_const(small).is_some() {
            (small, large)
        } else {
            (large, small)
        };
        let value = self.float_bounds(limit);
        if self.as_const(limit).is_none() || value.may_be_nan {
            return None;
        }
        if !self.ty(a).is_int() {
            // The second side of a clamp may as well test the result of the first.
            let inner = self.is_clamp_of(b, x).filter(|_| a == limit)?;
            let tested = if limit == small {
                (inner.is_floor && inner.limit < value.lo).then_some([limit, b])
            } else {
                (!inner.is_floor && inner.limit > value.lo).then_some([b, limit])
            };
            let condition = self.with_operands(condition, &tested?);
            return Some(self.select(condition, a, b));
        }

        // A saturating cast clamps the integer. Vectors are better at clamping the float.
        let (constant, converted) = if self.as_const(a).is_some() {
            (a, b)
        } else {
            (b, a)
        };
        let Node::Unary(opcode @ (Opcode::FcvtToSintSat | Opcode::FcvtToUintSat), y) =
            self.node(converted)
        else {
            return None;
        };
        let integer = self.bounds(constant, Sign::of(opcode));
        if self.ty(y) != self.ty(x) || integer != Range::new(value.lo as i128, value.lo as i128) {
            return None;
        }
        // Where the two are equal, both arms convert to one integer.
        let condition = if y == x {
            self.float_compare(FloatCC::LessThan, small, large)
        } else {
            condition
        };
        let (a, b) = if constant == a {
            (limit, y)
        } else {
            (y, limit)
        };
        let clamped = self.select(condition, a, b);
        Some(self.unary(opcode, clamped, self.ty(converted)))
    }

    /// The one side at which `e` clamps `x` to a constant, if it does.
    fn is_clamp_of(&self, e: Expr, x: Expr) -> Option<Side> {
        let Node::Select(condition, a, b) = self.node(e) else {
            return None;
        };
        let Node::FloatCompare(FloatCC::LessThan | FloatCC::LessThanOrEqual, small, large) =
            self.node(condition)
        else {
            return None;
        };
        let limit = [(a, b), (b, a)].into_iter().find(|arms| arms.0 == x)?.1;
        let (bounds, is_floor) = (self.float_bounds(limit), (a, b) == (large, small));
        let is_extremum = is_floor || (a, b) == (small, large);
        (is_extremum && self.as_const(limit).is_some() && !bounds.may_be_nan).then_some(Side {
            limit: bounds.lo,
            is_floor,
        })
    }

    fn float_bounds_within(&self, e: Expr, depth: u32) -> FloatBounds {
        let of = |e| self.float_bounds_within(e, depth - 1);
        match self.node(e) {
            Node::Const(bits) => {
                let value = match self.ty(e) {
                    types::F32 => f32::from_bits(bits as u32).into(),
                    _ => f64::from_bits(bits),
                };
                let exact = FloatBounds {
                    lo: value,
                    hi: value,
                    may_be_nan: false,
                };
                if value.is_nan() {
                    FloatBounds::ANY
                } else {
                    exact
                }
            }
            _ if depth == 0 => FloatBounds::ANY,
            Node::Binary(opcode @ (Opcode::Fmin | Opcode::Fmax), a, b) => {
                let pick = if opcode == Opcode::Fmin {
                    f64::min
                } else {
                    f64::max
                };
                merge(of(a), of(b), pick, pick)
            }
            Node::Select(condition, a, b) => {
                let (mut yes, mut no) = (of(a), of(b));
                if let Node::FloatCompare(FloatCC::LessThan | FloatCC::LessThanOrEqual, x, y) =
                    self.node(condition)
                {
                    let (small, large) = (of(x), of(y));
                    if a == x {
                        (yes.hi, yes.may_be_nan) = (yes.hi.min(large.hi), false);
                    } else if a == y {
                        (yes.lo, yes.may_be_nan) = (yes.lo.max(small.lo), false);
                    }
                    if b == x && !large.may_be_nan {
                        no.lo = no.lo.max(large.lo);
                    } else if b == y && !small.may_be_nan {
                        no.hi = no.hi.min(small.hi);
                    }
                }
                merge(yes, no, f64::min, f64::max)
            }
            _ => FloatBounds::ANY,
        }
    }
}

fn merge(
    a: FloatBounds,
    b: FloatBounds,
    lo: fn(f64, f64) -> f64,
    hi: fn(f64, f64) -> f64,
) -> FloatBounds {
    FloatBounds {
        lo: lo(a.lo, b.lo),
        hi: hi(a.hi, b.hi),
        may_be_nan: a.may_be_nan || b.may_be_nan,
    }
}
