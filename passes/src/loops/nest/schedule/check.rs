//! Checks a schedule against the dependences, with no help from the search that made it.
//!
//! The pairs of each dependence are followed down the schedule. A loop must reverse none of them,
//! and hands on those that it may put into one iteration. None may be left over at the end.

use super::{Axis, Blocks, Schedule, first};
use crate::analysis::sets::Poly;
use crate::loops::kernel::{Lanes, Scalar};
use crate::loops::nest::dependences::{Dependence, distance, later};
use crate::loops::nest::guard::Case;
use crate::loops::nest::logic::{Logic, depth_of};
use crate::loops::nest::model::Model;

pub(in crate::loops::nest) fn is_legal(
    (model, logic, dependences): (&Model, &Logic, &[Dependence]),
    schedule: &Schedule,
) -> bool {
    let mut listed: Vec<_> = schedule.statements().collect();
    listed.sort_unstable();
    let keeps = |dependence: &Dependence| {
        let pairs = Pairs {
            logic,
            dependence,
            left: dependence.pairs.clone(),
            jammed: None,
            has_vectors: false,
        };
        pairs.are_kept(schedule)
    };
    listed.into_iter().eq(0..model.statements.len())
        && binds_each_counter(model, schedule, 0)
        && (0..model.scalars.len()).all(|scalar| confines(model, Scalar(scalar), schedule, 0))
        && dependences.iter().all(keeps)
}

/// The pairs of one dependence that the loops so far may not have put in order.
#[derive(Clone)]
struct Pairs<'a> {
    logic: &'a Logic,
    dependence: &'a Dependence,
    left: Case,
    /// The pairs' distance across the jammed lanes.
    jammed: Option<Poly>,
    has_vectors: bool,
}

impl Pairs<'_> {
    fn gap(&self, axis: &Axis) -> Poly {
        later(axis.of(self.dependence.target)) - axis.of(self.dependence.source)
    }

    /// Checks that a loop which takes `size` values at once reverses no pair, and then asks
    /// `inside` about the pairs that it leaves unordered.
    fn pass(mut self, gap: Poly, size: i64, inside: impl FnOnce(Self) -> bool) -> bool {
        if !self.logic.implies(&self.left, &gap) {
            return false;
        }
        let is_close = -gap + (size - 1);
        if !self.logic.follows(&self.left, &is_close) {
            self.left.push(is_close);
            if self.logic.is_empty(&self.left) {
                return true;
            }
        }
        inside(self)
    }

    fn pass_lanes(mut self, gap: Poly, lanes: Lanes, inside: impl FnOnce(Self) -> bool) -> bool {
        let is_second = match lanes {
            Lanes::Jammed(_) => self.jammed.replace(gap.clone()).is_some(),
            Lanes::Vectors { .. } => std::mem::replace(&mut self.has_vectors, true),
            Lanes::One | Lanes::Deferred => false,
        };
        !is_second && self.pass(gap, lanes.iterations(), inside)
    }

    fn are_kept(self, schedule: &Schedule) -> bool {
        let Dependence { source, target, .. } = *self.dependence;
        match schedule {
            Schedule::Statement(_) => self.are_kept_by_lanes(),
            Schedule::Sequence(parts) => {
                let [from, to] = [source, target].map(|end| {
                    parts
                        .iter()
                        .position(|part| part.statements().any(|own| own == end))
                });
                from < to || from == to && from.is_some_and(|part| self.are_kept(&parts[part]))
            }
            Schedule::Loop { depth, lanes, body } => {
                self.pass_lanes(distance(*depth), *lanes, |pairs| pairs.are_kept(body))
            }
            Schedule::Tile { axis, size, body } => {
                let gap = self.gap(axis);
                self.pass(gap, *size, |pairs| pairs.are_kept(body))
            }
            Schedule::Blocks(blocks) => self.are_kept_in_blocks(blocks, 0),
        }
    }

    /// Whether the lanes keep the pairs in order. Within one statement, only jammed lanes run one
    /// after another.
    fn are_kept_by_lanes(self) -> bool {
        self.jammed
            .is_some_and(|gap| self.logic.implies(&self.left, &(gap - 1)))
    }

    fn are_kept_in_blocks(self, blocks: &Blocks, level: usize) -> bool {
        if let Some((axis, lanes)) = blocks.outer.get(level) {
            let gap = self.gap(axis);
            return self.pass_lanes(gap, *lanes, |pairs| {
                pairs.are_kept_in_blocks(blocks, level + 1)
            });
        }
        // A block may be cut anywhere along the inner axis, and either piece run either way.
        let Dependence { source, target, .. } = *self.dependence;
        let in_rest = Self {
            jammed: None,
            has_vectors: false,
            ..self.clone()
        };
        let in_kernel = |pairs: Self| {
            let mut kernels = blocks.kernels.iter();
            kernels.all(|kernel| !kernel.contains(&source) || !kernel.contains(&target))
                || source < target
                || source == target && pairs.are_kept_by_lanes()
        };
        let gap = self.gap(&blocks.inner);
        in_rest.are_kept(&blocks.rest) && self.pass(gap, 1, in_kernel)
    }
}

