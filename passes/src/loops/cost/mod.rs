//! The cost model: what scalar and vector instructions cost, and when a fast copy pays.
//!
//! The search for lanes and the search for a nest's schedule both take their prices from here.

pub(crate) mod superword;
pub(crate) mod vector;
mod weight;

pub(crate) use weight::Weight;

use super::Refusal;
use super::analysis::Streams;
use super::kernel::VectorBody;
use super::kernel::vector::{Arm, Goal, Vector};
use crate::analysis::expr::{Expr, Graph};
use crate::analysis::machine::Machine;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Opcode;

/// The least estimated speed-up that is worth a fast copy. The estimates are rough, so a smaller
/// one may be none.
pub(crate) const MIN_GAIN: f64 = 1.11;
/// The cost, in instructions, of mispredicting the exits of the fast copy's loops and of the
/// remainder when trip counts vary.
pub(crate) const MISPREDICTIONS: u32 = 80;
/// The cost, in instructions, of entering and leaving a fast copy that is compiled apart from its
/// function.
pub(crate) const ENTERING: u32 = 50;
/// The cost, in integer instructions, of a scalar float instruction or a multiplication, for which
/// there are fewer units.
const SCARCE: f64 = 1.5;
/// The least cost, in instructions, of the original's branch when it goes both ways.
const MIXED_BRANCH: f64 = 3.0;
/// The cost, in instructions, of testing a mask and branching around an arm.
pub(crate) const SKIP: u32 = 2;
/// The most scalar instructions that a processor is taken to run in a cycle.
pub(crate) const ISSUE_WIDTH: u32 = 6;
/// How many vector instructions a processor is taken to keep waiting for their operands.
const WINDOW: f64 = 96.0;
/// The bytes that one core is taken to get from main memory in a cycle.
const BANDWIDTH: f64 = 4.0;
/// The bytes of a cache line.
const LINE: u64 = 64;
/// The cycles from a vector store to a load that lies within it.
pub(crate) const FORWARDING: u32 = 10;
/// The cycles from a vector store to a load that takes only a part of its bytes from it.
pub(crate) const FORWARDING_STALL: u32 = 20;
/// The cost, in instructions, of a loop's increment, comparison and branch.
pub(crate) const LOOP_CONTROL: u32 = 3;

/// The cost, in instructions, of a division or a square root, scalar or vector.
pub(crate) const DIVISION: u32 = 14;

/// The execution units that limit a loop when it needs many of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Add,
    Multiply,
    Divide,
    Other,
}

/// What one scalar operation costs.
#[derive(Clone, Copy)]
pub(crate) struct Price {
    pub unit: Unit,
    /// The number of instructions, where a slow one counts as several.
    pub instructions: u32,
    /// The latency in cycles.
    pub latency: f64,
}

impl Price {
    pub fn of(g: &Graph, opcode: Opcode, operands: &[Expr]) -> Self {
        use Opcode::*;
        let (unit, instructions, latency) = match opcode {
            Jump | Nop | Uextend | Ireduce | Icmp => (Unit::Other, 0, 1.0),
            Fadd | Fsub => (Unit::Add, 1, 3.5),
            Fmul | Fma | Imul => (Unit::Multiply, 1, 3.5),
            Udiv | Sdiv | Urem | Srem if g.as_const(operands[1]).is_some() => (Unit::Other, 4, 5.0),
            Udiv | Sdiv | Urem | Srem | Fdiv | Sqrt => (Unit::Divide, DIVISION, 14.0),
            FcvtToUint | FcvtToSint | FcvtToUintSat | FcvtToSintSat | Fmin | Fmax => {
                (Unit::Other, 4, 1.0)
            }
            Select | SelectSpectreGuard | Brif | FcvtFromSint | FcvtFromUint => {
                (Unit::Other, 2, 1.0)
            }
            Smin | Smax | Umin | Umax => (Unit::Other, 1, 2.0),
            BrTable => (Unit::Other, 8, 1.0),
            _ => (Unit::Other, 1, 1.0),
        };
        Self {
            unit,
            instructions,
            latency,
        }
    }

    /// The price of the top operation of `e`. None for a leaf, and for what is computed before the
    /// loop.
    pub fn of_node(g: &Graph, e: Expr) -> Option<Self> {
        let operator = g.operator(e).filter(|_| !g.is_invariant(e))?;
        Some(Self::of(g, operator.opcode(), &g.operands(e)))
    }
}

