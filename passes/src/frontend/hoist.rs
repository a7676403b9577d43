//! Makes a constant value once before its loop, and clones it where it was made.
//!
//! ```text
//!                                      call literal(kept, text)
//! loop:                                loop:
//!     call literal(v1, text)    =>         call clone(v1, kept)
//!     ...                                  ...
//!                                      call drop(kept)
//! ```
//!
//! The host promises that a clone serves as well as a second call. `copy-prop` then makes most such
//! clones loans. Only a call that every full iteration makes is moved, so a loop that runs at all loses
//! nothing. The drops on the exits are paid from a linear budget.

use super::ownership::edit::Target;
use super::ownership::memory::effects::is_removable;
use super::ownership::pins::is_safepoint;
use crate::host::{CallSite, CalleeFacts, Constructor};
use crate::ir::flow::{Edge, Flow, Forest, LoopId, make_editable};
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    AbiParam, Function, Inst, InstBuilder, Opcode, Signature, StackSlotData, StackSlotKind, Type,
    Value,
};
use std::fmt;

pub(crate) const PASS: Pass = Pass {
    name: "hoist-constants",
    summary: "makes a constant value once before its loop",
    interest: Interest::FrontendCode,
    run,
};

const STEPS_PER_INST: usize = 200;
/// What a new call costs, with the block on its edge.
const STEPS_PER_CALL: usize = 200;
/// The logarithm of a kept value's alignment.
const ALIGN_SHIFT: u8 = 4;

#[derive(Clone, Copy)]
enum Refusal {
    Varies,
    Conditional,
    Unwinding,
    Lifetimes,
    Budget,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Varies => "the value is not made from constants",
            Self::Conditional => "some iterations do not make the value",
            Self::Unwinding => "an exception could leave its loop, and leak a value that is kept",
            Self::Lifetimes => "its function has a stack map or must keep its lifetimes",
            Self::Budget => "its loop has too many ways in and out",
        })
    }
}

/// The edges into and out of a loop.
#[derive(Clone, Default)]
struct Border {
    entries: Vec<Edge>,
    exits: Vec<Edge>,
}

fn run(input: &Function, cx: &mut PassContext) -> Option<Function> {
    let constructor = |inst| {
        cx.host
            .callee(&CallSite::of(input, inst)?)?
            .ownership
            .constructs
            .clone()
    };
    let calls = insts::all(input).filter_map(|inst| Some((inst, constructor(inst)?)));
    let calls = Vec::from_iter(
        calls.filter(|(call, made)| is_removable(input, *call) && made.bytes != CalleeFacts::REST),
    );
    calls.first().filter(|_| cx.host.sandbox().is_none())?;

    let flow = cx.flow(input);
    let (forest, budget) = (
        Forest::of(&flow),
        cx.budget.linear_share(input, STEPS_PER_INST),
    );
    let settings = cx.host.ownership(input);
    let catches = |inst| input.dfg.insts[inst].exception_table().is_some();
    let may_unwind = !settings.calls_never_unwind || insts::all(input).any(catches);
    // No stack map would name the kept value.
    let is_fixed =
        settings.keep_lifetimes || insts::all(input).any(|inst| is_safepoint(input, inst));
    let mut borders = SecondaryMap::<LoopId, Border>::new();
    for edge in flow.edges(input) {
        let target = edge.target(input);
        let entered = forest
            .innermost(target)
            .filter(|&lp| !forest.contains(lp, edge.source));
        entered
            .into_iter()
            .for_each(|lp| borders[lp].entries.push(edge));
        for lp in forest.left_by(edge.source, target) {
            budget.spend(1).ok()?;
            borders[lp].exits.push(edge);
        }
    }

    let mut output = None;
    for (call, constructor) in calls {
        let Some(lp) = forest.innermost(input.layout.inst_block(call)?) else {
            continue;
        };
        let verdict = match () {
            () if may_unwind => Err(Refusal::Unwinding),
            () if is_fixed => Err(Refusal::Lifetimes),
            () if !is_constant(input, call, constructor.arg) => Err(Refusal::Varies),
            () => outermost(input, &flow, &forest, call, lp).ok_or(Refusal::Conditional),
        };
        let afford = |lp| {
            let border: &Border = &borders[lp];
            let steps = STEPS_PER_CALL * (border.entries.len() + border.exits.len());
            budget
                .afford(steps)
                .map(|()| border)
                .or(Err(Refusal::Budget))
        };
        match verdict.and_then(afford) {
            Ok(border) => {
                let func = output.get_or_insert_with(|| {
                    let mut func = input.clone();
                    make_editable(&mut func, &flow);
                    func
                });
                hoist(func, call, &constructor, border, cx.isa.pointer_type());
                cx.remark_on(
                    RemarkKind::Applied,
                    input,
                    call,
                    "the value is made once, before the loop",
                );
                cx.count("values hoisted", 1);
            }
            Err(refusal) => cx.remark_on(RemarkKind::Missed, input, call, refusal),
        }
    }
    output
}

