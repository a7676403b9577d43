//! Constraints as the rows of one dense matrix.

use std::cmp::Ordering;

/// Each row stands for `row[0] + row[1] * x1 + ... >= 0`.
#[derive(Clone)]
pub(super) struct Matrix {
    width: usize,
    entries: Vec<i64>,
}

impl Matrix {
    /// No rows yet, and room for `rows`.
    pub fn new(width: usize, rows: usize) -> Self {
        Self {
            width,
            entries: Vec::with_capacity(width * rows),
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn height(&self) -> usize {
        self.entries.len() / self.width
    }

    pub fn size(&self) -> usize {
        self.entries.len()
    }

    pub fn row(&self, at: usize) -> &[i64] {
        &self.entries[at * self.width..][..self.width]
    }

    pub fn rows(&self) -> impl Iterator<Item = &[i64]> + Clone {
        self.entries.chunks_exact(self.width)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [i64]> {
        self.entries.chunks_exact_mut(self.width)
    }

    /// Adds a copy of `row`, and returns that.
    pub fn push(&mut self, row: &[i64]) -> &mut [i64] {
        let start = self.entries.len();
        self.entries.extend_from_slice(row);
        &mut self.entries[start..]
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&[i64]) -> bool) {
        let mut end = 0;
        for start in (0..self.entries.len()).step_by(self.width) {
            if keep(&self.entries[start..][..self.width]) {
                if end < start {
                    self.entries.copy_within(start..start + self.width, end);
                }
                end += self.width;
            }
        }
        self.entries.truncate(end);
    }

    /// Sorts the rows by their coefficients. Of parallel ones the strongest stays, and of those
    /// with no unknown none.
    pub fn sort(&mut self) {
        // A key that orders the first coefficients settles most comparisons.
        let mut order: Vec<(u64, &[i64])> = Vec::with_capacity(self.height());
        order.extend(
            self.rows()
                .filter(|row| !is_constant(row))
                .map(|row| (key(row), row)),
        );
        order.sort_unstable_by(|a, b| {
            let by_rest = || compare(a.1, b.1).then(a.1[0].cmp(&b.1[0]));
            a.0.cmp(&b.0).then_with(by_rest)
        });
        order.dedup_by(|weak, strong| weak.0 == strong.0 && compare(weak.1, strong.1).is_eq());
        let mut entries = Vec::with_capacity(self.entries.capacity());
        order
            .iter()
            .for_each(|(_, row)| entries.extend_from_slice(row));
        self.entries = entries;
    }
}

pub(super) fn is_constant(row: &[i64]) -> bool {
    row[1..].iter().fold(0, |all, entry| all | entry) == 0
}

fn compare(a: &[i64], b: &[i64]) -> Ordering {
    a[1..].cmp(&b[1..])
}

/// Four bits for each coefficient, up to the first that does not fit them.
fn key(row: &[i64]) -> u64 {
    let mut key = 0;
    for (&entry, shift) in row[1..].iter().zip((0..16).rev()) {
        let digit = entry.clamp(-7, 7);
        key |= ((digit + 8) as u64) << (4 * shift);
        if digit.abs() == 7 {
            break;
        }
    }
    key
}