/// Whether each statement has one loop for each of its counters, and no other.
fn binds_each_counter(model: &Model, schedule: &Schedule, bound: u8) -> bool {
    match schedule {
        Schedule::Statement(statement) => bound == first(model.statements[*statement].depth()),
        Schedule::Sequence(parts) => parts
            .iter()
            .all(|part| binds_each_counter(model, part, bound)),
        Schedule::Loop { depth, body, .. } => {
            bound >> depth & 1 == 0 && binds_each_counter(model, body, bound | 1 << depth)
        }
        Schedule::Tile { body, .. } => binds_each_counter(model, body, bound),
        Schedule::Blocks(blocks) => binds_each_counter(model, &blocks.rest, bound),
    }
}

/// The dependences treat a scalar as an array, but it has one place for each lane. So its users
/// must stay together under the loops of its subscripts, with no other loop among those.
fn confines(model: &Model, scalar: Scalar, schedule: &Schedule, bound: u8) -> bool {
    let depth = model.scalars[scalar.0].1;
    let is_user = |statement: &usize| {
        model.statements[*statement]
            .scalars()
            .any(|own| own == scalar)
    };
    let users = |schedule: &Schedule| schedule.statements().filter(is_user).collect::<Vec<_>>();
    if bound == first(depth) || users(schedule).is_empty() {
        return true;
    }
    let keeps_together = |axis: &Axis| {
        let users = users(schedule);
        axis.of(users[0])
            .vars()
            .filter_map(depth_of)
            .all(|own| own < depth)
            && users.iter().all(|&user| axis.of(user) == axis.of(users[0]))
    };
    match schedule {
        Schedule::Statement(_) => false,
        Schedule::Sequence(parts) => {
            let mut using = parts.iter().filter(|part| !users(part).is_empty());
            matches!((using.next(), using.next()), (Some(part), None) if confines(model, scalar, part, bound))
        }
        Schedule::Loop {
            depth: own, body, ..
        } => *own < depth && confines(model, scalar, body, bound | 1 << own),
        Schedule::Tile { axis, body, .. } => {
            keeps_together(axis) && confines(model, scalar, body, bound)
        }
        Schedule::Blocks(blocks) => {
            let is_whole = |kernel: &Vec<usize>| {
                !kernel.iter().any(is_user)
                    || users(schedule).iter().all(|user| kernel.contains(user))
            };
            blocks
                .outer
                .iter()
                .map(|own| &own.0)
                .chain([&blocks.inner])
                .all(keeps_together)
                && blocks.kernels.iter().all(is_whole)
                && confines(model, scalar, &blocks.rest, bound)
        }
    }
}
