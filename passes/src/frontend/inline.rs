//! Replaces a call by the body of its callee, where the host knows that.
//!
//! ```text
//!     v1 = stack_addr.i64 ss0                 v1 = stack_addr.i64 ss0
//!     v2 = call length(v1)           =>       v2 = load.i64 v1+8
//! ```
//!
//! The gain is less the call than what follows: the slots that it was given no longer escape, and
//! the clones and drops of both sides meet. Cranelift's inliner does the copying. A
//! [summary](super::summary) has a body only if that means the same in any frame. The cost is linear,
//! as a caller grows by a bounded factor.

use super::ownership::Marker;
use super::summary::{MAX_SIZE, points_into_slot};
use crate::host::{Body, CallSite, Opacity};
use crate::ir::flow::Forest;
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::Context;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{
    Block, ExternalName, FuncRef, Function, GlobalValue, GlobalValueData, Inst, InstructionData,
    Opcode, Value,
};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::fmt;

pub(crate) const PASS: Pass = Pass {
    name: "inline",
    summary: "replaces calls by their callees, in a module that is optimized as a whole",
    interest: Interest::FrontendCode,
    run,
};

/// A body of this size is inlined at any call, and one of [`MAX_SIZE`] in a loop or if it is given a slot.
const SMALL: usize = 25;
/// A caller may gain this many times its own instructions, and so many more.
const GROWTH: (usize, usize) = (3, 4 * MAX_SIZE);
/// Its slots may gain this many times their bytes, and so many more. It may be recursive.
const FRAME_GROWTH: (u64, u64) = (2, 1024);

#[derive(Clone, Copy)]
enum Refusal {
    Callee(Opacity),
    NoGain,
    CallerTooLarge,
    FrameTooLarge,
    /// A call keeps every region's accesses in order, and the callee's own would not.
    Regions,
    OtherSignature,
    /// Its markers rely on what is said of the call.
    Stated,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Callee(Opacity::TooLarge) => "the callee is too large",
            Self::Callee(Opacity::NeedsFrame) => "the callee needs a frame of its own",
            Self::Callee(Opacity::LocalPromises) => {
                "the callee has alias regions or `readonly` loads"
            }
            Self::Callee(Opacity::Counts) => "the callee has a role in counting references",
            Self::Callee(Opacity::Unsized) => {
                "the callee hands on a pointer whose fact has no size"
            }
            Self::FrameTooLarge => "the callee's slots would make the caller's frame too large",
            Self::NoGain => {
                "the callee is not small, is given no slot, and is not called in a loop"
            }
            Self::CallerTooLarge => "the caller has grown enough",
            Self::Regions => "the caller has alias regions",
            Self::Stated => "the caller states its ownership",
            Self::OtherSignature => "the call does not have the callee's signature",
        })
    }
}

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    let (host, mut calls) = (cx.host, Vec::new());
    for inst in insts::all(func).filter(|&inst| is_plain_call(func, inst)) {
        let site = CallSite::of(func, inst).expect("it is a call");
        calls.extend(host.summary(&site).map(|summary| (site, &summary.body)));
    }
    calls.first()?;

    let forest = Forest::of(&cx.flow(func));
    let is_in_loop = |inst| {
        func.layout
            .inst_block(inst)
            .and_then(|b| forest.innermost(b))
            .is_some()
    };
    calls.sort_by_key(|(site, _)| !is_in_loop(site.inst));
    let mut room = Room {
        insts: GROWTH.0 * func.dfg.num_insts() + GROWTH.1,
        slot_bytes: FRAME_GROWTH.0 * slot_bytes(func) + FRAME_GROWTH.1,
    };
    let (mut inliner, is_stated) = (Inliner::default(), Marker::any_declared(func));
    for (site, body) in calls {
        let verdict = match is_stated {
            true => Err(Refusal::Stated),
            false => body.as_ref().map_err(|&why| Refusal::Callee(why)),
        };
        match verdict
            .and_then(|body| judge(&site, body, is_in_loop(site.inst), room).map(|()| body))
        {
            Ok(body) => {
                room.insts -= body.size;
                room.slot_bytes -= slot_bytes(&body.func);
                inliner.chosen.insert(site.inst, &body.func);
                cx.remark_on(
                    RemarkKind::Applied,
                    func,
                    site.inst,
                    "the callee is inlined",
                );
            }
            Err(refusal) => cx.remark_on(RemarkKind::Missed, func, site.inst, refusal),
        }
    }
    cx.count("calls inlined", inliner.chosen.len());
    inliner.chosen.values().next()?;

    let mut context = Context::for_function(func.clone());
    context.inline(&mut inliner).ok()?;
    inliner
        .copies
        .iter()
        .for_each(|copy| copy.mend(&mut context.func, is_cold(func, copy.call)));
    // What followed a call is in a new block.
    for inst in insts::all(func).filter(|&inst| is_cold(func, inst)) {
        let layout = &mut context.func.layout;
        layout
            .inst_block(inst)
            .inspect(|&block| layout.set_cold(block));
    }
    Some(context.func)
}

