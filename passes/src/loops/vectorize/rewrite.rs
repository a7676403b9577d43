//! Emits a plan. Nothing here can fail.
//!
//! ```text
//! preheader:  tests ------------------------------------------+
//!             splats                                          |
//! unrolled:   several groups; again --+                       |
//! single:     one group; again        +-- a bail, if none ran-+
//! finish:     variables out of vectors                        v
//!             the closing exit, or else ----------> the original loop
//! ```

use super::code::{Manner, Op, Place, Register, Store, Vector};
use super::emit;
use super::kernel::Kernel;
use super::lanes::Extract;
use super::plan::Plan;
use crate::analysis::expr::Emitter;
use crate::analysis::sets::gcd;
use crate::host::Host;
use crate::ir::insts::cast;
use crate::loops::analysis::version::Versions;
use crate::loops::analysis::{Change, Home, Site};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder, Type, Value, types};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use std::cmp::Ordering;

/// Adds the fast copy, and returns a block that runs when it is taken.
pub(super) fn apply(func: &mut Function, plan: &Plan, host: &dyn Host) -> Block {
    let pos = &mut FuncCursor::new(func);
    let versions = &Versions::open(pos, (plan.preheader, plan.header), &plan.body.spaces, host);
    let mut scalars = Emitter::new(&plan.body.graph, versions);
    versions.require(&mut scalars, pos, &plan.entry.tests);
    // After this, nothing is loaded that could send control back to the loop's start.
    let cells = versions.preload(&mut scalars, pos, &plan.body);
    let fast_copy = pos.current_block().expect("the last test's block");

    for kernel in &plan.kernels {
        let otherwise = kernel.condition.map(|condition| {
            let (holds, otherwise) = (scalars.value(pos, condition), pos.func.dfg.make_block());
            let next = pos.func.dfg.make_block();
            pos.ins().brif(holds, next, &[], otherwise, &[]);
            versions.start(pos, next);
            otherwise
        });
        FastCopy::new(plan, kernel, versions, scalars.clone()).emit(pos, &cells);
        if let Some(otherwise) = otherwise {
            versions.start(pos, otherwise);
        }
    }
    fast_copy
}

/// The loops of one kernel. Their blocks take a counter, the registers, and then the pages.
struct FastCopy<'a> {
    plan: &'a Plan,
    kernel: &'a Kernel,
    versions: &'a Versions<'a>,
    scalars: Emitter<'a>,
    values: SecondaryMap<Vector, PackedOption<Value>>,
    /// The vectors that read a register.
    reads: Vec<(Vector, Register)>,
    streams: Vec<usize>,
    /// The streams for which the page that was last written is kept.
    paged: Vec<usize>,
    /// The counter rises by `unit` each iteration, so that a stream needs at most a shift of it.
    unit: i64,
    counter_ty: Type,
    /// Where to go when a group must be left to the original loop.
    bail: Option<Block>,
}

impl<'a> FastCopy<'a> {
    fn new(
        plan: &'a Plan,
        kernel: &'a Kernel,
        versions: &'a Versions<'a>,
        scalars: Emitter<'a>,
    ) -> Self {
        let reads = kernel
            .vectors
            .iter()
            .filter_map(|&vector| match kernel.code[vector].op {
                Op::Read(register) => Some((vector, register)),
                _ => None,
            });
        let streams = kernel.streams();
        let used = || streams.iter().map(|&index| &plan.streams.0[index]);
        let is_paged = |&stream: &usize| {
            let mut own = kernel.stores.iter().filter(|it| it.place.stream == stream);
            plan.body.spaces.is_private(plan.streams.0[stream].space)
                && own.any(|store| store.manner != Manner::Always)
        };
        let index_types = used().map(|stream| plan.body.graph.ty(stream.start));
        Self {
            plan,
            kernel,
            versions,
            scalars,
            values: SecondaryMap::new(),
            reads: reads.collect(),
            unit: used()
                .map(|stream| stream.stride.abs())
                .reduce(gcd)
                .unwrap_or(1),
            counter_ty: index_types.max_by_key(|ty| ty.bits()).unwrap_or(types::I64),
            paged: streams.iter().copied().filter(is_paged).collect(),
            streams,
            bail: None,
        }
    }

