//! Guesses which values regalloc2 will spill.

use super::heat::Heat;
use super::liveness::{self, Liveness};
use super::machine::{Machine, PerClass, class_of};
use crate::flow::Flow;
use crate::insts;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use std::cmp::Reverse;

/// A guess at regalloc2's choices.
pub(super) struct Forecast {
    pub liveness: Liveness,
    pub spilled: EntitySet<Value>,
    /// The registers that each block has left.
    pub spare: SecondaryMap<Block, PerClass>,
    /// For a cold block, the nearest warm one that dominates it.
    warm_dominator: SecondaryMap<Block, Option<Block>>,
}

impl Forecast {
    /// Hands out registers as regalloc2 does, to the values with the most uses for their length.
    pub fn of(func: &Function, flow: &Flow, heat: &Heat, machine: Machine) -> Option<Self> {
        let liveness = Liveness::of(func, flow)?;
        let mut spare = liveness::local_pressure(func, &liveness.global());
        let mut length = SecondaryMap::<Block, u64>::new();
        let mut uses = SecondaryMap::<Value, u64>::with_capacity(func.dfg.num_values());
        let mut last_call = SecondaryMap::<Block, Option<Inst>>::new();
        let mut arguments = SecondaryMap::<Value, u32>::new();
        for block in func.layout.blocks() {
            spare[block] = [0, 1].map(|class| machine.registers[class] - spare[block][class]);
            for inst in func.layout.block_insts(block) {
                length[block] += 1;
                let is_call = insts::opcode(func, inst).is_call() && heat.weight(block) > 0;
                for value in func.dfg.inst_values(inst) {
                    uses[value] += heat.weight(block);
                    arguments[value] += u32::from(is_call);
                }
                if is_call {
                    last_call[block] = Some(inst);
                }
            }
        }

        let mut order = Vec::from_iter(&liveness.lives);
        order.sort_by_cached_key(|life| {
            let span: u64 = life.blocks.iter().map(|&block| length[block]).sum();
            // A value that must be in a fixed register at several calls is split before all else.
            (
                arguments[life.value] > 2,
                Reverse((uses[life.value] << 8) / (span + 1)),
            )
        });
        let mut preserved = SecondaryMap::<Block, PerClass>::with_default(machine.preserved);
        let mut spilled = EntitySet::new();
        for life in order {
            let class = class_of(func.dfg.value_type(life.value));
            let warm = |&&block: &&Block| heat.weight(block) > 0;
            let blocks = life.blocks.iter().chain([&life.home]).filter(warm);
            let crosses = |&&block: &&Block| {
                last_call[block].is_some_and(|last| match func.dfg.value_def(life.value).inst() {
                    Some(def) if block == life.home => func.layout.pp_cmp(def, last).is_lt(),
                    _ => true,
                })
            };
            let crossed = blocks.clone().filter(crosses);
            if blocks.clone().all(|&block| spare[block][class] > 0)
                && crossed.clone().all(|&block| preserved[block][class] > 0)
            {
                blocks.for_each(|&block| spare[block][class] -= 1);
                crossed.for_each(|&block| preserved[block][class] -= 1);
            } else {
                spilled.insert(life.value);
            }
        }
        let mut warm_dominator = SecondaryMap::<Block, Option<Block>>::new();
        for &block in flow.domtree.cfg_rpo().filter(|&&b| heat.weight(b) == 0) {
            let above = flow.domtree.idom(block);
            warm_dominator[block] = above.map(|above| warm_dominator[above].unwrap_or(above));
        }
        Some(Self {
            warm_dominator,
            liveness,
            spilled,
            spare,
        })
    }

    /// Whether a use of `value` in `block` would not lengthen its life in warm code by much.
    pub fn is_at_hand(&self, value: Value, block: Block) -> bool {
        let mut near = std::iter::once(block).chain(self.warm_dominator[block]);
        near.any(|block| self.liveness.is_live_in(value, block))
    }

    pub fn spills(&self) -> bool {
        self.spilled.iter().next().is_some()
    }
}
