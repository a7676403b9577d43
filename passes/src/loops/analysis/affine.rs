//! Reads counter arithmetic as affine, under conditions that rule out wrapping.

use crate::analysis::expr::{Expr, Graph, Node, Range, Sign, mask};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};
use rustc_hash::FxHashMap;

/// No count exceeds this, so that a count times a stride cannot overflow.
pub(crate) const MAX_ITERATIONS: u64 = 1 << 40;

/// A run-time test before the loop: a condition, or a limit on the trip count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    /// This condition must hold.
    Holds(Expr),
    Limit(Limit),
}

/// The fast copy may run `room / step + extra` iterations at most, where `room` is unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Limit {
    pub room: Expr,
    pub step: u64,
    pub extra: u64,
}

impl Limit {
    /// The limit as an `i64`, which is never much above [`MAX_ITERATIONS`].
    pub fn iterations(self, g: &mut Graph) -> Expr {
        let steps = g.binary_const(Opcode::Udiv, self.room, self.step);
        let steps = g.resize(steps, types::I64, Sign::Unsigned);
        let steps = g.binary_const(Opcode::Umin, steps, MAX_ITERATIONS);
        g.binary_const(Opcode::Iadd, steps, self.extra)
    }

    /// The condition that the limit allows `iterations`. It is one comparison, since even a short
    /// loop pays for it.
    pub fn allows(self, g: &mut Graph, iterations: u64) -> Expr {
        let needed = u128::from(iterations.saturating_sub(self.extra)) * u128::from(self.step);
        if needed >> g.bits(self.room) != 0 {
            return g.boolean(false);
        }
        self.unrolled_room_reaches(g, needed).unwrap_or_else(|| {
            g.compare_const(IntCC::UnsignedGreaterThanOrEqual, self.room, needed as u64)
        })
    }

    /// An unrolled loop's room is `(n & -copies) - copies`, and LLVM may clear the sign too. This
    /// compares `n` itself, with a bound from which on the room is at least `needed`.
    fn unrolled_room_reaches(self, g: &mut Graph, needed: u128) -> Option<Expr> {
        let all = mask(g.bits(self.room));
        let rounded = match (g.node(self.room), &g.operands(self.room)[..]) {
            (Node::Sum(_), &[rounded]) => rounded,
            _ => return None,
        };
        let less = g.sub(rounded, self.room);
        let less = g.as_const(less)?;
        let (count, kept) = g.as_binary_const(rounded, Opcode::Band)?;
        let kept = kept.cast_unsigned() & all;
        let copies = kept & kept.wrapping_neg();
        let cc = match kept | copies.checked_sub(1)? {
            ones if ones == all => IntCC::UnsignedGreaterThanOrEqual,
            // Under such a mask LLVM writes `n - 1` as `n + MAX`, which is negative.
            ones if ones == all >> 1 && !matches!(g.node(count), Node::Sum(_)) => {
                IntCC::SignedGreaterThanOrEqual
            }
            _ => return None,
        };
        let bound = (needed + u128::from(less)).next_multiple_of(copies.into());
        (bound <= u128::from(all >> 1)).then(|| g.compare_const(cc, count, bound as u64))
    }
}

/// Collects the tests under which expressions are affine.
#[derive(Default)]
pub(super) struct Linearizer {
    pub tests: Vec<Test>,
    /// See [`Count::likely_most`](super::Count::likely_most). None until something bounds the
    /// iterations.
    pub likely_most: Option<u64>,
    /// The leaf for the number of iterations that ran before the fast copy was entered, if any can
    /// have.
    pub done: Option<Expr>,
    known: FxHashMap<Expr, Option<Expr>>,
}

impl Linearizer {
    /// An invariant or affine expression that equals `e` in every iteration that the tests allow.
    pub fn linearize(&mut self, g: &mut Graph, e: Expr) -> Option<Expr> {
        if g.is_regular(e) {
            return Some(e);
        }
        if g.inputs(e).stream || g.inputs(e).carried != 0 {
            return None;
        }
        if let Some(&known) = self.known.get(&e) {
            return known;
        }
        let operands = g.operands(e).into_iter().map(|e| self.linearize(g, e));
        let linear = operands.collect::<Option<Vec<_>>>().and_then(|operands| {
            let rebuilt = g.with_operands(e, &operands);
            self.assume_regular(g, rebuilt)
        });
        self.known.insert(e, linear);
        linear
    }

