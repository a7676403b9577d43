//! Writes a kernel as CLIF, beside the loop that it stands for. Nothing here can fail.
//!
//! ```text
//! preheader:  tests ------> the original loop --+
//!             the kernel ---^-------------------+-> the exit block
//! ```
//!
//! | Module | Writes |
//! |---|---|
//! | [`version`] | the tests, and addresses that cannot leave the sandbox |
//! | [`chunks`], [`unroll`] | the way in and out, for a loop that polls or warms up |
//! | [`control`] | loops and branches |
//! | [`straight`], [`carried`], [`addresses`] | statements, for each lane |
//! | [`scratch`] | the packing of operands |
//! | [`innermost`] | the loops over groups of an innermost loop |
//! | [`instructions`], [`changes`] | vector operations, and conditional stores |
//!
//! Every scalar and kept cell passes through every join as a block parameter. The caller removes
//! those that turn out trivial.

mod addresses;
mod carried;
mod changes;
mod chunks;
mod control;
mod innermost;
pub(super) mod instructions;
mod scratch;
mod straight;
mod unroll;
mod version;

use super::analysis::MemoryKind;
use super::kernel::{Cell, Code, Departure, Exit, Kernel, Lanes, Scalar};
use crate::analysis::expr::{Emitter, Expr};
use crate::analysis::sets::{Poly, Var};
use crate::host::{Check, Host};
use crate::pass::FastCopy;
use addresses::{AddressBase, Arithmetic, Stepping};
use carried::Carried;
use changes::{Change, Site};
use chunks::Opening;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder, StackSlot, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use straight::Loaded;
use version::Versions;

/// Gives the loop that `preheader` enters a fast copy for each of `kernels`. The first whose tests
/// pass runs. They must agree on their [`Chunks`](super::kernel::Chunks), of which one at most has
/// a test before the loop. In a [rehearsal](Host::rehearses) only the tests are written.
pub(super) fn version(
    func: &mut Function,
    preheader: Block,
    kernels: &[Kernel],
    host: &dyn Host,
) -> Vec<FastCopy> {
    let (mut pos, header) = (FuncCursor::new(func), kernels[0].header);
    let first = pos.func.layout.first_inst(header);
    let srcloc = first.map(|inst| pos.func.srcloc(inst)).unwrap_or_default();
    pos.set_srcloc(srcloc);
    let opening = (kernels[0].chunks.as_ref())
        .map(|own| chunks::open(&mut pos, header, own, host.rehearses()));
    let (original, resume) = match &opening {
        Some(opening) => (opening.original, header),
        None => version::open(&mut pos, preheader),
    };
    if kernels[0].is_hot {
        [original, resume]
            .into_iter()
            .for_each(|block| pos.func.layout.set_cold(block));
    }
    let mut tests = pos.current_block().expect("an open block");
    let promises = |own: &Kernel| {
        own.chunks
            .as_ref()
            .is_some_and(|own| own.is_promising.is_some())
    };
    let starter = kernels.iter().position(promises).unwrap_or(0);
    let write = |(number, kernel): (usize, &Kernel)| {
        let versions = &Versions::new(kernel, host, original, resume);
        let pos = FuncCursor::new(func).at_bottom(tests).with_srcloc(srcloc);
        let mut writer = Writer::new(pos, kernel, versions);
        if let Some(chunks) = kernel.chunks.as_ref().filter(|_| number == starter) {
            writer.start_count(preheader, chunks);
        }
        let next = (number + 1 < kernels.len()).then(|| writer.new_block([]));
        writer.failures = host.rehearses().then(Vec::new);
        let fast_copy = writer.enter(preheader, opening, next.unwrap_or(original));
        if host.rehearses() {
            writer.pos.ins().jump(original, &[]);
        } else {
            writer.body(&kernel.body);
            writer.exit();
        }
        if let Some(next) = next {
            writer.start(next);
            tests = next;
        }
        fast_copy
    };
    kernels.iter().enumerate().map(write).collect()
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
    /// The value of the [`Carried`] cell with this number.
    Carried(usize),
}

