//! Estimates what an order costs in cache misses.
//!
//! Data is reused across the iterations of a loop if all that one iteration touches fits in the cache.

use crate::loops::nest::logic::MAX_DEPTH;
use smallvec::SmallVec;

pub(super) const LINE: f64 = 64.0;

/// How many values each counter takes.
pub(super) type Extents = [f64; MAX_DEPTH];

pub(super) struct Cache {
    /// The bytes of the cache that a nest can count on, which are fewer than it has.
    pub bytes: f64,
    /// Cycles for a line that a stream brings in, and for starting a stream.
    line: f64,
    jump: f64,
}

pub(super) const NEAR: Cache = Cache {
    bytes: 28e3,
    line: 1.0,
    jump: 3.0,
};
pub(super) const FAR: Cache = Cache {
    bytes: 400e3,
    line: 6.0,
    jump: 16.0,
};

/// Accesses that move together.
#[derive(Clone, PartialEq)]
pub(super) struct Stream {
    pub array: usize,
    pub size: f64,
    /// The depth of each counter that moves it, with its stride in bytes, shortest first.
    pub strides: SmallVec<[(usize, f64); 4]>,
    /// How many iterations of each counter lie between its accesses.
    pub halo: Extents,
}

impl Stream {
    /// Itself with a line for each row, unless the counter at `reuse` moves it, so that it is not packed.
    pub fn packed(&self, reuse: usize) -> Self {
        let mut packed = self.clone();
        if let [(a, near), (b, far)] = &mut packed.strides[..]
            && ![*a, *b].contains(&reuse)
        {
            (*near, *far) = (self.size, LINE);
        }
        packed
    }

    /// The lines that it touches, and in how many separate runs.
    fn footprint(&self, extents: &Extents) -> (f64, f64) {
        let (mut run, mut runs) = (self.size, 1.0);
        let mut last = (0.0, 1.0);
        for &(depth, stride) in &self.strides {
            let iterations = extents[depth] + self.halo[depth];
            if runs == 1.0 && stride <= run.max(LINE) {
                run += stride * (iterations - 1.0);
            } else if stride == last.0 {
                // Two counters slide over the same rows.
                runs *= (last.1 + iterations - 1.0) / last.1;
            } else {
                runs *= iterations;
            }
            last = (stride, iterations);
        }
        // A run need not start where a line does.
        (runs * (1.0 + (run - self.size) / LINE), runs)
    }
}

/// One loop, and the extents of the counters within all its iterations.
pub(super) struct Level {
    pub iterations: f64,
    pub extents: Extents,
}

pub(super) fn bytes(streams: &[&Stream], extents: &Extents) -> f64 {
    streams
        .iter()
        .map(|stream| stream.footprint(extents).0 * LINE)
        .sum()
}

/// The cycles that each stream waits for `cache`. The last of `levels` is a single iteration.
pub(super) fn misses(
    streams: &[&Stream],
    levels: &[Level],
    cache: &Cache,
) -> impl Iterator<Item = f64> {
    let fits = |inner: &Level| bytes(streams, &inner.extents) <= cache.bytes;
    // What fits as a whole is taken to be there from an earlier call.
    let share = if fits(&levels[0]) { 0.0 } else { 1.0 };
    let reusing = levels[1..]
        .iter()
        .position(fits)
        .unwrap_or(levels.len() - 1);
    let repeats: f64 = levels[..reusing]
        .iter()
        .map(|level| level.iterations)
        .product();
    streams.iter().map(move |stream| {
        let (lines, mut runs) = stream.footprint(&levels[reusing].extents);
        // What is walked down a column is fetched line by line, however it adds up.
        if let Some(inner) = levels.get(reusing + 1) {
            let (_, columns) = stream.footprint(&inner.extents);
            runs = if columns > 16.0 {
                runs.max(lines / 2.0)
            } else {
                runs
            };
        }
        share * repeats * (lines * cache.line + runs * cache.jump)
    })
}
