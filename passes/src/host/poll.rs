//! The tests by which a runtime interrupts a function.

use crate::release::AccessFlags;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value, types};

/// A test that now and then calls the runtime, which may then do whatever any callee may: read,
/// write or grow a heap, set globals, collect garbage, yield or trap.
///
/// A poll starts at a `brif`. Its first target is the *slow path*, which makes at most one call,
/// touches no heap, and rejoins at the second target. The only values that differ there between the
/// two ways are block arguments: the fuel, or the deadline. The host promises that the guest
/// sees neither, so a call that does nothing leaves no trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Poll {
    /// Another thread advances a counter, and the runtime wants a call soon after that has reached a
    /// deadline.
    ///
    /// ```text
    ///     v1 = load.i64 counter            ; in the block of the `brif`
    ///     v2 = icmp uge v1, deadline
    ///     brif v2, block1, block3(deadline)
    /// block1:                              ; optional: the deadline may have moved
    ///     v3 = load.i64 deadline's home
    ///     v4 = icmp uge v1, v3
    ///     brif v4, block2, block3(v3)
    /// block2:
    ///     v5 = call runtime(context)
    ///     jump block3(v5)
    /// ```
    ///
    /// The counter may be loaded at any time, also atomically. The call returns what the
    /// deadline's home then holds, which may be due at once.
    /// A pass may leave polls out if it bounds the work between two, but each call must see a state
    /// that the original has at one of its polls.
    Epoch,
    /// The function counts its own work, and the count is observable.
    ///
    /// ```text
    ///     v1 = icmp sge fuel, zero         ; `fuel` is an i64, and `zero` an `iconst`
    ///     brif v1, block1, block2(fuel)
    /// block1:
    ///     store fuel, home
    ///     call runtime(context)
    ///     v2 = load.i64 home
    ///     jump block2(v2)
    /// ```
    ///
    /// Between calls the count only rises, by `iadd`s of amounts from 0 to `i64::MAX`, and each of
    /// those that runs counts. The runtime sees it only in its home, so a pass may neither add nor drop
    /// a store of it. A poll may be left out only where the count is known to be negative.
    Fuel,
}

impl Poll {
    /// The poll that starts at `branch`, if the code there has its shape, and `kind_of` gives that
    /// kind for the description of its counter's alias region.
    #[doc(hidden)]
    pub fn by_shape(
        func: &Function,
        branch: Inst,
        kind_of: impl Fn(&str) -> Option<Self>,
    ) -> Option<Self> {
        let test = Test::of(func, branch)?;
        let (kind, access) = match test.cond {
            IntCC::SignedGreaterThanOrEqual => (Self::Fuel, fuel_store(func, &test)?),
            IntCC::UnsignedGreaterThanOrEqual => (Self::Epoch, epoch_load(func, branch, &test)?),
            _ => return None,
        };
        let region = func.dfg.insts[access]
            .memflags_data(&func.dfg)?
            .alias_region()?;
        kind_of(&func.dfg.alias_regions[region].description).filter(|&found| found == kind)
    }
}

/// A branch on a comparison of two `i64`s.
struct Test {
    cond: IntCC,
    counter: Value,
    limit: Value,
    slow: Block,
    join: Block,
}

impl Test {
    fn of(func: &Function, branch: Inst) -> Option<Self> {
        let dfg = &func.dfg;
        let InstructionData::Brif { arg, blocks, .. } = dfg.insts[branch] else {
            return None;
        };
        let InstructionData::IntCompare { cond, args, .. } =
            dfg.insts[dfg.value_def(arg).inst()?]
        else {
            return None;
        };
        let [counter, limit] = args.map(|arg| dfg.resolve_aliases(arg));
        let [slow, join] = blocks.map(|call| call.block(&dfg.value_lists));
        (dfg.value_type(counter) == types::I64).then_some(Self {
            cond,
            counter,
            limit,
            slow,
            join,
        })
    }
}

/// The store of the tested count, if `test` has the shape of [`Poll::Fuel`].
fn fuel_store(func: &Function, test: &Test) -> Option<Inst> {
    let dfg = &func.dfg;
    let limit = dfg.insts[dfg.value_def(test.limit).inst()?];
    let is_zero = matches!(limit, InstructionData::UnaryImm { imm, .. } if imm.bits() == 0);
    let [store, _, jump] = effects(func, test.slow, [Opcode::Store, Opcode::Call, Opcode::Jump])?;
    let stored = dfg.resolve_aliases(dfg.inst_args(store)[0]);
    (is_zero && stored == test.counter && target(func, jump) == test.join).then_some(store)
}

/// The load of the counter, if `test` has the shape of [`Poll::Epoch`].
fn epoch_load(func: &Function, branch: Inst, test: &Test) -> Option<Inst> {
    let load = func.dfg.value_def(test.counter).inst()?;
    let calling = match effects(func, test.slow, [Opcode::Brif]) {
        Some([again]) => {
            let is_same = |again: &Test| {
                (again.cond, again.counter, again.join) == (test.cond, test.counter, test.join)
            };
            Test::of(func, again).filter(is_same)?.slow
        }
        None => test.slow,
    };
    let [_, jump] = effects(func, calling, [Opcode::Call, Opcode::Jump])?;
    // The second test looks like a first, but has no load of its own.
    let is_first = func.layout.inst_block(load) == func.layout.inst_block(branch);
    let is_load = func.dfg.insts[load].opcode() == Opcode::Load;
    (is_first && is_load && target(func, jump) == test.join).then_some(load)
}

/// The instructions of `block` that store, call, branch or may trap, if they have these opcodes.
fn effects<const N: usize>(
    func: &Function,
    block: Block,
    opcodes: [Opcode; N],
) -> Option<[Inst; N]> {
    let mut effects = func.layout.block_insts(block).filter(|&inst| {
        let data = &func.dfg.insts[inst];
        let opcode = data.opcode();
        opcode.can_store()
            || opcode.is_call()
            || opcode.is_terminator()
            || opcode.can_trap()
            || opcode.other_side_effects()
            || (opcode.can_load() && data.access_trap(&func.dfg).is_some())
    });
    let mut found = [func.layout.last_inst(block)?; N];
    for (inst, opcode) in found.iter_mut().zip(opcodes) {
        *inst = (effects.next()).filter(|&inst| func.dfg.insts[inst].opcode() == opcode)?;
    }
    Some(found)
}

fn target(func: &Function, jump: Inst) -> Block {
    let dfg = &func.dfg;
    dfg.insts[jump].branch_destination(&dfg.jump_tables, &dfg.exception_tables)[0]
        .block(&dfg.value_lists)
}