/// The memory cell of one lane or, with a `stride`, the cells of one vector.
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
    kernel: &'a Kernel,
    versions: &'a Versions<'a>,
    invariants: Emitter<'a>,
    /// Parameters and loop variables, as `i64`.
    unknowns: BTreeMap<Var, Value>,
    /// The enclosing loops that have lanes.
    lanes: Vec<(Var, Lanes)>,
    /// Whether loops are written without their lanes here.
    is_plain: bool,
    variables: BTreeMap<Variable, Value>,
    /// For each scalar, the number of those loops across whose lanes it has separate values.
    scalar_lanes: Vec<usize>,
    /// The values that the current straight-line code knows memory to hold.
    loaded: Vec<Loaded>,
    /// The cells that the innermost loop at hand passes from one iteration to the next.
    carried: Vec<Carried>,
    computed: FxHashMap<(Block, Arithmetic), Value>,
    bases: Vec<AddressBase>,
    stepping: Option<Stepping>,
    scratch: Option<StackSlot>,
    /// Whether operands are packed, within a loop that may pack them.
    packs: Option<Value>,
    /// The cells that are read from scratch memory here, each with its place there.
    packed: Vec<(Cell, Cell)>,
    /// In a rehearsal, the blocks that tell which test has failed.
    failures: Option<Vec<(Block, Check)>>,
}

impl<'a> Writer<'a> {
    fn new(mut pos: FuncCursor<'a>, kernel: &'a Kernel, versions: &'a Versions<'a>) -> Self {
        let bytes = Some(kernel.scratch_bytes).filter(|&bytes| bytes > 0);
        Self {
            scratch: bytes.map(|bytes| scratch::create_slot(&mut pos, bytes)),
            pos,
            kernel,
            versions,
            invariants: Emitter::new(&kernel.graph, versions),
            unknowns: BTreeMap::new(),
            lanes: Vec::new(),
            is_plain: false,
            variables: BTreeMap::new(),
            scalar_lanes: vec![0; kernel.scalars.len()],
            loaded: Vec::new(),
            carried: Vec::new(),
            computed: FxHashMap::default(),
            bases: Vec::new(),
            stepping: None,
            packs: None,
            packed: Vec::new(),
            failures: None,
        }
    }

    /// Writes the tests, which go to `otherwise` if one fails, and what the whole kernel uses.
    fn enter(&mut self, entered: Block, opening: Option<Opening>, otherwise: Block) -> FastCopy {
        let kernel = self.kernel;
        let chunked = kernel.chunks.as_ref().zip(opening);
        if let Some((chunks, Opening { wait, done, .. })) = chunked {
            self.invariants.bind(chunks.done, done);
            self.require(chunks.has_fuel.as_slice(), wait.unwrap_or(otherwise));
        }
        let (near, far) = (0..kernel.near_tests, kernel.near_tests..kernel.tests.len());
        near.clone().for_each(|test| self.test(test, otherwise));
        self.require_stack();
        let is_warm = chunked.is_some_and(|own| own.0.warm_up.is_some());
        let separable = (self.pos.current_block()).filter(|_| !near.is_empty() || is_warm);
        far.for_each(|test| self.test(test, otherwise));
        if let Some((chunks, Opening { wait, done, .. })) = chunked {
            (chunks.meter.iter()).for_each(|meter| self.meter(meter, done));
            self.require(chunks.is_long.as_slice(), wait.unwrap_or(otherwise));
        }
        if kernel.tests.is_empty() {
            let first = self.new_block([]);
            self.pos.ins().jump(first, &[]);
            self.start(first);
        }
        let taken = self.pos.current_block().expect("an open block");
        for space in kernel.spaces.all() {
            if let MemoryKind::Heap { base, length, .. } = kernel.spaces[space].kind {
                self.values(&[base, length]);
            }
        }
        // Separate copies of the parameters keep the fast copy's spills out of the original's
        // loops. Cranelift has no copy instruction, but it cannot see that a test which has passed
        // is no longer needed.
        let last_test = kernel
            .tests
            .last()
            .filter(|_| !kernel.parameters.is_empty());
        let ones = last_test.map(|&test| {
            let holds = self.value(test);
            self.pos.ins().bmask(I64, holds)
        });
        for (&var, &e) in &kernel.parameters {
            let value = self.value(e);
            let own = ones.map_or(value, |ones| self.pos.ins().band(value, ones));
            self.unknowns.insert(var, own);
        }
        self.declare(&Vec::from_iter(kernel.globals.iter().map(|own| own.0)));
        let failures = self.failures.take().unwrap_or_default();
        FastCopy {
            entered,
            taken,
            separable,
            failures,
        }
    }