    fn emit(mut self, pos: &mut FuncCursor, cells: &[Site]) {
        let (kernel, versions) = (self.kernel, self.versions);

        self.emit_invariants(pos);
        let iterations = self.scalars.value(pos, self.plan.entry.iterations);
        let end = pos.ins().imul_imm_s(iterations, self.unit);
        let end = resize(pos, end, self.counter_ty);
        let mut state = vec![pos.ins().iconst(self.counter_ty, 0)];
        for &(_, register) in &self.reads {
            let data = kernel.code.registers[register];
            state.push(cast(pos, self.value(data.init), data.ty));
        }
        state.extend(self.paged.iter().map(|_| versions.no_page(pos)));

        let (single, finish) = (self.state_block(pos), self.state_block(pos));
        let repeat_or_finish = |pos: &mut FuncCursor, state: &[Value]| {
            let (more, state) = (pos.ins().icmp(IntCC::NotEqual, state[0], end), args(state));
            pos.ins().brif(more, single, &state, finish, &state);
        };
        if kernel.unroll > 1 {
            let step = self.unit * self.plan.group() * kernel.unroll as i64;
            let (unrolled, after) = (self.state_block(pos), pos.func.dfg.make_block());
            let enough = pos
                .ins()
                .icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, end, step);
            pos.ins()
                .brif(enough, unrolled, &args(&state), single, &args(&state));

            state = self.emit_pass(pos, unrolled, kernel.unroll);
            let last_start = pos.ins().iadd_imm_s(end, -step);
            let more = pos
                .ins()
                .icmp(IntCC::UnsignedLessThanOrEqual, state[0], last_start);
            pos.ins().brif(more, unrolled, &args(&state), after, &[]);
            versions.start(pos, after);
            repeat_or_finish(pos, &state);
        } else {
            pos.ins().jump(single, &args(&state));
        }
        state = self.emit_pass(pos, single, 1);
        repeat_or_finish(pos, &state);

