//! Asks the def-use chains what each write does to its variable.
//!
//! ```text
//! add (8)    v1.0<1>:uq, ...     starts a value: no later read sees what v1 held before
//! add (8|M8) v1.64<1>:uq, ...    keeps the old one: a later read needs the first half
//! ```

use super::graph::Graph;
use crate::gpu::PartialWrites;
use crate::gpu::isa::{Channels, Inst, Op, Operand, Virtual};
use crate::gpu::program::Program;
use flyjib_passes::chains::{Chains, Divergence, Effects, Predicate, Region, Use, Var};
use std::fmt::Write as _;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Write {
    /// Nothing reads it, and the instruction does nothing else.
    Dead,
    /// It starts a new value, or writes no variable that varies.
    Starts,
    Keeps,
}

/// What each instruction's write does to its variable.
pub(super) fn classify(program: &Program, graph: &Graph, treatment: PartialWrites) -> Vec<Write> {
    let code = &program.kernel.code;
    if treatment == PartialWrites::ReadAndWrite {
        return code.iter().map(|inst| by_shape(program, inst)).collect();
    }
    let mut writes = vec![Write::Starts; code.len()];
    // For each variable, the first instruction whose write a later read needs; 0 for the block's
    // start, and so counted from 1.
    let mut needed_from = vec![usize::MAX; program.variables.len()];
    for_each_block(program, graph, |block, chains, count| {
        let range = graph.blocks[block].insts.clone();
        let (insts, writes) = (&code[range.clone()], &mut writes[range]);
        for position in (0..count).rev() {
            let written = insts
                .get(position)
                .and_then(|inst| program.varying_result(inst));
            if let Some(variable) = written {
                let mut readers = chains.defs(position).flat_map(|def| chains.reached(def));
                let is_live = |&used| writes.get(chains.use_site(used).inst) != Some(&Write::Dead);
                if !readers.any(is_live) && insts[position].op.is_pure() {
                    writes[position] = Write::Dead;
                    continue;
                } else if needed_from[variable] <= position {
                    writes[position] = Write::Keeps;
                }
            }
            for used in chains.uses(position) {
                let from = match chains.reaching(used).first() {
                    Some(&def) if !chains.is_open(used) => chains.def_site(def).inst + 1,
                    _ => 0,
                };
                let needed = &mut needed_from[variable_of(chains, used)];
                *needed = from.min(*needed);
            }
        }
        for used in (0..count).flat_map(|position| chains.uses(position)) {
            needed_from[variable_of(chains, used)] = usize::MAX;
        }
    });
    writes
}

/// What can be told from an instruction alone.
fn by_shape(program: &Program, inst: &Inst) -> Write {
    let is_partial = |dst: Operand| {
        program.varying(dst).is_some_and(|variable| {
            inst.is_predicated()
                || inst.channels != Channels::all(program.kernel.width)
                || dst.ty().bytes() < program.variables[variable].ty.bytes()
        })
    };
    if inst.written().is_some_and(is_partial) {
        Write::Keeps
    } else {
        Write::Starts
    }
}

/// Each instruction, with those whose writes it reads and with what its own write does.
pub(crate) fn list_chains(program: &Program) -> String {
    let graph = Graph::of(&program.kernel);
    let writes = classify(program, &graph, PartialWrites::Chains);
    let mut text = format!("; function {}\n", program.kernel.name);
    for_each_block(program, &graph, |block, chains, _| {
        let _ = writeln!(text, "block{block}:");
        for (position, index) in graph.blocks[block].insts.clone().enumerate() {
            let mut notes: Vec<_> = chains
                .uses(position)
                .map(|used| sources(chains, used))
                .collect();
            notes.extend(match writes[index] {
                Write::Dead => Some("dead".to_owned()),
                Write::Keeps => Some("keeps the rest".to_owned()),
                Write::Starts => None,
            });
            let inst = Virtual(&program.kernel.code[index]).to_string();
            let _ = match notes.is_empty() {
                true => writeln!(text, "{position:5}: {inst}"),
                false => writeln!(text, "{position:5}: {inst:60} ; {}", notes.join("; ")),
            };
        }
    });
    text
}

