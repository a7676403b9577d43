//! Polynomials with integer coefficients.
//!
//! The arithmetic is exact, or else [`exactly`](super::exactly) says so. Every coefficient is below
//! 2^62 in magnitude, so an `i64` holds its negation, and the sum or the difference of any two.

#![deny(clippy::arithmetic_side_effects)]

use super::overflow;
use smallvec::SmallVec;
use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};

const MAX_FACTOR: i64 = (1 << 62) - 1;

/// `factor` as a coefficient. Every coefficient passes through here.
fn checked(factor: Option<i64>) -> i64 {
    let fitting = factor.filter(|factor| (-MAX_FACTOR..=MAX_FACTOR).contains(factor));
    fitting.unwrap_or_else(|| {
        overflow::raise();
        MAX_FACTOR
    })
}

/// An unknown. Its number is never zero.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Var(pub u8);

/// A product of at most eight unknowns, a byte each, the largest number in the lowest byte.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Monomial(u64);

impl Monomial {
    pub const ONE: Self = Self(0);

    pub fn vars(self) -> impl Iterator<Item = Var> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let var = (rest != 0).then_some(Var(rest as u8));
            rest >>= 8;
            var
        })
    }

    pub fn degree(self) -> u32 {
        self.0
            .checked_ilog2()
            .map_or(0, |bit| (bit / 8).saturating_add(1))
    }

    pub fn as_var(self) -> Option<Var> {
        u8::try_from(self.0).ok().filter(|&byte| byte != 0).map(Var)
    }

    /// The unknowns that `keep` accepts.
    pub fn part(self, keep: impl Fn(Var) -> bool) -> Self {
        let kept = self.vars().filter(|&var| keep(var)).zip((0..64).step_by(8));
        Self(kept.fold(0, |all, (var, shift)| all | u64::from(var.0) << shift))
    }

    pub fn divided_by(self, divisor: Self) -> Option<Self> {
        if self.degree() <= 1 && divisor != Self::ONE {
            return (self == divisor).then_some(Self::ONE);
        }
        let mut vars: SmallVec<[Var; 8]> = self.vars().collect();
        for var in divisor.vars() {
            vars.remove(vars.iter().position(|&other| other == var)?);
        }
        Some(Self::of(vars))
    }

    fn has(self, var: Var) -> bool {
        match self.as_var() {
            Some(only) => only == var,
            None => self.vars().any(|other| other == var),
        }
    }

    fn of(vars: impl IntoIterator<Item = Var>) -> Self {
        let mut bytes: SmallVec<[u8; 8]> = vars.into_iter().map(|var| var.0).collect();
        if bytes.len() > 8 {
            overflow::raise();
            bytes.truncate(8);
        }
        bytes.sort_unstable();
        Self(bytes.iter().fold(0, |all, &var| all << 8 | u64::from(var)))
    }
}

impl From<Var> for Monomial {
    fn from(var: Var) -> Self {
        Self(var.0.into())
    }
}

/// A polynomial, as terms that are sorted by monomial and have no factor of zero.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Poly(SmallVec<[(Monomial, i64); 4]>);

