//! Sets of integer points, each given by polynomials that must not be negative.
//!
//! Every monomial counts as an unknown of its own. That is exact for affine constraints, and for
//! products it only makes a set larger. Arithmetic is checked and work is budgeted: a question that
//! overflows or runs out gets the answer that promises nothing. Whoever computes with polynomials
//! does so inside [`exactly`].

mod matrix;
mod omega;
mod overflow;
mod poly;
#[cfg(test)]
mod tests;

pub(crate) use overflow::exactly;
pub(crate) use poly::{Monomial, Poly, Var};

use crate::budget::Budget;
use matrix::Matrix;
use omega::System;
use smallvec::{SmallVec, smallvec};

/// Answers questions about sets, until its budget is spent.
#[derive(Clone, Copy)]
pub(crate) struct Solver<'a>(pub &'a Budget);

impl Solver<'_> {
    /// Whether `set` has an integer point. None if that is too hard to tell.
    pub fn has_point(self, set: &[&Poly]) -> Option<bool> {
        self.0.check().ok()?;
        System::new(self.0, to_matrix(set).0).has_point()
    }

    /// Whether `set` certainly has no integer point.
    pub fn is_empty(self, set: &[&Poly]) -> bool {
        self.has_point(set) == Some(false)
    }

    /// Constraints on the unknowns that `keep` accepts, which every point of `set` satisfies.
    pub fn project(self, set: &[&Poly], keep: impl Fn(Monomial) -> bool) -> Vec<Poly> {
        let (matrix, columns) = to_matrix(set);
        let kept: SmallVec<[bool; 32]> = columns.iter().map(|&column| keep(column)).collect();
        let shadow = System::new(self.0, matrix).shadow(|column| kept[column]);
        let to_poly = |row: &[i64]| columns.iter().copied().zip(row.iter().copied()).collect();
        shadow.iter().flat_map(Matrix::rows).map(to_poly).collect()
    }
}

/// The dense form of `set`, with what each column stands for. The first is the constant.
fn to_matrix(set: &[&Poly]) -> (Matrix, SmallVec<[Monomial; 32]>) {
    let mut columns: SmallVec<[_; 32]> = smallvec![Monomial::ONE];
    for poly in set {
        for &(monomial, _) in poly.terms() {
            if let Err(at) = columns.binary_search(&monomial) {
                columns.insert(at, monomial);
            }
        }
    }
    let mut matrix = Matrix::new(columns.len(), set.len());
    let zeros: SmallVec<[i64; 32]> = smallvec![0; columns.len()];
    for poly in set {
        let row = matrix.push(&zeros);
        for (monomial, factor) in poly.terms() {
            row[columns.partition_point(|column| column < monomial)] = *factor;
        }
    }
    (matrix, columns)
}

/// Never negative, and zero only if both are.
pub(crate) fn gcd(a: i64, b: i64) -> i64 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    i64::try_from(a).unwrap_or(1 << 62)
}
