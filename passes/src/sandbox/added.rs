//! Checks that a new access is safe by itself, even on a mispredicted branch.
//!
//! A heap access is at `base + index`, plus a small offset, and one of these holds:
//!
//! - the index is an extended 32-bit value, perhaps masked, and the reservation covers every such index;
//! - the address passes through `select_spectre_guard` on the check below;
//! - Spectre mitigation is off, and a dominating branch makes that check.
//!
//! The check is `index >= max(length, k) - k`, where the access ends at most `k + 1` bytes on. For
//! an extended 32-bit index it may be `index + k > length`, where it ends at most `k` bytes on. That
//! length may be a constant with which the original guards the same heap.

use super::{Fault, address_of, constant, operands};
use crate::host::{Host, Sandbox};
use crate::ir::flow::{Edge, Flow};
use crate::ir::insts;
use crate::ir::stack::limit_loads;
use crate::release::AccessFlags;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cell::OnceCell;

/// How far from null a guarded access may reach. Only the first page is sure to fault.
const NULL_PAGE: i64 = 4096;
/// No runtime keeps a heap further from its context than this many loads.
const MAX_CHAIN: usize = 4;

/// A place in the runtime's state: a pointer, and the offset of each load from there on.
type Field = (Value, SmallVec<[i32; 2]>);

pub(super) struct Checker<'a> {
    func: &'a Function,
    sandbox: Sandbox,
    flow: OnceCell<Flow>,
    /// The fields of the runtime's state that may be loaded.
    fields: FxHashSet<(Field, Type)>,
    /// For the base of each private heap, its length and whether the base ever changes.
    heaps: FxHashMap<Field, (Field, bool)>,
    /// The constants that stand for the length of a heap that cannot grow.
    fixed_lengths: FxHashSet<(Field, i64)>,
    /// Blocks that no call precedes since the given load of a base.
    fresh: FxHashSet<(Inst, Block)>,
    /// The checked accesses that no call precedes since the load of their base, each with that
    /// load.
    fresh_accesses: FxHashMap<Inst, Inst>,
}

impl<'a> Checker<'a> {
    pub fn new(before: &Function, func: &'a Function, host: &dyn Host, sandbox: Sandbox) -> Self {
        let (mut fields, mut heaps) = (FxHashSet::default(), FxHashMap::default());
        let mut fixed_lengths = FxHashSet::default();
        for inst in before
            .layout
            .blocks()
            .flat_map(|block| before.layout.block_insts(block))
        {
            fixed_lengths.extend(fixed_length(before, inst));
            let Some(field) = field(before, inst) else {
                continue;
            };
            let ty = before.dfg.ctrl_typevar(inst);
            if fields.insert((field.clone(), ty))
                && let Some(heap) = host.heap(before, inst).filter(|heap| !heap.shared)
            {
                let mut length = field.clone();
                length.1[0] = length.1[0].wrapping_add(heap.length_offset);
                fields.insert((length.clone(), ty));
                let flags = before.dfg.insts[inst].memflags_data(&before.dfg);
                heaps.insert(field, (length, flags.is_none_or(|flags| !flags.readonly())));
            }
        }
        if let Some((pointer, loads)) = limit_loads(before) {
            let mut offsets = SmallVec::new();
            for (ty, offset) in loads {
                offsets.insert(0, offset);
                fields.insert(((pointer, offsets.clone()), ty));
            }
        }
        Self {
            func,
            sandbox,
            flow: OnceCell::new(),
            fields,
            heaps,
            fixed_lengths,
            fresh: FxHashSet::default(),
            fresh_accesses: FxHashMap::default(),
        }
    }

