//! Finds when a group of iterations may load everything first and store afterwards.
//!
//! That order differs from the original's only if, within one group, a store overlaps a later load
//! or another store. Cells that do not move are loaded before all iterations and stored after them, so
//! they must overlap no store at all. Accesses of one iteration to one cell were already merged.
//!
//! The same tests keep vector code from the distances at which it would [`Stall`].

use super::Entry;
use super::memory::Spaces;
use super::streams::{Member, Stream, Streams, are_apart, distance, readings};
use crate::analysis::expr::{Expr, Graph, Sign};
use crate::loops::Refusal;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};
use std::ops::RangeInclusive;

const MAX_TESTS: usize = 24;

/// The distances from the start of a load's stream to that of a store's, at which the load would
/// wait too long for the store of an earlier group. Both streams have the same stride.
#[derive(Clone)]
pub(crate) struct Stall {
    pub store: usize,
    pub load: usize,
    pub stalled: RangeInclusive<i64>,
    /// A distance and a period, which give the distances at which the store is forwarded.
    pub grid: Option<(i64, i64)>,
    /// Those of them that are too near all the same.
    pub forwarded: Option<RangeInclusive<i64>>,
}

impl Stall {
    fn is_forwarded_at(&self, distance: i64) -> bool {
        (self.grid).is_some_and(|(origin, period)| (distance - origin) % period == 0)
    }

    fn happens_at(&self, distance: i64) -> bool {
        match self.is_forwarded_at(distance) {
            true => self.forwarded.iter().any(|near| near.contains(&distance)),
            false => self.stalled.contains(&distance),
        }
    }

    /// The same stall, with its distances measured from the store's stream.
    fn negated(&self) -> Self {
        let negated = |range: &RangeInclusive<i64>| -range.end()..=-range.start();
        Self {
            stalled: negated(&self.stalled),
            grid: self.grid.map(|(origin, period)| (-origin, period)),
            forwarded: self.forwarded.as_ref().map(negated),
            ..*self
        }
    }
}

impl Streams {
    /// Conditions under which iterations `0..=last` may run in groups of `group`, and meet none of
    /// `stalls`.
    pub fn overlap_tests(
        &self,
        g: &mut Graph,
        spaces: &Spaces,
        (group, last): (i64, Expr),
        stalls: &[Stall],
    ) -> Result<Vec<Expr>, Refusal> {
        let mut tests = Vec::new();
        let accesses: usize = self.0.iter().map(|stream| stream.members.len()).sum();
        g.budget.spend(accesses.pow(2) * group as usize / 2)?;
        let pair = |a: usize, b: usize| {
            let stalls = stalls
                .iter()
                .filter_map(|stall| match [stall.store, stall.load] {
                    streams if streams == [a, b] => Some(stall.clone()),
                    streams => (streams == [b, a]).then(|| stall.negated()),
                });
            let (a, b, stalls) = (&self.0[a], &self.0[b], stalls.collect());
            Pair {
                a,
                b,
                group,
                stalls,
            }
        };
        g.budget.spend(stalls.len() * self.0.len().pow(2) / 8)?;
        for (index, a) in self.0.iter().enumerate() {
            if a.stores {
                pair(index, index).check(&[0])?;
                let rows = a.pitch.filter(|_| group > 1);
                tests.extend(rows.map(|pitch| {
                    let size = g.unary(Opcode::Iabs, pitch, g.ty(pitch));
                    g.compare_const(IntCC::SignedGreaterThanOrEqual, size, a.hi - a.lo)
                }));
            }
            for (other, b) in self.0.iter().enumerate().skip(index + 1) {
                if (a.stores || b.stores)
                    && a.array == b.array
                    && spaces.may_alias(a.space, b.space)
                {
                    let test = pair(index, other).test(g, spaces, last)?;
                    match g.as_const(test) {
                        Some(0) => return Err(Refusal::Dependence),
                        Some(_) => {}
                        None => tests.push(test),
                    }
                }
            }
            if tests.len() > MAX_TESTS {
                return Err(Refusal::TooLarge("overlap tests"));
            }
        }
        Ok(tests)
    }
}

/// Two streams, of which `a` starts some *distance* after `b`.
struct Pair<'a> {
    a: &'a Stream,
    b: &'a Stream,
    group: i64,
    stalls: Vec<Stall>,
}

