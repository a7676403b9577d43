//! Sums of multiples of counters and sizes.

use std::array;
use std::ops::{Add, Mul, Range, Sub};

/// A counter or a size.
pub type Name = usize;

pub const I: Name = 0;
pub const J: Name = 1;
pub const K: Name = 2;
pub const L: Name = 3;
/// The counter of a loop around a whole family, such as the steps of time.
pub const T: Name = 4;
pub const COUNTERS: Range<Name> = 0..5;
/// The lengths of sides.
pub const SIDES: Range<Name> = 5..8;
/// A size that is mostly below ten, such as a number of steps or taps.
pub const FEW: Name = 8;
pub const SIZES: Range<Name> = 5..9;

/// A number for each name.
pub type Point = [i64; SIZES.end];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Affine {
    pub factors: Point,
    pub constant: i64,
}

impl Affine {
    pub fn of(name: Name) -> Self {
        let mut affine = Self::default();
        affine.factors[name] = 1;
        affine
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.factors == Point::default()).then_some(self.constant)
    }

    pub fn at(self, point: &Point) -> i64 {
        let terms = self.factors.iter().zip(point);
        self.constant + terms.map(|(factor, value)| factor * value).sum::<i64>()
    }

    /// With `value` in the place of `name`.
    pub fn substitute(self, name: Name, value: impl Into<Self>) -> Self {
        self + (value.into() - Self::of(name)) * self.factors[name]
    }
}

impl From<i64> for Affine {
    fn from(constant: i64) -> Self {
        Self {
            constant,
            ..Self::default()
        }
    }
}

impl<Other: Into<Self>> Add<Other> for Affine {
    type Output = Self;

    fn add(self, other: Other) -> Self {
        let other = other.into();
        Self {
            factors: array::from_fn(|name| self.factors[name] + other.factors[name]),
            constant: self.constant + other.constant,
        }
    }
}

impl<Other: Into<Self>> Sub<Other> for Affine {
    type Output = Self;

    fn sub(self, other: Other) -> Self {
        self.add(other.into() * -1)
    }
}

impl Mul<i64> for Affine {
    type Output = Self;

    fn mul(self, by: i64) -> Self {
        Self {
            factors: self.factors.map(|factor| factor * by),
            constant: self.constant * by,
        }
    }
}
