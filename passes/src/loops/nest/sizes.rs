//! Finds the sizes that a schedule relies on, so that they can be tested.
//!
//! The search takes every size to be large. Here the chosen schedule is priced again, against the
//! original's: with all sides small, with all sides huge, and with each set of sides short.

use super::guard::Guard;
use super::schedule::{Estimator, Order, Schedule, cycles};
use crate::analysis::sets::{Poly, Var};
use crate::loops::cost::MIN_GAIN;

/// Cycles for the tests before the nest, and for the call of its fast copy.
pub(super) const ENTRY_COST: f64 = 50.0;
/// With fewer iterations of its innermost loop in all, a nest is left to the original.
const MIN_WORK: f64 = 128.0;
/// The shortest loop that gets register tiles. They pay only where few of them are partial.
const MIN_SIDE: f64 = 36.0;

/// The least estimated speed-up that counts as one. Estimates of small nests are the roughest.
const MARGIN: f64 = 1.2;
/// How much longer an original takes that polls in every loop.
const POLLS: f64 = 1.4;

/// The sides that are tried for a small nest, for one short side, and for a nest that outgrows the
/// caches.
const SMALL: [f64; 14] = [
    4.0, 6.0, 8.0, 12.0, 16.0, 24.0, 36.0, 48.0, 64.0, 96.0, 128.0, 192.0, 256.0, 512.0,
];
const SHORT: [f64; 9] = [1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 24.0];
const HUGE: [f64; 5] = [1024.0, 512.0, 256.0, 128.0, 64.0];
/// No more sides than this are tried together.
const MAX_SIDES: usize = 4;

/// What the sizes must be for a fast copy to pay.
#[derive(Default)]
pub(super) struct Sizes {
    /// About the lengths of loops, and the range in which their product must lie.
    pub lengths: Vec<Poly>,
    pub least_work: i64,
    pub most_work: Option<i64>,
    /// Each holds if one of some sides is long enough.
    pub sides: Vec<Guard>,
}

/// A chosen schedule, and what runs without it.
pub(super) struct Contest<'a, 'b> {
    pub order: &'a Order<'b>,
    pub estimator: &'a mut Estimator<'b>,
    pub schedule: &'a Schedule,
    /// The original's order, without `vectorize` and with it.
    pub rivals: [&'a Schedule; 2],
    /// Whether the original polls in every loop.
    pub polls: bool,
}

/// The loops around the busiest statement whose length one parameter sets.
struct Side {
    var: Var,
    length: Poly,
    /// How much longer the loops get if the parameter grows by one.
    slope: f64,
    lanes: f64,
}

impl Side {
    fn reaches(&self, length: f64) -> Vec<Poly> {
        vec![&self.length - length as i64]
    }
}

impl Contest<'_, '_> {
    /// `lengths` are those of the loops around the busiest statement, each with its lanes. None if the
    /// schedule wins at no size.
    pub fn sizes(mut self, lengths: Vec<(Poly, i64)>) -> Option<Sizes> {
        let sides = self.sides(&lengths);
        let lengths = Vec::from_iter(lengths.into_iter().map(|own| own.0));
        let has_blocks = (self.schedule.nodes()).any(|node| matches!(node, Schedule::Blocks(_)));
        let floor = match has_blocks {
            true => MIN_SIDE.powi(lengths.len().min(3) as i32),
            false => MIN_WORK,
        };
        let (side, least_work) = self.least_side(&sides, &lengths, floor);
        let most_side = self.most_side(&sides, side)?;
        let guards = self.guards(&sides, &lengths, (side, least_work));

        // A nest that is too small pays for the test of its work, so that is made short.
        let rough = |length: &Poly| length - length.constant().min(0);
        let rough = match &sides[..] {
            [only] => vec![rough(&only.length)],
            _ => lengths.iter().map(rough).collect(),
        };
        let work = |lengths: &[Poly], side| self.work(lengths, &self.given(&sides, |_| side));
        let least_work = match sides.len() {
            0 => least_work,
            1 => work(&rough, side),
            _ => work(&rough, side) * least_work / work(&lengths, side),
        };
        Some(Sizes {
            least_work: least_work.round() as i64,
            most_work: (most_side < HUGE[0]).then(|| work(&rough, most_side) as i64),
            lengths: rough,
            sides: guards,
        })
    }