impl Pair<'_> {
    /// Whether both streams move in one direction, so that only iterations of one group can
    /// conflict.
    fn in_step(&self) -> bool {
        self.a.stride.signum() * self.b.stride.signum() > 0
            || self.a.pitch.is_some() && self.a.pitch == self.b.pitch
    }

    /// Whether both streams store. Each may write back any byte that it spans, so they must not
    /// meet at all.
    fn both_store(&self) -> bool {
        !std::ptr::eq(self.a, self.b) && self.a.stores && self.b.stores
    }

    /// For each two accesses that must not overlap, the distances at which they do, if `a`'s is in
    /// iteration 0.
    fn conflicts(&self) -> impl Iterator<Item = RangeInclusive<i64>> {
        let pairs = self
            .a
            .members
            .iter()
            .flat_map(|x| self.b.members.iter().map(move |y| (x, y)));
        let pairs = pairs.filter(|(x, y)| x.is_store || y.is_store || self.both_store());
        pairs.flat_map(move |(x, y)| {
            // Different rows are kept apart by tests of their own.
            let most = if self.in_step() && self.a.pitch.is_none() {
                self.group - 1
            } else {
                0
            };
            let lags = (-most..=most).filter(move |&lag| self.matters(x, y, lag));
            lags.map(move |lag| {
                let level = y.offset - x.offset + self.b.stride * lag;
                let size = |member: &Member| i64::from(member.cell.ty.bytes());
                level - size(x) + 1..=level + size(y) - 1
            })
        })
    }

    /// Whether it matters that `x` overlaps `y` as it is `lag` iterations later.
    fn matters(&self, x: &Member, y: &Member, lag: i64) -> bool {
        let x_is_first = (0, x.position) < (lag, y.position);
        let store_is_first = if x_is_first { x.is_store } else { y.is_store };
        (lag != 0 || x.cell != y.cell) && (store_is_first || !self.in_step() || self.both_store())
    }

    /// Whether two streams of equal stride conflict when they start `distance` apart.
    fn conflicts_at(&self, distance: i64) -> bool {
        self.conflicts().any(|range| range.contains(&distance))
    }

    /// Refuses two streams of equal stride that may start any of `distances` apart.
    fn check(&self, distances: &[i64]) -> Result<(), Refusal> {
        let stalls_at = |&distance: &i64| self.stalls.iter().any(|it| it.happens_at(distance));
        if distances
            .iter()
            .any(|&distance| self.conflicts_at(distance))
        {
            Err(Refusal::Dependence)
        } else if distances.iter().any(stalls_at) {
            Err(Refusal::Stall)
        } else {
            Ok(())
        }
    }

    /// A distance at which all stores are forwarded, as they are then at each 16 bytes from it.
    fn forwarding_distance(&self) -> Option<i64> {
        let grids = self.stalls.iter().filter_map(|stall| stall.grid);
        let (origin, _) = grids.max_by_key(|&(_, period)| period)?;
        let mut stalls = self.stalls.iter();
        stalls
            .all(|it| it.is_forwarded_at(origin))
            .then_some(origin)
    }

    /// The condition that the streams lie beside each other in the rows of one matrix.
    fn are_columns(&self, g: &mut Graph, spaces: &Spaces) -> Option<Expr> {
        let (a, b) = (self.a, self.b);
        let pitch = a
            .pitch
            .filter(|_| a.pitch == b.pitch && spaces[a.space].kind == spaces[b.space].kind)?;
        let pitch = g.resize(pitch, types::I64, Sign::Signed);
        let mut follows = |first: &Stream, second: &Stream| {
            let [from, to] = [first, second].map(|own| own.wide_start(g));
            let gap = g.sub(to, from);
            let end = g.binary_const(Opcode::Iadd, gap, second.hi - first.lo);
            let is_past =
                g.compare_const(IntCC::SignedGreaterThanOrEqual, gap, first.hi - second.lo);
            let is_within = g.compare(IntCC::SignedLessThanOrEqual, end, pitch);
            g.and(is_past, is_within)
        };
        let (forward, backward) = (follows(a, b), follows(b, a));
        Some(g.or(forward, backward))
    }

    fn test(&self, g: &mut Graph, spaces: &Spaces, last: Expr) -> Result<Expr, Refusal> {
        let (a, b) = (self.a, self.b);
        if a.pitch != b.pitch || a.pitch.is_some() && self.group > 1 {
            let ranges = [a, b].map(|stream| (stream.space, stream.touched(g, last)));
            let (apart, columns) = (are_apart(g, spaces, ranges), self.are_columns(g, spaces));
            return Ok(columns.map_or(apart, |columns| g.or(apart, columns)));
        }
        let conflicts = hull(self.conflicts());
        let stalled = self.stalls.iter().map(|stall| stall.stalled.clone());
        let Some(avoided) = hull(stalled.chain(conflicts.clone())) else {
            return Ok(g.boolean(true));
        };
        let (low, high) = avoided.clone().into_inner();
        // Each iteration widens the range of conflicting distances by this much at each end.
        let (down, up) = if self.in_step() {
            ((b.stride - a.stride).min(0), (b.stride - a.stride).max(0))
        } else {
            (
                b.stride.min(0) - a.stride.max(0),
                b.stride.max(0) - a.stride.min(0),
            )
        };
        let fixed = down == 0 && up == 0;
        let same_memory = spaces[a.space].kind == spaces[b.space].kind;
        let exact = fixed && same_memory && !self.both_store();
        if exact && let Some(distance) = distance(g, b.start, a.start) {
            return self.check(&readings(distance)).map(|()| g.boolean(true));
        }

        // The distance may be taken modulo the width of an index: for a short interval, that only
        // adds false conflicts.
        let [from, to] = [b, a].map(|stream| match fixed && same_memory {
            true => stream.start,
            false => {
                let index = stream.wide_start(g);
                spaces.pointer(g, stream.space, index)
            }
        });
        let distance = g.sub(to, from);
        let last = g.resize(last, g.ty(distance), Sign::Unsigned);
        let mut edge = |constant: i64, slope: i64| {
            let travel = g.binary_const(Opcode::Imul, last, slope);
            g.binary_const(Opcode::Iadd, travel, constant)
        };
        let (first, width) = (edge(low, down), edge(high - low, up - down));
        let forwarded = self.stalls.iter().filter_map(|it| it.forwarded.clone());
        let apart = match self
            .forwarding_distance()
            .zip(hull(forwarded.chain(conflicts)))
        {
            Some((origin, near)) => is_apart_by_grid(g, distance, origin, [near, avoided]),
            None => Entry::is_apart(g, distance, first, width),
        };

        // The distance of an update in place may lie inside the range without being a conflict.
        let in_place = b.lo - a.lo;
        if exact && (low..=high).contains(&in_place) && self.check(&[in_place]).is_ok() {
            let equal = g.compare_const(IntCC::Equal, distance, in_place);
            return Ok(g.or(apart, equal));
        }
        Ok(apart)
    }
}

