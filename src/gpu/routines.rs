//! Bodies for C's `memcpy`, `memmove` and `memset`, as the GPU has no library.

use super::inline::insts;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, InstructionData, LibCall,
    MemFlagsData, Signature, Type, Value,
};

/// The routine that `callee` is, if it has the signature of one.
pub(super) fn of(func: &Function, callee: &ExtFuncData) -> Option<LibCall> {
    let signature = &func.dfg.signatures[callee.signature];
    let types = |values: &[AbiParam]| Vec::from_iter(values.iter().map(|value| value.value_type));
    let (ExternalName::LibCall(routine), &[I64, second, I64], [] | [I64]) = (
        &callee.name,
        &types(&signature.params)[..],
        &types(&signature.returns)[..],
    ) else {
        return None;
    };
    match routine {
        LibCall::Memcpy | LibCall::Memmove if second == I64 => Some(*routine),
        LibCall::Memset if second.is_int() => Some(*routine),
        _ => None,
    }
}

/// Has `func` fill its slots with zeros first, if it calls a routine that copies. That may read padding,
/// and a lane that reads a byte that it never wrote fails its dispatch.
pub(super) fn define_slots(func: &mut Function) {
    let copies = |inst| match func.dfg.insts[inst] {
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            of(func, &func.dfg.ext_funcs[func_ref])
                .is_some_and(|routine| routine != LibCall::Memset)
        }
        _ => false,
    };
    let Some(entry) = func
        .layout
        .entry_block()
        .filter(|_| insts(func).any(copies))
    else {
        return;
    };
    let mut signature = Signature::new(func.signature.call_conv);
    signature.params = vec![AbiParam::new(I64); 3];
    let signature = func.import_signature(signature);
    let memset = func.import_function(ExtFuncData {
        name: ExternalName::LibCall(LibCall::Memset),
        signature,
        colocated: false,
        patchable: false,
    });
    let pos = &mut FuncCursor::new(func).at_first_insertion_point(entry);
    for slot in pos.func.sized_stack_slots.keys() {
        let size = i64::from(pos.func.sized_stack_slots[slot].size);
        let args = [
            pos.ins().stack_addr(I64, slot, 0),
            pos.ins().iconst(I64, 0),
            pos.ins().iconst(I64, size),
        ];
        pos.ins().call(memset, &args);
    }
}

/// A function with `signature` that does what `routine` does: by words, and then by bytes.
pub(super) fn body(routine: LibCall, signature: &Signature) -> Function {
    let mut func = Function::with_name_signature(Default::default(), signature.clone());
    let entry = func.dfg.make_block();
    let [to, second, size] = [0, 1, 2].map(|at| {
        func.dfg
            .append_block_param(entry, signature.params[at].value_type)
    });
    let mut pos = FuncCursor::new(&mut func);
    pos.insert_block(entry);
    let fill = (routine == LibCall::Memset).then(|| {
        let byte = convert(&mut pos, second, I8);
        let byte = convert(&mut pos, byte, I64);
        pos.ins().imul_imm_u(byte, 0x0101_0101_0101_0101)
    });
    // The ranges overlap, with the target above.
    let descends = (routine == LibCall::Memmove).then(|| {
        let distance = pos.ins().isub(to, second);
        pos.ins().icmp(IntCC::UnsignedLessThan, distance, size)
    });

    let mut left = size;
    for ty in [I64, I8] {
        let [test, step, next] = [(); 3].map(|()| pos.func.dfg.make_block());
        pos.ins().jump(test, &[left.into()]);
        pos.insert_block(test);
        left = pos.func.dfg.append_block_param(test, I64);
        let width = pos.ins().iconst(I64, i64::from(ty.bytes()));
        let fits = pos
            .ins()
            .icmp(IntCC::UnsignedGreaterThanOrEqual, left, width);
        pos.ins().brif(fits, step, &[], next, &[]);

        pos.insert_block(step);
        let (after, before) = (pos.ins().isub(left, width), pos.ins().isub(size, left));
        let offset = descends.map_or(before, |descends| pos.ins().select(descends, after, before));
        let flags = MemFlagsData::new().with_notrap();
        let value = match fill {
            Some(word) => convert(&mut pos, word, ty),
            None => {
                let source = pos.ins().iadd(second, offset);
                pos.ins().load(ty, flags, source, 0)
            }
        };
        let target = pos.ins().iadd(to, offset);
        pos.ins().store(flags, value, target, 0);
        pos.ins().jump(test, &[after.into()]);
        pos.insert_block(next);
    }
    pos.ins().return_(&[to][..signature.returns.len()]);
    func
}

fn convert(pos: &mut FuncCursor, value: Value, ty: Type) -> Value {
    match pos.func.dfg.value_type(value).bits().cmp(&ty.bits()) {
        std::cmp::Ordering::Less => pos.ins().uextend(ty, value),
        std::cmp::Ordering::Equal => value,
        std::cmp::Ordering::Greater => pos.ins().ireduce(ty, value),
    }
}
