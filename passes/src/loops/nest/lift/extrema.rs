//! Reads selections between integers as minima and maxima.
//!
//! Most become unknowns. But one that compares a length with the start of a row or a chunk, as
//! Rust's slices do, has one outcome unless the last chunk is partial. That outcome is guessed, and
//! left to the test before the nest.

use super::Lifter;
use super::conditions::{is_tame, peel};
use super::integers::{Integer, is_less};
use crate::analysis::sets::{Monomial, Poly, Var};
use crate::ir::insts::operands;
use crate::loops::nest::logic::{Definition, depth_of};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Opcode, Value};

const MAX_LANES: i64 = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extremum {
    Min,
    Max,
}

impl Extremum {
    /// The constraint that `winner` is the extremum of the two.
    fn beats(self, winner: &Poly, rival: &Poly) -> Poly {
        match self {
            Self::Min => rival - winner,
            Self::Max => winner - rival,
        }
    }
}

/// The other operands of an extremum. In `min(min(a, b), c)` it does not matter which of `a` and `b`
/// is less if `c` is the least, so the guess at the inner one is taken back.
#[derive(Clone)]
pub(super) struct Rivals {
    kind: Extremum,
    winner: Poly,
    polys: Vec<Poly>,
    /// Where the conditions that they are beaten start, among those of the extremum.
    position: usize,
}

