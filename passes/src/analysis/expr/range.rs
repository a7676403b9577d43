//! Intervals that contain the values of integer expressions.

use super::{Graph, Node, sign_extend};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type};

/// How an integer's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sign {
    Unsigned,
    Signed,
}

impl Sign {
    pub const BOTH: [Self; 2] = [Self::Unsigned, Self::Signed];

    /// The reading by which `opcode` orders, shifts, divides or converts integers.
    pub fn of(opcode: Opcode) -> Self {
        use Opcode::*;
        match opcode {
            Smin | Smax | Sshr | Sdiv | Srem | FcvtToSintSat => Self::Signed,
            _ => Self::Unsigned,
        }
    }

    /// The reading by which `cc` orders its operands.
    pub fn of_order(cc: IntCC) -> Self {
        match cc.unsigned() == cc {
            true => Self::Unsigned,
            false => Self::Signed,
        }
    }

    pub fn pick<T>(self, unsigned: T, signed: T) -> T {
        match self {
            Self::Unsigned => unsigned,
            Self::Signed => signed,
        }
    }
}

/// The integers from `lo` to `hi`. An expression's bits are the low bits of one of them.
///
/// That reading makes wrapping arithmetic exact on ranges, whatever the sign. [`view`](Self::view)
/// gives the range of the bits as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub lo: i128,
    pub hi: i128,
}

impl Range {
    pub const fn new(lo: i128, hi: i128) -> Self {
        Self { lo, hi }
    }

    pub fn of_type(bits: u32, sign: Sign) -> Self {
        let lo = sign.pick(0, -(1 << (bits - 1)));
        Self::new(lo, lo + (1 << bits) - 1)
    }

    /// The values that the low `bits` take, read with `sign`.
    pub fn view(self, bits: u32, sign: Sign) -> Self {
        let all = Self::of_type(bits, sign);
        let turns = (self.lo - all.lo) >> bits << bits;
        let moved = Self::new(self.lo - turns, self.hi - turns);
        if moved.within(all) { moved } else { all }
    }

    pub fn within(self, other: Self) -> bool {
        other.lo <= self.lo && self.hi <= other.hi
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.lo.min(other.lo), self.hi.max(other.hi))
    }

    /// One less than the number of values.
    pub fn width(self) -> i128 {
        self.hi - self.lo
    }

    pub fn magnitude(self) -> i128 {
        self.hi.max(-self.lo)
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.lo + other.lo, self.hi + other.hi)
    }

    pub fn negated(self) -> Self {
        Self::new(-self.hi, -self.lo)
    }

    /// The range of the product. None if it outgrows every CLIF type by far.
    pub fn times(self, other: Self) -> Option<Self> {
        if self.magnitude().checked_mul(other.magnitude())? >> 100 != 0 {
            return None;
        }
        let by = |x: i128| Self::new(x * other.lo, x * other.lo).union(Self::only(x * other.hi));
        Some(by(self.lo).union(by(self.hi)))
    }

    fn only(value: i128) -> Self {
        Self::new(value, value)
    }

    /// The same bits, described by numbers near zero.
    pub(super) fn reduced(self, bits: u32) -> Self {
        if self.width() >> bits != 0 {
            return Self::of_type(bits, Sign::Signed);
        }
        let turns = (self.lo + (1 << (bits - 1))) >> bits << bits;
        Self::new(self.lo - turns, self.hi - turns)
    }

    /// The smallest range of the form `0..2^n` or `-2^n..2^n` around this one.
    fn bit_hull(self) -> Self {
        let top = (self.hi.max(!self.lo) as u128 + 1).next_power_of_two() as i128;
        Self::new(if self.lo < 0 { -top } else { 0 }, top - 1)
    }
}

impl Graph {
    pub(super) fn range_of(&self, node: Node, ty: Type) -> Range {
        let bits = ty.bits();
        let range = ty.is_int().then(|| self.known_range(node, bits)).flatten();
        range.map_or(Range::of_type(bits, Sign::Signed), |r| r.reduced(bits))
    }

