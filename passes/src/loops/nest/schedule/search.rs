//! Searches for the cheapest schedule, loop by loop from the outside in.
//!
//! At each level the statements are distributed into the smallest groups that the dependences
//! allow, in the manner of Allen and Kennedy, and neighbours are fused again where that is cheaper.
//! A group then tries each counter for its next loop, with and without lanes, and the tilings of
//! [`band`](super::band).

use super::estimate::{Cost, Estimator};
use super::order::{Order, by_counter};
use super::{Dimension, Schedule, bound, first, loops, work};
use crate::analysis::sets::Poly;
use crate::loops::kernel::Lanes;
use crate::loops::nest::dependences::{Dependence, distance};
use crate::loops::nest::logic::{MAX_DEPTH, counter, depth_of};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::rc::Rc;

/// After this many loop bodies are priced, only the original order is tried.
const MAX_TRIES: usize = 2500;
/// Cycles from a store to a load of the same cell.
const FORWARDING: f64 = 7.0;

/// What a search may try.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::loops::nest) enum Freedom {
    /// The original order, with `vectorize` on its innermost loops.
    Baseline,
    /// Everything but [`Blocks`](super::Blocks).
    Rectangles,
    All,
    /// Everything, with tiny tiles and random prices, so that tests reach every case.
    Stress,
}

#[derive(Clone)]
pub(in crate::loops::nest) struct Choice {
    pub cost: Cost,
    pub schedule: Schedule,
}

pub(in crate::loops::nest) fn search(
    order: &Order,
    estimator: &Estimator,
    freedom: Freedom,
) -> Option<Choice> {
    let mut search = Search::new(order, estimator, freedom);
    let all = |count| (0..count).collect::<Vec<_>>();
    search.best(
        &all(order.model.statements.len()),
        &all(order.dependences.len()),
        &[],
    )
}

/// The cycles that `schedule` takes. Loops in a row are priced as if each found the caches cold.
pub(in crate::loops::nest) fn cycles(
    order: &Order,
    estimator: &Estimator,
    schedule: &Schedule,
) -> f64 {
    Search::new(order, estimator, Freedom::All).cycles(schedule, &[])
}

pub(super) struct Search<'a> {
    pub order: &'a Order<'a>,
    pub estimator: &'a Estimator<'a>,
    pub freedom: Freedom,
    known: FxHashMap<(Vec<usize>, Vec<Dimension>), Option<Choice>>,
    tries: usize,
}

impl<'a> Search<'a> {
    fn new(order: &'a Order, estimator: &'a Estimator, freedom: Freedom) -> Self {
        Self {
            order,
            estimator,
            freedom,
            known: FxHashMap::default(),
            tries: 0,
        }
    }

    fn cycles(&mut self, schedule: &Schedule, path: &[Dimension]) -> f64 {
        let under = |step| [path, &[step]].concat();
        let as_statement = |part: &Schedule| match *part {
            Schedule::Statement(statement) => Some(statement),
            _ => None,
        };
        match schedule {
            Schedule::Statement(statement) => self.price(&[*statement], path, by_counter).cycles,
            Schedule::Sequence(parts) => {
                let body = Vec::from_iter(parts.iter().filter_map(as_statement));
                let own = (!body.is_empty()).then(|| self.price(&body, path, by_counter).cycles);
                let inner = parts.iter().filter(|part| as_statement(part).is_none());
                own.unwrap_or(0.0) + inner.map(|part| self.cycles(part, path)).sum::<f64>()
            }
            Schedule::Loop { depth, lanes, body } => {
                self.cycles(body, &under(Dimension::Loop(*depth, *lanes)))
            }
            Schedule::Tile { axis, size, body } => {
                self.cycles(body, &under(Dimension::Tile(axis.clone(), *size)))
            }
            Schedule::Blocks(blocks) => self.price_blocks(blocks, path).cycles,
        }
    }

    pub fn is_free(&self) -> bool {
        self.freedom != Freedom::Baseline && self.tries < MAX_TRIES
    }

    /// The depths of the counters of `statement` that `path` does not run through.
    pub fn open(&self, statement: usize, path: &[Dimension]) -> u8 {
        first(self.order.model.statements[statement].depth()) & !bound(path)
    }

