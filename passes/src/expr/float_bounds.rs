//! What clamps tell about a float.

use super::{Expr, Graph, Node};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Opcode, types};

/// A clamp has two sides, and perhaps a test for NaN.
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

impl Graph {
    pub fn float_bounds(&self, e: Expr) -> FloatBounds {
        self.float_bounds_within(e, DEPTH)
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
