//! How much of a kernel's work its fast copies take over.
//!
//! Work is counted in the accesses to memory that the original's loops make. A build with no passes
//! counts them all, and one with the passes counts those that are left to the original.

use super::case::Job;
use super::engines::{self, Engines};
use super::kernels::Runner;
use anyhow::Result;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use flyjib::wasm::EngineBuilder;
use serde::Serialize;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// A part of a whole, which displays as a percentage.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Share(f64);

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.0}%", self.0 * 100.0)
    }
}

/// The share in one round of `job`. None for a whole program, and if no loop has a fast copy.
pub(super) fn measure(wasm: &[u8], job: &Job, engines: &Engines) -> Result<Option<Share>> {
    let Some(flyjib) = engines.like_flyjib().filter(|_| job.is_loops()) else {
        return Ok(None);
    };
    let (left, has_copies) = accesses(wasm, job, flyjib, engines)?;
    if !has_copies {
        return Ok(None);
    }
    let (all, _) = accesses(wasm, job, engines.with_no_passes(), engines)?;
    let taken = all.saturating_sub(left);
    Ok(Some(Share(taken as f64 / all.max(1) as f64)))
}

/// The accesses of one round outside fast copies, and whether there are any such copies.
fn accesses(
    wasm: &[u8],
    job: &Job,
    builder: EngineBuilder,
    engines: &Engines,
) -> Result<(u64, bool)> {
    let shared = Arc::new((AtomicU64::new(0), AtomicBool::new(false)));
    let theirs = shared.clone();
    let builder = builder.instrument(move |func, report| {
        let copies = report.runs().iter().flat_map(|run| &run.fast_copies);
        let copies: Vec<_> = copies.map(|copy| copy.taken).collect();
        theirs.1.fetch_or(!copies.is_empty(), Ordering::Relaxed);
        count_accesses(func, &copies, &theirs.0);
    });
    let (counter, has_copies) = &*shared;
    let module = engines.load(&engines::compile(&builder.build()?, wasm)?)?;
    let take = || counter.swap(0, Ordering::Relaxed);
    let round = match *job {
        Job::Kernel { size, .. } | Job::LongKernel { size, .. } => {
            let mut runner = Runner::new(&module)?;
            let mut count = |rounds| runner.checksum(size, rounds).map(|_| take());
            count(1)?.saturating_sub(count(0)?)
        }
        _ => job.run(&module).map(|_| take())?,
    };
    Ok((round, has_copies.load(Ordering::Relaxed)))
}

/// Makes each block of a loop add its accesses to `counter`, unless one of `copies` dominates it.
fn count_accesses(func: &mut Function, copies: &[Block], counter: &AtomicU64) {
    let cfg = ControlFlowGraph::with_function(func);
    let dominators = DominatorTree::with_function(func, &cfg);
    let mut loops = LoopAnalysis::new();
    loops.compute(func, &cfg, &dominators);
    let is_counted = |&block: &Block| {
        let is_fast = |&copy| dominators.block_dominates(copy, block);
        loops.innermost_loop(block).is_some() && !copies.iter().any(is_fast)
    };
    let blocks: Vec<_> = func.layout.blocks().filter(is_counted).collect();
    for block in blocks {
        let insts = func.layout.block_insts(block);
        let count = insts.filter(|&inst| is_guest_access(func, inst)).count();
        if count > 0 {
            let flags = crate::engine::probe_flags(func);
            let mut pos = FuncCursor::new(func).at_first_inst(block);
            let address = counter.as_ptr().expose_provenance() as i64;
            let address = pos.ins().iconst(I64, address);
            let before = pos.ins().load(I64, flags, address, 0);
            let after = pos.ins().iadd_imm_u(before, count as i64);
            pos.ins().store(flags, after, address, 0);
        }
    }
}

/// Wasmtime states the byte order of a guest's accesses, and not that of its own.
fn is_guest_access(func: &Function, inst: Inst) -> bool {
    let data = &func.dfg.insts[inst];
    let flags = data.memflags_data(&func.dfg);
    (data.opcode().can_load() || data.opcode().can_store())
        && flags.is_some_and(|flags| flags.explicit_endianness().is_some())
}