    pub fn check(&mut self, inst: Inst) -> Result<(), Fault> {
        let func = self.func;
        let size = i64::from(insts::access_size(func, inst).ok_or(Fault::NewEffect)?);
        if field(func, inst)
            .is_some_and(|at| self.fields.contains(&(at, func.dfg.ctrl_typevar(inst))))
        {
            return Ok(());
        }
        let address = address_of(func, inst).ok_or(Fault::NewEffect)?;
        let (guard, address) = match operands(func, address, Opcode::SelectSpectreGuard) {
            Some([outside, null, address]) if constant(func, null) == Some(0) => {
                (Some(outside), address)
            }
            _ => (None, address),
        };
        let (base, index, term) = terms(func, address).ok_or(Fault::UnknownAddress)?;
        let at = field(func, base).ok_or(Fault::UnknownAddress)?;
        let (length, moves) = self.heaps.get(&at).cloned().ok_or(Fault::UnknownAddress)?;

        let offset = i64::from(func.dfg.insts[inst].load_store_offset().unwrap_or(0));
        let end = term + offset + size;
        let covers = |outside| {
            self.covers(outside, index, &length, end)
                || self.covers_sum(outside, index, (&at, &length), end)
        };
        let safe = match guard {
            _ if offset < 0 || offset + size > NULL_PAGE => false,
            Some(outside) => covers(outside),
            None if self.is_reserved(inst, index, end) => true,
            None => !self.sandbox.spectre_guards && self.branches_before(inst).any(covers),
        };
        if !safe {
            return Err(Fault::Unchecked);
        }
        if moves && !self.is_fresh(base, inst) {
            return Err(Fault::StaleBase);
        }
        Ok(())
    }

    fn is_reserved(&self, inst: Inst, index: Value, end: i64) -> bool {
        let dfg = &self.func.dfg;
        let Some([narrow]) = operands(self.func, index, Opcode::Uextend) else {
            return false;
        };
        let mask =
            operands(self.func, narrow, Opcode::Band).and_then(|[_, m]| constant(self.func, m));
        let highest = mask
            .and_then(|mask| u32::try_from(mask).ok())
            .unwrap_or(u32::MAX);
        dfg.value_type(narrow).bits() <= 32
            && u64::from(highest) + end as u64 <= self.sandbox.reserved_bytes
            && dfg.insts[inst].access_trap(dfg).is_some()
    }

    /// Whether `outside` is true unless the `end` bytes from `index` are below `length`.
    fn covers(&self, outside: Value, index: Value, length: &Field, end: i64) -> bool {
        let func = self.func;
        let parts = || {
            let [checked, limit] = operands(func, outside, Opcode::Icmp)?;
            let [floor, slack] = operands(func, limit, Opcode::Isub)?;
            let [loaded, least] = operands(func, floor, Opcode::Umax)?;
            let cc = func.dfg.insts[func.dfg.value_def(outside).inst()?].cond_code()?;
            Some(
                (cc, checked, least) == (IntCC::UnsignedGreaterThanOrEqual, index, slack)
                    && constant(func, slack)? >= end - 1
                    && field(func, func.dfg.value_def(loaded).inst()?)? == *length,
            )
        };
        parts() == Some(true)
    }

    /// As [`covers`](Self::covers), for the check that adds to the index. That cannot overflow.
    fn covers_sum(&self, outside: Value, index: Value, heap: (&Field, &Field), end: i64) -> bool {
        let (func, (base, length)) = (self.func, heap);
        let parts = || {
            let [sum, limit] = operands(func, outside, Opcode::Icmp)?;
            let [checked, reach] = operands(func, sum, Opcode::Iadd)?;
            let [narrow] = operands(func, index, Opcode::Uextend)?;
            let is_length = match constant(func, limit) {
                Some(bytes) => self.fixed_lengths.contains(&(base.clone(), bytes)),
                None => field(func, func.dfg.value_def(limit).inst()?)? == *length,
            };
            let cc = func.dfg.insts[func.dfg.value_def(outside).inst()?].cond_code()?;
            Some(
                (cc, checked) == (IntCC::UnsignedGreaterThan, index)
                    && [narrow, index].map(|v| func.dfg.value_type(v).bits()) == [32, 64]
                    && constant(func, reach)? >= end
                    && is_length,
            )
        };
        parts() == Some(true)
    }

