//! The edits that the rewrites share: repeating a call, naming a callee and removing a marker.

use super::names::Names;
use crate::host::{CallSite, Callee};
use crate::ir::flow::{Flow, make_editable};
use crate::ir::insts;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode,
    SigRef, Type, Value, ValueList,
};
use smallvec::SmallVec;
use std::borrow::Cow;

/// The function to edit. The first edit makes it a copy, whose edges can be changed one by one.
pub(crate) fn open<'a>(func: &'a mut Cow<Function>, flow: &Flow) -> &'a mut Function {
    if matches!(func, Cow::Borrowed(func) if shares_tables(func)) {
        make_editable(func.to_mut(), flow);
    }
    func.to_mut()
}

fn shares_tables(func: &Function) -> bool {
    let (mut jump_tables, mut exception_tables) = (EntitySet::new(), EntitySet::new());
    let mut ends = func
        .layout
        .blocks()
        .filter_map(|block| func.layout.last_inst(block));
    ends.any(|inst| match func.dfg.insts[inst] {
        InstructionData::BranchTable { table, .. } => !jump_tables.insert(table),
        data => data
            .exception_table()
            .is_some_and(|table| !exception_tables.insert(table)),
    })
}

/// A call that can be repeated anywhere, on another subject.
#[derive(Clone, Copy)]
pub(crate) struct Template {
    inst: Inst,
    /// A position among all the operands of `inst`.
    subject: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Subject,
    Parameter(Value),
    /// An instruction with no operands, and its type.
    Constant(InstructionData, Type),
}

impl Template {
    /// The template of `inst`, whose subject is argument `arg`. None if another operand is not
    /// available everywhere.
    pub fn of(func: &Function, inst: Inst, arg: usize, names: &Names) -> Option<Self> {
        let constraints = func.dfg.insts[inst].opcode().constraints();
        let subject = arg + constraints.num_fixed_value_arguments();
        let mut operands = func.dfg.inst_args(inst).iter().enumerate();
        operands
            .all(|(index, &value)| index == subject || names.is_portable(func, value))
            .then_some(Self { inst, subject })
    }

    fn operands(self, func: &Function, names: &Names) -> impl Iterator<Item = Operand> {
        let all = func.dfg.inst_args(self.inst).iter().enumerate();
        all.map(move |(index, &value)| {
            if index == self.subject {
                return Operand::Subject;
            }
            match names.definition(func, value) {
                Some(data) => Operand::Constant(data, func.dfg.value_type(value)),
                None => Operand::Parameter(names.get(func, value)),
            }
        })
    }

    /// Whether either could stand for the other.
    pub fn agrees(self, other: Self, func: &Function, names: &Names) -> bool {
        if let (
            InstructionData::Call {
                func_ref: a, args, ..
            },
            InstructionData::Call { func_ref: b, .. },
        ) = (func.dfg.insts[self.inst], func.dfg.insts[other.inst])
            && a == b
            && args.len(&func.dfg.value_lists) == 1
        {
            return true;
        }
        let callee = |inst| CallSite::of(func, inst)?.callee;
        callee(self.inst) == callee(other.inst)
            && self.operands(func, names).eq(other.operands(func, names))
    }

    /// Repeats the call at `pos`.
    pub fn emit(self, pos: &mut FuncCursor, names: &Names, subject: Value) -> Inst {
        pos.set_srcloc(pos.func.srcloc(self.inst));
        let operands: SmallVec<[_; 4]> = self.operands(pos.func, names).collect();
        let operand = |&operand| match operand {
            Operand::Subject => subject,
            Operand::Parameter(value) => value,
            Operand::Constant(data, ty) => {
                let inst = pos.func.dfg.make_inst(data);
                pos.func.dfg.make_inst_results(inst, ty);
                pos.insert_inst(inst);
                pos.func.dfg.first_result(inst)
            }
        };
        let operands: SmallVec<[_; 4]> = operands.iter().map(operand).collect();
        match pos.func.dfg.insts[self.inst] {
            InstructionData::CallIndirect { sig_ref, .. } => {
                pos.ins()
                    .call_indirect(sig_ref, operands[0], &operands[1..])
            }
            InstructionData::Call { func_ref, .. } => pos.ins().call(func_ref, &operands),
            _ => unreachable!("a template is a plain call"),
        }
    }
}

