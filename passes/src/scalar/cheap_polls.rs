//! Takes the cost of a [poll](crate::host::Poll)'s slow path off the code around it.
//!
//! ```text
//!     brif v2, block1, block2(v3)             brif v2, block1, block2(v3)
//! block1:                                 block1 cold:
//!     v4 = call fn0(v0)             =>        v4 = call fn0(v0)
//!                                             v5 = load.i64 deadline's home
//!     jump block2(v4)                         jump block2(v5)
//! ```
//!
//! A cold slow path is laid out of line, and an epoch's call is left with no use for its result.
//! Both let a runtime give the call a convention that preserves every register, as Flyjib does under
//! Wasmtime. Sound because the host promises that the call returns what the deadline's home then
//! holds. No test, call or store changes, so the polls fire just where they did. The cost is linear.
//!
//! The pointer to the fuel's home is loaded anew after each call. That frees a register in loops. And
//! a processor that forwards a store to a load by their base register, as AMD's do, pays dearly for
//! a wrong guess each time that a callee has written the fuel through another.

use crate::host::Poll;
use crate::ir::flow::Edge;
use crate::ir::insts;
use crate::pass::{Interest, Pass, PassContext};
use crate::release::AccessFlags;
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode,
};

pub(crate) const PASS: Pass = Pass {
    name: "cheap-polls",
    summary: "keeps the calls that fuel and epochs rarely make from slowing the code around them",
    interest: Interest::Polls,
    run,
};

/// The rarely taken side of one poll.
struct SlowPath {
    kind: Poll,
    /// The branch that decides on the call: the poll's first test, or its second.
    last_test: Inst,
    first: Block,
    /// The block of the call, which may be the first.
    last: Block,
}

fn run(input: &Function, cx: &mut PassContext) -> Option<Function> {
    let branches = (input.layout.blocks()).filter_map(|block| input.layout.last_inst(block));
    let paths =
        branches.filter_map(|branch| SlowPath::of(input, branch, cx.host.poll(input, branch)?));
    let paths = Vec::from_iter(paths);
    cx.count("polls", paths.len());

    let mut output = None;
    for path in &paths {
        for block in [path.first, path.last] {
            if !input.layout.is_cold(block) {
                output
                    .get_or_insert_with(|| input.clone())
                    .layout
                    .set_cold(block);
            }
        }
        if let Some((call, load)) = path.returned_deadline(input) {
            reload_deadline(
                output.get_or_insert_with(|| input.clone()),
                path.last,
                call,
                load,
            );
        }
    }
    for load in fuel_pointers(input, &paths) {
        pin(output.get_or_insert_with(|| input.clone()), load);
    }
    output
}

/// The loads that give the address of the fuel's home, and that Cranelift may merge into one.
fn fuel_pointers(func: &Function, paths: &[SlowPath]) -> Vec<Inst> {
    let region = |inst: Inst| func.dfg.insts[inst].access_region(&func.dfg);
    let fuel_path = paths.iter().find(|path| path.kind == Poll::Fuel);
    let mut own = (fuel_path.into_iter()).flat_map(|path| func.layout.block_insts(path.first));
    let store = own.find(|&inst| insts::opcode(func, inst) == Opcode::Store);
    let Some(home) = store.and_then(region) else {
        return Vec::new();
    };
    let pointer = |access| {
        let address = func.dfg.inst_args(access)[insts::address_position(func, access)?];
        let load = insts::defined_by(func, address, Opcode::Load)?;
        let flags = func.dfg.insts[load].memflags_data(&func.dfg)?;
        let is_plain = flags.notrap() && flags.explicit_endianness().is_none();
        (is_plain && flags.readonly()).then_some(load)
    };
    let accesses = insts::all(func).filter(|&inst| region(inst) == Some(home));
    accesses.filter_map(pointer).collect()
}

/// Makes `load` an ordinary one, which is repeated after each call.
fn pin(func: &mut Function, load: Inst) {
    let data = func.dfg.insts[load];
    if let InstructionData::Load { arg, offset, .. } = data {
        let flags = MemFlagsData::new().with_notrap();
        let flags = flags.with_alias_region(data.access_region(&func.dfg));
        let ty = func.dfg.ctrl_typevar(load);
        func.replace(load).load(ty, flags, arg, offset);
    }
}

impl SlowPath {
    fn of(func: &Function, branch: Inst, kind: Poll) -> Option<Self> {
        let first_target = |block| Some(Edge::leaving(func, block).next()?.target(func));
        let first = first_target(func.layout.inst_block(branch)?)?;
        let end = func.layout.last_inst(first)?;
        let (last_test, last) = match insts::opcode(func, end) {
            Opcode::Brif => (end, first_target(first)?),
            _ => (branch, first),
        };
        Some(Self {
            kind,
            last_test,
            first,
            last,
        })
    }

    /// The call of an epoch's poll, and the load of the deadline that leads to it.
    fn returned_deadline(&self, func: &Function) -> Option<(Inst, Inst)> {
        let test = func.dfg.inst_args(self.last_test)[0];
        let [_, deadline] = insts::operands(func, test, Opcode::Icmp)?;
        let load = insts::defined_by(func, deadline, Opcode::Load)?;
        let mut insts = func.layout.block_insts(self.last);
        let call = insts.find(|&inst| insts::opcode(func, inst) == Opcode::Call)?;
        let &[result] = func.dfg.inst_results(call) else {
            return None;
        };
        let mut passed = func.dfg.inst_values(func.layout.last_inst(self.last)?);
        let is_passed = passed.any(|value| func.dfg.resolve_aliases(value) == result);
        (self.kind == Poll::Epoch && is_passed).then_some((call, load))
    }
}

/// Has `block` pass on what a repeat of `load` gives, in place of the result of `call`.
fn reload_deadline(func: &mut Function, block: Block, call: Inst, load: Inst) {
    let edge = (Edge::leaving(func, block).next()).expect("a slow path rejoins");
    let again = insts::repeat(func, load, edge.inst);
    let [result, deadline] = [call, again].map(|inst| func.dfg.first_result(inst));
    let args = edge.args(func).map(|arg| match arg {
        BlockArg::Value(value) if func.dfg.resolve_aliases(value) == result => deadline.into(),
        _ => arg,
    });
    let args = Vec::from_iter(args);
    edge.set_args(func, args);
}
