//! Finds stores that the original does not make.
//!
//! Such a store may write what was there, so the contents of memory do not show it. Instead, builds
//! that are made for the purpose report the address of each store.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Function, Inst, InstBuilder, LibCall, Opcode, Signature, Value,
};
use cranelift_codegen::isa::CallConv;
use flyjib::{CallSite, Callee};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use target_lexicon::Triple;
use wasmtime_environ::{BuiltinFunctionIndex, FuncKey};

/// The page of the promise.
const PAGE: usize = 4096;

thread_local! {
    /// What the latest run has written.
    static WRITTEN: RefCell<Written> = RefCell::default();
}

/// What a build shows of its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    /// Their traces.
    Events,
    /// Also the bytes that they write. Its calls hinder Cranelift, so it is no stand-in for the other.
    Stores,
}

/// A memory as it lies in the address space.
#[derive(Clone, PartialEq, Eq)]
pub struct Memory {
    pub addresses: Range<usize>,
    pub is_private: bool,
}

/// Each memory, with the offsets that were written as bits in words of 64.
#[derive(Default)]
pub struct Written(Vec<(Memory, BTreeMap<usize, u64>)>);

/// Makes `func` report each store once that has succeeded.
pub fn instrument(func: &mut Function) {
    let mut signature = Signature::new(CallConv::triple_default(&Triple::host()));
    signature.params = vec![AbiParam::new(I64); 2];
    let signature = func.import_signature(signature);
    let mut pos = FuncCursor::new(func);
    while pos.next_block().is_some() {
        while let Some(inst) = pos.next_inst() {
            let pos = &mut FuncCursor::new(pos.func).after_inst(inst);
            if let Some(args) = bytes_written(pos, inst) {
                let callee = pos.ins().iconst(I64, note as *const () as i64);
                pos.ins().call_indirect(signature, callee, &args);
            }
        }
    }
}

/// The address and the size, if `inst` is a plain store, or a call that fills or copies a range.
fn bytes_written(pos: &mut FuncCursor, inst: Inst) -> Option<[Value; 2]> {
    let (data, args) = (pos.func.dfg.insts[inst], pos.func.dfg.inst_args(inst));
    let size = match (data.opcode(), args) {
        (Opcode::Call, &[.., address, _, size]) if is_bulk(pos.func, inst) => {
            return Some([address, size]);
        }
        (Opcode::Store, &[value, _]) => pos.func.dfg.value_type(value).bytes(),
        (Opcode::Istore8, _) => 1,
        (Opcode::Istore16, _) => 2,
        (Opcode::Istore32, _) => 4,
        _ => return None,
    };
    let (address, offset) = (args[1], i64::from(data.load_store_offset()?));
    let address = pos.ins().iadd_imm_s(address, offset);
    Some([address, pos.ins().iconst(I64, i64::from(size))])
}

fn is_bulk(func: &Function, call: Inst) -> bool {
    let name = match CallSite::of(func, call).and_then(|site| site.callee) {
        Some(Callee::User(name)) => name,
        Some(Callee::LibCall(LibCall::Memcpy | LibCall::Memmove | LibCall::Memset)) => return true,
        _ => return false,
    };
    [
        BuiltinFunctionIndex::memory_fill(),
        BuiltinFunctionIndex::memory_copy(),
    ]
    .map(|builtin| FuncKey::WasmToBuiltinTrampoline(builtin).into_raw_parts())
    .contains(&(name.namespace, name.index))
}

extern "C" fn note(address: usize, size: usize) {
    WRITTEN.with_borrow_mut(|Written(memories)| {
        let mut memories = memories.iter_mut();
        if let Some((memory, words)) = memories.find(|own| own.0.addresses.contains(&address)) {
            let mut offset = address - memory.addresses.start;
            let end = offset + size;
            while offset < end {
                let count = (end - offset).min(64 - offset % 64);
                *words.entry(offset / 64).or_default() |= u64::MAX >> (64 - count) << (offset % 64);
                offset += count;
            }
        }
    });
}

/// Starts a run on these memories.
pub fn begin(memories: Vec<Memory>) {
    let unwritten = memories.into_iter().map(|own| (own, BTreeMap::new()));
    WRITTEN.set(Written(unwritten.collect()));
}

/// Ends a run. If a memory has grown, stores went unseen, so nothing is kept.
pub fn end(memories: &[Memory]) {
    WRITTEN.with_borrow_mut(|Written(watched)| {
        if !watched.iter().map(|own| &own.0).eq(memories) {
            watched.clear();
        }
    });
}

/// What the latest run wrote.
pub fn take() -> Written {
    WRITTEN.take()
}

/// The first byte of `actual` that the promise does not allow, given what the `original` wrote.
pub fn first_invented(original: &Written, actual: &Written) -> Option<String> {
    let pairs = original.0.iter().zip(&actual.0).enumerate();
    let mut differing = pairs.filter(|(_, (original, actual))| original.1 != actual.1);
    differing.find_map(|(index, ((_, original), (memory, actual)))| {
        let (unit, name) = match memory.is_private {
            true => (PAGE, "a page"),
            false => (1, "a byte"),
        };
        let unit_of = |offset| (memory.addresses.start + offset) / unit;
        let allowed: BTreeSet<_> = offsets(original).map(unit_of).collect();
        let offset = offsets(actual).find(|&offset| !allowed.contains(&unit_of(offset)))?;
        Some(format!(
            "a store at {offset} in memory {index} writes {name} that the original leaves alone"
        ))
    })
}

fn offsets(words: &BTreeMap<usize, u64>) -> impl Iterator<Item = usize> {
    words.iter().flat_map(|(&word, &bits)| {
        let set = (0..64).filter(move |bit| bits >> bit & 1 == 1);
        set.map(move |bit| 64 * word + bit)
    })
}
