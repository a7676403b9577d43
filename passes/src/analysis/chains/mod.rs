//! Def-use chains of one block, exact to the byte and to the lane.
//!
//! ```text
//! 0: write v0[0..8]
//! 1: write v0[0..2]
//! 2: write v0[4..6]
//! 3: read  v0[0..8]      <- 0, 1, 2
//! ```
//!
//! The engine knows no instruction set: a client tells it each instruction's [`Effects`]. A
//! backward sweep holds, for each pending use, a mask of the units (bytes, or bits of a flag) that
//! it still needs. A definition is linked to the uses whose masks it meets, and clears the units
//! that it is sure to have written whenever the use reads them. A forward sweep does the same for
//! each definition's own units, and so finds those that escape.
//!
//! Masks are kept in words of 64 units, and an operand meets only those that are pending in its own
//! words. The cost follows the words touched and those meetings, not the size of the variables.

mod access;
mod display;
mod effects;
mod pending;
mod region;
#[cfg(test)]
mod tests;

pub use effects::{Effects, Predicate};
pub use region::{Region, Var};

use effects::Description;
use pending::Pending;

/// Whether some lanes may be off in a block. The mask must not change within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divergence {
    /// Every lane is on, as on a CPU.
    Uniform,
    /// Any lane may be off.
    Divergent,
}

/// An operand that is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Use(u32);

/// An operand that is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Def(u32);

impl Use {
    /// How many uses were described before this one.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Def {
    /// How many definitions were described before this one.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// The instruction's position in the block.
    pub inst: usize,
    /// What it touches.
    pub region: Region,
}

/// The chains of one block. Reuse one for many blocks: it keeps its memory.
#[derive(Debug, Default)]
pub struct Chains {
    block: Description,
    pending: Pending,
    links: Vec<(Def, Use)>,
    reaching: Lists<Def>,
    reached: Lists<Use>,
    open: Vec<bool>,
    escapes: Vec<bool>,
    /// For each definition, the last instruction that could read any of it.
    last_seen: Vec<usize>,
}

impl Chains {
    /// Forgets the block, and leaves the chains of an empty one.
    pub fn reset(&mut self) {
        self.block.clear();
        self.links.clear();
        self.reaching.fill(0, [].into_iter());
        self.reached.fill(0, [].into_iter());
        self.open.clear();
        self.escapes.clear();
        self.last_seen.clear();
    }

    /// Builds the chains of the block `insts`, in place of any earlier ones.
    pub fn rebuild<I>(
        &mut self,
        divergence: Divergence,
        insts: impl IntoIterator<Item = I>,
        mut describe: impl FnMut(I, &mut Effects),
    ) {
        self.reset();
        for inst in insts {
            self.block
                .add(divergence, |effects| describe(inst, effects));
        }
        self.sweep_forward();
        self.sweep_backward();

        self.links.sort_unstable();
        self.links.dedup();
        let links = self.links.iter();
        let by_use = links.clone().map(|&(def, used)| (used.index(), def));
        self.reaching.fill(self.block.uses.len(), by_use);
        let by_def = links.map(|&(def, used)| (def.index(), used));
        self.reached.fill(self.block.defs.len(), by_def);
    }

    /// The uses of the instruction at this position, in the order of their description.
    pub fn uses(&self, inst: usize) -> impl Iterator<Item = Use> + use<> {
        self.block.insts[inst].uses.clone().map(Use)
    }

    /// The definitions of the instruction at this position, in the order of their description.
    pub fn defs(&self, inst: usize) -> impl Iterator<Item = Def> + use<> {
        self.block.insts[inst].defs.clone().map(Def)
    }

    /// Where a use is.
    pub fn use_site(&self, used: Use) -> Site {
        self.block.uses[used.index()].site
    }

    /// Where a definition is.
    pub fn def_site(&self, def: Def) -> Site {
        self.block.defs[def.index()].site
    }

    /// The definitions that a use may read, in program order.
    pub fn reaching(&self, used: Use) -> &[Def] {
        self.reaching.get(used.index())
    }

    /// The uses that may read a definition, in program order.
    pub fn reached(&self, def: Def) -> &[Use] {
        self.reached.get(def.index())
    }

    /// Whether a use may read what was there at the block's start, or at a barrier.
    pub fn is_open(&self, used: Use) -> bool {
        self.open[used.index()]
    }

    /// Whether any of a definition may be left at the block's end, or at a barrier.
    pub fn escapes(&self, def: Def) -> bool {
        self.escapes[def.index()]
    }

    fn sweep_forward(&mut self) {
        let Description { insts, defs, .. } = &self.block;
        self.escapes.resize(defs.len(), false);
        self.last_seen.resize(defs.len(), 0);
        for (position, inst) in insts.iter().enumerate() {
            let mut seen = |def: usize| self.last_seen[def] = position;
            for &var in &inst.lifetimes {
                self.pending.drain_var(var, &mut seen);
            }
            if inst.is_barrier {
                self.pending.drain(|def| {
                    seen(def);
                    self.escapes[def] = true;
                });
            }
            for def in inst.defs.clone().map(|def| def as usize) {
                self.pending.overwrite(&defs[def], defs, &mut seen);
                self.pending.insert(def, &defs[def]);
            }
        }
        self.pending.drain(|def| {
            self.last_seen[def] = insts.len();
            self.escapes[def] = true;
        });
    }

    fn sweep_backward(&mut self) {
        let Description {
            insts, uses, defs, ..
        } = &self.block;
        self.open.resize(uses.len(), false);
        for inst in insts.iter().rev() {
            for def in inst.defs.clone().rev().map(Def) {
                let write = &defs[def.index()];
                self.pending.overwrite(write, uses, |used| {
                    // A write under some condition can hide another without satisfying the use.
                    if uses[used].site.inst <= self.last_seen[def.index()] {
                        self.links.push((def, Use(used as u32)));
                    }
                });
            }
            if inst.is_barrier {
                self.pending.drain(|used| self.open[used] = true);
            }
            for &var in &inst.lifetimes {
                self.pending.drain_var(var, |_| {});
            }
            for used in inst.uses.clone().map(|used| used as usize) {
                self.pending.insert(used, &uses[used]);
            }
        }
        self.pending.drain(|used| self.open[used] = true);
    }
}

/// Numbered lists that share one allocation.
#[derive(Debug, Default)]
struct Lists<T> {
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Deals `items` out to `count` lists, and keeps their order.
    fn fill(&mut self, count: usize, items: impl DoubleEndedIterator<Item = (usize, T)> + Clone) {
        self.starts.clear();
        self.starts.resize(count + 1, 0);
        for (list, _) in items.clone() {
            self.starts[list] += 1;
        }
        for list in 0..count {
            self.starts[list + 1] += self.starts[list];
        }
        self.items.resize(self.starts[count], T::default());
        for (list, item) in items.rev() {
            self.starts[list] -= 1;
            self.items[self.starts[list]] = item;
        }
    }

    fn get(&self, list: usize) -> &[T] {
        &self.items[self.starts[list]..self.starts[list + 1]]
    }
}
