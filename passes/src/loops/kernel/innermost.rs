//! An innermost loop of a kernel, whose iterations run in groups, one to a lane.

use super::vector::{Arm, Goal, Op, Register, Store, Vector, VectorCode};
use super::{Place, Term};
use crate::analysis::expr::{Expr, Graph};
use crate::loops::analysis::Conditions;
use crate::loops::analysis::{Body, Combine, Count, Gather, Group, Iteration, Rank, Streams};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Type;

/// An innermost loop that runs a prefix of the iterations, and hands its variables to scalar code
/// for the rest.
pub(crate) struct Innermost {
    pub body: Body,
    pub streams: Streams,
    pub gathers: Vec<Gather>,
    pub iteration: Iteration,
    pub count: Count,
    /// The values that its strides are guessed to have.
    pub guessed: Vec<i64>,
    /// The vector code. None until lanes are chosen.
    pub lanes: Option<InLanes>,
}

pub(crate) struct InLanes {
    pub group: Group,
    pub shape: Shape,
    /// The conditions under which it runs, as far as the kernel's own tests do not cover them.
    pub tests: Conditions,
    /// How many iterations it then runs: a multiple of the group, as an `i64`.
    pub iterations: Expr,
    pub min_iterations: u64,
    /// The estimated speed-up of a long run.
    pub gain: f64,
    /// Whether a load could come so soon after a store that the tests must rule it out.
    pub may_stall: bool,
    /// The alternative bodies. The first one whose condition holds runs, and the last has no
    /// condition.
    pub bodies: Vec<VectorBody>,
}

/// An [`Innermost`] loop within a nest.
pub(crate) struct Prefix {
    pub innermost: Box<Innermost>,
    /// The leaves that the nest supplies, each with its value in the first iteration.
    pub inputs: Vec<(Expr, Term)>,
    /// The leaf for the number of iterations after the first.
    pub remaining: Expr,
    /// Where each of the loop's variables lives.
    pub homes: Vec<Place>,
}

impl Innermost {
    pub fn in_lanes(&self) -> &InLanes {
        self.lanes.as_ref().expect("lanes are chosen first")
    }

    /// The same loop, for another choice of lanes.
    pub fn without_lanes(&self) -> Self {
        Self {
            body: self.body.clone(),
            streams: self.streams.clone(),
            gathers: self.gathers.clone(),
            iteration: self.iteration.clone(),
            count: self.count.clone(),
            guessed: self.guessed.clone(),
            lanes: None,
        }
    }

    /// Whether its vector code looks ahead for where the loop ends.
    pub fn is_search(&self) -> bool {
        self.count.is_search && self.body.is_warm
    }

    /// Whether its vector code runs just once.
    pub fn is_one_group(&self, g: &Graph) -> bool {
        g.as_signed(self.in_lanes().iterations) == Some(self.group())
    }

    /// The original's iterations in one group.
    pub fn group(&self) -> i64 {
        i64::from(self.in_lanes().shape.period) / self.iteration.copies
    }

    /// About how many instructions its loops have.
    pub fn size(&self) -> usize {
        self.in_lanes().bodies.iter().map(VectorBody::size).sum()
    }
}

/// How iterations are laid out in lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub lanes: u32,
    /// The iterations in a group. In a short group the further lanes repeat these, so that narrow data
    /// fill a vector.
    pub period: u32,
    /// The narrowest lane width, in bits, at which a group fills whole vectors.
    pub narrowest: u32,
    /// Whether the first iteration has the last lane, as suits a loop that walks down through memory.
    pub backward: bool,
}

impl Shape {
    /// The iteration of a lane, or the lane of an iteration.
    pub fn turn(self, index: u32) -> u32 {
        if self.backward {
            self.period - 1 - index % self.period
        } else {
            index % self.period
        }
    }
}

/// The vector code for one group of iterations.
pub(crate) struct VectorBody {
    /// What must hold of the invariants, beyond the tests that all bodies share.
    pub condition: Option<Expr>,
    pub code: VectorCode,
    /// Every vector that is needed, operands first.
    pub vectors: Vec<Vector>,
    /// The parts that are skipped when no lane needs them, each before those in it.
    pub arms: Vec<Arm>,
    /// If one of these is not zero, the group is left to the original loop.
    pub bails: Vec<Vector>,
    /// If the only bail has a lane for each iteration, in order, and the body does nothing else: the
    /// type of its lanes. The iterations before the first one that is set then count as done.
    pub finds: Option<Type>,
    pub stores: Vec<Store>,
    /// If this is zero, the stores change nothing. It is computed only if they are an arm.
    pub store_mask: Option<Vector>,
    /// One for each of the iteration's recurrences.
    pub outcomes: Vec<Outcome>,
    /// Instructions for one group that skips no arm, not counting the loop's own.
    pub cost: u32,
    /// The part of that which the stores take.
    pub store_cost: u32,
    /// Instructions before and after the loop.
    pub setup: u32,
    pub unroll: usize,
}

impl VectorBody {
    /// About how many instructions its loops have.
    pub fn size(&self) -> usize {
        let copies = if self.unroll > 1 { self.unroll + 1 } else { 1 };
        let body = self.vectors.len().max(self.cost as usize) + self.stores.len();
        let body = body + 8 * self.arms.len();
        let addresses = self
            .streams()
            .into_iter()
            .map(|own| if own.1 == 0 { 12 } else { 3 });
        copies * body + addresses.sum::<usize>() + self.setup as usize
    }

    /// The arm that must run before `goal`, if there is one.
    pub fn arm_for(&self, goal: Goal) -> Option<&Arm> {
        self.arms.iter().find(|arm| arm.goal == goal)
    }

    /// The vectors that are in no arm, operands first.
    pub fn unconditional(&self) -> Vec<Vector> {
        let mut in_arms = EntitySet::new();
        in_arms.extend(self.arms.iter().flat_map(|arm| &arm.vectors).copied());
        let vectors = self.vectors.iter().copied();
        vectors
            .filter(|&vector| !in_arms.contains(vector))
            .collect()
    }

    /// The streams that it reads or writes, in order, each with one of its rows.
    pub fn streams(&self) -> Vec<(usize, u32)> {
        let loads = self
            .vectors
            .iter()
            .filter_map(|&vector| match self.code[vector].op {
                Op::Load(place) | Op::LoadWide(place, _) => Some(place),
                _ => None,
            });
        let places = loads.chain(self.stores.iter().map(|store| store.place));
        let mut streams: Vec<_> = places.map(|place| (place.stream, place.row)).collect();
        streams.sort_unstable();
        streams.dedup();
        streams
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Extract {
    Lane(u8),
    All(Combine),
    /// The least lane of those in which this other register has its extreme.
    Position(Register, Rank),
    /// The register holds a scalar.
    Whole,
}

/// How a recurrence's result comes out of a register after the loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    pub register: Register,
    pub extract: Extract,
    /// The leaf that stands for the extracted scalar.
    pub scalar: Expr,
    /// The result, in terms of that scalar.
    pub value: Expr,
}