    /// The cheapest schedule for `group` under `path`. `live` has the dependences within `group`
    /// that `path` may not carry.
    pub fn best(&mut self, group: &[usize], live: &[usize], path: &[Dimension]) -> Option<Choice> {
        let model = self.order.model;
        let parts = match self.freedom {
            Freedom::Baseline => {
                let loop_of =
                    |statement: &usize| model.statements[*statement].loops.get(path.len());
                group
                    .chunk_by(|a, b| loop_of(a) == loop_of(b))
                    .map(<[usize]>::to_vec)
                    .collect()
            }
            _ => self.order.components(group, live, path),
        };
        if let [only] = &parts[..] {
            return self.together(only, live, path);
        }
        let mut chosen: Vec<(Vec<usize>, Choice)> = Vec::new();
        for part in parts {
            let mut next = (part.clone(), self.apart(&part, live, path)?);
            while let Some(fused) = chosen
                .last()
                .and_then(|last| self.fuse(last, &next, live, path))
            {
                chosen.pop();
                next = fused;
            }
            chosen.push(next);
        }
        Some(self.sequence(chosen, path))
    }

    fn apart(&mut self, part: &[usize], live: &[usize], path: &[Dimension]) -> Option<Choice> {
        self.order.logic.budget.spend(35 + 5 * part.len()).ok()?;
        let key = (part.to_vec(), path.to_vec());
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let choice = self.together(part, &self.order.within(live, part), path);
        self.known.insert(key, choice.clone());
        choice
    }

    fn fuse(
        &mut self,
        a: &(Vec<usize>, Choice),
        b: &(Vec<usize>, Choice),
        live: &[usize],
        path: &[Dimension],
    ) -> Option<(Vec<usize>, Choice)> {
        let mut both = [&a.0[..], &b.0].concat();
        both.sort_unstable();
        let is_body = both
            .iter()
            .all(|&statement| self.open(statement, path) == 0);
        let shares =
            a.1.cost
                .waits
                .iter()
                .any(|x| b.1.cost.waits.iter().any(|y| x.0 == y.0));
        let is_worth_trying = is_body || self.is_free() && (shares || !path.is_empty());
        let fused = (is_worth_trying && self.freedom != Freedom::Baseline)
            .then(|| self.apart(&both, live, path))??;
        // Statements with no loop between them are one body, whatever that costs.
        let apart = self.sequence(vec![a.clone(), b.clone()], path).cost.cycles;
        (is_body || fused.cost.cycles < apart).then_some((both, fused))
    }

    fn sequence(&self, parts: Vec<(Vec<usize>, Choice)>, path: &[Dimension]) -> Choice {
        let (mut cost, mut schedules, mut cached) = (Cost::default(), Vec::new(), Vec::new());
        for (group, mut choice) in parts {
            let (arrays, stays): (Vec<_>, _) = (
                choice.cost.waits.iter().map(|wait| wait.0).collect(),
                self.estimator.stays_cached(&group, path),
            );
            for wait in choice
                .cost
                .waits
                .iter_mut()
                .filter(|wait| stays && cached.contains(&wait.0))
            {
                choice.cost.cycles -= std::mem::take(&mut wait.1);
            }
            if !stays {
                cached.clear();
            }
            cached.extend(arrays.into_iter().filter(|_| stays));
            cost.add(&choice.cost);
            schedules.push(choice.schedule);
        }
        Choice {
            cost,
            schedule: Schedule::Sequence(schedules),
        }
    }

