//! Finds when a group of iterations may load everything first and store afterwards.
//!
//! That order differs from the original's only if, within one group, a store overlaps a later load
//! or another store. Cells that do not move are loaded before all iterations and stored after them, so
//! they must overlap no store at all. Accesses of one iteration to one cell were already merged.

use super::Entry;
use super::memory::Spaces;
use super::streams::{Member, Stream, Streams, distance, readings};
use crate::analysis::expr::{Expr, Graph};
use crate::loops::Refusal;
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use std::ops::RangeInclusive;

const MAX_TESTS: usize = 24;

impl Streams {
    /// Conditions under which iterations `0..=last` may run in groups of `group`.
    pub fn overlap_tests(
        &self,
        g: &mut Graph,
        spaces: &Spaces,
        group: i64,
        last: Expr,
    ) -> Result<Vec<Expr>, Refusal> {
        let mut tests = Vec::new();
        let accesses: usize = self.0.iter().map(|stream| stream.members.len()).sum();
        g.budget.spend(accesses.pow(2) * group as usize / 2)?;
        for (index, a) in self.0.iter().enumerate() {
            if a.stores && (Pair { a, b: a, group }).conflicts_at(0) {
                return Err(Refusal::Dependence);
            }
            for b in &self.0[index + 1..] {
                if (a.stores || b.stores)
                    && a.array == b.array
                    && spaces.may_alias(a.space, b.space)
                {
                    let test = Pair { a, b, group }.test(g, spaces, last);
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
}

impl Pair<'_> {
    /// Whether both streams move in one direction, so that only iterations of one group can
    /// conflict.
    fn in_step(&self) -> bool {
        self.a.stride.signum() * self.b.stride.signum() > 0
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
            let most = if self.in_step() { self.group - 1 } else { 0 };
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

    fn test(&self, g: &mut Graph, spaces: &Spaces, last: Expr) -> Expr {
        let (a, b) = (self.a, self.b);
        let hull = self.conflicts().map(RangeInclusive::into_inner);
        let Some((low, high)) = hull.reduce(|x, y| (x.0.min(y.0), x.1.max(y.1))) else {
            return g.boolean(true);
        };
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
            let mut readings = readings(distance).into_iter();
            return g.boolean(!readings.any(|distance| self.conflicts_at(distance)));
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
        let last = g.resize(last, g.ty(distance), crate::analysis::expr::Sign::Unsigned);
        let mut edge = |constant: i64, slope: i64| {
            let travel = g.binary_const(Opcode::Imul, last, slope);
            g.binary_const(Opcode::Iadd, travel, constant)
        };
        let (first, width) = (edge(low, down), edge(high - low, up - down));
        let apart = Entry::is_apart(g, distance, first, width);

        // The distance of an update in place may lie inside the range without being a conflict.
        let in_place = b.lo - a.lo;
        if exact && (low..=high).contains(&in_place) && !self.conflicts_at(in_place) {
            let equal = g.compare_const(IntCC::Equal, distance, in_place);
            return g.or(apart, equal);
        }
        apart
    }
}
