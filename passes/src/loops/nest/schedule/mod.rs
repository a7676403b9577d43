//! Schedules: the orders in which the instances of a model's statements may run.

mod band;
mod check;
mod estimate;
mod order;
mod search;
mod traffic;
mod work;

pub(super) use check::is_legal;
pub(super) use estimate::Estimator;
pub(super) use order::Order;
pub(super) use search::{Choice, Freedom, cycles, search};

use super::model::Model;
use crate::analysis::sets::Poly;
use crate::loops::kernel::Lanes;
use std::rc::Rc;

/// The lanes that a loop may get once their choice is no longer deferred.
const DEFERRED_LANES: i64 = 16;
/// The shortest walk of a block that pays for finding its ragged ends and loading its registers.
const LEAST_WALK: i64 = 8;

/// For each of some statements, an affine function of its counters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub positions: Rc<[(usize, Poly)]>,
    /// The counter that it follows in the busiest statement.
    pub depth: usize,
}

impl Axis {
    pub fn of(&self, statement: usize) -> &Poly {
        let found = self.positions.iter().find(|entry| entry.0 == statement);
        &found.expect("a statement on the axis").1
    }
}

#[derive(Clone, Debug)]
pub(super) enum Schedule {
    Statement(usize),
    Sequence(Vec<Self>),
    /// Runs through the counter at `depth` of each statement in `body`, upwards.
    Loop {
        depth: usize,
        lanes: Lanes,
        body: Rc<Self>,
    },
    /// Runs `body` on one stretch of the axis after another.
    Tile {
        axis: Axis,
        size: i64,
        body: Rc<Self>,
    },
    Blocks(Rc<Blocks>),
}

/// Register tiles for statements whose loops are not rectangular.
///
/// Each block is a few iterations wide on the outer axes, and is walked along `inner`. Where all its
/// lanes belong to one kernel, they run side by side. The ragged ends run as `rest` says.
#[derive(Clone, Debug)]
pub(super) struct Blocks {
    pub outer: Vec<(Axis, Lanes)>,
    pub inner: Axis,
    /// Statements of one loop body that have a counter for each axis, in program order.
    pub kernels: Vec<Vec<usize>>,
    pub rest: Schedule,
}

impl Schedule {
    /// The program's own order for `group`, from the loops at `depth` on.
    pub fn original(model: &Model, group: &[usize], depth: usize) -> Self {
        let loop_of = |statement: &usize| model.statements[*statement].loops.get(depth);
        let runs = group.chunk_by(|a, b| loop_of(a).is_some() && loop_of(a) == loop_of(b));
        let parts = runs.map(|run| match loop_of(&run[0]) {
            None => Self::Statement(run[0]),
            Some(_) => Self::Loop {
                depth,
                lanes: Lanes::One,
                body: Rc::new(Self::original(model, run, depth + 1)),
            },
        });
        Self::Sequence(parts.collect())
    }

    /// Itself and all below it, parents first.
    pub fn nodes(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let node = stack.pop()?;
            match node {
                Self::Statement(_) => {}
                Self::Sequence(parts) => stack.extend(parts.iter().rev()),
                Self::Loop { body, .. } | Self::Tile { body, .. } => stack.push(body),
                Self::Blocks(blocks) => stack.push(&blocks.rest),
            }
            Some(node)
        })
    }

    /// The most iterations of the original's outermost loop that run side by side, and the fewest
    /// with which the schedule still has most of its gain.
    pub fn outermost_lanes(&self) -> [i64; 2] {
        let lanes = |node: &Self| match node {
            Self::Loop {
                depth: 0, lanes, ..
            } => Some(match *lanes {
                Lanes::Deferred => [DEFERRED_LANES; 2],
                Lanes::Vectors { count, width } => [count * width, width],
                lanes => [lanes.iterations(), 1],
            }),
            Self::Blocks(blocks) if blocks.inner.depth == 0 => Some([1, LEAST_WALK]),
            // A ragged block runs in the original's order.
            Self::Blocks(blocks) => Some(
                [blocks
                    .outer
                    .iter()
                    .find(|own| own.0.depth == 0)?
                    .1
                    .iterations(); 2],
            ),
            _ => None,
        };
        (self.nodes().filter_map(lanes)).fold([1; 2], |[a, b], [x, y]| [a.max(x), b.max(y)])
    }

    /// The most iterations of the loop at `depth` around `statement` that run side by side.
    pub fn lanes(&self, statement: usize, depth: usize) -> i64 {
        let around = (self.nodes()).filter(|node| node.statements().any(|own| own == statement));
        let lanes = around.filter_map(|node| match node {
            Self::Loop {
                depth: own, lanes, ..
            } => (*own == depth).then_some(*lanes),
            Self::Blocks(blocks) => Some(blocks.outer.iter().find(|own| own.0.depth == depth)?.1),
            _ => None,
        });
        lanes.map(Lanes::iterations).max().unwrap_or(1)
    }

    pub fn statements(&self) -> impl Iterator<Item = usize> {
        self.nodes().filter_map(|node| match *node {
            Self::Statement(statement) => Some(statement),
            _ => None,
        })
    }
}

/// One loop on the way from the top of a schedule to a statement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Dimension {
    Loop(usize, Lanes),
    Tile(Axis, i64),
}

/// One bit for each depth whose counter `path` runs through.
fn bound(path: &[Dimension]) -> u8 {
    loops(path).map(|(depth, _)| 1 << depth).sum()
}

fn loops(path: &[Dimension]) -> impl DoubleEndedIterator<Item = (usize, Lanes)> + Clone {
    path.iter().filter_map(|step| match *step {
        Dimension::Loop(depth, lanes) => Some((depth, lanes)),
        Dimension::Tile(..) => None,
    })
}

/// One bit for each depth below `depth`.
pub(super) fn first(depth: usize) -> u8 {
    (1 << depth) - 1
}