/// Whether `call` has an argument `place`, and all its other operands can be made anywhere.
fn is_constant(func: &Function, call: Inst, place: usize) -> bool {
    let is_portable = |&value: &Value| {
        let opcode = insts::definition(func, value).map(|(opcode, _)| opcode);
        use Opcode::{F32const, F64const, FuncAddr, Iconst, SymbolValue};
        matches!(
            opcode,
            Some(Iconst | F32const | F64const | FuncAddr | SymbolValue)
        )
    };
    let args = func.dfg.inst_variable_args(call);
    let others = args.iter().enumerate().filter(|&(at, _)| at != place);
    place < args.len()
        && others
            .map(|(_, arg)| arg)
            .chain(func.dfg.inst_fixed_args(call))
            .all(is_portable)
}

/// The outermost loop from `lp` on whose every iteration reaches `call`, or the loop that holds it.
fn outermost(
    func: &Function,
    flow: &Flow,
    forest: &Forest,
    call: Inst,
    lp: LoopId,
) -> Option<LoopId> {
    let mut inner = func.layout.inst_block(call)?;
    let is_always_reached = |&lp: &LoopId| {
        let block = std::mem::replace(&mut inner, forest.header(lp));
        let mut latches = flow
            .incoming(inner)
            .iter()
            .filter(|edge| forest.contains(lp, edge.source));
        latches.all(|edge| flow.dominates(block, edge.source))
    };
    std::iter::successors(Some(lp), |&lp| forest.parent(lp))
        .take_while(is_always_reached)
        .last()
}

fn hoist(
    func: &mut Function,
    call: Inst,
    constructor: &Constructor,
    border: &Border,
    pointer: Type,
) {
    let kept = StackSlotData::new(StackSlotKind::ExplicitSlot, constructor.bytes, ALIGN_SHIFT);
    let kept = func.create_sized_stack_slot(kept);
    let address = |pos: &mut FuncCursor| pos.ins().stack_addr(pointer, kept, 0);
    let convention =
        func.dfg.signatures[func.dfg.call_signature(call).expect("it is a call")].call_conv;
    let [clone, drop] =
        [(&constructor.clone, 2), (&constructor.drop, 1)].map(|(callee, pointers)| {
            let mut signature = Signature::new(convention);
            signature.params = vec![AbiParam::new(pointer); pointers];
            let signature = func.import_signature(signature);
            Target::declare(func, callee, signature)
        });
    let place = func.dfg.inst_fixed_args(call).len() + constructor.arg;

    // Of two splits of one edge the later runs first, and values that are kept apart need no order.
    for entry in &border.entries {
        let jump = entry.split(func).inst;
        let copy = insts::repeat(func, call, jump);
        for position in 0..func.dfg.inst_args(call).len() {
            let operand = func
                .dfg
                .value_def(func.dfg.inst_args(call)[position])
                .inst();
            func.dfg.inst_args_mut(copy)[position] = match operand.filter(|_| position != place) {
                Some(constant) => {
                    let constant = insts::repeat(func, constant, copy);
                    func.dfg.first_result(constant)
                }
                None => address(&mut insts::before(func, copy)),
            };
        }
    }
    for exit in &border.exits {
        let jump = exit.split(func).inst;
        let pos = &mut insts::before(func, jump);
        let args = [address(pos)];
        drop.call(pos, pointer, &args);
    }
    let pos = &mut insts::before(func, call);
    let args = [pos.func.dfg.inst_args(call)[place], address(pos)];
    clone.call(pos, pointer, &args);
    func.layout.remove_inst(call);
}
