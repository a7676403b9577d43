//! The rules, applied to one unit at a time with no masks. The engine must give just these chains.

use super::generate::{Block, Operand};
use crate::analysis::chains::{Chains, Def, Divergence, Predicate, Use};
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
struct Access {
    inst: usize,
    operand: Operand,
    predicate: Option<Predicate>,
}

impl Access {
    fn units(self) -> BTreeSet<u32> {
        self.operand.units().map(|(_, unit)| unit).collect()
    }

    /// The lanes that touch `unit` of the variable of `other`.
    fn lanes_at(self, other: Self, unit: u32) -> Vec<u32> {
        let is_same = self.operand.region.var == other.operand.region.var;
        let units = self
            .operand
            .units()
            .filter(|&(_, at)| is_same && at == unit);
        units.map(|(lane, _)| lane).collect()
    }
}

struct Model<'a> {
    block: &'a Block,
    defs: Vec<Access>,
}

pub fn check(block: &Block, chains: &Chains) {
    let (mut uses, mut defs) = (Vec::new(), Vec::new());
    for (position, inst) in block.insts.iter().enumerate() {
        let access = |(operand, predicate)| Access {
            inst: position,
            operand,
            predicate,
        };
        uses.extend(inst.uses().into_iter().map(access));
        defs.extend(inst.results.iter().map(|&o| access((o, inst.guard()))));
    }
    let model = Model { block, defs };

    let fates: Vec<_> = (0..model.defs.len()).map(|def| model.fate(def)).collect();
    let mut reached = vec![Vec::new(); fates.len()];
    for (used, &access) in (0..).map(Use).zip(&uses) {
        let (mut reaching, is_open) = model.sources(access);
        reaching.retain(|def| access.inst <= fates[def.index()].0);
        reaching
            .iter()
            .for_each(|def| reached[def.index()].push(used));
        assert_eq!(
            chains.reaching(used),
            Vec::from_iter(reaching),
            "{used:?}\n{chains}"
        );
        assert_eq!(chains.is_open(used), is_open, "{used:?}\n{chains}");
    }
    for def in (0..fates.len() as u32).map(Def) {
        assert_eq!(
            chains.reached(def),
            reached[def.index()],
            "{def:?}\n{chains}"
        );
        assert_eq!(
            chains.escapes(def),
            fates[def.index()].1,
            "{def:?}\n{chains}"
        );
    }
}

impl Model<'_> {
    fn defs_of(&self, inst: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.defs.len()).filter(move |&def| self.defs[def].inst == inst)
    }

    /// The definitions that a use meets, and whether it is open.
    fn sources(&self, used: Access) -> (BTreeSet<Def>, bool) {
        let (mut needed, mut found) = (used.units(), BTreeSet::new());
        for (position, inst) in self.block.insts[..used.inst].iter().enumerate().rev() {
            for def in self.defs_of(position).rev() {
                let write = self.defs[def];
                if needed
                    .iter()
                    .any(|&unit| !write.lanes_at(used, unit).is_empty())
                {
                    found.insert(Def(def as u32));
                }
                needed.retain(|&unit| !self.covers(write, used, unit));
            }
            if inst.is_barrier {
                break;
            }
            if inst.lifetime == Some(used.operand.region.var) {
                needed.clear();
            }
        }
        (found, !needed.is_empty())
    }

    /// The last instruction that could read any of a definition, and whether it escapes.
    fn fate(&self, def: usize) -> (usize, bool) {
        let access = self.defs[def];
        let mut left = access.units();
        for (position, inst) in self.block.insts.iter().enumerate().skip(access.inst) {
            let is_ended = inst.lifetime == Some(access.operand.region.var);
            if position > access.inst && (is_ended || inst.is_barrier) {
                return (position, !is_ended);
            }
            for later in self.defs_of(position).filter(|&later| later > def) {
                left.retain(|&unit| !self.covers(self.defs[later], access, unit));
            }
            if left.is_empty() {
                return (position, false);
            }
        }
        (self.block.insts.len(), true)
    }

    fn covers(&self, write: Access, other: Access, unit: u32) -> bool {
        let writers = write.lanes_at(other, unit);
        if write.operand.is_indirect || writers.is_empty() {
            return false;
        }
        let channel = |access: Access, lane| Some(self.block.insts[access.inst].channel? + lane);
        let bit = |access: Access, lane| access.predicate.map(|p| (p.first_bit + lane, p.inverted));
        let is_masked =
            self.block.divergence == Divergence::Divergent && channel(write, 0).is_some();
        if !is_masked && write.predicate.is_none() {
            return true;
        }
        let ([twin], false) = (&other.lanes_at(other, unit)[..], other.operand.is_indirect) else {
            return false;
        };
        writers.into_iter().any(|lane| {
            let by_mask = !is_masked || channel(write, lane) == channel(other, *twin);
            let by_flag = write.predicate.is_none_or(|predicate| {
                bit(write, lane) == bit(other, *twin) && !self.changes(predicate, write, other)
            });
            by_mask && by_flag
        })
    }

    fn changes(&self, predicate: Predicate, a: Access, b: Access) -> bool {
        let between = &self.block.insts[a.inst.min(b.inst)..a.inst.max(b.inst)];
        between.iter().any(|inst| {
            let written = inst.results.iter().map(|result| result.region.var);
            inst.is_barrier
                || written
                    .chain(inst.lifetime)
                    .any(|var| var == predicate.flag)
        })
    }
}
