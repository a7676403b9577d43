//! Decides integer feasibility by Pugh's Omega test, and projects by Fourier-Motzkin elimination.

use super::gcd;
use super::matrix::{Matrix, is_constant};
use crate::budget::Budget;
use smallvec::{SmallVec, smallvec};

type Row = SmallVec<[i64; 32]>;

const MAX_ROWS: usize = 160;
/// How deep inexact eliminations may nest. Each one recurses.
const MAX_SPLITS: u32 = 12;
/// The limit on an entry's magnitude, so that an `i64` holds its negation, and the sum of two.
const MAX_ENTRY: u64 = 1 << 60;

/// A system of linear constraints. Its methods return None when they overflow or run out of budget.
#[derive(Clone)]
pub(super) struct System<'a> {
    budget: &'a Budget,
    matrix: Matrix,
    splits: u32,
}

enum Finding {
    Contradiction,
    /// The rows that are known to be zero, one of each opposite pair.
    Equalities(SmallVec<[usize; 8]>),
}

/// The kind of projection that eliminates an unknown between a lower and an upper bound.
#[derive(Clone, Copy)]
enum Shadow {
    /// There is room for a real number.
    Real,
    /// There is so much room that it holds an integer.
    Dark,
}

/// How many rows bound an unknown from one side, and their largest coefficient for it.
#[derive(Clone, Copy, Default)]
struct Side {
    rows: usize,
    steepest: u64,
}

/// For each column, its lower and its upper side.
type Sides = SmallVec<[[Side; 2]; 32]>;

impl<'a> System<'a> {
    pub fn new(budget: &'a Budget, matrix: Matrix) -> Self {
        Self {
            budget,
            matrix,
            splits: 0,
        }
    }

    pub fn has_point(mut self) -> Option<bool> {
        loop {
            let Finding::Equalities(equalities) = self.normalize()? else {
                return Some(false);
            };
            if let Some(&first) = equalities.first() {
                if !self.solve(&equalities, |_| true)? {
                    self.make_unit(first)?;
                    self.solve(&[first], |_| true)?;
                }
                continue;
            }
            match cheapest(&self.drop_unbounded(|_| true), |_| true) {
                None => return Some(true),
                Some((column, true)) => self.eliminate(column, Shadow::Real)?,
                Some((column, false)) => return self.split(column),
            }
        }
    }

    /// Rows without the columns that `keep` rejects. An empty set may come out as `-1 >= 0`.
    pub fn shadow(mut self, keep: impl Fn(usize) -> bool) -> Option<Matrix> {
        let may_go = |column| !keep(column);
        loop {
            let Finding::Equalities(equalities) = self.normalize()? else {
                let mut never = Matrix::new(1, 1);
                never.push(&[-1]);
                return Some(never);
            };
            if self.solve(&equalities, may_go)? {
                continue;
            }
            match cheapest(&self.drop_unbounded(may_go), may_go) {
                None => return Some(self.matrix),
                Some((column, _)) => self.eliminate(column, Shadow::Real)?,
            }
        }
    }

    /// Pays for a few passes over the matrix.
    fn pay(&self) -> Option<()> {
        let steps = 16 + 3 * self.matrix.height() + self.matrix.size() / 3;
        self.budget.spend(steps).ok()
    }

    /// Tightens each row, and keeps the strongest of parallel ones.
    fn normalize(&mut self) -> Option<Finding> {
        self.pay()?;
        for row in self.matrix.rows_mut() {
            let (mut bits, mut is_primitive) = (row[0].unsigned_abs(), false);
            for entry in &row[1..] {
                bits |= entry.unsigned_abs();
                is_primitive |= entry.unsigned_abs() == 1;
            }
            if bits >= MAX_ENTRY {
                return None;
            } else if is_primitive {
                continue;
            } else if is_constant(row) && row[0] < 0 {
                return Some(Finding::Contradiction);
            }
            let nonzero = row[1..].iter().copied().filter(|&entry| entry != 0);
            if let divisor @ 2.. = nonzero.fold(0, gcd) {
                self.budget.charge(row.len());
                row.iter_mut().for_each(|e| *e = e.div_euclid(divisor));
            }
        }
        self.matrix.sort();

        // Negation reverses the order, so opposite rows are found from both ends at once.
        let mut equalities = SmallVec::new();
        let (mut low, mut high) = (0, self.matrix.height().saturating_sub(1));
        while low < high {
            let (a, b) = (self.matrix.row(low), self.matrix.row(high));
            let mut sums = a[1..].iter().zip(&b[1..]).map(|(a, b)| a + b);
            match (sums.find(|&sum| sum != 0), a[0] + b[0]) {
                (Some(..0), _) => low += 1,
                (Some(_), _) => high -= 1,
                (None, ..0) => return Some(Finding::Contradiction),
                (None, room) => {
                    equalities.extend((room == 0).then_some(low));
                    (low, high) = (low + 1, high - 1);
                }
            }
        }
        Some(Finding::Equalities(equalities))
    }

    /// Changes the unknowns by Euclid's algorithm until `row`, which is primitive, has a
    /// coefficient of 1 or -1.
    fn make_unit(&mut self, row: usize) -> Option<()> {
        loop {
            let equality = Row::from_slice(self.matrix.row(row));
            let columns = (1..equality.len()).filter(|&column| equality[column] != 0);
            let pivot = columns.clone().min_by_key(|&at| equality[at].abs())?;
            if equality[pivot].abs() == 1 {
                return Some(());
            }
            self.pay()?;
            for column in columns.filter(|&column| column != pivot) {
                let times = equality[column] / equality[pivot];
                for row in self.matrix.rows_mut() {
                    row[column] = mix((1, row[column]), (-times, row[pivot]))?;
                }
            }
        }
    }