    /// The best schedule that puts all of `group` under one loop, if it needs one.
    fn together(&mut self, group: &[usize], live: &[usize], path: &[Dimension]) -> Option<Choice> {
        self.order.logic.budget.spend(8 * group.len()).ok()?;
        let opens = group.iter().map(|&statement| self.open(statement, path));
        let (any, all) = opens.fold((0, u8::MAX), |(any, all), open| (any | open, all & open));
        if any == 0 {
            return self.body(group, live, path);
        }
        let mut best = self.tiled(group, live, path);
        for depth in (0..MAX_DEPTH).filter(|depth| all >> depth & 1 == 1) {
            if !self.may_loop(group, path, depth) {
                continue;
            }
            self.order.logic.budget.spend(10 + 6 * group.len()).ok()?;
            for lanes in self.lanes(group, path, depth, any) {
                let Some(left) = self
                    .order
                    .pass(live, lanes.iterations(), |_| distance(depth))
                else {
                    break;
                };
                if lanes == Lanes::Deferred && !self.may_defer_lanes(live, depth) {
                    continue;
                }
                let inner = [path, &[Dimension::Loop(depth, lanes)]].concat();
                let choice = self
                    .best(group, &left, &inner)
                    .map(|Choice { cost, schedule }| Choice {
                        cost,
                        schedule: Schedule::Loop {
                            depth,
                            lanes,
                            body: Rc::new(schedule),
                        },
                    });
                best = cheaper(best, choice);
            }
        }
        best
    }

    /// A guess at whether the search for lanes can take an innermost loop: it reorders sums of integers.
    fn may_defer_lanes(&self, live: &[usize], depth: usize) -> bool {
        let model = self.order.model;
        live.iter().all(|&at| {
            let Dependence {
                source,
                target,
                flows_into,
                ..
            } = &self.order.dependences[at];
            let is_sum = |place| {
                work::counters_of(place, model) >> depth & 1 == 0
                    && model.statements[*target].assign.value.ty.is_int()
            };
            source < target
                || flows_into.as_ref().is_none_or(is_sum)
                || self.order.is_level(at, distance(depth))
        })
    }

    /// Whether one loop over the counter at `depth` suits all of `group`, dependences aside.
    fn may_loop(&self, group: &[usize], path: &[Dimension], depth: usize) -> bool {
        let model = self.order.model;
        let loop_of = |statement: usize| model.statements[statement].loops[depth];
        let is_alike = |a: usize, b: usize| {
            let [a, b] = [a, b].map(|lp| &model.loops[lp]);
            (&a.first, &a.count) == (&b.first, &b.count)
        };
        group.iter().all(|&statement| {
            is_alike(loop_of(statement), loop_of(group[0]))
                && self
                    .order
                    .open_scalars(statement, path)
                    .all(|scalar| depth < model.scalars[scalar.0].1)
        })
    }

    /// The lanes that are worth a try. `open` has the counters that some statement has left.
    fn lanes(&self, group: &[usize], path: &[Dimension], depth: usize, open: u8) -> Vec<Lanes> {
        let (is_next, is_last) = (open.trailing_zeros() == depth as u32, open == 1 << depth);
        let has = |wanted: fn(Lanes) -> bool| loops(path).any(|step| wanted(step.1));
        let (has_jam, has_vectors) = (
            has(|lanes| matches!(lanes, Lanes::Jammed(_))),
            has(Lanes::is_vector),
        );
        let (moved, contiguous) = self.estimator.contiguity(group, depth);
        let width = self.estimator.vector_width(group, depth);

        let mut options = Vec::new();
        options.extend((is_next || self.is_free() && open.count_ones() <= 3).then_some(Lanes::One));
        if is_last
            && !has_jam
            && !has_vectors
            && self.estimator.is_dense(group, depth)
            && (width.is_none() || self.freedom == Freedom::Baseline)
        {
            options.push(Lanes::Deferred);
        }
        let is_filter =
            self.freedom != Freedom::Stress && self.estimator.is_filter(group[0], depth);
        if !self.is_free() || is_filter || !self.is_uniform(group, path, depth) {
            return options;
        }
        if !has_jam && (!is_last || has_vectors) {
            options.extend([2, 4].map(Lanes::Jammed));
        }
        if let Some(width) =
            width.filter(|_| !has_vectors && (contiguous > 0 || self.freedom == Freedom::Stress))
        {
            let counts: &[i64] = match self.freedom {
                Freedom::Stress => &[1, 4],
                _ if has_jam || is_last || moved > contiguous => &[2, 4],
                _ => &[2, 4, 8],
            };
            options.extend(counts.iter().map(|&count| Lanes::Vectors { count, width }));
        }
        let extent = self.estimator.extent(group[0], depth);
        options.retain(|lanes| lanes.iterations() as f64 <= extent);
        options
    }

