//! Runs a block with a random mask, flags and addresses, and knows none of the engine's rules.
//! Whatever a lane really reads must be in the chains.

use super::generate::{Block, Inst, Operand};
use crate::analysis::chains::{Chains, Def, Divergence, Predicate, Var};
use fastrand::Rng;

const UNITS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Outside,
    Nowhere,
    Def(Def),
}

struct Machine<'a> {
    rng: &'a mut Rng,
    mask: u32,
    /// For each unit of each variable, where it came from and what it holds.
    vars: [[(Origin, bool); UNITS]; 4],
}

pub fn check(block: &Block, chains: &Chains, rng: &mut Rng) {
    let mut machine = Machine {
        mask: match block.divergence {
            Divergence::Uniform => u32::MAX,
            Divergence::Divergent => rng.u32(..),
        },
        vars: [[(Origin::Outside, false); UNITS]; 4],
        rng,
    };
    machine.meet_outside(chains);
    for (position, inst) in block.insts.iter().enumerate() {
        for (used, (operand, predicate)) in chains.uses(position).zip(inst.uses()) {
            for unit in machine.touch(inst, operand, predicate) {
                let is_known = match machine.var(operand.region.var)[unit].0 {
                    Origin::Outside => chains.is_open(used),
                    Origin::Nowhere => true,
                    Origin::Def(def) => chains.reaching(used).contains(&def),
                };
                assert!(is_known, "{used:?}\n{chains}");
            }
        }
        let results = inst.results.iter();
        let results = results.map(|&o| (o.region.var, machine.touch(inst, o, inst.guard())));
        let results: Vec<_> = results.collect();
        if let Some(var) = inst.lifetime {
            *machine.var(var) = [(Origin::Nowhere, machine.rng.bool()); UNITS];
        }
        if inst.is_barrier {
            machine.meet_outside(chains);
        }
        for (def, (var, units)) in chains.defs(position).zip(results) {
            for unit in units {
                machine.var(var)[unit] = (Origin::Def(def), machine.rng.bool());
            }
        }
    }
    machine.meet_outside(chains);
}

impl Machine<'_> {
    fn var(&mut self, var: Var) -> &mut [(Origin, bool); UNITS] {
        &mut self.vars[var.0 as usize]
    }

    /// The units of `operand` that the lanes which are on touch.
    fn touch(&mut self, inst: &Inst, operand: Operand, predicate: Option<Predicate>) -> Vec<usize> {
        let all: Vec<_> = operand.units().collect();
        let mut units = Vec::new();
        for &(lane, unit) in &all {
            let by_mask = inst
                .channel
                .is_none_or(|first| self.mask >> (first + lane) & 1 == 1);
            let holds =
                |p: Predicate| self.var(p.flag)[(p.first_bit + lane) as usize].1 != p.inverted;
            if by_mask && predicate.is_none_or(holds) {
                let anywhere = all[self.rng.usize(..all.len())].1;
                units.push(if operand.is_indirect { anywhere } else { unit } as usize);
            }
        }
        units
    }

    /// Other code reads everything, and then writes everything.
    fn meet_outside(&mut self, chains: &Chains) {
        for unit in self.vars.as_flattened_mut() {
            if let Origin::Def(def) = unit.0 {
                assert!(chains.escapes(def), "{def:?}\n{chains}");
            }
            *unit = (Origin::Outside, self.rng.bool());
        }
    }
}
