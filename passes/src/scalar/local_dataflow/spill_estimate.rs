//! Guesses which values regalloc2 will spill.

use super::liveness::{self, Liveness};
use crate::analysis::frequency::BlockFrequency;
use crate::analysis::machine::{Machine, PerClass, class_of};
use crate::budget::Budget;
use crate::ir::flow::Flow;
use crate::ir::insts;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A guess at regalloc2's choices.
pub(super) struct SpillEstimate {
    pub liveness: Liveness,
    pub spilled: EntitySet<Value>,
    /// The values that may be live across a call in a warm block.
    pub crosses_calls: EntitySet<Value>,
    /// The registers that each block has left.
    pub spare: SecondaryMap<Block, PerClass>,
    /// The registers that hold values which are live into each block.
    pub held: SecondaryMap<Block, PerClass>,
    /// For a cold block, the nearest warm one that dominates it.
    warm_dominator: SecondaryMap<Block, Option<Block>>,
}

/// The uses of one value in warm blocks.
#[derive(Clone, Copy, Default)]
struct Uses {
    weight: u64,
    as_argument: u32,
}

impl SpillEstimate {
    /// Hands out registers as regalloc2 does, to the values with the most uses for their length.
    pub fn of(
        func: &Function,
        flow: &Flow,
        frequency: &BlockFrequency,
        machine: Machine,
        budget: &Budget,
    ) -> Option<Self> {
        let liveness = Liveness::of(func, flow, budget)?;
        let global = liveness.global();
        let mut spare = liveness::local_pressure(func, &global);
        let mut length = SecondaryMap::<Block, u64>::new();
        let mut uses = FxHashMap::<Value, Uses>::default();
        uses.reserve(liveness.ranges.len());
        let mut last_call = SecondaryMap::<Block, PackedOption<Inst>>::new();
        let mut crosses_calls = EntitySet::new();
        for block in func.layout.blocks() {
            spare[block] = [0, 1].map(|class| machine.registers[class] - spare[block][class]);
            let (weight, length) = (frequency.weight(block), &mut length[block]);
            for inst in func.layout.block_insts(block) {
                *length += 1;
                if weight == 0 {
                    continue;
                }
                let is_call = insts::opcode(func, inst).is_call();
                insts::visit_operands(func, inst, |value| {
                    if global.contains(value) {
                        let uses = uses.entry(value).or_default();
                        uses.weight += weight;
                        uses.as_argument += u32::from(is_call);
                    } else if last_call[block].is_some()
                        && func.dfg.value_def(value).inst().is_none()
                    {
                        crosses_calls.insert(value);
                    }
                });
                if is_call {
                    last_call[block] = inst.into();
                }
            }
        }

        let mut order = Vec::from_iter(&liveness.ranges);
        order.sort_by_cached_key(|range| {
            let span: u64 = liveness.blocks(range).iter().map(|&b| length[b]).sum();
            let uses = uses.get(&range.value).copied().unwrap_or_default();
            // A value that must be in a fixed register at several calls is split before all else.
            (
                uses.as_argument > 2,
                Reverse((uses.weight << 8) / (span + 1)),
            )
        });
        let mut preserved = SecondaryMap::<Block, PerClass>::with_default(machine.preserved);
        let mut spilled = EntitySet::new();
        let mut held = SecondaryMap::<Block, PerClass>::new();
        for range in order {
            let class = class_of(func.dfg.value_type(range.value));
            let blocks = liveness.blocks(range).iter().chain([&range.home]);
            let warm = blocks.copied().filter(|&block| frequency.weight(block) > 0);
            let def = func.dfg.value_def(range.value).inst();
            let crosses = |block: Block| {
                last_call[block].expand().is_some_and(|last| match def {
                    Some(def) if block == range.home => func.layout.pp_cmp(def, last).is_lt(),
                    _ => true,
                })
            };
            if warm.clone().any(crosses) {
                crosses_calls.insert(range.value);
            }
            let has_room = |b| spare[b][class] > 0 && (preserved[b][class] > 0 || !crosses(b));
            if warm.clone().all(has_room) {
                for block in warm {
                    spare[block][class] -= 1;
                    held[block][class] += i32::from(block != range.home);
                    preserved[block][class] -= i32::from(crosses(block));
                }
            } else {
                spilled.insert(range.value);
            }
        }
        let mut warm_dominator = SecondaryMap::<Block, Option<Block>>::new();
        for &block in flow
            .domtree
            .cfg_rpo()
            .filter(|&&b| frequency.weight(b) == 0)
        {
            let above = flow.domtree.idom(block);
            warm_dominator[block] = above.map(|above| warm_dominator[above].unwrap_or(above));
        }
        Some(Self {
            warm_dominator,
            liveness,
            spilled,
            crosses_calls,
            spare,
            held,
        })
    }

    /// Whether a use of `value` in `block` would not lengthen its range in warm code by much.
    pub fn is_at_hand(&self, value: Value, block: Block) -> bool {
        let mut near = std::iter::once(block).chain(self.warm_dominator[block]);
        near.any(|block| self.liveness.is_live_in(value, block))
    }

    pub fn spills(&self) -> bool {
        self.spilled.iter().next().is_some()
    }
}