    /// Whether all lanes of a loop over the counter at `depth` would take the same branches.
    fn is_uniform(&self, group: &[usize], path: &[Dimension], depth: usize) -> bool {
        let limits = |&statement: &usize| {
            let tiles = path.iter().filter_map(move |step| match step {
                Dimension::Tile(axis, _) => Some(axis.of(statement)),
                Dimension::Loop(..) => None,
            });
            let all = self.order.model.statements[statement]
                .domain
                .iter()
                .chain(tiles);
            all.filter(move |poly| poly.has(counter(depth)))
        };
        let settled = bound(path) | 1 << depth;
        let is_bound = |poly: &Poly| {
            poly.factor(counter(depth)).abs() == 1
                && poly
                    .vars()
                    .filter_map(depth_of)
                    .all(|own| settled >> own & 1 == 1)
        };
        limits(&group[0]).all(is_bound)
            && group[1..]
                .iter()
                .all(|other| limits(other).eq(limits(&group[0])))
    }

    fn body(&mut self, group: &[usize], live: &[usize], path: &[Dimension]) -> Option<Choice> {
        let order = self.order.components(group, live, path);
        if order.iter().any(|part| part.len() > 1) || !self.order.lanes_keep(live, path, by_counter)
        {
            return None;
        }
        Some(Choice {
            cost: self.price(group, path, by_counter),
            schedule: Schedule::Sequence(
                order
                    .into_iter()
                    .flatten()
                    .map(Schedule::Statement)
                    .collect(),
            ),
        })
    }

    /// The cost of one loop body. `gap` gives a dependence's distance on the loop at a depth.
    pub fn price(
        &mut self,
        group: &[usize],
        path: &[Dimension],
        gap: impl Fn(&Dependence, usize) -> Poly,
    ) -> Cost {
        self.tries += 1;
        let steps = self.estimator.steps(group) + self.order.dependences.len() / 2;
        self.order.logic.budget.charge(steps);
        if self.freedom == Freedom::Stress {
            let noise = FxBuildHasher.hash_one((group, path, self.order.dependences.len())) % 1021;
            return Cost {
                cycles: (1 + noise) as f64 * group.len() as f64,
                waits: [(0, 0.0)].into_iter().collect(),
            };
        }
        let mut chain = (0.0, false);
        let mut outer = loops(path);
        let inner = outer.next_back().map(|step| step.0);
        for (at, dependence) in self.order.dependences.iter().enumerate() {
            let (Some((counters, own)), Some(inner)) = (self.order.flows[at], inner) else {
                continue;
            };
            // A recurrence leads back, from iteration to iteration of the innermost loop in one lane.
            if dependence.source < dependence.target
                || ![dependence.source, dependence.target]
                    .iter()
                    .all(|end| group.contains(end))
                || outer
                    .clone()
                    .any(|(depth, _)| self.order.least(at, gap(dependence, depth)) >= Some(1))
                || self.order.is_level(at, gap(dependence, inner))
            {
                continue;
            }
            let moves = |depth: usize| counters >> depth & 1 == 1;
            let is_shared = |(depth, lanes)| {
                matches!(lanes, Lanes::Jammed(_)) && (depth == inner || !moves(depth))
            };
            let latency = match moves(inner) {
                false => own,
                // Pairs whose distance has no bound are few, and no chain.
                true => {
                    let gap = gap(dependence, inner);
                    let is_bounded = self.order.least(at, -&gap).is_some();
                    let distance = self.order.least(at, gap).unwrap_or(1).max(1);
                    // LLVM and the emitter hand a scalar to the next iteration in a register.
                    let is_carried = distance == 1 && !loops(path).any(|own| own.1.is_vector());
                    let forwarding = if is_carried { 0.0 } else { FORWARDING };
                    f64::from(is_bounded) * (own + forwarding) / distance as f64
                }
            };
            if latency > chain.0 {
                chain = (latency, loops(path).any(is_shared));
            }
        }
        self.estimator.body(group, path, chain)
    }
}

/// The cheaper of two choices. The first wins a tie.
pub(super) fn cheaper(a: Option<Choice>, b: Option<Choice>) -> Option<Choice> {
    a.into_iter()
        .chain(b)
        .min_by(|a, b| a.cost.cycles.total_cmp(&b.cost.cycles))
}