fn hull(ranges: impl Iterator<Item = RangeInclusive<i64>>) -> Option<RangeInclusive<i64>> {
    ranges.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()))
}

/// The condition that `distance` is outside the first of `ranges` if it is a multiple of 16 bytes
/// from `origin`, and else outside the second.
fn is_apart_by_grid(
    g: &mut Graph,
    mut distance: Expr,
    mut origin: i64,
    mut ranges: [RangeInclusive<i64>; 2],
) -> Expr {
    // Counted from an end that the ranges share, only the width needs a selection.
    if ranges[0].end() == ranges[1].end() {
        (distance, origin) = (g.neg(distance), -origin);
        ranges = ranges.map(|range| -range.end()..=-range.start());
    }
    let phase = g.binary_const(Opcode::Isub, distance, origin.rem_euclid(16));
    let phase = g.binary_const(Opcode::Band, phase, 15);
    let (is_on_grid, ty) = (g.compare_const(IntCC::Equal, phase, 0), g.ty(distance));
    let mut choose = |of: fn(&RangeInclusive<i64>) -> i64| {
        let [on, off] = ranges.each_ref().map(|range| g.constant(ty, of(range)));
        g.select(is_on_grid, on, off)
    };
    let first = choose(|range| *range.start());
    let width = choose(|range| range.end() - range.start());
    Entry::is_apart(g, distance, first, width)
}
