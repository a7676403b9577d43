//! What an iteration of the original costs, on its shortest and on its longest path.

use super::{Price, SCARCE, Unit};
use crate::ir::flow::{Flow, Loop};
use crate::ir::insts;
use cranelift_codegen::ir::{Block, Function, Inst, Type};
use rustc_hash::FxHashMap;
use std::ops::AddAssign;

/// The cost of an iteration, in integer instructions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Weight {
    pub least: f64,
    pub most: f64,
}

impl Weight {
    /// The weight of `lp`, given that of each instruction, with operands first. A pure instruction
    /// counts where it is needed, since Cranelift's optimizer moves it there.
    pub fn of(func: &Function, flow: &Flow, lp: &Loop, weights: &[(Inst, f64)]) -> Self {
        let mut needed_in = FxHashMap::<Inst, Block>::default();
        let mut blocks = vec![Self::default(); lp.blocks().len()];
        for &(inst, weight) in weights.iter().rev() {
            let home = match insts::is_pure(func, inst) {
                true => needed_in.get(&inst).copied(),
                false => func.layout.inst_block(inst),
            };
            let Some((home, position)) = home.and_then(|home| Some((home, lp.position(home)?)))
            else {
                continue;
            };
            blocks[position] += weight;
            for def in (func.dfg.inst_values(inst)).filter_map(|v| func.dfg.value_def(v).inst()) {
                let known = needed_in.entry(def).or_insert(home);
                while !flow.dominates(*known, home) {
                    *known = flow
                        .domtree
                        .idom(*known)
                        .expect("the header dominates both");
                }
            }
        }
        for (position, &block) in lp.blocks().iter().enumerate().skip(1) {
            let sources = flow.incoming(block).iter();
            let paths = sources.filter_map(|edge| Some(blocks[lp.position(edge.source)?]));
            let before = paths.reduce(Self::or).unwrap_or_default();
            blocks[position].least += before.least;
            blocks[position].most += before.most;
        }
        // The latch is last.
        blocks.pop().unwrap_or_default()
    }

    /// The mean when a share of `odds` of the iterations take the longest path.
    pub fn at(self, odds: f64) -> f64 {
        self.least + odds * (self.most - self.least)
    }

    pub fn times(self, iterations: i64) -> Self {
        Self {
            least: self.least * iterations as f64,
            most: self.most * iterations as f64,
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
        }
    }
}

impl AddAssign<f64> for Weight {
    fn add_assign(&mut self, instructions: f64) {
        self.least += instructions;
        self.most += instructions;
    }
}

impl Price {
    /// The cost of an operation that gives a `ty`, in integer instructions. A longer sequence is
    /// mostly tests and branches, and an integer division takes twice as long as a float's.
    pub fn weight(self, ty: Option<Type>) -> f64 {
        let is_float = ty.is_some_and(Type::is_float);
        match self.instructions {
            1 if is_float || self.unit == Unit::Multiply => SCARCE,
            instructions if self.unit == Unit::Divide && !is_float => 2.0 * f64::from(instructions),
            instructions => instructions.into(),
        }
    }
}
