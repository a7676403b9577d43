//! Which trivial values may point into an object.
//!
//! Such a pointer is good only while its object lives, and nothing says which object that is.

use super::form::Form;
use super::{Budget, Exhausted, Marker};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};

pub(super) struct Taint {
    values: EntitySet<Value>,
    /// Whether such a pointer is stored, so that a stack slot may lead to it.
    stored: bool,
}

impl Taint {
    pub fn of(func: &Function, form: &Form, budget: &Budget) -> Result<Self, Exhausted> {
        let mut taint = Self {
            values: EntitySet::with_capacity(func.dfg.num_values()),
            stored: false,
        };
        for data in form.refs.values() {
            taint.values.insert(data.value);
        }
        loop {
            budget.spend(func.dfg.num_insts())?;
            for &block in form.flow.domtree.cfg_rpo() {
                taint.visit_params(func, form, block);
                for inst in func.layout.block_insts(block) {
                    taint.visit(func, inst);
                }
            }
            let mut changed = false;
            for &block in form.flow.domtree.cfg_rpo() {
                changed |= taint.visit_params(func, form, block);
            }
            if !changed {
                return Ok(taint);
            }
        }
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

    fn visit(&mut self, func: &Function, inst: Inst) {
        let (opcode, args) = (func.dfg.insts[inst].opcode(), func.dfg.inst_args(inst));
        if opcode.can_store() && !opcode.is_call() {
            self.stored |= args.first().is_some_and(|&data| self.has(func, data));
        }
        // What is given away has a count of its own.
        if Marker::of(func, inst) == Some(Marker::Give) {
            return;
        }
        if opcode.can_load() || opcode.is_call() || args.iter().any(|&v| self.has(func, v)) {
            for &result in func.dfg.inst_results(inst) {
                // Nothing narrower holds an address.
                if func.dfg.value_type(result).bits() >= 32 {
                    self.values.insert(result);
                }
            }
        }
    }

    fn has(&self, func: &Function, value: Value) -> bool {
        self.values.contains(func.dfg.resolve_aliases(value))
    }

    /// Whether a callee could reach into an object through `value`, which is no reference.
    pub fn leads_inside(&self, func: &Function, form: &Form, value: Value) -> bool {
        let reference = form.refs.values().next().map(|data| data.value);
        if reference.is_some_and(|r| func.dfg.value_type(r) != func.dfg.value_type(value)) {
            return false;
        }
        let base = form.names.definition(func, form.names.base(func, value).0);
        self.has(func, value)
            || (self.stored && base.is_some_and(|data| data.opcode() == Opcode::StackAddr))
    }
}