    /// The conditions on short sides, for a nest that wins from this `side` and this work on.
    fn guards(&mut self, sides: &[Side], lengths: &[Poly], (side, work): (f64, f64)) -> Vec<Guard> {
        // The sides that are not `short` are made just long enough for that work.
        let mut loses = |short: &[(usize, f64)]| {
            let given = |long: f64| {
                let length = |at| {
                    short
                        .iter()
                        .find(|own| own.0 == at)
                        .map_or(long, |own| own.1)
                };
                self.given(sides, length)
            };
            let longs = std::iter::successors(Some(side.max(24.0)), |long| Some(long * 4.0));
            let given = (longs.take(6).map(given)).find(|given| self.work(lengths, given) >= work);
            given.is_some_and(|given| !self.wins(&given))
        };
        let (mut guards, mut least) = (Vec::new(), vec![1.0; sides.len()]);
        for (at, side) in sides.iter().enumerate().filter(|_| sides.len() > 1) {
            let enough = SHORT.into_iter().find(|&own| !loses(&[(at, own)]));
            least[at] = enough.unwrap_or(MIN_SIDE);
            let is_open = least[at] > 1.0 || side.length.constant() < 0;
            guards.extend(is_open.then(|| Guard(vec![side.reaches(least[at])])));
        }

        // Sides that may each be too short for their lanes, but not all of them at once.
        let mut losing: Vec<u32> = Vec::new();
        let mut sets = Vec::from_iter(1..(1u32 << sides.len()) - 1);
        sets.sort_by_key(|set| set.count_ones());
        for set in sets.into_iter().filter(|set| set.count_ones() > 1) {
            let members = || (0..sides.len()).filter(|at| set >> at & 1 == 1);
            let most = |at: usize| least[at].max(sides[at].lanes - 1.0);
            let cases: [Vec<_>; 2] = [
                members().map(|at| (at, least[at])).collect(),
                members().map(|at| (at, most(at))).collect(),
            ];
            if !losing.iter().any(|known| set & known == *known)
                && cases.iter().any(|short| loses(short))
            {
                losing.push(set);
                let each = members().map(|at| sides[at].reaches(most(at) + 1.0));
                guards.push(Guard(each.collect()));
            }
        }
        guards
    }

    /// The greatest length of all `sides`, past `least`, at which the schedule wins.
    fn most_side(&mut self, sides: &[Side], least: f64) -> Option<f64> {
        // The search has already preferred it to `vectorize` at such sizes.
        let wins = |&length: &f64| {
            sides.is_empty()
                || length > least && self.speedups(&self.given(sides, |_| length))[0] >= MIN_GAIN
        };
        HUGE.into_iter().find(wins)
    }

    fn sides(&self, lengths: &[(Poly, i64)]) -> Vec<Side> {
        let (logic, mut sides) = (self.order.logic, Vec::<Side>::new());
        for (length, lanes) in lengths {
            let side = |var: Var| {
                let at = |value| self.estimator.example(length, &[(var, value)]);
                Side {
                    var,
                    length: length.clone(),
                    slope: (at(1024.0) - at(512.0)) / 512.0,
                    lanes: *lanes as f64,
                }
            };
            let candidates = length.vars().flat_map(|var| logic.roots(var)).map(side);
            let candidates = candidates.filter(|side| side.slope != 0.0);
            let Some(side) = candidates.min_by_key(|side| side.slope < 0.0) else {
                continue;
            };
            match sides.iter_mut().find(|known| known.var == side.var) {
                Some(known) => known.lanes = known.lanes.max(side.lanes),
                None => sides.push(side),
            }
        }
        sides.truncate(MAX_SIDES);
        sides
    }

    /// The least length from which on the schedule wins if all `sides` have it, and the work then.
    fn least_side(&mut self, sides: &[Side], lengths: &[Poly], floor: f64) -> (f64, f64) {
        let (mut found, mut streak, mut has_lost) = ((SMALL[0], floor), 0, false);
        for length in SMALL.into_iter().filter(|_| !sides.is_empty()) {
            let given = self.given(sides, |_| length);
            let work = self.work(lengths, &given);
            if work < floor {
                continue;
            }
            // Lanes that just fit make a length win by luck.
            streak = if self.wins(&given) { streak + 1 } else { 0 };
            has_lost |= streak == 0;
            match streak {
                0 | 1 => found = (length, if has_lost { work } else { floor }),
                _ => break,
            }
        }
        found
    }

    /// Values of the parameters at which each of `sides` has about the length that is `wanted` of it.
    fn given(&self, sides: &[Side], wanted: impl Fn(usize) -> f64) -> Vec<(Var, f64)> {
        let mut given = Vec::from_iter(sides.iter().map(|side| (side.var, 512.0)));
        // One side may shorten another, which a second round makes up for.
        for (at, side) in sides.iter().enumerate().cycle().take(2 * sides.len()) {
            let lack = wanted(at) - self.estimator.example(&side.length, &given);
            given[at].1 += (lack / side.slope).round();
        }
        given
    }

    fn work(&self, lengths: &[Poly], given: &[(Var, f64)]) -> f64 {
        let length = |poly| self.estimator.example(poly, given);
        lengths.iter().map(length).product()
    }

    fn wins(&mut self, given: &[(Var, f64)]) -> bool {
        let [over_plain, over_vectorized] = self.speedups(given);
        // Against another fast copy, a wrong guess is still no loss.
        over_plain >= MARGIN && over_vectorized * MIN_GAIN >= 1.0
    }

    /// The speed-up over each rival.
    fn speedups(&mut self, given: &[(Var, f64)]) -> [f64; 2] {
        self.estimator.suppose(given);
        let cycles = |schedule| cycles(self.order, self.estimator, schedule);
        let own = cycles(self.schedule) + ENTRY_COST;
        let polls = if self.polls { POLLS } else { 1.0 };
        self.rivals.map(|rival| polls * cycles(rival) / own)
    }
}