/// How a function reaches a callee.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Direct(FuncRef),
    Indirect(SigRef, u64),
}

impl Target {
    pub fn declare(func: &mut Function, callee: &Callee, signature: SigRef) -> Self {
        let name = match callee {
            Callee::Address(address) => return Self::Indirect(signature, *address),
            Callee::User(name) => {
                ExternalName::User(func.declare_imported_user_function(name.clone()))
            }
            Callee::Named(name) => ExternalName::testcase(name.as_bytes()),
            Callee::LibCall(routine) => ExternalName::LibCall(*routine),
        };
        Self::Direct(func.import_function(ExtFuncData {
            name,
            signature,
            colocated: false,
            patchable: false,
        }))
    }

    pub fn call(self, pos: &mut FuncCursor, pointer: Type, args: &[Value]) -> Inst {
        match self {
            Self::Direct(callee) => pos.ins().call(callee, args),
            Self::Indirect(signature, address) => {
                let address = pos.ins().iconst(pointer, address.cast_signed());
                pos.ins().call_indirect(signature, address, args)
            }
        }
    }

    /// Makes the call or `try_call` `inst` go here. It keeps its results, edges and stack map.
    pub fn redirect(self, func: &mut Function, inst: Inst, pointer: Type) {
        if let (Self::Direct(callee), InstructionData::Call { func_ref, .. }) =
            (self, &mut func.dfg.insts[inst])
        {
            return *func_ref = callee;
        }
        let mut args = func.dfg.inst_variable_args(inst).to_vec();
        if let Self::Indirect(_, address) = self {
            let mut pos = FuncCursor::new(func).at_inst(inst);
            args.insert(0, pos.ins().iconst(pointer, address.cast_signed()));
        }
        let args = ValueList::from_slice(&args, &mut func.dfg.value_lists);
        func.dfg.insts[inst] = match (self, func.dfg.insts[inst].exception_table()) {
            (Self::Direct(func_ref), None) => InstructionData::Call {
                opcode: Opcode::Call,
                args,
                func_ref,
            },
            (Self::Indirect(sig_ref, _), None) => InstructionData::CallIndirect {
                opcode: Opcode::CallIndirect,
                args,
                sig_ref,
            },
            (Self::Direct(func_ref), Some(exception)) => InstructionData::TryCall {
                opcode: Opcode::TryCall,
                args,
                func_ref,
                exception,
            },
            (Self::Indirect(..), Some(exception)) => InstructionData::TryCallIndirect {
                opcode: Opcode::TryCallIndirect,
                args,
                exception,
            },
        };
    }
}

/// Gives the call `to` the stack map of `from`, and takes over its debug tags.
pub(crate) fn inherit(func: &mut Function, from: Inst, to: Inst) {
    let entries = func.dfg.user_stack_map_entries(from).map(<[_]>::to_vec);
    for entry in entries.into_iter().flatten() {
        func.dfg.append_user_stack_map_entry(to, entry);
    }
    if func.debug_tags.has(from) {
        func.debug_tags.clone_tags(from, to);
        func.debug_tags.set(from, []);
    }
}

/// Takes the results from `inst`, and makes them other names for `values`.
pub(crate) fn rename_results(func: &mut Function, inst: Inst, values: &[Value]) {
    let results = SmallVec::<[_; 2]>::from_slice(func.dfg.inst_results(inst));
    func.dfg.clear_results(inst);
    for (&result, &value) in results.iter().zip(values) {
        func.dfg.change_to_alias(result, value);
    }
}

/// Removes `inst`, whose results become other names for `values`. Its debug tags stay in its place.
pub(crate) fn replace(func: &mut Function, inst: Inst, values: &[Value]) {
    rename_results(func, inst, values);
    if func.debug_tags.has(inst) {
        let point = insts::before(func, inst).ins().sequence_point();
        func.debug_tags.clone_tags(inst, point);
    }
    func.layout.remove_inst(inst);
}
