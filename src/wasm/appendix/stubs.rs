//! Has the call of a poll preserve every register.
//!
//! A call clobbers most registers, so regalloc2 spills the values that are live across it, also if it
//! almost never runs. So the call is compiled as one of `preserve_all`, with its argument in a stack
//! slot. Then it is replaced by a jump to a stub, which is appended to the function:
//!
//! ```text
//! poll:     jump stub            stub:  call save        ; and load the argument
//! next:     ...                         call builtin
//!                                       call restore
//!                                       jump next
//! ```
//!
//! The stub leaves the frame pointer alone, and its call takes over the source location and the stack
//! map of the original. So backtraces, garbage collection and exceptions see the frames that they
//! see in stock code. This is right for any callee, so the name that picks a call is only a hint.

use super::{Tables, Target, distance, import};
use crate::wasm::release::{MachReloc, RelocTarget};
use cranelift_codegen::MachBufferFrameLayout;
use cranelift_codegen::binemit::CodeOffset;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode,
    Signature, StackSlot, StackSlotData, StackSlotKind, types,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use wasmtime_environ::{BuiltinFunctionIndex, FuncKey};

/// The calls of one function that wait for their stubs.
pub(in crate::wasm) struct Stubs {
    target: &'static Target,
    argument: StackSlot,
    /// Each name that is called in place of a builtin's, with that.
    callees: Vec<(ExternalName, ExternalName)>,
}

impl Stubs {
    /// Makes the cold calls of polls in `func` preserve every register. Its code must then go
    /// through [`append`](Self::append), or it does not link.
    pub fn prepare(func: &mut Function, isa: &dyn TargetIsa) -> Option<Self> {
        let target = Target::of(func, isa)?;
        let calls = poll_calls(func);
        calls.first()?;

        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        let mut stubs = Self {
            target,
            argument: func.create_sized_stack_slot(slot),
            callees: Vec::new(),
        };
        let mut stand_ins: Vec<(FuncRef, FuncRef)> = Vec::new();
        for (call, builtin) in calls {
            let known = stand_ins
                .iter()
                .find(|pair| pair.0 == builtin)
                .map(|pair| pair.1);
            let stand_in = known.unwrap_or_else(|| {
                let name = ExternalName::testcase(format!("poll_{builtin}"));
                stubs
                    .callees
                    .push((name.clone(), func.dfg.ext_funcs[builtin].name.clone()));
                let stand_in = import(func, name, Signature::new(CallConv::PreserveAll));
                stand_ins.push((builtin, stand_in));
                stand_in
            });
            let argument = func.dfg.inst_args(call)[0];
            let mut pos = FuncCursor::new(func).at_inst(call);
            let address = pos.ins().stack_addr(types::I64, stubs.argument, 0);
            pos.ins()
                .store(MemFlagsData::trusted(), argument, address, 0);
            func.dfg.clear_results(call);
            func.replace(call).call(stand_in, &[]);
        }
        Some(stubs)
    }

    /// The builtin for which `name` stands, if it is one of the stubs' own.
    fn builtin(&self, name: &ExternalName) -> Option<&ExternalName> {
        Some(
            &self
                .callees
                .iter()
                .find(|(stand_in, _)| stand_in == name)?
                .1,
        )
    }

    /// Appends the stubs to the function's code, and leads its polls to them. None if the code is not
    /// as expected.
    pub(super) fn append(&self, tables: &mut Tables, frame: &MachBufferFrameLayout) -> Option<()> {
        let (target, call_bytes) = (self.target, self.target.blank_call.len() as CodeOffset);
        let argument = frame.stackslots[self.argument].offset;
        tables.align(target.alignment);
        let save = tables.push(&(target.save)(
            frame.frame_to_fp_offset.checked_sub(argument)?,
        ));
        let restore = tables.push(&(target.restore)());

        let mut returns = Vec::new();
        for (poll, reloc, builtin) in target.take_calls(tables, |name| self.builtin(name))? {
            let next = poll + call_bytes;
            let stub = tables.push(&(target.call)(distance(tables.end(), save)?));
            let call = tables.push(target.blank_call);
            returns.push((next, tables.end()));
            tables.push(&(target.call)(distance(tables.end(), restore)?));
            tables.push(&(target.jump)(distance(tables.end(), next)?));
            tables.patch(poll, &(target.jump)(distance(poll, stub)?));
            tables.relocs.push(MachReloc {
                offset: call + target.reloc_offset,
                target: RelocTarget::ExternalName(builtin.clone()),
                ..reloc
            });
        }
        tables.move_calls(&returns, call_bytes);
        Some(())
    }
}

/// The cold calls of the builtins that polls use, whose results nothing uses.
fn poll_calls(func: &Function) -> Vec<(Inst, FuncRef)> {
    let insts = |block| func.layout.block_insts(block);
    let cold = func
        .layout
        .blocks()
        .filter(|&block| func.layout.is_cold(block));
    let calls = cold
        .flat_map(insts)
        .filter_map(|inst| match func.dfg.insts[inst] {
            InstructionData::Call {
                opcode: Opcode::Call,
                func_ref,
                ..
            } => Some((inst, func_ref)),
            _ => None,
        });
    let mut calls = Vec::from_iter(calls.filter(|&(_, callee)| is_poll_builtin(func, callee)));
    if !calls.is_empty() {
        let mut used = EntitySet::with_capacity(func.dfg.num_values());
        for inst in func.layout.blocks().flat_map(insts) {
            used.extend(
                func.dfg
                    .inst_values(inst)
                    .map(|value| func.dfg.resolve_aliases(value)),
            );
        }
        let results = |call| func.dfg.inst_results(call).iter();
        calls.retain(|&(call, _)| !results(call).any(|&result| used.contains(result)));
    }
    calls
}

/// Whether `callee` has the name of such a builtin, and the signature that the stubs are made for.
fn is_poll_builtin(func: &Function, callee: FuncRef) -> bool {
    let data = &func.dfg.ext_funcs[callee];
    let ExternalName::User(name) = data.name else {
        return false;
    };
    let name = &func.params.user_named_funcs()[name];
    let is = |builtin| {
        FuncKey::WasmToBuiltinTrampoline(builtin).into_raw_parts() == (name.namespace, name.index)
    };
    let signature = &func.dfg.signatures[data.signature];
    (is(BuiltinFunctionIndex::out_of_gas()) || is(BuiltinFunctionIndex::new_epoch()))
        && data.colocated
        && signature.call_conv == CallConv::Tail
        && signature
            .params
            .iter()
            .map(|param| param.value_type)
            .eq([types::I64])
        && signature.returns.len() <= 1
}