impl Clone for Poly {
    fn clone(&self) -> Self {
        // A derived clone would copy term by term.
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Poly {
    pub fn terms(&self) -> &[(Monomial, i64)] {
        &self.0
    }

    /// The unknowns of all its terms, with repeats.
    pub fn vars(&self) -> impl Iterator<Item = Var> + Clone {
        self.0.iter().flat_map(|term| term.0.vars())
    }

    pub fn has(&self, var: Var) -> bool {
        self.0.iter().any(|term| term.0.has(var))
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn degree(&self) -> u32 {
        self.0.last().map_or(0, |term| term.0.degree())
    }

    pub fn factor(&self, monomial: impl Into<Monomial>) -> i64 {
        let monomial = monomial.into();
        let term = self.0.iter().find(|term| term.0 == monomial);
        term.map_or(0, |term| term.1)
    }

    pub fn constant(&self) -> i64 {
        let first = self.0.first().filter(|term| term.0 == Monomial::ONE);
        first.map_or(0, |term| term.1)
    }

    pub fn as_constant(&self) -> Option<i64> {
        (self.degree() == 0).then(|| self.constant())
    }

    /// The largest magnitude among the factors, the constant aside.
    pub fn largest_factor(&self) -> u64 {
        let terms = self.0.iter().filter(|term| term.0 != Monomial::ONE);
        terms.map(|term| term.1.unsigned_abs()).max().unwrap_or(0)
    }

    /// The terms that `keep` accepts.
    pub fn filter(&self, keep: impl Fn(Monomial, i64) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|t| keep(t.0, t.1)).collect())
    }

    pub fn without_constant(&self) -> Self {
        self.filter(|monomial, _| monomial != Monomial::ONE)
    }

    /// `self - other`, if that is a constant.
    pub fn distance_from(&self, other: &Self) -> Option<i64> {
        let skip = |poly: &Self| usize::from(poly.constant() != 0);
        (self.0[skip(self)..] == other.0[skip(other)..])
            .then(|| self.constant().checked_sub(other.constant()))?
    }

    /// The terms that `divisor` divides, divided by it. For an unknown, that is its stride.
    pub fn per(&self, divisor: impl Into<Monomial>) -> Self {
        let divisor = divisor.into();
        let terms = self.0.iter();
        let quotients = terms.filter_map(|&(m, factor)| Some((m.divided_by(divisor)?, factor)));
        quotients.collect()
    }

    pub fn map_factors(&self, map: impl Fn(i64) -> i64) -> Self {
        self.checked_map(|factor| Some(map(factor)))
    }

    /// The polynomial with the smallest coefficients that is congruent to this one in `bits` bits.
    pub fn modulo(&self, bits: u32) -> Self {
        let spare = 64_u32.saturating_sub(bits);
        self.map_factors(|factor| factor << spare >> spare)
    }

    fn checked_map(&self, map: impl Fn(i64) -> Option<i64>) -> Self {
        let mut mapped = self.clone();
        for term in &mut mapped.0 {
            term.1 = checked(map(term.1));
        }
        mapped.0.retain(|term| term.1 != 0);
        mapped
    }

    pub fn divided_by(&self, divisor: i64) -> Option<Self> {
        let divides = self
            .0
            .iter()
            .all(|term| term.1.checked_rem(divisor) == Some(0));
        divides.then(|| self.checked_map(|factor| factor.checked_div(divisor)))
    }

    /// This polynomial with each unknown that `map` knows replaced, all at once.
    pub fn substitute(&self, map: impl Fn(Var) -> Option<Self>) -> Self {
        let mut total = Self::default();
        for &(monomial, factor) in &self.0 {
            let product = match monomial.as_var() {
                Some(var) => map(var),
                None => {
                    let parts = monomial.vars().map(|var| map(var).unwrap_or(var.into()));
                    parts.reduce(|a, b| (&a).mul(&b))
                }
            };
            match product {
                Some(product) => total.add_scaled(&product, factor),
                None => total.add_term(monomial, Some(factor)),
            }
        }
        total
    }

    pub fn replace(&self, var: Var, with: &Self) -> Self {
        if !self.has(var) {
            return self.clone();
        }
        self.substitute(|other| (other == var).then(|| with.clone()))
    }

    /// An approximate value, for heuristics.
    pub fn estimate(&self, value: impl Fn(Var) -> f64) -> f64 {
        let term = |&(m, factor): &(Monomial, i64)| {
            m.vars().fold(factor as f64, |all, var| all * value(var))
        };
        self.0.iter().map(term).sum()
    }

    /// The constraint that holds just where `self >= 0` does not.
    pub fn complement(&self) -> Self {
        self.neg().sub(1)
    }

    /// `self + by * other`.
    pub fn plus(&self, other: &Self, by: i64) -> Self {
        let mut sum = self.clone();
        sum.add_scaled(other, by);
        sum
    }

    fn add_scaled(&mut self, other: &Self, by: i64) {
        for &(monomial, factor) in &other.0 {
            self.add_term(monomial, factor.checked_mul(by));
        }
    }

    /// Adds a term. A `factor` of None stands for one that has overflowed.
    fn add_term(&mut self, monomial: Monomial, factor: Option<i64>) {
        let factor = checked(factor);
        match self.0.binary_search_by_key(&monomial, |term| term.0) {
            _ if factor == 0 => {}
            Err(at) => self.0.insert(at, (monomial, factor)),
            Ok(at) => match checked(self.0[at].1.checked_add(factor)) {
                0 => drop(self.0.remove(at)),
                sum => self.0[at].1 = sum,
            },
        }
    }
}

impl FromIterator<(Monomial, i64)> for Poly {
    fn from_iter<I: IntoIterator<Item = (Monomial, i64)>>(terms: I) -> Self {
        let mut poly = Self::default();
        for (monomial, factor) in terms {
            poly.add_term(monomial, Some(factor));
        }
        poly
    }
}

impl From<i64> for Poly {
    fn from(constant: i64) -> Self {
        Self::default().add(constant)
    }
}

impl From<Monomial> for Poly {
    fn from(monomial: Monomial) -> Self {
        Self(SmallVec::from_slice(&[(monomial, 1)]))
    }
}

impl From<Var> for Poly {
    fn from(var: Var) -> Self {
        Monomial::from(var).into()
    }
}

impl Mul<&Poly> for &Poly {
    type Output = Poly;

    fn mul(self, other: &Poly) -> Poly {
        let mut product = Poly::default();
        for &(a, x) in &self.0 {
            for &(b, y) in &other.0 {
                product.add_term(Monomial::of(a.vars().chain(b.vars())), x.checked_mul(y));
            }
        }
        product
    }
}

/// The linear operators, for polynomials and for references to them.
macro_rules! linear_operators {
    ($($poly:ty),*) => {$(
        impl Add<&Poly> for $poly {
            type Output = Poly;

            fn add(self, other: &Poly) -> Poly {
                self.plus(other, 1)
            }
        }

        impl Sub<&Poly> for $poly {
            type Output = Poly;

            fn sub(self, other: &Poly) -> Poly {
                self.plus(other, -1)
            }
        }

        impl Add<i64> for $poly {
            type Output = Poly;

            fn add(self, constant: i64) -> Poly {
                let mut sum = Poly::clone(&self);
                sum.add_term(Monomial::ONE, Some(constant));
                sum
            }
        }

        impl Sub<i64> for $poly {
            type Output = Poly;

            fn sub(self, constant: i64) -> Poly {
                self.add(checked(constant.checked_neg()))
            }
        }

        impl Mul<i64> for $poly {
            type Output = Poly;

            fn mul(self, by: i64) -> Poly {
                self.checked_map(|factor| factor.checked_mul(by))
            }
        }

        impl Neg for $poly {
            type Output = Poly;

            fn neg(self) -> Poly {
                self.mul(-1)
            }
        }
    )*};
}

linear_operators!(Poly, &Poly);

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "x{}", self.0)
    }
}

impl fmt::Debug for Poly {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (monomial, factor) in self.without_constant().0 {
            write!(f, "{factor:+}")?;
            monomial.vars().try_for_each(|var| var.fmt(f))?;
        }
        write!(f, "{:+}", self.constant())
    }
}
