//! Repeats the test at the top of a loop at its bottom, so that an iteration takes one jump.
//!
//! ```text
//! block1(v1):                             block1(v1):
//!     brif v1, block2, block3                 brif v1, block2(v1), block3
//! block2:                          =>     block2(v3):
//!     v2 = ushr v1, v9                        v2 = ushr v3, v9
//!     jump block1(v2)                         brif v2, block2(v2), block3
//! ```
//!
//! The header has no effects, and what it defines is put back into SSA form. The cost is linear, plus
//! a budget for the new parameters.

use super::tails::{self, Tail};
use crate::ir::flow::{Edge, Flow, Loop, ends_badly, leaf_loops, make_editable};
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext};
use cranelift_codegen::ir::{Block, Function, Opcode};

pub(crate) const PASS: Pass = Pass {
    name: "rotate-loops",
    summary: "repeats the test at the top of a loop at its bottom",
    interest: Interest::HotCode,
    run,
};

/// The most instructions that are repeated, with the branch.
const MAX_INSTS: usize = 9;
/// Without a profile, the loops must be one in so many of their function's instructions.
const LEAST_PART: usize = 8;

/// A loop to rotate.
struct Rotation {
    header: Block,
    latch: Edge,
    /// Its instructions.
    size: usize,
}

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    let flow = cx.flow(func);
    let loops = leaf_loops(&flow);
    let rotations = Vec::from_iter(
        loops
            .iter()
            .filter_map(|lp| Rotation::of(func, &flow, lp, cx)),
    );
    // The repair goes over the whole function, so the loops must be known to be hot, or be much of it.
    let size: usize = rotations.iter().map(|own| own.size).sum();
    let is_worthwhile = cx.host.profile().is_some() || size * LEAST_PART >= func.dfg.num_insts();
    rotations.first().filter(|_| is_worthwhile)?;

    let mut output = func.clone();
    make_editable(&mut output, &flow);
    let tails = Vec::from_iter(rotations.iter().map(|own| own.apply(&mut output)));
    tails::restore_ssa(&mut output, &tails, cx.budget)?;
    cx.count("loops rotated", tails.len());
    Some(output)
}

impl Rotation {
    /// None unless the jump is a noticeable part of an iteration, and rotation saves it.
    fn of(func: &Function, flow: &Flow, lp: &Loop, cx: &PassContext) -> Option<Self> {
        let header = lp.header();
        let mut body = func.layout.block_insts(header);
        let only_tests = insts::opcode(func, body.next_back()?) == Opcode::Brif
            && (body.enumerate())
                .all(|(at, inst)| at + 1 < MAX_INSTS && insts::is_pure(func, inst));
        // The sandbox checker wants a runtime's own check to stay the only one before its access.
        let is_exit =
            |edge: Edge| !lp.contains(edge.target(func)) && !ends_badly(func, edge.target(func));
        (only_tests && Edge::leaving(func, header).any(is_exit)).then_some(())?;

        let mut latches = lp.back_edges(flow);
        let latch = latches.next().xor(latches.next())?;
        let is_worthwhile = insts::opcode(func, latch.inst) == Opcode::Jump
            && !cx.has_fast_copy(header)
            && !cx.is_in_fast_copy(header)
            && !cx
                .host
                .profile()
                .is_some_and(|profile| profile.are_rare(lp.blocks()))
            && !lp
                .insts(func)
                .any(|inst| insts::opcode(func, inst).is_call());
        is_worthwhile.then(|| Self {
            header,
            latch,
            size: lp.insts(func).count(),
        })
    }

    fn apply(&self, func: &mut Function) -> Tail {
        // With two definitions, a constant would reach its later users as a parameter.
        let entry = func
            .layout
            .entry_block()
            .and_then(|entry| func.layout.first_inst(entry));
        let insts = func.layout.block_insts(self.header);
        for constant in Vec::from_iter(insts.filter(|&inst| insts::is_constant(func, inst))) {
            insts::move_before(
                func,
                constant,
                entry.expect("a function with a loop has code"),
            );
        }
        Tail::duplicate(func, self.header, self.latch)
    }
}