    /// Solves each of `equalities` that has a unit in a column that may go, and puts that into all
    /// rows. Says whether any had.
    fn solve(&mut self, equalities: &[usize], may_go: impl Fn(usize) -> bool) -> Option<bool> {
        let mut any = false;
        for &at in equalities {
            let equality = Row::from_slice(self.matrix.row(at));
            let is_unit = |&column: &usize| equality[column].abs() == 1 && may_go(column);
            let Some(column) = (1..equality.len()).find(is_unit) else {
                continue;
            };
            self.budget
                .charge(self.matrix.height() + self.matrix.width());
            for row in self.matrix.rows_mut().filter(|row| row[column] != 0) {
                let times = -row[column] * equality[column];
                combine((1, row), (times, &equality))?;
            }
            any = true;
        }
        Some(any)
    }

    fn sides(&self) -> Sides {
        let mut sides: Sides = smallvec![Default::default(); self.matrix.width()];
        let all = &mut sides[..];
        for row in self.matrix.rows() {
            for (sides, &entry) in all.iter_mut().zip(row).filter(|own| *own.1 != 0) {
                let side = &mut sides[usize::from(entry < 0)];
                side.rows += 1;
                side.steepest = side.steepest.max(entry.unsigned_abs());
            }
        }
        sides
    }

    /// Drops the rows of each unknown that is bounded on one side only, since it can satisfy them
    /// all.
    fn drop_unbounded(&mut self, may_go: impl Fn(usize) -> bool) -> Sides {
        loop {
            let sides = self.sides();
            let is_free = |&column: &usize| {
                (sides[column][0].rows == 0) != (sides[column][1].rows == 0) && may_go(column)
            };
            let free: SmallVec<[usize; 16]> = (1..sides.len()).filter(is_free).collect();
            if free.is_empty() {
                return sides;
            }
            self.budget.charge(5 + self.matrix.size() / 4);
            (self.matrix).retain(|row| free.iter().all(|&column| row[column] == 0));
        }
    }

    fn eliminate(&mut self, column: usize, shadow: Shadow) -> Option<()> {
        let (old, side) = (&self.matrix, |sign| {
            move |row: &&[i64]| row[column].signum() == sign
        });
        let mut new = Matrix::new(old.width(), old.height() + 4);
        for row in old.rows().filter(side(0)) {
            new.push(row);
        }
        let uppers: Vec<_> = old.rows().filter(side(-1)).collect();
        for lower in old.rows().filter(side(1)) {
            self.budget.charge(uppers.len() * old.width() / 4);
            for upper in &uppers {
                let (a, b) = (lower[column], -upper[column]);
                let row = new.push(lower);
                combine((b, row), (a, upper))?;
                if let Shadow::Dark = shadow {
                    row[0] = mix((1, row[0]), (1 - a, b - 1))?;
                }
            }
            if new.height() > MAX_ROWS {
                return None;
            }
        }
        self.matrix = new;
        Some(())
    }

    /// Decides feasibility when eliminating `column` is inexact. A point outside the dark shadow
    /// lies close to a lower bound, so those planes are searched.
    fn split(mut self, column: usize) -> Option<bool> {
        self.splits += 1;
        if self.splits > MAX_SPLITS {
            return None;
        }
        for (shadow, decisive) in [(Shadow::Real, false), (Shadow::Dark, true)] {
            let mut projection = self.clone();
            projection.eliminate(column, shadow)?;
            if projection.has_point()? == decisive {
                return Some(decisive);
            }
        }
        let steepest = self.matrix.rows().map(|row| -row[column]).max()?;
        for lower in self.matrix.rows().filter(|row| row[column] > 0) {
            let reach = mix((steepest - 1, lower[column]), (-1, steepest))?.div_euclid(steepest);
            for distance in 0..=reach {
                let (mut plane, mut at_least) = (self.clone(), Row::from_slice(lower));
                at_least[0] -= distance;
                plane.matrix.push(&at_least);
                (plane.matrix.push(&at_least).iter_mut()).for_each(|entry| *entry = -*entry);
                if plane.has_point()? {
                    return Some(true);
                }
            }
        }
        Some(false)
    }
}

/// The column whose elimination adds the fewest rows, and whether that is exact.
fn cheapest(sides: &[[Side; 2]], may_go: impl Fn(usize) -> bool) -> Option<(usize, bool)> {
    let columns = (1..sides.len()).filter(|&column| may_go(column));
    let costs = columns.filter_map(|column| {
        let [lower, upper] = sides[column];
        let inexact = lower.steepest.min(upper.steepest) > 1;
        (lower.rows + upper.rows > 0).then_some((inexact, lower.rows * upper.rows, column))
    });
    costs.min().map(|(inexact, _, column)| (column, !inexact))
}

/// `a.0 * a.1 + b.0 * b.1`. Every product of entries is made here.
fn mix(a: (i64, i64), b: (i64, i64)) -> Option<i64> {
    let sum = a.0.checked_mul(a.1)?.checked_add(b.0.checked_mul(b.1)?)?;
    (sum.unsigned_abs() < MAX_ENTRY).then_some(sum)
}

fn combine(a: (i64, &mut [i64]), b: (i64, &[i64])) -> Option<()> {
    for (entry, &other) in a.1.iter_mut().zip(b.1) {
        *entry = mix((a.0, *entry), (b.0, other))?;
    }
    Some(())
}
