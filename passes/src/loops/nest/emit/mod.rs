//! Writes a plan as CLIF. Once the nest is closed, nothing can fail.
//!
//! ```text
//! preheader:  tests ------> the original nest --+
//!             the fast copy ------------------> the exit block
//! ```
//!
//! Every scalar and kept cell passes through every join as a block parameter. The caller removes
//! those that turn out trivial.

mod addresses;
mod control;
mod lanes;

use super::Refusal;
use super::code::Code;
use super::plan::Plan;
use super::region::{Control, Region};
use super::schedule::Lanes;
use super::term::Scalar;
use crate::analysis::expr::Emitter;
use crate::analysis::machine::Machine;
use crate::analysis::sets::{Poly, Var};
use crate::host::Host;
use crate::ir::flow::{Edge, defining_block};
use crate::loops::analysis::version::Versions;
use crate::loops::analysis::{LoopRefusal, MemoryKind};
use crate::loops::form::close_nest;
use addresses::{AddressBase, Arithmetic, Stepping};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder, Type, Value};
use lanes::Loaded;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// A copy of the function that has the fast copy, and a block that runs when that is taken.
pub(super) fn version(
    region: &Region,
    plan: &Plan,
    target: Machine,
) -> Result<(Function, Block), Refusal> {
    const TOO_MANY_RESULTS: Refusal = Refusal::Loop(LoopRefusal::TooLarge("values used after it"));
    let Control {
        func, flow, host, ..
    } = region.control;
    let (mut func, preheader) = close_nest(func, flow, &region.blocks).ok_or(TOO_MANY_RESULTS)?;
    let is_known = |value| {
        plan.results.iter().any(|result| result.0 == value)
            || defining_block(&func, value).is_some_and(|block| !region.blocks.contains(block))
    };
    if !plan
        .exit
        .args(&func)
        .filter_map(|arg| arg.as_value())
        .all(is_known)
    {
        return Err(TOO_MANY_RESULTS);
    }
    let fast_copy = apply(&mut func, plan, preheader, host, target);
    Ok((func, fast_copy))
}

fn apply(
    func: &mut Function,
    plan: &Plan,
    preheader: Block,
    host: &dyn Host,
    target: Machine,
) -> Block {
    let mut pos = FuncCursor::new(func);
    let spaces = &plan.surroundings.spaces;
    let versions = &Versions::open(&mut pos, (preheader, plan.header), spaces, host);
    let mut invariants = Emitter::new(&plan.surroundings.graph, versions);
    versions.require(&mut invariants, &mut pos, &plan.entry.tests);
    let fast_copy = pos.func.dfg.make_block();
    pos.ins().jump(fast_copy, &[]);
    versions.start(&mut pos, fast_copy);
    for space in spaces.all() {
        if let MemoryKind::Heap { base, length, .. } = spaces[space].kind {
            invariants.value(&mut pos, base);
            invariants.value(&mut pos, length);
        }
    }
    // Values of its own keep the fast copy's spills out of the original's loops. Cranelift has no
    // copy instruction, but cannot see that a test which has passed is no longer needed.
    let last_test = plan
        .entry
        .tests
        .last()
        .map(|&test| invariants.value(&mut pos, test));
    let ones = last_test.map(|holds| pos.ins().bmask(I64, holds));
    let own = |(&var, &e)| {
        let value = invariants.value(&mut pos, e);
        (var, ones.map_or(value, |ones| pos.ins().band(value, ones)))
    };
    let unknowns = plan.entry.unknowns.iter().map(own).collect();

    let mut writer = Writer {
        pos,
        plan,
        target,
        versions,
        invariants,
        unknowns,
        lanes: Vec::new(),
        variables: BTreeMap::new(),
        scalar_lanes: vec![0; plan.scalars.len()],
        loaded: Vec::new(),
        computed: FxHashMap::default(),
        bases: Vec::new(),
        stepping: None,
    };
    writer.declare(&plan.globals);
    writer.body(&plan.code);
    writer.leave(plan.exit);
    fast_copy
}

/// For each loop with lanes around a statement, how many iterations a lane lies after the first.
type Offsets = SmallVec<[i64; 2]>;

/// Something that the fast copy keeps in an SSA value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Variable {
    Scalar(Scalar, Offsets),
    Cell(Element),
    /// The page that conditional stores to an array last wrote, in one jammed lane.
    Page(usize, i64),
}

/// A cell of one lane, or with `stride` those of one vector.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Element {
    array: usize,
    address: Poly,
    bits: u32,
    is_float: bool,
    stride: Option<Poly>,
}

struct Writer<'a> {
    pos: FuncCursor<'a>,
    plan: &'a Plan,
    target: Machine,
    versions: &'a Versions<'a>,
    invariants: Emitter<'a>,
    /// Parameters and loop variables, as `i64`.
    unknowns: BTreeMap<Var, Value>,
    /// The enclosing loops that have lanes.
    lanes: Vec<(Var, Lanes)>,
    variables: BTreeMap<Variable, Value>,
    /// For each scalar, how many of those loops it has a value for each lane of.
    scalar_lanes: Vec<usize>,
    /// What the straight code at hand has found memory to hold.
    loaded: Vec<Loaded>,
    computed: FxHashMap<(Block, Arithmetic), Value>,
    bases: Vec<AddressBase>,
    stepping: Option<Stepping>,
}

impl Writer<'_> {
    fn body(&mut self, body: &[Code]) {
        let is_assign = |code: &Code| matches!(code, Code::Assign(_));
        for run in body.chunk_by(|a, b| is_assign(a) && is_assign(b)) {
            match &run[0] {
                Code::Assign(_) => self.straight(run),
                Code::If(conditions, body) => self.branch(conditions, |writer| writer.body(body)),
                Code::Loop(lp) => self.whole_loop(lp),
                Code::Block(block) => self.block(block),
            }
        }
    }

    fn leave(mut self, exit: Edge) {
        let result = |value: Value| {
            let (_, scalar) = self.plan.results.iter().find(|result| result.0 == value)?;
            Some(self.variables[&Variable::Scalar(*scalar, Offsets::new())])
        };
        let args = exit
            .args(self.pos.func)
            .map(|arg| arg.map_value(|value| result(value).unwrap_or(value)));
        let (args, target): (Vec<BlockArg>, _) = (args.collect(), exit.target(self.pos.func));
        // Cranelift reports a trap that a branch leads straight to at the branch.
        self.pos.set_srcloc(self.pos.func.srcloc(exit.inst));
        self.pos.ins().jump(target, &args);
    }

    fn type_of(&self, value: Value) -> Type {
        self.pos.func.dfg.value_type(value)
    }

    fn new_block(&mut self, types: impl IntoIterator<Item = Type>) -> Block {
        let block = self.pos.func.dfg.make_block();
        for ty in types {
            self.pos.func.dfg.append_block_param(block, ty);
        }
        block
    }

    fn start(&mut self, block: Block) {
        self.versions.start(&mut self.pos, block);
    }
}
