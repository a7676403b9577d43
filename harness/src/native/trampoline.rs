//! Calls a function of any signature through an array of 16-byte slots, one for each value.

use anyhow::{Result, ensure};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Signature, Type};
use cranelift_codegen::isa::TargetIsa;

const SLOT_BYTES: usize = 16;

/// Holds the arguments before a call, and the results after it.
pub(crate) struct Slots(Vec<u8>);

impl Slots {
    pub fn new(signature: &Signature, args: &[DataValue]) -> Result<Self> {
        let (params, returns) = (&signature.params, &signature.returns);
        let fits = |(param, arg): (&AbiParam, &DataValue)| {
            let ty = param.value_type;
            ty == arg.ty() || (ty.is_vector() && arg.is_vector() && ty.bits() == arg.ty().bits())
        };
        ensure!(
            params.len() == args.len() && params.iter().zip(args).all(fits),
            "the arguments do not fit `{signature}`"
        );
        ensure!(is_callable(signature), "`{signature}` has no fixed layout");
        let mut bytes = write_values(args);
        bytes.resize(SLOT_BYTES * params.len().max(returns.len()), 0);
        Ok(Self(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

pub(crate) fn write_values(values: &[DataValue]) -> Vec<u8> {
    let mut bytes = vec![0; SLOT_BYTES * values.len()];
    for (value, slot) in values.iter().zip(bytes.chunks_mut(SLOT_BYTES)) {
        value.write_to_slice_ne(slot);
    }
    bytes
}

pub(crate) fn read_values(types: &[AbiParam], slots: &[u8]) -> Vec<DataValue> {
    let pairs = types.iter().zip(slots.chunks(SLOT_BYTES));
    pairs
        .map(|(param, slot)| DataValue::read_from_slice_ne(slot, param.value_type))
        .collect()
}

/// Whether every parameter and result fits a slot.
pub(super) fn is_callable(signature: &Signature) -> bool {
    let fits = |ty: Type| !ty.is_dynamic_vector() && ty.bytes() as usize <= SLOT_BYTES;
    let mut values = signature.params.iter().chain(&signature.returns);
    values.all(|value| fits(value.value_type))
}

/// Builds `extern "C" fn(callee, slots)` for callees of this signature.
pub(super) fn build(callee_signature: &Signature, isa: &dyn TargetIsa) -> Function {
    let pointer = isa.pointer_type();
    let mut func = Function::new();
    func.signature = Signature::new(isa.default_call_conv());
    func.signature.params = vec![AbiParam::new(pointer); 2];
    let signature = func.import_signature(callee_signature.clone());
    let block = func.dfg.make_block();
    let [callee, slots] = [(); 2].map(|()| func.dfg.append_block_param(block, pointer));
    let mut pos = FuncCursor::new(&mut func);
    pos.insert_block(block);

    let flags = MemFlagsData::new().with_notrap();
    let offsets = || (0..).step_by(SLOT_BYTES);
    let params = callee_signature.params.iter().zip(offsets());
    let args: Vec<_> = params
        .map(|(param, offset)| pos.ins().load(param.value_type, flags, slots, offset))
        .collect();
    // Our caller expects the pinned register to survive, and no prologue saves it.
    let pinning = isa.flags().enable_pinned_reg();
    let pinned = pinning.then(|| pos.ins().get_pinned_reg(pointer));
    let call = pos.ins().call_indirect(signature, callee, &args);
    if let Some(pinned) = pinned {
        pos.ins().set_pinned_reg(pinned);
    }
    let results = pos.func.dfg.inst_results(call).to_vec();
    for (result, offset) in results.into_iter().zip(offsets()) {
        pos.ins().store(flags, result, slots, offset);
    }
    pos.ins().return_(&[]);
    func
}
