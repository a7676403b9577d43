//! Decides integer feasibility by Pugh's Omega test, and projects by Fourier-Motzkin elimination.

use super::{Solver, gcd};
use smallvec::SmallVec;

/// `row[0] + row[1] * x1 + ... >= 0`.
pub(super) type Row = SmallVec<[i64; 14]>;

const MAX_ROWS: usize = 160;
/// Each inexact elimination recurses.
const MAX_SPLITS: u32 = 12;
/// Products of two entries, and sums of two such products, then fit an `i128`; negation is safe.
const MAX_ENTRY: i64 = 1 << 60;

/// Methods return None when they overflow or run out of steps.
#[derive(Clone)]
pub(super) struct System<'a> {
    solver: &'a Solver,
    rows: Vec<Row>,
    splits: u32,
}

enum Finding {
    Contradiction,
    /// The rows that are known to be zero, one of each opposite pair.
    Equalities(SmallVec<[usize; 4]>),
}

/// What becomes of an unknown between a lower and an upper bound.
#[derive(Clone, Copy)]
enum Shadow {
    /// There is room for a real number.
    Real,
    /// There is so much room that it holds an integer.
    Dark,
}

impl<'a> System<'a> {
    pub fn new(solver: &'a Solver, rows: Vec<Row>) -> Self {
        Self {
            solver,
            rows,
            splits: 0,
        }
    }

    pub fn has_point(mut self) -> Option<bool> {
        loop {
            let Finding::Equalities(equalities) = self.normalize()? else {
                return Some(false);
            };
            if let Some(&row) = equalities.first() {
                let column = self.make_unit(row)?;
                self.substitute(row, column)?;
                continue;
            }
            self.drop_unbounded(|_| true);
            match self.cheapest(|_| true) {
                None => return Some(true),
                Some((column, true)) => self.eliminate(column, Shadow::Real)?,
                Some((column, false)) => return self.split(column),
            }
        }
    }

    /// Rows without the columns that `keep` rejects. An empty set may come out as `-1 >= 0`.
    pub fn shadow(mut self, keep: impl Fn(usize) -> bool) -> Option<Vec<Row>> {
        loop {
            let Finding::Equalities(equalities) = self.normalize()? else {
                return Some(vec![Row::from_elem(-1, 1)]);
            };
            let solvable = equalities.iter().find_map(|&row| {
                let mut columns = 1..self.rows[row].len();
                let unit = columns.find(|&at| !keep(at) && self.rows[row][at].abs() == 1);
                Some((row, unit?))
            });
            if let Some((row, column)) = solvable {
                self.substitute(row, column)?;
                continue;
            }
            self.drop_unbounded(|column| !keep(column));
            match self.cheapest(|column| !keep(column)) {
                None => return Some(self.rows),
                Some((column, _)) => self.eliminate(column, Shadow::Real)?,
            }
        }
    }

