//! Which trivial values may point into an object, or to memory that holds such a pointer.
//!
//! Such a pointer is good only while its object lives, and nothing says which object that is.

use super::call::Call;
use crate::budget::{Budget, Exhausted};
use crate::frontend::ownership::Marker;
use crate::frontend::ownership::form::{Form, Origin};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};

pub(super) struct Taint {
    values: EntitySet<Value>,
    /// Whether such a pointer may have been put in a stack slot.
    in_frame: bool,
    /// Whether one may have been put in any other memory.
    elsewhere: bool,
    /// Whether the address of a stack slot has been put in other memory.
    frame_is_linked: bool,
}

pub(super) fn is_in_frame(func: &Function, form: &Form, address: Value) -> bool {
    let base = form
        .names
        .definition(func, form.names.base(func, address).0);
    base.is_some_and(|data| data.opcode() == Opcode::StackAddr)
}

/// Whether `value` has room for a reference.
fn is_wide(func: &Function, form: &Form, value: Value) -> bool {
    func.dfg.value_type(value).bits() >= form.narrowest
}

impl Taint {
    /// What can be said of `value` with no analysis.
    pub fn is_harmless(func: &Function, form: &Form, value: Value) -> bool {
        // What is given away has a count of its own.
        let is_clean = |inst| {
            func.dfg.insts[inst].opcode() == Opcode::Iconst
                || Marker::of(func, inst) == Some(Marker::Give)
        };
        !is_wide(func, form, value) || func.dfg.value_def(value).inst().is_some_and(is_clean)
    }

    pub fn of(
        func: &Function,
        form: &Form,
        calls: &[Call],
        budget: &Budget,
    ) -> Result<Self, Exhausted> {
        let mut taint = Self {
            values: EntitySet::with_capacity(func.dfg.num_values()),
            in_frame: false,
            elsewhere: false,
            frame_is_linked: false,
        };
        for data in form.refs.values() {
            taint.values.insert(data.value);
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            budget.spend(func.dfg.num_insts())?;
            for &block in form.flow.domtree.cfg_rpo() {
                taint.visit_params(func, form, block);
                for inst in func.layout.block_insts(block) {
                    taint.visit(func, form, inst);
                }
            }
            for &block in form.flow.domtree.cfg_rpo() {
                changed |= taint.visit_params(func, form, block);
            }
        }
        for call in calls.iter().filter(|call| !call.is_marker()) {
            taint.visit_writer(func, form, call);
        }
        Ok(taint)
    }

    fn visit_params(&mut self, func: &Function, form: &Form, block: Block) -> bool {
        let mut changed = false;
        for edge in form.flow.incoming(block) {
            for (arg, &param) in edge.args(func).zip(func.dfg.block_params(block)) {
                if (arg.as_value()).is_none_or(|arg| self.has(func, arg)) {
                    changed |= self.values.insert(param);
                }
            }
        }
        changed
    }

    fn visit(&mut self, func: &Function, form: &Form, inst: Inst) {
        let (opcode, args) = (func.dfg.insts[inst].opcode(), func.dfg.inst_args(inst));
        if opcode.can_store() && !opcode.is_call() {
            self.visit_store(func, form, inst, args);
        }
        if Marker::of(func, inst) == Some(Marker::Give) {
            return;
        }
        if opcode.can_load() || opcode.is_call() || args.iter().any(|&v| self.has(func, v)) {
            for &result in func.dfg.inst_results(inst) {
                // Nothing narrower holds an address, even a compressed one.
                if func.dfg.value_type(result).bits() >= form.narrowest.min(32) {
                    self.values.insert(result);
                }
            }
        }
    }

    fn visit_store(&mut self, func: &Function, form: &Form, inst: Inst, args: &[Value]) {
        let (data, to_frame) = match (func.dfg.insts[inst].load_store_offset(), args) {
            (Some(_), [data @ .., address]) => (data, is_in_frame(func, form, *address)),
            _ => (args, false),
        };
        for &value in data {
            // These are stored with a count, or else stay alive for as long as they did.
            let origin = form.reference(func, value).map(|r| form.refs[r].origin);
            let is_kept = matches!(origin, Some(Origin::Owned | Origin::Borrowed));
            if self.has(func, value) && is_wide(func, form, value) && !is_kept {
                self.note_written(to_frame);
            }
            self.frame_is_linked |= !to_frame && is_in_frame(func, form, value);
        }
    }

    /// A callee may leave a view of one argument in the memory behind another.
    fn visit_writer(&mut self, func: &Function, form: &Form, call: &Call) {
        let is_source = |&arg: &Value| self.has(func, arg) && is_wide(func, form, arg);
        if call.args.iter().any(is_source) {
            for (index, &arg) in call.args.iter().enumerate() {
                let to_frame = is_in_frame(func, form, arg);
                if to_frame || call.writes(index) {
                    self.note_written(to_frame);
                }
            }
        }
    }

    fn note_written(&mut self, to_frame: bool) {
        self.in_frame |= to_frame;
        self.elsewhere |= !to_frame;
    }

    fn has(&self, func: &Function, value: Value) -> bool {
        self.values.contains(func.dfg.resolve_aliases(value))
    }

    /// Whether a callee could reach into an object through `value`, which is no reference.
    pub fn leads_inside(&self, func: &Function, form: &Form, value: Value) -> bool {
        let (base, _) = form.names.base(func, value);
        let may_reach_frame = self.frame_is_linked || form.names.parameter(func, base).is_none();
        self.has(func, value) || self.elsewhere || (self.in_frame && may_reach_frame)
    }
}
