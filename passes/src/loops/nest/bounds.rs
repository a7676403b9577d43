//! Bounds a polynomial over a part of the nest, and turns what cannot be proved into a test.

use super::logic::{Definition, Logic, MAX_SIZE, counter, depth_of, scratch};
use crate::analysis::sets::{Monomial, Poly, Var, exactly, gcd};
use crate::loops::Refusal;

/// No counter exceeds this, because no loop's count does.
pub(super) const MAX_COUNT: i64 = 1 << 31;
/// A 64-bit parameter is tested to be at most this.
pub(super) const MAX_WIDE: i64 = 1 << 56;

/// The least and the greatest value, either of which may be infinite.
pub(super) type Interval = (i128, i128);

/// Stands for any larger magnitude too, so nothing that is added to it or divides it reduces it.
const INFINITY: i128 = 1 << 120;

impl Logic {
    /// The range of `poly`, given the greatest values of the counters. With `sizes`, every
    /// parameter is taken to be a size.
    pub fn interval(&self, poly: &Poly, counters: &[i64], sizes: bool) -> Interval {
        self.budget.charge(4 * poly.terms().len());
        let of_var = |var: Var| match self.definition(var) {
            None => {
                let most = depth_of(var).and_then(|depth| counters.get(depth));
                (0, most.copied().unwrap_or(MAX_COUNT).into())
            }
            Some(&Definition::Param(_, bits)) => {
                let most = if sizes || self.is_size(var) {
                    MAX_SIZE
                } else {
                    MAX_WIDE
                };
                (0, i128::from(most).min((1 << bits) - 1))
            }
            Some(Definition::Floor(x, by)) => {
                let (x, by) = (self.interval(x, counters, sizes), i128::from(*by));
                let floor = |end: i128, outward: i128| match end == outward {
                    true => end,
                    false => end.div_euclid(by),
                };
                (floor(x.0, -INFINITY), floor(x.1, INFINITY))
            }
            Some(Definition::Min(a, b) | Definition::Max(a, b)) => {
                let [a, b] = [a, b].map(|x| self.interval(x, counters, sizes));
                (a.0.min(b.0), a.1.max(b.1))
            }
        };
        let terms = poly.terms().iter().map(|&(monomial, factor)| {
            let start = (factor.into(), factor.into());
            monomial.vars().map(of_var).fold(start, product)
        });
        terms.fold((0, 0), sum)
    }

    /// Whether the fast copy can compute `poly` in 64 bits, with room to step past it.
    pub fn fits_a_word(&self, poly: &Poly) -> bool {
        let (low, high) = self.interval(poly, &[], false);
        -low.min(-high) < 1 << 62
    }

    /// A polynomial of parameters that `poly` is not below wherever `case` holds.
    ///
    /// Strides are never negative, so the index that each one multiplies can be bounded separately.
    pub fn lowest(&self, case: &[Poly], poly: &Poly) -> Option<Poly> {
        self.budget.charge(20 + 15 * poly.terms().len());
        let (mut total, mut strides) = (Poly::default(), Vec::<(Monomial, Poly)>::new());
        for &(monomial, factor) in poly.terms() {
            let moving = monomial.part(|var| self.moves(var));
            let stride = monomial.divided_by(moving)?;
            if moving == Monomial::ONE {
                total = total.plus(&monomial.into(), factor);
            } else if moving.degree() > 1 || !stride.vars().all(|var| self.is_param(var)) {
                return None;
            } else if let Some((_, index)) = strides.iter_mut().find(|entry| entry.0 == stride) {
                *index = index.plus(&moving.into(), factor);
            } else {
                strides.push((stride, Poly::from(moving) * factor));
            }
        }
        for (stride, index) in strides {
            let lowest = self
                .lowest_index(case, &index)
                .filter(|poly| poly.degree() <= 3)?;
            total = total + &(&lowest * &stride.into());
        }
        Some(total)
    }

    pub fn highest(&self, case: &[Poly], poly: &Poly) -> Option<Poly> {
        Some(-self.lowest(case, &-poly)?)
    }

