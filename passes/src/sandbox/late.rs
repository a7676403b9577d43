//! Checks a pass that runs after Cranelift's optimizer, where addresses have no regular shape.
//!
//! Such a pass makes no access. Each block must have the effects of the original, in their order and
//! on equal operands, and pass equal values to the same successors. So every access is as safe as it
//! was. The one exception is the guest's own data: an access to a heap may be dropped, and any value
//! may stand in for what it loaded, or for a lane, as long as it does so everywhere.
//!
//! An edge may pass through a new block that only jumps on, and a parameter may give way to a wider
//! one that every edge gives the same number.
//!
//! Equal numbers mean equal values only if each value has been computed when it is used, so every
//! definition must dominate its uses.

use super::numbers::{Numbers, Side, unsigned_size};
use super::{Fault, Objection, operands};
use crate::host::{Heap, Host};
use crate::ir::flow::Edge;
use crate::ir::insts::{self, has_effect};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, BlockArg, ExceptionTableItem, Function, Inst, InstructionData, Opcode, Value, ValueDef,
};
use cranelift_codegen::packed_option::PackedOption;

/// Checks `after`, in which the second value of each of `replaced` has taken the first one's place.
pub(crate) fn check(
    before: &Function,
    after: &Function,
    replaced: &[(Value, Value)],
    host: &dyn Host,
) -> Result<(), Objection> {
    if host.sandbox().is_none() {
        return Ok(());
    }
    check_dominance(after)?;
    if let Some(entry) = after
        .layout
        .entry_block()
        .filter(|&own| Some(own) != before.layout.entry_block())
    {
        let first = after
            .layout
            .first_inst(entry)
            .expect("a block has a terminator");
        return Err(Objection(first, Fault::Reordered));
    }
    let mut checker = Checker {
        before,
        after,
        host,
        numbers: Numbers::new(before, after),
    };
    for &(old, new) in replaced {
        let side = match before.dfg.value_def(old) {
            ValueDef::Result(inst, _) if checker.is_guests(inst) => Side::After,
            ValueDef::Result(inst, _) => return Err(Objection(inst, Fault::Altered)),
            // Each edge must bear this out.
            _ if before.dfg.value_is_valid(new) && !is_argument(before, old) => Side::Before,
            ValueDef::Param(block, _) if is_new_param(before, after, new, block) => {
                checker.numbers.widened.insert(new, old);
                continue;
            }
            _ => continue,
        };
        checker.numbers.stand_ins.insert(old, (side, new));
    }
    // A new block is checked with the edge that it lies on, and no edge of the original leads elsewhere.
    let mut blocks = after
        .layout
        .blocks()
        .filter(|&block| before.dfg.block_is_valid(block));
    blocks.try_for_each(|block| checker.block(block))
}

/// Whether `value` is a parameter that `block` has gained. The entry block gains none.
fn is_new_param(before: &Function, after: &Function, value: Value, block: Block) -> bool {
    !before.dfg.value_is_valid(value)
        && !is_argument(after, value)
        && matches!(after.dfg.value_def(value), ValueDef::Param(own, _) if own == block)
}

fn check_dominance(func: &Function) -> Result<(), Objection> {
    let domtree = DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
    // Dominators come first in this order, so all that dominates an instruction has been seen.
    let mut homes =
        SecondaryMap::<Value, PackedOption<Block>>::with_capacity(func.dfg.num_values());
    for &block in domtree.cfg_rpo() {
        for &param in func.dfg.block_params(block) {
            homes[param] = block.into();
        }
        for inst in func.layout.block_insts(block) {
            let mut is_defined = true;
            insts::visit_operands(func, inst, |value| {
                let home = homes[func.dfg.resolve_aliases(value)].expand();
                is_defined &=
                    home.is_some_and(|home| home == block || domtree.block_dominates(home, block));
            });
            if !is_defined {
                return Err(Objection(inst, Fault::Undefined));
            }
            for &result in func.dfg.inst_results(inst) {
                homes[result] = block.into();
            }
        }
    }
    Ok(())
}

fn is_argument(func: &Function, value: Value) -> bool {
    matches!(func.dfg.value_def(value), ValueDef::Param(b, _) if Some(b) == func.layout.entry_block())
}

struct Checker<'a> {
    before: &'a Function,
    after: &'a Function,
    host: &'a dyn Host,
    numbers: Numbers<'a>,
}