    fn flow(&self) -> &Flow {
        self.flow.get_or_init(|| Flow::of(self.func))
    }

    /// The conditions that are known to be false at `inst`, nearest first.
    fn branches_before(&self, inst: Inst) -> impl Iterator<Item = Value> {
        let (func, flow) = (self.func, self.flow());
        let dominators =
            std::iter::successors(func.layout.inst_block(inst), |&b| flow.domtree.idom(b));
        dominators.filter_map(|block| match *flow.incoming(block) {
            [Edge { inst, index: 1, .. }] if func.dfg.insts[inst].opcode() == Opcode::Brif => {
                Some(func.dfg.inst_args(inst)[0])
            }
            _ => None,
        })
    }

    /// Whether no way from `load` to `access` holds a call.
    fn is_fresh(&mut self, load: Inst, access: Inst) -> bool {
        let func = self.func;
        let flow = self.flow.get_or_init(|| Flow::of(func));
        let mut stack = vec![access];
        while let Some(from) = stack.pop() {
            let mut earlier =
                std::iter::successors(Some(from), |&inst| func.layout.prev_inst(inst));
            let is_fresh = |inst| inst == load || self.fresh_accesses.get(&inst) == Some(&load);
            match earlier.find(|&inst| is_fresh(inst) || func.dfg.insts[inst].opcode().is_call()) {
                Some(inst) if is_fresh(inst) => {}
                Some(_) => return false,
                None => {
                    let block = func.layout.inst_block(from);
                    let unseen = block.filter(|&block| self.fresh.insert((load, block)));
                    stack.extend(
                        unseen
                            .into_iter()
                            .flat_map(|b| flow.incoming(b))
                            .map(|e| e.inst),
                    );
                }
            }
        }
        self.fresh_accesses.insert(access, load);
        true
    }
}

/// `address` as the instruction that gives a base, an index, and a constant of at most 32 bits.
fn terms(func: &Function, address: Value) -> Option<(Inst, Value, i64)> {
    let [first, second] = operands(func, address, Opcode::Iadd)?;
    let ([base, index], term) = match operands(func, first, Opcode::Iadd) {
        Some(inner) => (inner, u32::try_from(constant(func, second)?).ok()?),
        None => ([first, second], 0),
    };
    Some((func.dfg.value_def(base).inst()?, index, term.into()))
}

/// The base and the length of a heap, if `inst` guards an address in it by a constant length.
fn fixed_length(func: &Function, inst: Inst) -> Option<(Field, i64)> {
    let &guarded = func.dfg.inst_results(inst).first()?;
    let [outside, _, address] = operands(func, guarded, Opcode::SelectSpectreGuard)?;
    let [_, limit] = operands(func, outside, Opcode::Icmp)?;
    let length = operands(func, limit, Opcode::Isub).map_or(limit, |[length, _]| length);
    let bytes = constant(func, length)?;
    Some((field(func, terms(func, address)?.0)?, bytes))
}

/// The field that `inst` loads, innermost offset first, if it is a load that cannot trap.
fn field(func: &Function, inst: Inst) -> Option<Field> {
    let step = |inst: Inst| match func.dfg.insts[inst] {
        InstructionData::Load {
            opcode: Opcode::Load,
            arg,
            flags,
            offset,
        } if func.dfg.mem_flags[flags].notrap() => {
            Some((func.dfg.resolve_aliases(arg), offset.into()))
        }
        _ => None,
    };
    let (mut pointer, offset) = step(inst)?;
    let mut offsets = SmallVec::from_elem(offset, 1);
    while let Some(def) = func.dfg.value_def(pointer).inst() {
        let (outer, offset) = step(def).filter(|_| offsets.len() < MAX_CHAIN)?;
        offsets.push(offset);
        pointer = outer;
    }
    let is_argument = func
        .dfg
        .block_params(func.layout.entry_block()?)
        .contains(&pointer);
    is_argument.then_some((pointer, offsets))
}
