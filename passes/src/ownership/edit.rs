//! The edits that the rewrites share: repeating a call, naming a callee and splitting an edge.

use super::names::Names;
use crate::flow::Edge;
use crate::host::{CallSite, Callee};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    BlockArg, BlockCall, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder,
    InstructionData, Opcode, SigRef, Type, Value, ValueList,
};
use smallvec::SmallVec;

/// A call that can be repeated anywhere, on another subject.
#[derive(Clone)]
pub(crate) struct Template {
    inst: Inst,
    callee: Option<Callee>,
    /// One for each operand of `inst`.
    operands: SmallVec<[Operand; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Subject,
    Parameter(Value),
    /// An instruction with no operands, and its type.
    Constant(InstructionData, Type),
}

impl Template {
    /// None if some other operand than argument `subject` cannot be had everywhere.
    pub fn of(site: &CallSite, subject: usize, names: &Names) -> Option<Self> {
        let func = site.func;
        let all = func.dfg.inst_args(site.inst);
        let subject = subject + all.len() - site.args.len();
        let operand = |(index, &value): (usize, &Value)| match names.definition(func, value) {
            _ if index == subject => Some(Operand::Subject),
            _ if !names.is_portable(func, value) => None,
            Some(data) => Some(Operand::Constant(data, func.dfg.value_type(value))),
            None => Some(Operand::Parameter(names.get(func, value))),
        };
        Some(Self {
            inst: site.inst,
            callee: site.callee.clone(),
            operands: all.iter().enumerate().map(operand).collect::<Option<_>>()?,
        })
    }

    /// Whether either could stand for the other.
    pub fn agrees(&self, other: &Self) -> bool {
        self.callee == other.callee && self.operands == other.operands
    }

    /// Repeats the call at `pos`.
    pub fn emit(&self, pos: &mut FuncCursor, subject: Value) -> Inst {
        pos.set_srcloc(pos.func.srcloc(self.inst));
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
        let operands: SmallVec<[_; 4]> = self.operands.iter().map(operand).collect();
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

/// Puts a block on `edge`, and returns the edge that leaves it.
pub(crate) fn split(func: &mut Function, edge: Edge) -> Edge {
    let target = edge.target(func);
    let block = func.dfg.make_block();
    func.layout.insert_block_after(block, edge.source);
    if func.layout.is_cold(target) || func.layout.is_cold(edge.source) {
        func.layout.set_cold(block);
    }
    // The results and the payload of a `try_call` exist only on its own edges.
    let (mut incoming, mut outgoing) = (Vec::new(), edge.args(func).collect::<Vec<_>>());
    for (index, arg) in outgoing.iter_mut().enumerate() {
        if arg.as_value().is_none() {
            let ty = func.dfg.value_type(func.dfg.block_params(target)[index]);
            let param = BlockArg::Value(func.dfg.append_block_param(block, ty));
            incoming.push(std::mem::replace(arg, param));
        }
    }
    edge.edit(func, |call, pool| {
        *call = BlockCall::new(block, incoming, pool);
    });
    let srcloc = func.srcloc(edge.inst);
    let mut pos = FuncCursor::new(func).with_srcloc(srcloc).at_bottom(block);
    Edge {
        source: block,
        inst: pos.ins().jump(target, &outgoing),
        index: 0,
    }
}

/// Removes `inst`, whose results become other names for `values`.
pub(crate) fn replace(func: &mut Function, inst: Inst, values: &[Value]) {
    let results: SmallVec<[_; 2]> = func.dfg.inst_results(inst).into();
    func.dfg.clear_results(inst);
    for (result, &value) in results.into_iter().zip(values) {
        func.dfg.change_to_alias(result, value);
    }
    func.layout.remove_inst(inst);
}
