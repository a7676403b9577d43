//! Recognizes the position of a minimum or a maximum.
//!
//! ```text
//! if a[i] > best { best = a[i]; at = i }
//! ```
//!
//! Each lane finds the first position of its own extreme. The result is the least of those among the
//! lanes whose extreme is that of all.

use super::reduction::{Combine, Found, Reduction};
use super::{Limit, Recurrence, Test};
use crate::analysis::expr::{Expr, Graph, Node, Sign, int, mask};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

/// The most updates in one iteration.
const MAX_UPDATES: usize = 16;

/// Which of two terms is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rank {
    /// How integers are read. None for floats.
    pub sign: Option<Sign>,
    pub is_max: bool,
}

impl Rank {
    pub fn combine(self) -> Combine {
        match (self.sign, self.is_max) {
            (Some(sign), true) => Combine::Int(sign.pick(Opcode::Umax, Opcode::Smax)),
            (Some(sign), false) => Combine::Int(sign.pick(Opcode::Umin, Opcode::Smin)),
            (None, true) => Combine::FloatMax,
            (None, false) => Combine::FloatMin,
        }
    }

    /// The condition that `term` is better than `best`.
    fn beats(self, g: &mut Graph, term: Expr, best: Expr) -> Expr {
        let (small, large) = if self.is_max {
            (best, term)
        } else {
            (term, best)
        };
        match self.sign {
            Some(sign) => g.compare(
                sign.pick(IntCC::UnsignedLessThan, IntCC::SignedLessThan),
                small,
                large,
            ),
            None => g.float_compare(FloatCC::LessThan, small, large),
        }
    }
}

/// The reduction that `variable` is, if it follows the extreme that one of `all` keeps, and its limit.
/// Each term is an `iconcat` of a value and its distance from the first position.
pub(super) fn find(
    g: &mut Graph,
    variable: &Recurrence,
    all: &[Recurrence],
) -> Option<(Found, Test)> {
    let (mut e, mut updates) = (variable.next, Vec::new());
    while e != variable.current {
        let Node::Select(condition, a, b) = g.node(e) else {
            return None;
        };
        let (condition, position, rest) = match g.is_regular(a) {
            true => (condition, a, b),
            false => (g.not(condition), b, a),
        };
        (g.ty(e).is_int() && updates.len() < MAX_UPDATES).then_some(())?;
        updates.push((condition, g.as_strided(position)?));
        e = rest;
    }
    updates.reverse();
    let &(first, (origin, step)) = updates.first()?;
    let (small, large, sign) = match g.node(first) {
        Node::FloatCompare(_, small, large) => (small, large, None),
        _ => g
            .as_order(first)
            .map(|own| (own.small, own.large, Some(own.sign)))?,
    };
    let extreme = all
        .iter()
        .find(|own| [small, large].contains(&own.current))?;
    let rank = Rank {
        sign,
        is_max: extreme.current == small,
    };

    let (mut best, mut terms, mut previous) = (extreme.current, Vec::new(), -1);
    let ty = int(g.bits(best).max(32));
    (1..1 << 16).contains(&step.unsigned_abs()).then_some(())?;
    for (condition, (start, own_step)) in updates {
        let term = *g.operands(condition).iter().find(|&&own| own != best)?;
        let distance = g.sub(start, origin);
        let distance = g.as_signed(distance)?.checked_mul(step.signum())?;
        let is_later = own_step == step && (previous + 1..step.abs()).contains(&distance);
        let is_plain = g.ty(term) == g.ty(best) && g.inputs(term).carried == 0;
        (is_later && is_plain && condition == rank.beats(g, term, best)).then_some(())?;
        let [start, step] = [distance, step.abs()].map(|own| g.constant(ty, own));
        let position = g.affine(start, step);
        terms.push(g.binary(Opcode::Iconcat, term, position));
        (best, previous) = (g.select(condition, term, best), distance);
    }
    (best == extreme.next).then_some(())?;

    // The greatest distance stands for no update at all.
    let total = g.leaf(g.node(variable.result), ty);
    let is_none = g.compare_const(IntCC::Equal, total, mask(ty.bits()));
    let travel = g.resize(total, g.ty(origin), Sign::Unsigned);
    let travel = g.binary_const(Opcode::Imul, travel, step.signum());
    let position = g.add(origin, travel);
    let limit = Limit {
        room: g.constant(int(32), i32::MAX),
        step: step.unsigned_abs(),
        extra: 0,
    };
    let found = Found {
        reduction: Reduction {
            combine: Combine::Position(rank, extreme.init),
            terms,
        },
        total,
        last: g.select(is_none, variable.init, position),
        tests: Vec::new(),
        bails: Vec::new(),
    };
    Some((found, Test::Limit(limit)))
}
