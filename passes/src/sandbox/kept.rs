//! Checks that an existing access still computes its address in the same way.
//!
//! The guest may choose any index, so a pass may put another value in its place, as long as the
//! guards see that same value. It may not change a constant, a bound or the base pointer.
//!
//! The instructions that the runtime made for an access are those before it at its source location.
//! Inlined code has no locations. There they are taken to be all the straight code before it, in
//! which a branch only goes on or traps.

use super::{address_of, constant, operands};
use crate::host::MAX_EXPANSION;
use crate::ir::flow::Flow;
use cranelift_codegen::ir::{Function, Inst, Opcode, SourceLoc, Value, ValueDef};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

/// How deep an address is compared, which is deeper than any that a runtime builds. What lies below
/// is the guest's index.
const DEPTH: u32 = 6;

pub(super) struct Checker<'a> {
    before: Side<'a>,
    after: Side<'a>,
    /// For the access at hand, what each of the original's values has become.
    renamed: Vec<(Value, Value)>,
    location: SourceLoc,
    /// The instructions that the runtime may have made for it, last first.
    expansion: Vec<Inst>,
    same_pointers: FxHashMap<(Value, Value), bool>,
}

struct Side<'a> {
    func: &'a Function,
    flow: OnceCell<Flow>,
}

/// What a value is to an address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Pointer,
    Index,
    Guard,
}

/// Where a pointer can come from.
#[derive(PartialEq, Eq, Hash)]
enum Origin {
    Constant(i64),
    Value(Value),
}

impl<'a> Checker<'a> {
    pub fn new(before: &'a Function, after: &'a Function) -> Self {
        let side = |func| Side {
            func,
            flow: OnceCell::new(),
        };
        Self {
            before: side(before),
            after: side(after),
            renamed: Vec::new(),
            location: SourceLoc::default(),
            expansion: Vec::new(),
            same_pointers: FxHashMap::default(),
        }
    }

    pub fn is_unchanged(&mut self, inst: Inst) -> bool {
        self.renamed.clear();
        self.location = self.before.func.srcloc(inst);
        let (before, location) = (&self.before, self.location);
        let previous = |&inst: &Inst| match location.is_default() {
            true => before.straight_predecessor(inst),
            false => before.layout_predecessor(inst),
        };
        let earlier = std::iter::successors(previous(&inst), previous).take(MAX_EXPANSION);
        self.expansion.clear();
        (self.expansion).extend(earlier.take_while(|&inst| before.func.srcloc(inst) == location));
        let addresses = (
            address_of(self.before.func, inst),
            address_of(self.after.func, inst),
        );
        self.same_operation(inst)
            && match addresses {
                (Some(old), Some(new)) => self.same(old, new, Role::Pointer, DEPTH),
                _ => true,
            }
            && self.keeps_checks(inst)
    }

    fn same_operation(&self, inst: Inst) -> bool {
        let [old, new] = [self.before.func, self.after.func].map(|func| {
            let data = &func.dfg.insts[inst];
            let details = (
                data.load_store_offset(),
                data.cond_code(),
                func.dfg.inst_args(inst).len(),
            );
            (
                data.opcode(),
                func.dfg.ctrl_typevar(inst),
                data.memflags_data(&func.dfg),
                details,
            )
        });
        old == new
    }

    fn same(&mut self, old: Value, new: Value, role: Role, depth: u32) -> bool {
        let (before, after) = (self.before.func, self.after.func);
        let (old, new) = (
            before.dfg.resolve_aliases(old),
            after.dfg.resolve_aliases(new),
        );
        if let Some(&(_, known)) = self.renamed.iter().find(|pair| pair.0 == old) {
            return known == new;
        }
        if let Some(value) = constant(before, old) {
            return constant(after, new) == Some(value);
        }
        self.renamed.push((old, new));
        // A value may keep its number and become a parameter. It is then another value.
        let is_kept = |&inst: &Inst| old == new && after.dfg.value_def(new).inst() == Some(inst);
        let Some(inst) = before.dfg.value_def(old).inst().filter(is_kept) else {
            return match role {
                Role::Pointer => self.same_pointer(old, new),
                Role::Index if before.dfg.value_type(old).bits() <= 32 => true,
                Role::Index | Role::Guard => self.is_guests(old) || self.same_pointer(old, new),
            };
        };
        let opcode = before.dfg.insts[inst].opcode();
        // A load or a call is checked in its own right.
        if opcode.can_load() || opcode.is_call() || depth == 0 {
            return true;
        }
        let args = before
            .dfg
            .inst_args(inst)
            .iter()
            .zip(after.dfg.inst_args(inst));
        // Backwards, so that a guard's condition comes after the index that it guards.
        self.same_operation(inst)
            && args.enumerate().rev().all(|(position, (&old, &new))| {
                let role = match (role, opcode, position) {
                    (Role::Pointer, Opcode::SelectSpectreGuard | Opcode::Select, 0) => Role::Guard,
                    (Role::Pointer, Opcode::Iadd | Opcode::Isub, 1) => Role::Index,
                    _ => role,
                };
                self.same(old, new, role, depth - 1)
            })
    }

