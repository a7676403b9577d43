//! Replaces a load whose bytes are all known, and removes a store that nothing can see.

use super::Replacements;
use super::describe::{self, Question};
use super::pieces::{self, Source};
use super::places::{MemoryEffect, Places};
use crate::analysis::chains::{Chains, Divergence, Use};
use crate::host::Host;
use crate::ir::flow::Flow;
use crate::ir::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode};
use smallvec::SmallVec;

/// How many accesses a block hands on to a successor that has no other predecessor.
const MAX_CARRIED: usize = 16;
/// How far a value may be forwarded. One that is kept for longer would be spilled, which costs more
/// than its load.
const MAX_DISTANCE: usize = 64;

#[derive(Default)]
pub(super) struct Removed {
    pub loads: usize,
    pub stores: usize,
}

pub(super) fn simplify(
    func: &mut Function,
    flow: &Flow,
    host: &dyn Host,
    chains: &mut Chains,
    replaced: &mut Replacements,
) -> Removed {
    let mut removed = Removed::default();
    let mut carried = SecondaryMap::<Block, SmallVec<[Inst; 4]>>::new();
    let mut steps = Vec::new();
    for &block in flow.domtree.cfg_rpo() {
        let known = match flow.incoming(block) {
            [edge] => &carried[edge.source][..],
            _ => &[],
        };
        let first = known.len();
        let mut places = Places::new(func, host);
        steps.clear();
        let all = known.iter().copied().chain(func.layout.block_insts(block));
        steps.extend(all.map(|inst| (inst, places.step(func, inst))));
        let current = steps.iter().rev().take(MAX_DISTANCE).filter(
            |(_, step)| matches!(step, MemoryEffect::Access(access) if places.is_current(access.bytes.var)),
        );
        carried[block] = current.take(MAX_CARRIED).map(|&(inst, _)| inst).collect();
        carried[block].reverse();

        let repeats = |steps: &[(Inst, MemoryEffect)], stores: bool| {
            let mut steps = steps[first..].iter();
            steps.any(|step| matches!(step.1, MemoryEffect::Access(a) if a.repeats && a.is_ours && a.is_store == stores))
        };
        if repeats(&steps, false) {
            removed.loads += forward(func, &mut steps, first, chains, replaced);
        }
        if repeats(&steps, true) {
            let dead = dead_stores(&steps[first..], chains);
            dead.iter()
                .for_each(|&store| func.layout.remove_inst(store));
            removed.stores += dead.len();
        }
    }
    removed
}

/// Replaces the loads from `first` on that it can, and returns how many.
fn forward(
    func: &mut Function,
    steps: &mut [(Inst, MemoryEffect)],
    first: usize,
    chains: &mut Chains,
    replaced: &mut Replacements,
) -> usize {
    chains.rebuild(Divergence::Uniform, steps.iter(), |&(_, step), effects| {
        describe::memory(effects, step, Question::Contents);
    });
    let mut forwarded = Vec::new();
    for (position, &(load, step)) in steps.iter().enumerate().skip(first) {
        if let MemoryEffect::Access(access) = step
            && access.is_ours
            && let Some(used) = chains.uses(position).next()
            && let Some(sources) = sources(steps, chains, used)
            && let Some(value) = pieces::assemble(func, load, access.bytes.size, &sources)
        {
            replaced.insert(func.dfg.first_result(load), value);
            func.layout.remove_inst(load);
            forwarded.push(position);
        }
    }
    forwarded
        .iter()
        .for_each(|&at| steps[at].1 = MemoryEffect::Nothing);
    forwarded.len()
}

/// The accesses that tell all that a load will find, in their order.
fn sources(
    steps: &[(Inst, MemoryEffect)],
    chains: &Chains,
    used: Use,
) -> Option<SmallVec<[Source; 4]>> {
    let load = chains.use_site(used);
    let reaching = chains.reaching(used).iter();
    // Pieces from two reads could tear a value that another thread stores whole.
    let races = |&&def: &&_| matches!(steps[chains.def_site(def).inst].1, MemoryEffect::Access(it) if it.may_race && !it.is_store);
    if reaching.clone().filter(races).count() > 1 {
        return None;
    }
    let sources = reaching.map(|&def| {
        let site = chains.def_site(def);
        let (inst, step) = steps[site.inst];
        let is_usable = matches!(step, MemoryEffect::Access(access) if access.is_ours);
        (is_usable && load.inst - site.inst <= MAX_DISTANCE).then(|| Source {
            inst,
            start: site
                .region
                .offset
                .wrapping_sub(load.region.offset)
                .cast_signed(),
            size: site.region.size,
        })
    });
    (!chains.is_open(used)).then(|| sources.collect())?
}

fn dead_stores(steps: &[(Inst, MemoryEffect)], chains: &mut Chains) -> Vec<Inst> {
    chains.rebuild(Divergence::Uniform, steps, |&(_, step), effects| {
        describe::memory(effects, step, Question::Observers);
    });
    let dead = steps.iter().enumerate().filter(|&(position, &(_, step))| {
        let is_unseen = |def| chains.reached(def).is_empty() && !chains.escapes(def);
        matches!(step, MemoryEffect::Access(access) if access.is_ours && !access.may_trap)
            && chains.defs(position).next().is_some_and(is_unseen)
    });
    dead.map(|(_, &(inst, _))| inst).collect()
}

/// Hides vector loads from their users. Without AVX, a fused load faults if it is unaligned, yet
/// Wasmtime marks some as `aligned` that are not, and Cranelift fuses any into a float comparison.
/// That is harmless only until such a load ends up beside its user.
pub(super) fn keep_from_fusing(func: &mut Function) {
    use Opcode::{Bitcast, Load, Store};
    for inst in Vec::from_iter(insts::all(func)) {
        for position in 0..func.dfg.inst_args(inst).len() {
            let arg = func.dfg.inst_args(inst)[position];
            if func.dfg.value_type(arg).is_vector()
                && insts::defined_by(func, arg, Load).is_some()
                && !matches!(insts::opcode(func, inst), Bitcast | Store)
            {
                let hidden = insts::opaque(&mut insts::before(func, inst), arg);
                func.dfg.inst_args_mut(inst)[position] = hidden;
            }
        }
    }
}