    /// Requires the kernel's test of this `number`.
    fn test(&mut self, number: usize, mut fallback: Block) {
        let tests = &self.kernel.tests;
        if let Some(failures) = &mut self.failures {
            let (failed, position) = (self.pos.func.dfg.make_block(), self.pos.position());
            self.versions.start(&mut self.pos, failed);
            self.pos
                .ins()
                .jump(std::mem::replace(&mut fallback, failed), &[]);
            self.pos.set_position(position);
            failures.push((failed, tests.checks[number]));
        }
        self.require(&tests[number..=number], fallback);
    }

    /// Continues if all `tests` hold, and else branches to `fallback`.
    fn require(&mut self, tests: &[Expr], fallback: Block) {
        for &test in tests {
            let (holds, next) = (self.value(test), self.new_block([]));
            self.pos.ins().brif(holds, next, &[], fallback, &[]);
            self.start(next);
        }
    }

    fn body(&mut self, body: &[Code]) {
        for run in body.chunk_by(|a, b| a.as_assign().and(b.as_assign()).is_some()) {
            match &run[0] {
                Code::Assign(..) => self.straight(run),
                Code::If(conditions, body) => self.branch(conditions, |writer| writer.body(body)),
                Code::Loop(lp) => self.whole_loop(lp),
                Code::Block(block) => self.block(block),
                Code::Innermost(lp) => self.innermost(lp, self.versions.original),
            }
        }
    }

    fn exit(&mut self) {
        let (kernel, resume) = (self.kernel, self.versions.resume);
        for &(scalar, leaf) in &kernel.globals {
            let value = self.variables[&Variable::Scalar(scalar, Offsets::new())];
            self.invariants.bind(leaf, value);
        }
        match &kernel.exit {
            Exit::Resume(args) => {
                let args = self.header_args(args);
                self.pos.ins().jump(resume, &args);
            }
            Exit::Leave(departure) => {
                let (exit, results) = self.depart(departure);
                self.pos.ins().jump(exit, &results);
            }
            Exit::Branch {
                stay,
                args,
                departure,
            } => {
                let (stay, args) = (self.value(*stay), self.header_args(args));
                let (exit, results) = self.depart(departure);
                if kernel.chunks.is_none() {
                    self.pos.ins().brif(stay, resume, &args, exit, &results);
                    return;
                }
                // Cranelift would put the moves of a critical edge in the midst of the original's loop.
                let back = self.new_block([]);
                self.pos.ins().brif(stay, back, &[], exit, &results);
                self.start(back);
                self.pos.ins().jump(resume, &args);
            }
        }
    }

    fn header_args(&mut self, args: &[Expr]) -> Vec<BlockArg> {
        let end = self.kernel.chunks.as_ref().map(|chunks| chunks.end);
        self.values(&[args, end.as_slice()].concat())
    }

    /// The target and the arguments of the branch that leaves, which must come next.
    fn depart(&mut self, Departure { edge, results }: &Departure) -> (Block, Vec<BlockArg>) {
        let args: Vec<_> = edge.args(self.pos.func).collect();
        let mut result = |value| {
            let known = results.iter().find(|result| result.0 == value);
            known.map_or(value, |result| self.value(result.1))
        };
        let args = args
            .into_iter()
            .map(|arg| arg.map_value(&mut result))
            .collect();
        // Cranelift reports a trap that a branch leads straight to at the branch.
        self.pos.set_srcloc(self.pos.func.srcloc(edge.inst));
        (edge.target(self.pos.func), args)
    }

    fn value(&mut self, e: Expr) -> Value {
        self.invariants.value(&mut self.pos, e)
    }

    fn values(&mut self, exprs: &[Expr]) -> Vec<BlockArg> {
        exprs.iter().map(|&e| self.value(e).into()).collect()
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