    fn known_range(&self, node: Node, bits: u32) -> Option<Range> {
        let exactly = |value| Range::only(sign_extend(value, bits).into());
        Some(match node {
            Node::Const(value) => exactly(value),
            Node::Sum(id) => {
                let sum = &self.sums[id];
                let mut terms = sum.terms.iter();
                terms.try_fold(exactly(sum.constant), |total, &(atom, factor)| {
                    Some(total.plus(self.range(atom).times(exactly(factor))?))
                })?
            }
            Node::Compare(..) | Node::FloatCompare(..) => Range::new(0, 1),
            Node::Select(_, a, b) => {
                let unions = Sign::BOTH.map(|s| self.bounds(a, s).union(self.bounds(b, s)));
                unions.into_iter().min_by_key(|union| union.width())?
            }
            Node::Unary(opcode, a) => match opcode {
                Opcode::Uextend => self.bounds(a, Sign::Unsigned),
                Opcode::Sextend => self.bounds(a, Sign::Signed),
                Opcode::Ireduce => self.range(a),
                Opcode::Iabs => Range::new(0, self.bounds(a, Sign::Signed).magnitude()),
                Opcode::FcvtToSintSat | Opcode::FcvtToUintSat => {
                    let all = Range::of_type(bits, Sign::of(opcode));
                    let floats = self.float_bounds(a);
                    let convert = |x: f64| Range::only((x as i128).clamp(all.lo, all.hi));
                    // A NaN converts to zero.
                    convert(floats.lo)
                        .union(convert(floats.hi))
                        .union(Range::only(0))
                }
                Opcode::Popcnt | Opcode::Clz | Opcode::Ctz => Range::new(0, bits.into()),
                _ => return None,
            },
            Node::Binary(opcode, a, b) => return self.binary_range(opcode, a, b),
            _ => return None,
        })
    }

    fn binary_range(&self, opcode: Opcode, a: super::Expr, b: super::Expr) -> Option<Range> {
        use Opcode::*;
        let sign = Sign::of(opcode);
        let (x, y) = (self.bounds(a, sign), self.bounds(b, sign));
        let signed_hull = || {
            let union = self
                .bounds(a, Sign::Signed)
                .union(self.bounds(b, Sign::Signed));
            union.bit_hull()
        };
        let (amount, amounts) = (
            self.bounds(b, Sign::Unsigned),
            Range::new(0, (self.bits(a) - 1).into()),
        );
        let amount = if amount.within(amounts) {
            amount
        } else {
            amounts
        };
        Some(match opcode {
            Iadd => self.range(a).plus(self.range(b)),
            Isub => match (self.node(a), self.node(b)) {
                // A distance is not negative.
                (Node::Binary(max @ (Smax | Umax), p, q), Node::Binary(min, r, s))
                    if (p, q) == (r, s) && matches!((max, min), (Smax, Smin) | (Umax, Umin)) =>
                {
                    let sign = Sign::of(max);
                    Range::new(0, self.bounds(a, sign).hi - self.bounds(b, sign).lo)
                }
                _ => self.range(a).plus(self.range(b).negated()),
            },
            Imul if a == b => Range::new(0, self.range(a).times(self.range(a))?.hi),
            Imul => self.range(a).times(self.range(b))?,
            Ishl => self
                .range(a)
                .times(Range::new(1 << amount.lo, 1 << amount.hi))?,
            Ushr | Sshr => {
                let by = |k: i128| Range::new(x.lo >> k, x.hi >> k);
                by(amount.lo).union(by(amount.hi))
            }
            Band => {
                let candidates = [Range::new(0, x.hi.min(y.hi)), signed_hull()];
                candidates.into_iter().min_by_key(|range| range.width())?
            }
            Bor | Bxor => {
                let candidates = [x.union(y).bit_hull(), signed_hull()];
                candidates.into_iter().min_by_key(|range| range.width())?
            }
            Smin | Umin => Range::new(x.lo.min(y.lo), x.hi.min(y.hi)),
            Smax | Umax => Range::new(x.lo.max(y.lo), x.hi.max(y.hi)),
            UsubSat => Range::new(0, (x.hi - y.lo).max(0)),
            Udiv if y.lo > 0 => Range::new(x.lo / y.hi, x.hi / y.lo),
            Udiv => Range::new(0, x.hi),
            Sdiv if y.lo > 0 => Range::new((x.lo / y.lo).min(0), (x.hi / y.lo).max(0)),
            Sdiv => Range::new(-x.magnitude(), x.magnitude()),
            Urem | Srem => {
                let most = (y.magnitude() - 1).max(0);
                Range::new(x.lo.clamp(-most, 0), x.hi.clamp(0, most))
            }
            _ => return None,
        })
    }
}
