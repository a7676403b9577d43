//! Moves fast copies out of their function, so that a loop which does not take one pays only for the
//! test.
//!
//! In one function, regalloc2 gives the deeper loops of a fast copy the registers that the original
//! needs, and the prologue saves all that either uses. So each copy is [outlined](super::outline) and
//! compiled alone, and its code is appended to the function's.
//!
//! A copy calls nothing and cannot trap, so no backtrace, collection or exception sees its frame.
//! Its accesses keep their trap records all the same, since the sandbox must not rest on that.

use super::outline::Outline;
use super::{Tables, Target, distance, import, regions};
use crate::wasm::stencil::Stencil;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, ExternalName, Function, InstBuilder, Opcode, Signature, StackSlotData, StackSlotKind,
    TrapCode,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use flyjib_passes::has_stack_room;

/// The stack that a frame with no call may use unchecked. A call of the runtime takes more.
const UNCHECKED_STACK: u32 = 1024;
/// A function with more instructions than this does not feel the check of the stack.
const SMALL_FUNCTION: usize = 400;
/// Cranelift probes a frame of more pages than this in a loop. On x86-64 that overwrites a register
/// before `preserve_all` has saved it.
const UNROLLED_PROBES: u32 = 4;
/// The return address, the frame pointer, and those of the next call.
const LINKAGE: u32 = 32;

/// The fast copies of one function that wait to be appended.
pub(in crate::wasm) struct Copies {
    target: &'static Target,
    /// The name by which each is called, and its code as Cranelift's cache stores it.
    callees: Vec<(ExternalName, Vec<u8>)>,
    alignment: usize,
    /// Whether the function is small, and calls nothing else.
    is_small_leaf: bool,
}