fn sources(chains: &Chains, used: Use) -> String {
    let outside = chains.is_open(used).then(|| "outside".to_owned());
    let defs = chains.reaching(used).iter();
    let defs = defs.map(|&def| chains.def_site(def).inst.to_string());
    let all: Vec<_> = outside.into_iter().chain(defs).collect();
    format!("{} <- {}", variable_of(chains, used), all.join(", "))
}

fn variable_of(chains: &Chains, used: Use) -> usize {
    chains.use_site(used).region.var.0 as usize
}

/// Gives `visit` each block's chains and their number of instructions. The block's own are followed
/// by a read of each variable that it writes and that another block mentions.
fn for_each_block(program: &Program, graph: &Graph, mut visit: impl FnMut(usize, &Chains, usize)) {
    let code = &program.kernel.code;
    let (mut homes, mut shared) = (
        vec![None; program.variables.len()],
        vec![false; program.variables.len()],
    );
    for (block, node) in graph.blocks.iter().enumerate() {
        let operands = code[node.insts.clone()].iter().flat_map(Inst::operands);
        for variable in operands.filter_map(|operand| program.varying(operand)) {
            shared[variable] |= *homes[variable].get_or_insert(block) != block;
        }
    }
    let (mut chains, all) = (Chains::default(), Channels::all(program.kernel.width));
    for (block, node) in graph.blocks.iter().enumerate() {
        let insts = &code[node.insts.clone()];
        let written = insts.iter().filter_map(|inst| program.varying_result(inst));
        let mut leaving: Vec<_> = written.filter(|&variable| shared[variable]).collect();
        leaving.dedup();
        let read = |&number: &usize| {
            let variable = program.variables[number];
            let whole = variable.bank.operand(number as u32, variable.ty);
            Inst::new(Op::Result, all, None, &[whole])
        };
        let reads: Vec<_> = leaving.iter().map(read).collect();
        chains.rebuild(Divergence::Divergent, insts.iter().chain(&reads), describe);
        visit(block, &chains, insts.len() + reads.len());
    }
}

/// Describes `inst` to the chains. A barrier is not described as one, since no other thread can see
/// a register. Nor are the slots in registers: nothing is reordered, and their registers hold
/// nothing else.
fn describe(inst: &Inst, effects: &mut Effects) {
    let (first, count) = (inst.channels.first.into(), inst.channels.count.into());
    let footprint = |operand: Operand| match operand {
        Operand::Region(r) | Operand::Indirect(r, _) => {
            let (size, stride) = (r.ty.bytes(), r.element(1) - r.element(0));
            Some(Region::strided(
                Var(r.register),
                r.element(0),
                size,
                stride,
                count,
            ))
        }
        Operand::Flag(number) => Some(Region::strided(Var(number), first, 1, 1, count)),
        Operand::Imm(..) => None,
    };
    if !inst.channels.no_mask {
        effects.masked(first);
    }
    let indirect = inst.dst.filter(|_| inst.written().is_none());
    for region in inst
        .srcs
        .iter()
        .copied()
        .chain(indirect)
        .filter_map(footprint)
    {
        effects.read(region);
    }
    if let Some(predicate) = inst.predicate
        && let Some(region) = footprint(predicate.source)
    {
        let bits = Predicate {
            flag: region.var,
            first_bit: region.offset,
            lanes: count,
            inverted: predicate.negated,
        };
        match inst.is_predicated() && inst.written().is_some() {
            true => effects.predicated(bits),
            false => effects.read(region),
        };
    }
    if let Some(region) = inst.written().and_then(footprint) {
        effects.write(region);
    }
}