/// What one iteration of an innermost loop asks of the processor.
#[derive(Default)]
pub(crate) struct Demand {
    pub instructions: f64,
    pub loads: f64,
    pub stores: f64,
    pub adds: f64,
    pub multiplies: f64,
    pub divides: f64,
    pub shuffles: f64,
    pub addresses: f64,
    pub registers: f64,
    /// Instructions before and after the loop.
    pub setup: f64,
}

impl Demand {
    /// The cycles that the iteration takes, when its longest recurrence takes `chain`.
    pub fn cycles(&self, target: Machine, chain: f64) -> f64 {
        let registers = f64::from(target.vector_registers());
        let spills = (self.registers + 1.0 - registers).max(0.0);
        let reloads = (self.addresses - (registers - 7.0)).max(0.0);
        let limits = [
            (self.instructions + 3.0 * spills + reloads) / 4.5,
            (self.loads + spills + reloads) / 2.0,
            self.stores + spills / 2.0,
            self.adds.max(self.multiplies) / 2.0,
            (self.adds + self.multiplies + self.shuffles) / 3.5,
            self.divides * 4.5,
            chain,
        ];
        limits.into_iter().fold(1.0, f64::max) + 0.1 * limits[0]
    }
}

/// The streams that only some iterations touch, if fetching them for all could take longer than the
/// original's shortest path does.
pub(crate) fn costly_streams(streams: &Streams, scalar: Weight) -> Vec<usize> {
    let bytes = streams
        .0
        .iter()
        .map(|it| it.stride.unsigned_abs().min(LINE));
    let fetching = bytes.sum::<u64>() as f64 / BANDWIDTH * f64::from(ISSUE_WIDTH);
    let is_costly = |&index: &usize| fetching > scalar.least && !streams.0[index].is_certain();
    let moving = (0..streams.0.len()).filter(|&index| streams.0[index].stride != 0);
    moving.filter(is_costly).collect()
}

/// For each vector, the cycles until the last that depends on it is ready.
pub(crate) fn heights(body: &VectorBody) -> SecondaryMap<Vector, u32> {
    let mut heights = SecondaryMap::<Vector, u32>::new();
    for &user in body.vectors.iter().rev() {
        let inst = &body.code[user];
        let height = heights[user] + body.code.target.latency(inst);
        (inst.args.iter()).for_each(|&arg| heights[arg] = heights[arg].max(height));
    }
    heights
}

/// Whether a long chain of dependences could make `body` slower than the shortest path of a group's
/// iterations, which cost `scalar`. Where all paths have that chain, the original is as slow.
pub(crate) fn is_slowed_by_arms(body: &VectorBody, scalar: Weight) -> bool {
    let chain = heights(body).values().copied().max().unwrap_or(0);
    let overlap = (WINDOW / f64::from(body.cost.max(1))).max(1.0);
    scalar.most > scalar.least && f64::from(chain * ISSUE_WIDTH) / overlap > scalar.least
}

/// How many groups it takes `body` to earn back its setup and `tests`, when a group's `lanes`
/// iterations cost `scalar` in the original. Both are in instructions.
///
/// Nothing tells how often the original takes its longer paths, so the vector code must gain at any
/// odds.
pub(crate) fn break_even(
    body: &VectorBody,
    tests: u32,
    (scalar, lanes): (Weight, u32),
) -> Result<u64, Refusal> {
    let target = body.code.target;
    let stepping = (2 + body.streams().len() as u32).div_ceil(body.unroll as u32);
    let cost_of = |arm: &Arm| match arm.goal {
        Goal::Operand(_) => body.code.cost_of(&arm.vectors),
        Goal::Stores => body.code.cost_of(&arm.vectors) + body.store_cost,
    };
    let mut least_saving = f64::MAX;
    for odds in [0.0, 1.0 / 16.0, 0.125, 0.25, 0.5, 1.0] {
        let skipped = body.arms.iter().map(|arm| {
            let chance: f64 = (0..arm.lanes).map(|_| 1.0 - odds).product();
            chance * f64::from(cost_of(arm))
        });
        let cost = f64::from(body.cost + SKIP * body.arms.len() as u32) - skipped.sum::<f64>();
        let vector = target.against_scalar(cost) + f64::from(stepping);
        let mixing = 4.0 * odds * (1.0 - odds) * MIXED_BRANCH * f64::from(lanes);
        let scalar = scalar.at(odds) + mixing;
        if vector * MIN_GAIN > scalar {
            let [vector, scalar] = [vector, scalar].map(|cost| cost.round() as u32);
            return Err(Refusal::CostlyLanes { vector, scalar });
        }
        least_saving = least_saving.min(scalar - vector);
    }
    Ok((f64::from(tests + body.setup) / least_saving).ceil() as u64)
}