    /// Tightens each row, and keeps the strongest of parallel ones.
    fn normalize(&mut self) -> Option<Finding> {
        self.solver.spend(self.rows.len() + 1)?;
        for row in &mut self.rows {
            if row
                .iter()
                .any(|entry| entry.unsigned_abs() > MAX_ENTRY as u64)
            {
                return None;
            }
            let is_primitive = row[1..].iter().any(|entry| entry.abs() == 1);
            match row[1..]
                .iter()
                .take_while(|_| !is_primitive)
                .copied()
                .fold(0, gcd)
            {
                divisor @ 2.. => row.iter_mut().for_each(|e| *e = e.div_euclid(divisor)),
                _ if row[0] < 0 && is_constant(row) => return Some(Finding::Contradiction),
                _ => {}
            }
        }
        self.rows.retain(|row| !is_constant(row));
        self.rows
            .sort_unstable_by(|a, b| a[1..].cmp(&b[1..]).then(a[0].cmp(&b[0])));
        self.rows.dedup_by(|weak, strong| weak[1..] == strong[1..]);

        // Negation reverses the order, so opposite rows are found from both ends at once.
        let mut equalities = SmallVec::new();
        let (mut low, mut high) = (0, self.rows.len().saturating_sub(1));
        while low < high {
            let (a, b) = (&self.rows[low], &self.rows[high]);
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

    /// Changes the unknowns by Euclid's algorithm until `row`, which is primitive, has a unit.
    fn make_unit(&mut self, row: usize) -> Option<usize> {
        loop {
            let equality = self.rows[row].clone();
            let columns = (1..equality.len()).filter(|&column| equality[column] != 0);
            let pivot = columns.clone().min_by_key(|&at| equality[at].abs())?;
            if equality[pivot].abs() == 1 {
                return Some(pivot);
            }
            self.solver.spend(self.rows.len())?;
            for column in columns.filter(|&column| column != pivot) {
                let times = equality[column] / equality[pivot];
                for row in &mut self.rows {
                    row[column] = mix((1, row[column]), (-times, row[pivot]))?;
                }
            }
        }
    }

    /// Solves `row`, which is zero and has a unit in `column`, and puts that into all rows.
    fn substitute(&mut self, row: usize, column: usize) -> Option<()> {
        let equality = self.rows[row].clone();
        for row in self.rows.iter_mut().filter(|row| row[column] != 0) {
            *row = combine((1, row), (-row[column] * equality[column], &equality))?;
        }
        Some(())
    }

    /// An unknown that is bounded on one side only can satisfy all its rows.
    fn drop_unbounded(&mut self, may_go: impl Fn(usize) -> bool) {
        let width = self.rows.first().map_or(0, Row::len);
        let mut before = usize::MAX;
        while self.rows.len() < before {
            before = self.rows.len();
            for column in (1..width).filter(|&column| may_go(column)) {
                let has = |sign| self.rows.iter().any(|row| row[column].signum() == sign);
                if has(1) != has(-1) {
                    self.rows.retain(|row| row[column] == 0);
                }
            }
        }
    }

    /// The column whose elimination adds the fewest rows, and whether that is exact.
    fn cheapest(&self, may_go: impl Fn(usize) -> bool) -> Option<(usize, bool)> {
        let columns = (1..self.rows.first()?.len()).filter(|&column| may_go(column));
        let costs = columns.filter_map(|column| {
            let (mut counts, mut largest) = ([0, 0], [0, 0]);
            for entry in self.rows.iter().map(|row| row[column]).filter(|&e| e != 0) {
                let side = usize::from(entry < 0);
                counts[side] += 1;
                largest[side] = entry.abs().max(largest[side]);
            }
            let inexact = largest[0].min(largest[1]) > 1;
            (counts != [0, 0]).then_some((inexact, counts[0] * counts[1], column))
        });
        costs.min().map(|(inexact, _, column)| (column, !inexact))
    }

    fn eliminate(&mut self, column: usize, shadow: Shadow) -> Option<()> {
        let bounds: Vec<Row> = self.rows.extract_if(.., |row| row[column] != 0).collect();
        for lower in bounds.iter().filter(|row| row[column] > 0) {
            for upper in bounds.iter().filter(|row| row[column] < 0) {
                let (a, b) = (lower[column], -upper[column]);
                let mut row = combine((b, lower), (a, upper))?;
                if let Shadow::Dark = shadow {
                    row[0] = mix((1, row[0]), (1 - a, b - 1))?;
                }
                self.rows.push(row);
            }
            if self.rows.len() > MAX_ROWS {
                return None;
            }
        }
        Some(())
    }

    /// A point outside the dark shadow lies close to a lower bound, so those planes are searched.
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
        let steepest = self.rows.iter().map(|row| -row[column]).max()?;
        for lower in self.rows.iter().filter(|row| row[column] > 0) {
            let reach = mix((steepest - 1, lower[column]), (-1, steepest))?.div_euclid(steepest);
            for distance in 0..=reach {
                let (mut plane, mut at_least) = (self.clone(), lower.clone());
                at_least[0] -= distance;
                plane.rows.push(at_least.iter().map(|e| -e).collect());
                plane.rows.push(at_least);
                if plane.has_point()? {
                    return Some(true);
                }
            }
        }
        Some(false)
    }
}

fn is_constant(row: &Row) -> bool {
    row[1..].iter().all(|&entry| entry == 0)
}

/// `a.0 * a.1 + b.0 * b.1`.
fn mix(a: (i64, i64), b: (i64, i64)) -> Option<i64> {
    let sum = i128::from(a.0) * i128::from(a.1) + i128::from(b.0) * i128::from(b.1);
    (sum.unsigned_abs() <= MAX_ENTRY as u128).then_some(sum as i64)
}

fn combine(a: (i64, &Row), b: (i64, &Row)) -> Option<Row> {
    let mut row = a.1.clone();
    for (entry, &other) in row.iter_mut().zip(b.1) {
        *entry = mix((a.0, *entry), (b.0, other))?;
    }
    Some(row)
}
