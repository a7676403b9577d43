//! Cuts blocks into the stretches that may hold statements side by side.

use crate::host::Host;
use crate::ir::insts;
use crate::loops::analysis::{Class, classify, is_in_memory, precheck_inst};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use rustc_hash::FxHashSet;

/// The fewest accesses, and operations on what they load, that can pay for the tests.
const MIN_ACCESSES: usize = 6;
const MIN_OPERATIONS: usize = 8;
const MAX_ACCESSES: usize = 128;
const MAX_INSTS: usize = 2400;

#[derive(Default)]
struct Stretch {
    insts: Vec<Inst>,
    /// The values that depend on what it loads.
    data: FxHashSet<Value>,
    accesses: usize,
    operations: usize,
}

/// The stretches of `block` that are worth a closer look. Only their accesses can trap, and no address
/// depends on what the same stretch loads.
pub(super) fn of(func: &Function, host: &dyn Host, block: Block) -> Vec<Vec<Inst>> {
    let is_access = |&inst: &Inst| insts::address_position(func, inst).is_some();
    let mut accesses = func.layout.block_insts(block).filter(is_access);
    if accesses.nth(MIN_ACCESSES - 1).is_none() {
        return Vec::new();
    }
    let (mut found, mut stretch) = (Vec::new(), Stretch::default());
    for inst in func.layout.block_insts(block) {
        let class = classify(insts::opcode(func, inst));
        let in_memory = match class {
            _ if precheck_inst(func, inst).is_err() => None,
            // In inlined code nothing tells which instructions the runtime made for an access.
            _ if host.sandbox().is_some() && func.srcloc(inst).is_default() => None,
            Class::Pure => Some(false),
            Class::Load(_) | Class::Store(_) => is_in_memory(func, host, inst).ok(),
            Class::Partial | Class::Control | Class::Unknown => None,
        };
        let address = insts::address_position(func, inst).map(|at| func.dfg.inst_args(inst)[at]);
        let is_full = stretch.accesses == MAX_ACCESSES || stretch.insts.len() >= MAX_INSTS;
        if in_memory.is_none() || address.is_some_and(|own| is_full || stretch.has(func, own)) {
            found.extend(std::mem::take(&mut stretch).ending_before(func, inst));
        }
        if let Some(in_memory) = in_memory {
            stretch.add(func, inst, in_memory);
        }
    }
    found
}

impl Stretch {
    fn has(&self, func: &Function, value: Value) -> bool {
        self.data.contains(&func.dfg.resolve_aliases(value))
    }

    fn add(&mut self, func: &Function, inst: Inst, in_memory: bool) {
        let computes = !in_memory
            && func
                .dfg
                .inst_args(inst)
                .iter()
                .any(|&own| self.has(func, own));
        if in_memory || computes {
            self.data.extend(func.dfg.inst_results(inst));
        }
        self.accesses += usize::from(in_memory);
        self.operations += usize::from(computes);
        self.insts.push(inst);
    }

    /// Its instructions, but for those that the runtime made for `next`. None if they are too few.
    fn ending_before(mut self, func: &Function, next: Inst) -> Option<Vec<Inst>> {
        let place = Some(func.srcloc(next)).filter(|own| !own.is_default());
        let is_own = |&inst: &Inst| Some(func.srcloc(inst)) != place;
        self.insts
            .truncate(self.insts.iter().rposition(is_own)? + 1);
        let accesses = self
            .insts
            .iter()
            .filter(|&&inst| !insts::is_pure(func, inst));
        let is_enough = self.accesses.min(accesses.count()) >= MIN_ACCESSES
            && self.operations >= MIN_OPERATIONS;
        (is_enough && self.insts.len() <= 2 * MAX_INSTS).then_some(self.insts)
    }
}