impl Copies {
    /// Replaces the fast copies of `func` by calls, and returns them as `compile` has left them. A
    /// copy for which that gives no code stays. The code of `func` must then go through
    /// [`append`](Self::append).
    pub fn outline<T>(
        func: &mut Function,
        entries: &[Block],
        isa: &dyn TargetIsa,
        mut compile: impl FnMut(Function) -> Option<(Stencil, T)>,
    ) -> Option<(Self, Vec<T>)> {
        let target = Target::of(func, isa).filter(|_| !entries.is_empty())?;
        isa.flags().preserve_frame_pointers().then_some(())?;
        let alignment = isa.function_alignment().preferred;
        let page = 1 << isa.flags().probestack_size_log2();
        let fits = |(code, _): &(Stencil, T)| {
            code.links.is_empty()
                && code.alignment <= alignment
                && code.frame.frame_to_fp_offset / page <= UNROLLED_PROBES
        };
        let compiled = |region| {
            let outline = Outline::of(func, region);
            Some((compile(outline.callee(func)).filter(fits)?, outline))
        };
        let regions = regions::find(func, entries).into_iter();
        let outlined = Vec::from_iter(regions.filter_map(compiled));
        let record_bytes = outlined.iter().map(|own| own.1.record_bytes).max()?;

        // Below the first slot lie only the arguments of other calls, which the record may overwrite.
        let mut slots = func.sized_stack_slots.iter();
        let is_moved = |slot| outlined.iter().any(|own| own.1.takes(slot));
        (slots.all(|(slot, data)| data.size == 0 || is_moved(slot))).then_some(())?;
        let record = StackSlotData::new(StackSlotKind::ExplicitSlot, record_bytes, 4);
        func.create_sized_stack_slot(record);
        let (mut callees, mut results) = (Vec::new(), Vec::new());
        for ((code, result), outline) in outlined {
            let name = ExternalName::testcase(format!("fast_copy_{}", callees.len()));
            let callee = import(func, name.clone(), Signature::new(CallConv::PreserveAll));
            let frame = code.frame.frame_to_fp_offset;
            outline.replace(func, callee, |pos| check_stack(pos, frame));
            callees.push((name, code.blob));
            results.push(result);
        }
        let insts = || (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block));
        let calls = insts().filter(|&inst| func.dfg.insts[inst].opcode().is_call());
        let copies = Self {
            target,
            is_small_leaf: calls.count() == callees.len() && insts().count() <= SMALL_FUNCTION,
            callees,
            alignment: alignment as usize,
        };
        Some((copies, results))
    }

    /// Reads the stack pointer in each block that uses it. Cranelift's optimizer hoists it out of
    /// loops, where it would take a register.
    pub fn localize(&self, func: &mut Function) {
        let mut pos = FuncCursor::new(func);
        while let Some(block) = pos.next_block() {
            let mut own = None;
            while let Some(inst) = pos.next_inst().filter(|_| pos.func.layout.is_cold(block)) {
                for position in 0..pos.func.dfg.inst_args(inst).len() {
                    let dfg = &pos.func.dfg;
                    let source = dfg.value_def(dfg.inst_args(inst)[position]).inst();
                    if source.is_some_and(|it| dfg.insts[it].opcode() == Opcode::GetStackPointer) {
                        let top = *own.get_or_insert_with(|| pos.ins().get_stack_pointer(I64));
                        pos.func.dfg.inst_args_mut(inst)[position] = top;
                    }
                }
            }
        }
    }

    /// `func` without the check of the stack in its prologue, and its code, if it can do without.
    /// Cranelift spares only a function with no call and no frame, as the original may have been.
    pub fn unchecked(
        &self,
        func: &Function,
        compile: impl FnOnce(&Function) -> Option<Stencil>,
    ) -> Option<(Function, Stencil)> {
        let mut func = self.is_small_leaf.then(|| func.clone())?;
        flyjib_passes::stack_limit(&func)?;
        func.stack_limit = Default::default();
        let code = compile(&func).filter(|code| code.frame.frame_to_fp_offset <= UNCHECKED_STACK);
        Some((func, code?))
    }

    /// Appends the copies to the function's code, and links their calls. None if the code is not as
    /// expected.
    pub(super) fn append(&self, tables: &mut Tables) -> Option<()> {
        let position = |name: &ExternalName| self.callees.iter().position(|own| own.0 == *name);
        // Cranelift may have found that a call never runs.
        for (call, _, callee) in self.target.take_calls(tables, position)? {
            let start = tables.append(&Tables::read(&self.callees[callee].1)?, self.alignment);
            tables.patch(call, &(self.target.call)(distance(call, start)?));
        }
        Some(())
    }
}

/// The caller checks for a large frame, since Cranelift's own check overwrites a register before
/// `preserve_all` has saved it.
fn check_stack(pos: &mut FuncCursor, frame_bytes: u32) {
    if frame_bytes > UNCHECKED_STACK
        && let Some(has_room) = has_stack_room(pos, frame_bytes + LINKAGE)
    {
        pos.ins().trapz(has_room, TrapCode::STACK_OVERFLOW);
    }
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;
    use crate::Listing;
    use cranelift_codegen::isa;
    use cranelift_codegen::settings::{self, Configurable};

    #[test]
    fn only_larger_frames_than_a_copy_may_have_are_probed_in_a_loop() {
        let mut flags = settings::builder();
        flags.enable("enable_probestack").unwrap();
        flags.set("probestack_strategy", "inline").unwrap();
        let isa = isa::lookup_by_name("x86_64").unwrap();
        let isa = isa.finish(settings::Flags::new(flags)).unwrap();
        let uses_register = |bytes: u32| {
            let text = format!(
                "function %f() preserve_all {{\nss0 = explicit_slot {bytes}\nblock0:\nreturn\n}}"
            );
            let func = &cranelift_reader::parse_functions(&text).unwrap()[0];
            Listing::compile(func, &*isa).unwrap().text.contains("r11")
        };
        let too_large = (UNROLLED_PROBES + 1) << 12;
        assert!(!uses_register(too_large - 16) && uses_register(too_large));
    }
}