impl Checker<'_> {
    fn is_guests(&self, inst: Inst) -> bool {
        let func = self.before;
        let address = insts::address_position(func, inst).map(|at| func.dfg.inst_args(inst)[at]);
        matches!(
            insts::opcode(func, inst),
            Opcode::Insertlane | Opcode::Extractlane
        ) || address.is_some_and(|address| {
            heap_of(func, self.host, address).is_some_and(|heap| !heap.shared)
        })
    }

    fn block(&mut self, block: Block) -> Result<(), Objection> {
        let (before, after) = (self.before, self.after);
        let counts = |func: &Function, inst| {
            !insts::is_pure(func, inst) && insts::opcode(func, inst) != Opcode::SequencePoint
        };
        let mut originals = before
            .layout
            .block_insts(block)
            .filter(|&i| counts(before, i));
        for inst in after
            .layout
            .block_insts(block)
            .filter(|&i| counts(after, i))
        {
            let is_kept = |&old: &Inst| old == inst || !self.may_go(old);
            if originals.find(is_kept) != Some(inst) {
                return Err(Objection(inst, Fault::Reordered));
            }
            if self.same_effect(block, inst) != Some(true) {
                return Err(Objection(inst, Fault::Altered));
            }
        }
        Ok(())
    }

    fn may_go(&self, inst: Inst) -> bool {
        let op = insts::opcode(self.before, inst);
        !(has_effect(op) || op.can_load()) || self.is_guests(inst)
    }

    fn same_effect(&mut self, block: Block, inst: Inst) -> Option<bool> {
        let (before, after) = (self.before, self.after);
        let (old, new) = (before.dfg.inst_args(inst), after.dfg.inst_args(inst));
        let mut same = old.len() == new.len() && operation(before, inst) == operation(after, inst);
        let mut is_turned = false;
        for (position, (&old, &new)) in old.iter().zip(new).enumerate() {
            let sides = [(Side::Before, before, old), (Side::After, after, new)];
            let [old, new] = sides.map(|(side, func, value)| match func.dfg.insts[inst] {
                data if insts::address_position(func, inst) == Some(position) => Some((
                    self.numbers
                        .address(side, value, data.load_store_offset()?)?,
                    false,
                )),
                InstructionData::Brif { .. } => {
                    let number = self.numbers.of(side, value)?;
                    Some(self.numbers.truth(number))
                }
                _ => Some((self.numbers.of(side, value)?, false)),
            });
            same &= old?.0 == new?.0;
            is_turned |= old?.1 != new?.1;
        }
        if insts::opcode(before, inst).is_terminator() {
            let [old, new] = [before, after].map(|func| insts::exception_contexts(func, inst));
            for (old, new) in old.zip(new) {
                same &= self.equal(old.into(), Side::After, new.into())?;
            }
            same &= Edge::leaving(before, block).count() == Edge::leaving(after, block).count();
            for old in Edge::leaving(before, block) {
                let index = old.index ^ usize::from(is_turned);
                same = same && self.same_edge(old, Edge { index, ..old })?;
            }
        }
        Some(same)
    }

    fn same_edge(&mut self, old: Edge, new: Edge) -> Option<bool> {
        let (before, after, target) = (self.before, self.after, old.target(self.before));
        let old_args = smallvec::SmallVec::<[BlockArg; 8]>::from_iter(old.args(before));
        let old_arg = |param| match before
            .dfg
            .value_is_valid(param)
            .then(|| before.dfg.value_def(param))?
        {
            ValueDef::Param(block, position) if block == target => old_args.get(position).copied(),
            _ => None,
        };
        let new = self.past_new_block(new)?;
        let mut same = target == new.target(after);
        for (&param, arg) in after.dfg.block_params(target).iter().zip(new.args(after)) {
            let param = self.numbers.widened.get(&param).copied().unwrap_or(param);
            same &= self.equal(old_arg(param)?, Side::After, arg)?;
        }
        for (param, &arg) in before.dfg.block_params(target).iter().zip(&old_args) {
            if let Some(&(_, other)) = self.numbers.stand_ins.get(param) {
                same &= self.equal(arg, Side::Before, old_arg(other).unwrap_or(other.into()))?;
            }
        }
        Some(same)
    }

    /// `edge`, or the edge from the new block that it leads to. None if that does more than jump.
    fn past_new_block(&self, edge: Edge) -> Option<Edge> {
        let (after, block) = (self.after, edge.target(self.after));
        if self.before.dfg.block_is_valid(block) {
            return Some(edge);
        }
        let only_jumps = insts::opcode(after, after.layout.first_inst(block)?) == Opcode::Jump;
        (Edge::leaving(after, block).next())
            .filter(|_| only_jumps && after.dfg.num_block_params(block) == 0)
    }

    fn equal(&mut self, old: BlockArg, side: Side, other: BlockArg) -> Option<bool> {
        Some(match (old.as_value(), other.as_value()) {
            (Some(a), Some(b)) => self.numbers.of(Side::Before, a)? == self.numbers.of(side, b)?,
            _ => old == other,
        })
    }
}

/// What an effect does, apart from its operands, its offset and how wide it leaves what it loads.
fn operation(func: &Function, inst: Inst) -> impl PartialEq {
    let data = &func.dfg.insts[inst];
    let ty = (data.opcode() != Opcode::Brif).then(|| func.dfg.ctrl_typevar(inst));
    let kind = unsigned_size(func, inst).ok_or((data.opcode(), ty));
    let (callee, signature) = match *data {
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            (Some(func_ref), None)
        }
        _ => (None, func.dfg.call_signature(inst)),
    };
    let handlers = data.exception_table().map(|table| {
        let items = func.dfg.exception_tables[table].items();
        Vec::from_iter(items.map(|item| match item {
            ExceptionTableItem::Tag(tag, _) => Some(tag),
            _ => None,
        }))
    });
    let stack_map = data
        .opcode()
        .is_call()
        .then(|| func.dfg.user_stack_map_entries(inst));
    (
        kind,
        data.memflags_data(&func.dfg),
        (data.trap_code(), data.atomic_rmw_op()),
        (callee, signature, handlers, stack_map),
    )
}

/// The heap that `address` is in, if it is a heap's base plus something, perhaps under a guard.
fn heap_of(func: &Function, host: &dyn Host, address: Value) -> Option<Heap> {
    let guarded = operands(func, address, Opcode::SelectSpectreGuard);
    let address = guarded.map_or(address, |[_, _, address]| address);
    let address = insts::as_sum(func, address).map_or(address, |(rest, _)| rest);
    let terms = operands(func, address, Opcode::Iadd).unwrap_or([address; 2]);
    let mut loads = terms
        .into_iter()
        .filter_map(|term| insts::defined_by(func, term, Opcode::Load));
    loads.find_map(|load| host.heap(func, load))
}