    fn assume_regular(&mut self, g: &mut Graph, e: Expr) -> Option<Expr> {
        use Opcode::{Smax, Smin, Umax, Umin};
        if let Some((narrow, sign)) = g.as_extension(e)
            && !g.is_invariant(e)
        {
            let (start, step) = g.as_strided(narrow)?;
            self.forbid_wrap(g, start, step, sign);
            let (start, step) = (g.resize(start, g.ty(e), sign), g.constant(g.ty(e), step));
            return Some(g.affine(start, step));
        }
        match g.node(e) {
            _ if g.is_regular(e) => Some(e),
            // LLVM writes `|` for `+` where it knows the bits to be clear.
            Node::Binary(Opcode::Bor, counter, bits) => {
                let ((start, step), set) = (g.as_affine(counter)?, g.as_const(bits)?);
                (g.trailing_zeros(step) > set.ilog2()).then(|| {
                    let common = g.binary(Opcode::Band, start, bits);
                    self.tests
                        .push(Test::Holds(g.compare_const(IntCC::Equal, common, 0)));
                    g.add(counter, bits)
                })
            }
            // It writes `^` for `-` where it knows the bits to be set.
            Node::Binary(Opcode::Bxor, counter, bits) => {
                let ((start, step), set) = (g.as_affine(counter)?, g.as_const(bits)?);
                let run = set >> set.trailing_zeros();
                if run & run.wrapping_add(1) != 0
                    || run < 0xffff
                    || g.trailing_zeros(step) < set.trailing_zeros()
                {
                    return None;
                }
                let outside = g.binary_const(Opcode::Band, start, !set);
                self.tests
                    .push(Test::Holds(g.compare_const(IntCC::Equal, outside, 0)));
                let inside = g.compare(IntCC::UnsignedLessThanOrEqual, counter, bits);
                self.bound(g, inside, 0).map(|()| g.sub(bits, counter))
            }
            // An index that is clamped or wrapped at a border is affine away from it.
            Node::Compare(..) => {
                let holds = is_usually_true(g, e);
                let usual = if holds { e } else { g.not(e) };
                self.bound(g, usual, 0).map(|()| g.boolean(holds))
            }
            Node::Binary(opcode @ (Smin | Umin | Smax | Umax), counter, border) => {
                let cc = match opcode {
                    Smin => IntCC::SignedLessThanOrEqual,
                    Umin => IntCC::UnsignedLessThanOrEqual,
                    Smax => IntCC::SignedGreaterThanOrEqual,
                    _ => IntCC::UnsignedGreaterThanOrEqual,
                };
                let inside = g.compare(cc, counter, border);
                self.bound(g, inside, 0).map(|()| counter)
            }
            _ => None,
        }
    }

    /// Limits the iterations to those in which `start + step * iteration` has not wrapped.
    pub fn forbid_wrap(&mut self, g: &mut Graph, start: Expr, step: i64, sign: Sign) {
        let all = Range::of_type(g.bits(start), sign);
        let room = if step > 0 {
            let top = g.constant(g.ty(start), all.hi);
            g.sub(top, start)
        } else {
            let bottom = g.constant(g.ty(start), all.lo);
            g.sub(start, bottom)
        };
        self.tests.push(Test::Limit(Limit {
            room,
            step: step.unsigned_abs(),
            extra: 1,
        }));
    }
}

/// Guesses whether a comparison of a counter holds in most iterations. A small constant is taken
/// for the counter's lower border, and anything else for its upper one.
fn is_usually_true(g: &Graph, comparison: Expr) -> bool {
    let Some(order) = g.as_order(comparison) else {
        return false;
    };
    let counter_is_small = !g.is_invariant(order.small);
    let border = if counter_is_small {
        order.large
    } else {
        order.small
    };
    let counter_is_above = g
        .as_signed(border)
        .is_some_and(|border| (-4..=4).contains(&border));
    counter_is_small != counter_is_above
}
