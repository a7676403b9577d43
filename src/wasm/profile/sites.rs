//! The places in a function that a profile measures, by their offsets in the binary.

use crate::wasm::capture::Symbol;
use crate::wasm::host;
use crate::{Check, FunctionProfile, Report};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Inst, SourceLoc, Value};

pub(super) type Offset = u32;

/// A function's module, its index, and the offset of its last branch. Wasmtime does not tell which
/// binary it compiles, and the offset keeps most functions of others from matching.
pub(super) type FunctionKey = (u32, u32, Offset);

pub(super) fn key(symbol: &Symbol, func: &Function) -> FunctionKey {
    let ends = (func.layout.blocks()).filter_map(|block| func.layout.last_inst(block));
    let last = ends.filter_map(|end| offset(func.srcloc(end))).max();
    (symbol.module, symbol.index, last.unwrap_or(0))
}

/// Each block by the offset of its last instruction, in ascending order. The runtime's own blocks
/// follow the guest's at the same offset and are left out, and so are those that end in a poll.
pub(super) fn blocks(func: &Function) -> Vec<(Offset, Block)> {
    first_of_each(func.layout.blocks().filter_map(|block| {
        let end = func.layout.last_inst(block)?;
        host::poll(func, end).is_none().then_some(())?;
        Some((offset(func.srcloc(end))?, block))
    }))
}

/// Gives each block that ends in a poll the count of the block that goes on from there.
pub(super) fn complete(func: &Function, profile: &mut FunctionProfile) {
    for block in Vec::from_iter(func.layout.blocks()).into_iter().rev() {
        let is_poll = |end| host::poll(func, end).is_some();
        if func.layout.last_inst(block).is_some_and(is_poll)
            && let Some(next) = func.block_successors(block).last()
            && let Some(count) = profile.count(next)
        {
            profile.set_count(block, count);
        }
    }
}

/// The guest's loads and stores in innermost loops, in ascending order.
pub(super) fn accesses(func: &Function) -> Vec<(Offset, Inst)> {
    // Wasmtime lays a loop out in one piece, from its header to its last back edge.
    let (mut seen, mut headers) = (EntitySet::new(), EntitySet::new());
    for block in func.layout.blocks() {
        seen.insert(block);
        headers.extend((func.block_successors(block)).filter(|&next| seen.contains(next)));
    }
    let (mut found, mut open, mut header) = (Vec::new(), Vec::new(), None);
    for block in func.layout.blocks() {
        if headers.contains(block) {
            header = Some(block);
            open.clear();
        }
        let insts = func.layout.block_insts(block);
        open.extend(insts.filter(|&inst| header.is_some() && is_guests(func, inst)));
        if (func.block_successors(block)).any(|next| Some(next) == header) {
            found.append(&mut open);
        }
    }
    let located = |inst| Some((offset(func.srcloc(inst))?, inst));
    first_of_each(found.into_iter().filter_map(located))
}

/// What a block of a rehearsal shows by running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    Entered,
    Passed,
    Failed(Check),
}

/// The blocks that show how the tests of fast copies come out, each with the end of its loop. Those
/// of one loop stand together.
pub(super) fn events(report: &Report) -> Vec<((Offset, Event), Block)> {
    let mut events = Vec::new();
    for run in report.runs() {
        // A loop has one remark, and may have several copies.
        let loops = run.fast_copies.chunk_by(|a, b| a.entered == b.entered);
        for (remark, copies) in run
            .remarks
            .iter()
            .filter(|own| own.fast_copy.is_some())
            .zip(loops)
        {
            let Some(end) = remark.loop_end.and_then(offset) else {
                continue;
            };
            events.push(((end, Event::Entered), copies[0].entered));
            for copy in copies {
                events.push(((end, Event::Passed), copy.taken));
                events.extend(
                    copy.failures
                        .iter()
                        .map(|&(block, check)| ((end, Event::Failed(check)), block)),
                );
            }
        }
    }
    events
}

pub(super) fn address(func: &Function, access: Inst) -> Value {
    *func
        .dfg
        .inst_args(access)
        .last()
        .expect("an access has an address")
}

/// Wasmtime states the byte order of a guest's accesses, and not that of its own.
fn is_guests(func: &Function, inst: Inst) -> bool {
    let data = &func.dfg.insts[inst];
    data.load_store_offset().is_some()
        && (data.memflags_data(&func.dfg)).is_some_and(|own| own.explicit_endianness().is_some())
}

fn first_of_each<T>(sites: impl Iterator<Item = (Offset, T)>) -> Vec<(Offset, T)> {
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|site| site.0);
    sites.dedup_by_key(|site| site.0);
    sites
}

fn offset(srcloc: SourceLoc) -> Option<Offset> {
    (!srcloc.is_default()).then(|| srcloc.bits())
}