    fn lowest_index(&self, case: &[Poly], index: &Poly) -> Option<Poly> {
        let scale = index.terms().iter().map(|term| term.1).fold(0, gcd);
        let keep = |monomial: Monomial| !monomial.vars().any(|var| self.moves(var));
        let bounds = self.lower_bounds(case, &index.divided_by(scale)?, keep);
        let whole = bounds
            .into_iter()
            .filter(|&(_, divisor)| scale % divisor == 0);
        let bounds = whole.filter_map(|(bound, divisor)| exactly(|| bound * (scale / divisor)));
        // Any of the bounds is sound. The highest is the likeliest to pass its test.
        bounds.max_by_key(|bound| {
            (
                self.sample(bound, &[]) as i64,
                usize::MAX - bound.terms().len(),
            )
        })
    }

    /// Fractions, of the unknowns that `keep` accepts, that the affine `poly` is not below.
    fn lower_bounds(
        &self,
        case: &[Poly],
        poly: &Poly,
        keep: impl Fn(Monomial) -> bool,
    ) -> Vec<(Poly, i64)> {
        let value = scratch(0);
        let definition = [Poly::from(value) - poly, poly - &Poly::from(value)];
        let shadow = self.ask(case.iter().chain(&definition), |set, _| {
            self.solver()
                .project(set, |monomial| monomial == value.into() || keep(monomial))
        });
        let lower = shadow
            .into_iter()
            .filter(|constraint| constraint.factor(value) > 0);
        lower
            .map(|c| (-c.replace(value, &Poly::default()), c.factor(value)))
            .collect()
    }

    /// A bound on how many values the counter at `depth` takes where `case` holds.
    pub fn length(&self, case: &[Poly], depth: usize) -> Option<Poly> {
        let counter = &Poly::from(counter(depth));
        Some(self.highest(case, counter)? - &self.lowest(case, counter)? + 1)
    }

    /// A constant that the affine `poly` is not below wherever `case` holds.
    pub fn least(&self, case: &[Poly], poly: &Poly) -> Option<i64> {
        let bounds = || self.lower_bounds(case, poly, |_| false).into_iter();
        poly.as_constant()
            .or_else(|| bounds().map(|(bound, _)| bound.constant()).max())
    }

    /// Ensures that `poly >= 0` wherever `case` holds, by a proof or by a test.
    pub fn require(&mut self, case: &[Poly], counters: &[i64], poly: &Poly) -> Result<(), Refusal> {
        poly.vars().for_each(|var| self.mark_bounded(var));
        if self.follows(case, poly) || self.interval(poly, counters, false).0 >= 0 {
            return Ok(());
        }
        // What is compared without a sign may be a pointer, and is left to a test of its own.
        if poly.constant() <= MAX_COUNT && self.interval(poly, counters, true).0 >= 0 {
            poly.vars().for_each(|var| self.mark_size(var));
            return Ok(());
        }
        if self.is_affine(poly) && self.implies(case, poly) || self.is_empty(case) {
            return Ok(());
        }
        let lowest = self.lowest(case, poly).ok_or(Refusal::Unbounded)?;
        self.mark_products(&lowest);
        // The remainder of an unrolled loop is entered if some is left, or else if the count is short.
        // That it then has work must not become a test that every count leaves some.
        if lowest
            .vars()
            .any(|var| self.definition(var).is_some_and(Definition::is_floor))
        {
            let sizes = lowest.vars().filter(|&var| self.is_param(var));
            let positive: Vec<_> = sizes.map(|size| Poly::from(size) - 1).collect();
            if self.is_affine(poly) && self.implies(&[case, &positive].concat(), poly) {
                return positive.into_iter().try_for_each(|own| self.assume(own));
            }
        }
        self.assume(lowest)
    }
}

fn sum(a: Interval, b: Interval) -> Interval {
    let end = |x: i128, y: i128, outward: i128| match x == outward || y == outward {
        true => outward,
        false => (x + y).clamp(-INFINITY, INFINITY),
    };
    (end(a.0, b.0, -INFINITY), end(a.1, b.1, INFINITY))
}

fn product(a: Interval, b: Interval) -> Interval {
    let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)];
    let corners = corners.map(|(x, y)| x.saturating_mul(y).clamp(-INFINITY, INFINITY));
    corners
        .into_iter()
        .fold((INFINITY, -INFINITY), |all, x| (all.0.min(x), all.1.max(x)))
}