        if let Some(bail) = self.bail {
            versions.start(pos, bail);
            let state = pos.func.dfg.block_params(bail).to_vec();
            pos.ins()
                .brif(state[0], finish, &args(&state), versions.original, &[]);
        }
        self.emit_finish(pos, finish, cells);
    }

    /// Everything that both loops use, since neither dominates the other.
    fn emit_invariants(&mut self, pos: &mut FuncCursor) {
        let code = &self.kernel.code;
        for &vector in &self.kernel.vectors {
            if code.is_invariant(vector) {
                self.compute(pos, vector);
            } else if let Op::Shift(_, amount) = code[vector].op {
                self.scalars.value(pos, amount);
            }
        }
        for &number in &self.streams {
            self.scalars.value(pos, self.plan.streams.0[number].start);
        }
    }

    fn state_block(&self, pos: &mut FuncCursor) -> Block {
        let block = pos.func.dfg.make_block();
        let registers = self
            .reads
            .iter()
            .map(|&(_, r)| self.kernel.code.registers[r].ty);
        let pages = self.paged.iter().map(|_| types::I64);
        for ty in [self.counter_ty].into_iter().chain(registers).chain(pages) {
            pos.func.dfg.append_block_param(block, ty);
        }
        block
    }

    fn value(&self, vector: Vector) -> Value {
        self.values[vector].expect("operands come first")
    }

    fn compute(&mut self, pos: &mut FuncCursor, vector: Vector) {
        let (code, step) = (&self.kernel.code, &self.kernel.code[vector]);
        let args: Vec<Value> = step.args.iter().map(|&arg| self.value(arg)).collect();
        self.values[vector] = emit::step(pos, &mut self.scalars, code.target, step, &args).into();
    }

    /// One pass through a loop that starts with `block`. Returns the state after it.
    fn emit_pass(&mut self, pos: &mut FuncCursor, block: Block, groups: usize) -> Vec<Value> {
        self.versions.start(pos, block);
        let mut state = pos.func.dfg.block_params(block).to_vec();
        let iterations = self.plan.group() * groups as i64;
        let addresses = self.addresses(pos, &state, iterations);
        let mut pools = FxHashMap::default();
        for group in 0..groups {
            let plan = self.plan;
            let at = |place: Place| {
                let (site, origin) = addresses[&place.stream];
                let travel = plan.streams.0[place.stream].stride * plan.group() * group as i64;
                Site {
                    offset: (place.offset + travel - origin) as i32,
                    ..site
                }
            };
            for (&(vector, _), &value) in self.reads.iter().zip(&state[1..]) {
                self.values[vector] = value.into();
            }
            for &vector in &self.kernel.vectors {
                let step = &self.kernel.code[vector];
                let (place, extension) = match step.op {
                    Op::Load(place) => (place, None),
                    Op::LoadWide(place, sign) => (place, Some(sign)),
                    _ => continue,
                };
                let site = at(place);
                let operands = (self.versions.flags(site.space), site.address, site.offset);
                self.values[vector] = emit::load(pos, step.ty, extension, operands).into();
            }
            self.emit_arithmetic(pos, &mut pools, group + 1 == groups);
            for &bail in &self.kernel.bails {
                let (any, target) = (pos.ins().vany_true(self.value(bail)), self.bail_block(pos));
                self.versions.leave_if(pos, any, (target, &args(&state)));
            }
            for store in &self.kernel.stores {
                let slot = self.paged.iter().position(|&it| it == store.place.stream);
                let page = slot.map(|slot| &mut state[1 + self.reads.len() + slot]);
                self.emit_store(pos, store, at(store.place), page);
            }
            for (&(_, register), value) in self.reads.iter().zip(&mut state[1..]) {
                let data = self.kernel.code.registers[register];
                if let Some(next) = self.values[data.next].expand() {
                    *value = cast(pos, next, data.ty);
                }
            }
        }
        state[0] = pos.ins().iadd_imm_s(state[0], self.unit * iterations);
        state
    }

    fn emit_store(
        &mut self,
        pos: &mut FuncCursor,
        store: &Store,
        site: Site,
        page: Option<&mut Value>,
    ) {
        let (Store { ty, stride, .. }, new) = (*store, self.value(store.vector));
        let flags = self.versions.flags(site.space);
        match store.manner {
            Manner::Always if store.is_contiguous() => {
                pos.ins().store(flags, new, site.address, site.offset);
            }
            Manner::Always => {
                let lanes = cast(pos, new, ty);
                for lane in 0..ty.lane_count() as u8 {
                    let value = pos.ins().extractlane(lanes, lane);
                    let offset = site.offset + i32::from(lane) * stride as i32;
                    pos.ins().store(flags, value, site.address, offset);
                }
            }
            Manner::IfChanged(old) => {
                let old = self.value(old);
                let change = Change {
                    ty,
                    stride,
                    old,
                    new,
                };
                (self.versions).store_changes(&mut self.scalars, pos, (site, change), page);
            }
        }
    }

    /// What needs a pool is left undefined until the last group has added to it.
    fn emit_arithmetic(
        &mut self,
        pos: &mut FuncCursor,
        pools: &mut FxHashMap<Vector, Value>,
        last_group: bool,
    ) {
        let code = &self.kernel.code;
        for &vector in self
            .kernel
            .vectors
            .iter()
            .filter(|&&v| !code.is_invariant(v))
        {
            let step = &code[vector];
            match step.op {
                Op::Read(_) | Op::Load(_) | Op::LoadWide(..) => {}
                Op::Pool => {
                    let part = cast(pos, self.value(step.args[0]), step.ty);
                    let sum = pools
                        .get(&vector)
                        .map_or(part, |&sum| pos.ins().iadd(sum, part));
                    pools.insert(vector, sum);
                    self.values[vector] = last_group.then_some(sum).into();
                }
                _ if step.args.iter().any(|&arg| self.values[arg].is_none()) => {
                    self.values[vector] = None.into();
                }
                _ => self.compute(pos, vector),
            }
        }
    }

    /// For each stream, the site of the lowest byte that the next `iterations` touch, and that
    /// byte's offset in the stream.
    fn addresses(
        &mut self,
        pos: &mut FuncCursor,
        state: &[Value],
        iterations: i64,
    ) -> FxHashMap<usize, (Site, i64)> {
        let mut addresses = FxHashMap::default();
        for number in self.streams.clone() {
            let stream = &self.plan.streams.0[number];
            let extent = stream.extent(iterations);
            let start = self.scalars.value(pos, stream.start);
            let first = pos.ins().iadd_imm_s(start, extent.start);
            let counter = resize(pos, state[0], pos.func.dfg.value_type(start));
            let travel = pos
                .ins()
                .imul_imm_s(counter, stream.stride.abs() / self.unit);
            let index = match stream.stride {
                ..0 => pos.ins().isub(first, travel),
                _ => pos.ins().iadd(first, travel),
            };
            let state = args(state);
            let fail = self
                .versions
                .may_fail(stream.space)
                .then(|| self.bail_block(pos));
            let fail = (fail.unwrap_or(self.versions.original), &state[..]);
            let span = (stream.space, index, extent.end - extent.start);
            let address = self.versions.address(&mut self.scalars, pos, span, fail);
            let site = Site {
                space: stream.space,
                index,
                address,
                offset: 0,
            };
            addresses.insert(number, (site, extent.start));
        }
        addresses
    }

    fn bail_block(&mut self, pos: &mut FuncCursor) -> Block {
        let block = self.bail.unwrap_or_else(|| self.state_block(pos));
        *self.bail.insert(block)
    }

    fn emit_finish(&mut self, pos: &mut FuncCursor, block: Block, cells: &[Site]) {
        self.versions.start(pos, block);
        let (state, iteration) = (
            pos.func.dfg.block_params(block).to_vec(),
            &self.plan.iteration,
        );
        let done = pos.ins().udiv_imm_u(state[0], self.unit);
        self.scalars
            .bind(iteration.done, resize(pos, done, types::I64));
        for (outcome, recurrence) in self.kernel.outcomes.iter().zip(&iteration.recurrences) {
            let slot = self.reads.iter().position(|&(_, r)| r == outcome.register);
            let vector = state[1 + slot.expect("an outcome's register is needed")];
            let scalar = match outcome.extract {
                Extract::Lane(lane) => pos.ins().extractlane(vector, lane),
                Extract::All(combine) => emit::across_lanes(pos, combine, vector),
            };
            self.scalars.bind(outcome.scalar, scalar);
            let result = self.scalars.value(pos, outcome.value);
            self.scalars.bind(recurrence.result, result);
        }

        let (mut params, mut cells) = (Vec::new(), cells.iter());
        for (variable, &value) in self.plan.body.variables.iter().zip(&iteration.finals) {
            let value = self.scalars.value(pos, value);
            match variable.home {
                Home::Param(_) => params.push(value),
                Home::Cell(cell) => {
                    let site = *cells.next().expect("a site for each cell");
                    if self.plan.body.always_stores(cell) {
                        (pos.ins()).store(self.versions.flags(cell.space), value, site.address, 0);
                        continue;
                    }
                    let old = self.scalars.value(pos, variable.init);
                    let change = Change::contiguous(cell.ty, old, value);
                    (self.versions).store_changes(&mut self.scalars, pos, (site, change), None);
                }
            }
        }
        if let Some(closing) = &iteration.closing {
            let stay = self.scalars.value(pos, closing.stay);
            let results: Vec<_> = closing
                .args
                .iter()
                .map(|&e| self.scalars.value(pos, e))
                .collect();
            let exit = closing.edge.target(pos.func);
            // Cranelift reports a trap that a branch leads straight to at the branch.
            pos.set_srcloc(pos.func.srcloc(closing.edge.inst));
            pos.ins().brif(
                stay,
                self.versions.resume,
                &args(&params),
                exit,
                &args(&results),
            );
        } else {
            pos.ins().jump(self.versions.resume, &args(&params));
        }
    }
}

fn args(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

fn resize(pos: &mut FuncCursor, value: Value, ty: Type) -> Value {
    match pos.func.dfg.value_type(value).bits().cmp(&ty.bits()) {
        Ordering::Less => pos.ins().uextend(ty, value),
        Ordering::Equal => value,
        Ordering::Greater => pos.ins().ireduce(ty, value),
    }
}
