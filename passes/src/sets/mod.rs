//! Sets of integer points, each given by polynomials that must not be negative.
//!
//! Every monomial counts as an unknown of its own. That is exact for affine constraints, and for
//! products it only makes a set larger. Arithmetic is checked and work is budgeted: a question that
//! overflows or runs out gets the answer that promises nothing.

mod omega;
mod poly;
#[cfg(test)]
mod tests;

pub(crate) use poly::{Monomial, Poly, Var};

use omega::{Row, System};
use std::cell::Cell;

/// Answers questions about sets, until its steps are spent.
pub(crate) struct Solver {
    steps: Cell<usize>,
}

impl Solver {
    /// A step is about one operation on a constraint.
    pub fn new(steps: usize) -> Self {
        Self {
            steps: Cell::new(steps),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.steps.get() == 0
    }

    /// Takes `steps` from the budget, if they are there.
    pub fn spend(&self, steps: usize) -> Option<()> {
        self.steps.set(self.steps.get().saturating_sub(steps));
        (!self.is_spent()).then_some(())
    }

    /// Whether `set` has an integer point. None if that is too hard to tell.
    pub fn has_point(&self, set: &[&Poly]) -> Option<bool> {
        System::new(self, to_rows(set).0).has_point()
    }

    /// Whether `set` certainly has no integer point.
    pub fn is_empty(&self, set: &[&Poly]) -> bool {
        self.has_point(set) == Some(false)
    }

    /// Constraints on the unknowns that `keep` accepts, which every point of `set` satisfies.
    pub fn project(&self, set: &[&Poly], keep: impl Fn(Monomial) -> bool) -> Vec<Poly> {
        let (rows, columns) = to_rows(set);
        let rows = System::new(self, rows).shadow(|column| keep(columns[column]));
        let to_poly = |row: &Row| columns.iter().copied().zip(row.iter().copied()).collect();
        rows.unwrap_or_default().iter().map(to_poly).collect()
    }
}

/// The dense form of `set`, with what each column stands for. The first is the constant.
fn to_rows(set: &[&Poly]) -> (Vec<Row>, Vec<Monomial>) {
    let mut columns = vec![Monomial::ONE];
    for &(monomial, _) in set.iter().flat_map(|poly| poly.terms()) {
        if let Err(at) = columns.binary_search(&monomial) {
            columns.insert(at, monomial);
        }
    }
    let rows = set.iter().map(|poly| {
        let mut row = Row::from_elem(0, columns.len());
        for (monomial, factor) in poly.terms() {
            row[columns.partition_point(|column| column < monomial)] = *factor;
        }
        row
    });
    (rows.collect(), columns)
}

/// Never negative, and zero only if both are.
pub(crate) fn gcd(a: i64, b: i64) -> i64 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    i64::try_from(a).unwrap_or(1 << 62)
}
