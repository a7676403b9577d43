//! What the dependences allow the search to do.
//!
//! A dependence is *live* until a loop is known to carry it. The answers here look at one axis at a
//! time, which is quick and errs towards no.

use super::{Dimension, bound, first, loops, work};
use crate::analysis::sets::{Poly, Var};
use crate::loops::kernel::{Lanes, Scalar};
use crate::loops::nest::dependences::{Dependence, distance};
use crate::loops::nest::logic::{Logic, MAX_DEPTH, primed};
use crate::loops::nest::model::Model;
use rustc_hash::FxHashMap;
use std::cell::RefCell;

pub(in crate::loops::nest) struct Order<'a> {
    pub model: &'a Model,
    pub logic: &'a Logic,
    pub dependences: &'a [Dependence],
    /// For each dependence, the counters of its target that equalities fix in terms of others.
    solved: Vec<Vec<(Var, Poly)>>,
    /// For each flow dependence, the counters that move the place it reads, and the cycles from
    /// that read to the target's store.
    pub flows: Vec<Option<(u8, f64)>>,
    least: RefCell<FxHashMap<(usize, Poly), Option<i64>>>,
}

impl<'a> Order<'a> {
    pub fn new(model: &'a Model, logic: &'a Logic, dependences: &'a [Dependence]) -> Self {
        let constraints = dependences.iter().map(|own| own.pairs.len());
        logic.budget.charge(12 * constraints.sum::<usize>());
        let flow = |dependence: &Dependence| {
            let (read, target) = (dependence.flows_into.as_ref()?, dependence.target);
            let latency =
                work::latency(&logic.graph(), &model.statements[target].assign.value, read);
            Some((work::counters_of(read, model), latency))
        };
        Self {
            model,
            logic,
            dependences,
            solved: dependences.iter().map(solve).collect(),
            flows: dependences.iter().map(flow).collect(),
            least: RefCell::default(),
        }
    }

    /// A bound below `gap` over the pairs of a dependence.
    pub fn least(&self, dependence: usize, gap: Poly) -> Option<i64> {
        self.logic.budget.spend(6).ok()?;
        let pairs = &self.dependences[dependence].pairs;
        let find = |(_, gap): &(usize, Poly)| {
            self.logic.budget.charge(40);
            let solved = self.solved[dependence].iter();
            let gap = solved.fold(gap.clone(), |gap, (var, value)| gap.replace(*var, value));
            self.logic.least(pairs, &gap)
        };
        *self
            .least
            .borrow_mut()
            .entry((dependence, gap))
            .or_insert_with_key(find)
    }

    /// Whether the distance `gap` is zero for all pairs of a dependence.
    pub fn is_level(&self, dependence: usize, gap: Poly) -> bool {
        self.least(dependence, -&gap) >= Some(0) && self.least(dependence, gap) >= Some(0)
    }

    /// Those of `live` that have both ends in `group`.
    pub fn within(&self, live: &[usize], group: &[usize]) -> Vec<usize> {
        self.logic.budget.charge(live.len());
        let is_inside = |&at: &usize| {
            let Dependence { source, target, .. } = &self.dependences[at];
            group.contains(source) && group.contains(target)
        };
        live.iter().copied().filter(is_inside).collect()
    }

    /// The dependences that stay live in a loop that takes `width` values at once. None if one
    /// would be reversed.
    pub fn pass(
        &self,
        live: &[usize],
        width: i64,
        gap: impl Fn(&Dependence) -> Poly,
    ) -> Option<Vec<usize>> {
        let mut left = Vec::new();
        for &at in live {
            let least = self
                .least(at, gap(&self.dependences[at]))
                .filter(|&least| least >= 0)?;
            left.extend((least < width).then_some(at));
        }
        Some(left)
    }

    /// Whether the lanes of `path` keep the dependences of statements on themselves.
    pub(super) fn lanes_keep(
        &self,
        live: &[usize],
        path: &[Dimension],
        gap: impl Fn(&Dependence, usize) -> Poly,
    ) -> bool {
        let find =
            |wanted: fn(Lanes) -> bool| loops(path).find(|step| wanted(step.1)).map(|step| step.0);
        let Some(vector) = find(Lanes::is_vector) else {
            return true;
        };
        let jammed = find(|lanes| matches!(lanes, Lanes::Jammed(_)));
        live.iter().all(|&at| {
            let dependence = &self.dependences[at];
            dependence.source != dependence.target
                || self.is_level(at, gap(dependence, vector))
                || jammed.is_some_and(|depth| self.least(at, gap(dependence, depth)) >= Some(1))
        })
    }

    /// The scalars of `statement` that still lack a loop over one of their counters.
    pub(super) fn open_scalars(
        &self,
        statement: usize,
        path: &[Dimension],
    ) -> impl Iterator<Item = Scalar> {
        let bound = bound(path);
        let scalars = self.model.statements[statement].scalars();
        scalars.filter(move |scalar| first(self.model.scalars[scalar.0].1) & !bound != 0)
    }

    /// The parts of `group` that must share their next loop, in an order in which they may run.
    pub(super) fn components(
        &self,
        group: &[usize],
        live: &[usize],
        path: &[Dimension],
    ) -> Vec<Vec<usize>> {
        if let [only] = *group {
            return vec![vec![only]];
        }
        self.logic
            .budget
            .charge(10 + live.len() / 2 + 2 * group.len().pow(2));
        // A model has fewer than 64 statements.
        let mut reaches = [0u64; 64];
        for &at in live {
            reaches[self.dependences[at].source] |= 1 << self.dependences[at].target;
        }
        for &statement in group {
            reaches[statement] |= 1 << statement;
            for scalar in self.open_scalars(statement, path) {
                let shares = |other: &&usize| {
                    self.model.statements[**other]
                        .scalars()
                        .any(|own| own == scalar)
                };
                reaches[statement] |= group
                    .iter()
                    .filter(shares)
                    .map(|other| 1 << other)
                    .sum::<u64>();
            }
        }
        for &via in group {
            for &from in group {
                if reaches[from] >> via & 1 == 1 {
                    reaches[from] |= reaches[via];
                }
            }
        }
        let leads_to = |a: usize, b: usize| reaches[a] >> b & 1 == 1;
        let (mut left, mut components) = (group.to_vec(), Vec::new());
        while let Some(&next) = left
            .iter()
            .find(|&&a| left.iter().all(|&b| !leads_to(b, a) || leads_to(a, b)))
        {
            components.push(
                left.extract_if(.., |&mut other| leads_to(other, next))
                    .collect(),
            );
        }
        components
    }
}

/// The distance on the counter at `depth`, for [`Order::lanes_keep`].
pub(super) fn by_counter(_: &Dependence, depth: usize) -> Poly {
    distance(depth)
}

/// Solves a dependence's equalities for the target's counters. Most distances are then seen to be
/// constants.
fn solve(dependence: &Dependence) -> Vec<(Var, Poly)> {
    let (pairs, mut solved) = (&dependence.pairs, Vec::<(Var, Poly)>::new());
    for equality in pairs
        .iter()
        .filter(|poly| poly.largest_factor() <= 4 && pairs.contains(&-*poly))
    {
        let rest = solved.iter().fold(equality.clone(), |rest, (var, value)| {
            rest.replace(*var, value)
        });
        let unit = (0..MAX_DEPTH)
            .map(primed)
            .find(|&var| rest.factor(var) == 1);
        solved.extend(
            unit.filter(|_| rest.largest_factor() <= 4)
                .map(|var| (var, Poly::from(var) - &rest)),
        );
    }
    solved
}