impl Lifter<'_> {
    /// `if x < y { x + d } else { y + d }` and its like, or a choice that the signs decide.
    pub(super) fn selection(
        &mut self,
        block: Block,
        args: &[Value],
        reach: u32,
    ) -> Option<Integer> {
        let (cc, [mut x, mut y]) = self.comparison(block, args[0], reach)?;
        let mut a = self.integer_at(block, args[1], reach)?;
        let mut b = self.integer_at(block, args[2], reach)?;
        match cc {
            IntCC::Equal => return self.by_equality([x, y], [a, b]),
            IntCC::NotEqual => return self.by_equality([x, y], [b, a]),
            _ => {}
        }
        if !is_less(cc) {
            std::mem::swap(&mut x, &mut y);
        }
        // The choice falls on `a` where `margin` is positive. Where it is 0 or 1, `a` may equal `b`.
        let margin = &y.poly - &x.poly + i64::from(cc.without_equal() != cc);
        let is_tie = |gap: Poly| matches!(margin.distance_from(&gap), Some(0 | 1));
        let kind = if is_tie(&b.poly - &a.poly) {
            Extremum::Min
        } else if is_tie(&a.poly - &b.poly) {
            Extremum::Max
        } else {
            // A saturating subtraction compares its difference with its first operand.
            let mut sides = [(&margin - 1, a), (-&margin, b)].into_iter();
            let (_, chosen) = sides.find(|side| self.is_natural(&side.0))?;
            return Some(Integer::new(chosen.poly.clone(), &[&chosen, &x, &y]));
        };
        let is_plain = x.poly != y.poly
            && [&a.poly, &b.poly].contains(&&x.poly)
            && [&a.poly, &b.poly].contains(&&y.poly);
        if is_plain && self.compares_its_arms(args) {
            return self.extremum([x, y], kind);
        }
        (a, b.rivals) = (Integer::new(a.poly.clone(), &[&a, &x, &y]), None);
        self.extremum([a, b], kind)
    }

    /// `if x == y { equal } else { other }`.
    fn by_equality(
        &mut self,
        [x, y]: [Integer; 2],
        [equal, other]: [Integer; 2],
    ) -> Option<Integer> {
        let gap = &x.poly - &y.poly;
        let mut result = Integer::new(other.poly.clone(), &[&x, &y, &equal, &other]);
        // A vector loop that must leave some iterations takes a remainder of 0 to be a whole vector.
        let lanes = equal.poly.as_constant().filter(|&lanes| {
            (2..=MAX_LANES).contains(&lanes)
                && gap == other.poly
                && is_tame(self.logic, &gap)
                && self.logic.implies(&[], &gap)
                && self.logic.implies(&[], &(-&gap + (lanes - 1)))
        });
        if let Some(lanes) = lanes {
            result.poly = gap.plus(&self.logic.floor(&(&gap - 1), lanes)?, -lanes);
        } else if gap.is_zero() {
            result.poly = equal.poly;
        } else if gap.degree() > 0 {
            let mut apart = [&gap - 1, gap.complement()].into_iter();
            result
                .conditions
                .push(apart.find(|own| self.is_ample(own))?);
        }
        Some(result)
    }

    /// Whether a selection with these `args` chooses between the very values that it compares.
    fn compares_its_arms(&self, args: &[Value]) -> bool {
        let arms = [args[1], args[2]].map(|arm| self.func.dfg.resolve_aliases(arm));
        let compared = operands(self.func, peel(self.func, args[0]).0, Opcode::Icmp);
        compared.is_some_and(|[x, y]| arms == [x, y] || arms == [y, x])
    }

    /// Whether `poly` only adds up products of counters and parameters, none of which is negative.
    fn is_natural(&self, poly: &Poly) -> bool {
        poly.terms()
            .iter()
            .all(|&(monomial, factor): &(Monomial, i64)| {
                factor > 0
                    && monomial
                        .vars()
                        .all(|var| depth_of(var).is_some() || self.logic.is_param(var))
            })
    }

    /// The extremum of two exact integers.
    pub(super) fn extremum(&mut self, [a, b]: [Integer; 2], kind: Extremum) -> Option<Integer> {
        // Their order is that of integers, so their difference must not wrap.
        let is_modest = |x: &Poly| x.largest_factor().max(x.constant().unsigned_abs()) < 1 << 40;
        (is_modest(&a.poly) && is_modest(&b.poly)).then_some(())?;
        let gap = &a.poly - &b.poly;
        let chunk = [&a, &b].into_iter().find_map(|own| chunk_of(&own.poly));
        let chunk = chunk.filter(|_| kind == Extremum::Min);
        let new = chunk.filter(|own| !self.logic.chunks.contains(own));
        self.logic.chunks.extend(new);
        let is_last_chunk =
            chunk.is_some() && [&a, &b].iter().any(|own| self.logic.is_fixed(&own.poly));
        if gap.as_constant().is_some() || !self.logic.is_affine(&gap) || is_last_chunk {
            return Some(self.guess([a, b], kind));
        }
        // What moves both alike stays outside, so that the unknown does not move.
        let shared = a.poly.filter(|monomial, _| {
            self.logic.is_fixed(&gap) && monomial.vars().any(|var| self.logic.moves(var))
        });
        let mut pair = [&a, &b].map(|own| &own.poly - &shared);
        pair.iter()
            .all(|own| is_tame(self.logic, own))
            .then_some(())?;
        pair.sort();
        let [low, high] = pair;
        let poly = self.logic.define(match kind {
            Extremum::Min => Definition::Min(low, high),
            Extremum::Max => Definition::Max(low, high),
        })?;
        Some(Integer::new(poly + &shared, &[&a, &b]))
    }

    /// Whether `poly` says that the rest of a slice is long enough for a row or a chunk.
    pub(super) fn is_ample(&self, poly: &Poly) -> bool {
        let length = poly.filter(|monomial, factor| factor > 0 && monomial.degree() > 0);
        let is_length = matches!(length.terms(), [(_, 1)])
            && length.degree() == 1
            && self.logic.is_fixed(&length);
        let is_chunk = chunk_of(poly).is_some_and(|own| self.logic.chunks.contains(&own));
        is_length && (is_chunk || !self.logic.is_affine(poly))
    }

    /// Takes the extremum to be the operand that does not move, as the length of a whole row does not.
    /// Otherwise the first iteration shows which it usually is.
    fn guess(&self, [a, b]: [Integer; 2], kind: Extremum) -> Integer {
        let a_wins = match [&a, &b].map(|own| self.logic.is_fixed(&own.poly)) {
            [true, false] => true,
            [false, true] => false,
            _ => self.logic.sample(&kind.beats(&a.poly, &b.poly), &[0.01; 6]) >= 0.0,
        };
        let winner = if a_wins {
            a.poly.clone()
        } else {
            b.poly.clone()
        };
        let mut polys = Vec::new();
        let operands = [a, b].map(|mut own| {
            if let Some(inner) = own
                .rivals
                .take()
                .filter(|inner| inner.kind == kind && inner.winner == own.poly)
            {
                own.conditions
                    .drain(inner.position..inner.position + inner.polys.len());
                polys.extend(inner.polys);
            }
            polys.extend((own.poly != winner).then(|| own.poly.clone()));
            own
        });
        let mut result = Integer::new(winner, &[&operands[0], &operands[1]]);
        result.conditions.retain(|poly| !self.is_natural(poly));
        self.logic
            .budget
            .charge(result.conditions.len() * (10 + polys.len()));
        let position = result.conditions.len();
        result
            .conditions
            .extend(polys.iter().map(|rival| kind.beats(&result.poly, rival)));
        Integer {
            rivals: Some(Rivals {
                kind,
                winner: result.poly.clone(),
                polys,
                position,
            }),
            ..result
        }
    }
}

/// The counter with which `length` shrinks, and by how much, if that is by several elements.
fn chunk_of(length: &Poly) -> Option<(Var, i64)> {
    length.terms().iter().find_map(|&(monomial, factor)| {
        let var = monomial.as_var().filter(|&var| depth_of(var).is_some())?;
        (factor < -1).then_some((var, factor))
    })
}