    /// Whether the guest computed `value`. The runtime extends, scales and checks an index at the
    /// access's own source location.
    fn is_guests(&self, value: Value) -> bool {
        let func = self.before.func;
        let definition = func.dfg.value_def(value).inst();
        definition.is_none_or(|inst| match self.location.is_default() {
            true => !self.expansion.contains(&inst),
            false => func.srcloc(inst) != self.location,
        })
    }

    /// Whether each branch or trap that the runtime put before `access` still guards it.
    fn keeps_checks(&mut self, access: Inst) -> bool {
        let (before, after) = (self.before.func, self.after.func);
        (0..self.expansion.len()).all(|at| {
            let check = self.expansion[at];
            let opcode = before.dfg.insts[check].opcode();
            if !matches!(opcode, Opcode::Trapz | Opcode::Trapnz | Opcode::Brif) {
                return true;
            }
            let tested = |func: &Function| func.dfg.inst_args(check)[0];
            !self.before.dominates(check, access)
                || self.after.dominates(check, access)
                    && self.same_operation(check)
                    && self.same(tested(before), tested(after), Role::Guard, DEPTH)
        })
    }

    /// A pointer may take another way through block parameters, but must come from the same places.
    fn same_pointer(&mut self, old: Value, new: Value) -> bool {
        let entry = self.same_pointers.entry((old, new));
        *entry.or_insert_with(|| self.after.origins(new).is_subset(&self.before.origins(old)))
    }
}

impl Side<'_> {
    fn flow(&self) -> &Flow {
        self.flow.get_or_init(|| Flow::of(self.func))
    }

    fn layout_predecessor(&self, inst: Inst) -> Option<Inst> {
        let layout = &self.func.layout;
        let block = || layout.prev_block(layout.inst_block(inst)?);
        (layout.prev_inst(inst)).or_else(|| layout.last_inst(block()?))
    }

    /// The instruction that always runs just before `inst`, unless that chooses between two ways on.
    fn straight_predecessor(&self, inst: Inst) -> Option<Inst> {
        let (func, layout) = (self.func, &self.func.layout);
        let traps = |block| {
            let last = layout.last_inst(block);
            last.is_some_and(|last| func.dfg.insts[last].opcode() == Opcode::Trap)
        };
        layout.prev_inst(inst).or_else(|| {
            let block = layout.inst_block(inst)?;
            let [edge] = self.flow().incoming(block) else {
                return None;
            };
            let is_check = func.dfg.insts[edge.inst].opcode() == Opcode::Brif
                && (func.block_successors(edge.source)).any(|other| other != block && traps(other));
            is_check.then_some(edge.inst)
        })
    }

    fn dominates(&self, a: Inst, b: Inst) -> bool {
        let layout = &self.func.layout;
        layout.inst_block(a).is_some() && self.flow().domtree.dominates(a, b, layout)
    }

    fn origins(&self, pointer: Value) -> FxHashSet<Origin> {
        let (func, mut origins) = (self.func, FxHashSet::default());
        let (mut stack, mut seen) = (vec![pointer], FxHashSet::default());
        while let Some(value) = stack.pop().map(|value| func.dfg.resolve_aliases(value)) {
            if !seen.insert(value) {
                continue;
            }
            match (
                func.dfg.value_def(value),
                operands(func, value, Opcode::Select),
            ) {
                (_, Some([_, a, b])) => stack.extend([a, b]),
                (ValueDef::Param(block, position), _)
                    if Some(block) != func.layout.entry_block() =>
                {
                    let flow = self.flow();
                    let args = flow
                        .incoming(block)
                        .iter()
                        .filter_map(|e| e.args(func).nth(position));
                    // What a `try_call` passes on is the callee's, on either side.
                    stack.extend(args.filter_map(|arg| arg.as_value()));
                }
                _ => {
                    origins.insert(
                        constant(func, value).map_or(Origin::Value(value), Origin::Constant),
                    );
                }
            }
        }
        origins
    }
}
