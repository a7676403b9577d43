//! How a client describes its instructions.

use super::access::{Access, Condition};
use super::{Def, Divergence, Region, Site, Use, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// The bits of a flag that an instruction's lanes obey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate {
    /// The flag.
    pub flag: Var,
    /// The bit for the instruction's first lane.
    pub first_bit: u32,
    /// The instruction's width.
    pub lanes: u32,
    /// Whether a lane acts on a clear bit, not on a set one.
    pub inverted: bool,
}

/// A recorder of what one instruction does.
///
/// The calls may come in any order. The instruction reads first; then come its lifetime markers,
/// its barrier, and last its writes, in the order of their description.
#[derive(Debug)]
pub struct Effects<'a> {
    block: &'a mut Description,
    inst: Instruction,
    channel: Option<u32>,
    predicate: Option<(Predicate, Use)>,
}

impl Effects<'_> {
    /// The instruction obeys the channel mask, and its first lane is channel `first_lane`. Without
    /// this it ignores the mask.
    pub fn masked(&mut self, first_lane: u32) {
        self.channel = Some(first_lane);
    }

    /// Only the lanes for which `predicate` holds read and write. Returns the use of the flag.
    ///
    /// # Panics
    ///
    /// If the instruction has a predicate already.
    pub fn predicated(&mut self, predicate: Predicate) -> Use {
        assert!(self.predicate.is_none(), "an instruction has one predicate");
        let flag = self.selects(predicate);
        self.predicate = Some((predicate, flag));
        flag
    }

    /// `predicate` picks among the sources, and turns no lane off. Returns the use of the flag.
    pub fn selects(&mut self, predicate: Predicate) -> Use {
        let (flag, first) = (predicate.flag, predicate.first_bit);
        self.read(Region::strided(flag, first, 1, 1, predicate.lanes))
    }

    /// Each lane reads its element of `region`.
    pub fn read(&mut self, region: Region) -> Use {
        self.block.uses.push(self.access(region));
        self.inst.uses.end += 1;
        Use(self.inst.uses.end - 1)
    }

    /// Each lane writes its element of `region`.
    pub fn write(&mut self, region: Region) -> Def {
        self.block.defs.push(self.access(region));
        self.inst.defs.end += 1;
        Def(self.inst.defs.end - 1)
    }

    /// Reads somewhere `within` a region. Returns the uses of the data and of the address.
    pub fn read_indirect(&mut self, within: Region, address: Region) -> (Use, Use) {
        let data = self.read(within);
        self.block.uses[data.index()].is_indirect = true;
        (data, self.read(address))
    }

    /// Writes somewhere `within` a region. Returns that definition and the use of the address.
    pub fn write_indirect(&mut self, within: Region, address: Region) -> (Def, Use) {
        let data = self.write(within);
        self.block.defs[data.index()].is_indirect = true;
        (data, self.read(address))
    }

    /// Others may read and write anything here, so no chain crosses.
    pub fn barrier(&mut self) {
        self.inst.is_barrier = true;
    }

    /// The life of `var` starts or ends here: it holds nothing that anyone may rely on.
    pub fn lifetime(&mut self, var: Var) {
        self.inst.lifetimes.push(var);
    }

    fn access(&self, region: Region) -> Access {
        let inst = self.block.insts.len();
        Access {
            site: Site { inst, region },
            is_indirect: false,
            channel: None,
            predicate: None,
        }
    }

    /// Puts the operands under the instruction's conditions.
    fn finish(self, divergence: Divergence) {
        let Self { block, inst, .. } = self;
        let channel = self.channel.filter(|_| divergence == Divergence::Divergent);
        let predicate = self.predicate.map(|(predicate, _)| {
            let condition = Condition {
                flag: predicate.flag,
                since: *block
                    .steady
                    .entry(predicate.flag)
                    .or_insert(block.insts.len()),
                inverted: predicate.inverted,
            };
            (condition, predicate.first_bit)
        });
        let uses = &mut block.uses[inst.uses.start as usize..];
        let defs = &mut block.defs[inst.defs.start as usize..];
        for access in uses.iter_mut().chain(defs.iter_mut()) {
            access.channel = channel;
            access.predicate = predicate;
        }
        if let Some((_, flag)) = self.predicate {
            block.uses[flag.index()].predicate = None;
        }

        let written = defs.iter().map(|def| &def.site.region.var);
        for var in written.chain(&inst.lifetimes) {
            block.steady.remove(var);
        }
        if inst.is_barrier {
            block.steady.clear();
        }
        block.insts.push(inst);
    }
}

#[derive(Debug)]
pub(super) struct Instruction {
    pub uses: Range<u32>,
    pub defs: Range<u32>,
    pub lifetimes: SmallVec<[Var; 2]>,
    pub is_barrier: bool,
}

/// A block, as its client described it.
#[derive(Debug, Default)]
pub(super) struct Description {
    pub insts: Vec<Instruction>,
    pub uses: Vec<Access>,
    pub defs: Vec<Access>,
    /// For each flag, the first instruction that it has predicated since it last changed.
    steady: FxHashMap<Var, usize>,
}

impl Description {
    pub fn clear(&mut self) {
        self.insts.clear();
        self.uses.clear();
        self.defs.clear();
        self.steady.clear();
    }

    pub fn add(&mut self, divergence: Divergence, describe: impl FnOnce(&mut Effects)) {
        let last = self.insts.last();
        let (uses, defs) = last.map_or((0, 0), |last| (last.uses.end, last.defs.end));
        let mut effects = Effects {
            block: self,
            inst: Instruction {
                uses: uses..uses,
                defs: defs..defs,
                lifetimes: SmallVec::new(),
                is_barrier: false,
            },
            channel: None,
            predicate: None,
        };
        describe(&mut effects);
        effects.finish(divergence);
    }
}