/// What a caller may still gain.
#[derive(Clone, Copy)]
struct Room {
    insts: usize,
    slot_bytes: u64,
}

fn slot_bytes(func: &Function) -> u64 {
    let slots = func.sized_stack_slots.values();
    slots
        .map(|slot| u64::from(slot.size).next_multiple_of(1 << slot.align_shift.min(32)))
        .sum()
}

fn is_cold(func: &Function, inst: Inst) -> bool {
    (func.layout.inst_block(inst)).is_some_and(|block| func.layout.is_cold(block))
}

fn is_plain_call(func: &Function, inst: Inst) -> bool {
    matches!(func.dfg.insts[inst], InstructionData::Call { opcode: Opcode::Call, func_ref, .. }
        if !func.dfg.ext_funcs[func_ref].patchable)
}

fn judge(site: &CallSite, body: &Body, is_in_loop: bool, room: Room) -> Result<(), Refusal> {
    let (func, dfg) = (site.func, &site.func.dfg);
    let is_slot = |&arg: &Value| points_into_slot(func, arg);
    let is_promising = !is_cold(func, site.inst) && (is_in_loop || site.args.iter().any(is_slot));
    if dfg
        .call_signature(site.inst)
        .map(|own| &dfg.signatures[own])
        != Some(&body.func.signature)
    {
        Err(Refusal::OtherSignature)
    } else if dfg.alias_regions.iter().next().is_some() {
        Err(Refusal::Regions)
    } else if body.size > SMALL && !is_promising {
        Err(Refusal::NoGain)
    } else if body.size > room.insts {
        Err(Refusal::CallerTooLarge)
    } else if slot_bytes(&body.func) > room.slot_bytes {
        Err(Refusal::FrameTooLarge)
    } else {
        Ok(())
    }
}

#[derive(Default)]
struct Inliner<'a> {
    chosen: FxHashMap<Inst, &'a Function>,
    copies: Vec<Copied<'a>>,
}

/// A callee, and the numbers from which its blocks and its global values count in the caller.
struct Copied<'a> {
    call: Inst,
    callee: &'a Function,
    first_block: usize,
    first_global: usize,
}

impl Inline for Inliner<'_> {
    fn inline(
        &mut self,
        caller: &Function,
        call: Inst,
        _: Opcode,
        _: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        let Some(callee) = self.chosen.remove(&call) else {
            return InlineCommand::KeepCall;
        };
        self.copies.push(Copied {
            call,
            callee,
            first_block: caller.dfg.num_blocks(),
            first_global: caller.global_values.len(),
        });
        InlineCommand::Inline {
            callee: Cow::Borrowed(callee),
            visit_callee: false,
        }
    }
}

impl Copied<'_> {
    /// Cranelift's inliner drops source locations and cold marks. Up to 0.137 it also leaves a symbol the number that
    /// its name had in the callee.
    fn mend(&self, caller: &mut Function, is_cold: bool) {
        let callee = self.callee;
        for (global, data) in callee.global_values.iter() {
            let own = GlobalValue::new(self.first_global + global.index());
            if let &GlobalValueData::Symbol {
                name: ExternalName::User(old),
                ..
            } = data
            {
                let new = caller
                    .declare_imported_user_function(callee.params.user_named_funcs()[old].clone());
                if let GlobalValueData::Symbol { name, .. } = &mut caller.global_values[own] {
                    *name = ExternalName::User(new);
                }
            }
        }
        for block in callee.layout.blocks() {
            let own = Block::new(self.first_block + block.index());
            if is_cold || callee.layout.is_cold(block) {
                caller.layout.set_cold(own);
            }
            let copies = caller.layout.block_insts(own);
            for (copy, inst) in Vec::from_iter(copies.zip(callee.layout.block_insts(block))) {
                if !callee.srcloc(inst).is_default() {
                    caller.set_srcloc(copy, callee.srcloc(inst));
                }
            }
        }
    }
}
