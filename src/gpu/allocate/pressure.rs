//! Measures register pressure: how many values are live at once.

use super::BANKS;
use super::ssa::Ssa;
use crate::gpu::Width;
use regalloc2::{OperandKind, VReg};

#[derive(Default)]
pub(super) struct Pressure {
    /// The most values of each class.
    pub values: [u32; 3],
    /// The most registers that all classes fill together.
    pub registers: u32,
}

impl Pressure {
    pub fn of(ssa: &Ssa, width: Width) -> Self {
        let mut pressure = Self::default();
        // By value, the block in which the scan now holds it to be live.
        let mut live_in = vec![usize::MAX; ssa.values];
        for (index, (block, leaving)) in ssa.blocks.iter().zip(live_out(ssa)).enumerate() {
            let mut counts = [0; 3];
            let mut mark = |value: VReg, live: bool| {
                let place = if live { index } else { usize::MAX };
                let was = std::mem::replace(&mut live_in[value.vreg()], place) == index;
                let count = &mut counts[value.class() as usize];
                *count = *count + u32::from(live) - u32::from(was);
                pressure.note(counts, width);
            };
            leaving
                .iter()
                .chain(&block.args)
                .for_each(|&value| mark(value, true));
            for inst in ssa.insts[block.insts.clone()].iter().rev() {
                let of_kind = |kind| inst.operands.iter().filter(move |o| o.kind() == kind);
                for def in of_kind(OperandKind::Def) {
                    mark(def.vreg(), true);
                    mark(def.vreg(), false);
                }
                of_kind(OperandKind::Use).for_each(|used| mark(used.vreg(), true));
            }
        }
        pressure
    }

    fn note(&mut self, counts: [u32; 3], width: Width) {
        let filled = (0..3).map(|class| counts[class] * BANKS[class].registers(width));
        self.registers = self.registers.max(filled.sum());
        self.values = [0, 1, 2].map(|class| self.values[class].max(counts[class]));
    }
}

/// For each block, the values that a successor needs, other than as arguments.
fn live_out(ssa: &Ssa) -> Vec<Vec<VReg>> {
    let mut homes = vec![(0, VReg::invalid()); ssa.values];
    let mut readers = vec![Vec::new(); ssa.values];
    for (index, block) in ssa.blocks.iter().enumerate() {
        block
            .params
            .iter()
            .for_each(|&value| homes[value.vreg()] = (index, value));
        block
            .args
            .iter()
            .for_each(|value| readers[value.vreg()].push(index));
        for operand in ssa.insts[block.insts.clone()]
            .iter()
            .flat_map(|inst| &inst.operands)
        {
            match operand.kind() {
                OperandKind::Def => homes[operand.vreg().vreg()] = (index, operand.vreg()),
                OperandKind::Use => readers[operand.vreg().vreg()].push(index),
            }
        }
    }
    let mut leaving = vec![Vec::new(); ssa.blocks.len()];
    for ((home, value), mut readers) in homes.into_iter().zip(readers) {
        readers.retain(|&block| block != home);
        ssa.graph.walk_back(readers, |block| {
            let is_new = leaving[block].last() != Some(&value);
            leaving[block].extend(is_new.then_some(value));
            is_new && block != home
        });
    }
    leaving
}
