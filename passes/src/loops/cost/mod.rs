//! The cost model: what scalar and vector instructions cost, and when a fast copy pays.
//!
//! The search for lanes and the search for a nest's schedule both take their prices from here.

pub(crate) mod vector;

use super::Refusal;
use super::kernel::VectorBody;
use crate::analysis::expr::{Expr, Graph};
use crate::analysis::machine::Machine;
use cranelift_codegen::ir::Opcode;

/// The least estimated speed-up that is worth a fast copy. The estimates are rough, so a smaller
/// one may be none.
pub(crate) const MIN_GAIN: f64 = 1.11;
/// The cost, in instructions, of mispredicting the exits of the fast copy's loops and of the
/// remainder when trip counts vary.
pub(crate) const MISPREDICTIONS: u32 = 80;
/// The cost, in instructions, of the sometimes mispredicted branch around a scalar conditional
/// store.
pub(crate) const STORE_BRANCH: u32 = 3;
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

/// How many groups it takes `body` to earn back its setup and `tests`, when a group's scalar
/// iterations cost `scalar`. Both are in instructions.
pub(crate) fn break_even(body: &VectorBody, tests: u32, scalar: u32) -> Result<u64, Refusal> {
    let stepping = (2 + body.streams().len() as u32).div_ceil(body.unroll as u32);
    let vector = body.code.target.against_scalar(body.cost) + stepping;
    if f64::from(vector) * MIN_GAIN > f64::from(scalar) {
        return Err(Refusal::CostlyLanes { vector, scalar });
    }
    Ok((tests + body.setup).div_ceil(scalar - vector).into())
}
