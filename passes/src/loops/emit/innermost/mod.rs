//! Emits the vector loops that run an innermost loop's iterations in groups.
//!
//! ```text
//!             splats
//! unrolled:   several groups; again --+
//! single:     one group; again        +-- a bail, if none ran --> the fallback
//! finish:     variables out of vectors
//! ```

mod arms;
mod scalars;

use super::version::Versions;
use super::{Change, Site, Writer, instructions};
use crate::analysis::expr::{Emitter, Expr};
use crate::analysis::sets::gcd;
use crate::ir::insts::cast;
use crate::loops::analysis::Home;
use crate::loops::kernel::vector::{Goal, Manner, Op, Place, Register, Store, Vector};
use crate::loops::kernel::{Extract, Innermost, VectorBody};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, Type, Value, types};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use std::cmp::Ordering;

impl Writer<'_> {
    /// Runs the groups of `lp` once its tests have passed, or goes to `fallback` if none can run.
    /// Afterwards its count and its recurrences' results have values, and so have its finals.
    pub(super) fn innermost(&mut self, lp: &Innermost, fallback: Block) {
        // After this, nothing is loaded that could send control back to the loop's start.
        let (graph, iteration) = (&self.kernel.graph, &lp.iteration);
        self.values(&lp.body.fixed_loads(graph));
        let cells = self.cell_sites(lp);

        let results = iteration.recurrences.iter().map(|own| own.result);
        let results: Vec<Expr> = [iteration.done].into_iter().chain(results).collect();
        let bodies = &lp.in_lanes().bodies;
        let join = (bodies.len() > 1).then(|| self.new_block(results.iter().map(|&e| graph.ty(e))));
        let mut values = Vec::new();
        for body in bodies {
            let otherwise = body.condition.map(|condition| {
                let otherwise = self.new_block([]);
                self.require(&[condition], otherwise);
                otherwise
            });
            values = Groups::new(lp, body, self.versions, self.invariants.clone(), fallback)
                .emit(&mut self.pos);
            if let Some(join) = join {
                self.pos.ins().jump(join, &args(&values));
                self.start(otherwise.unwrap_or(join));
                values = self.pos.func.dfg.block_params(join).to_vec();
            }
        }
        for (e, value) in results.into_iter().zip(values) {
            self.invariants.bind(e, value);
        }

        for (number, site) in cells {
            let (variable, new) = (
                lp.body.variables[number],
                self.value(iteration.finals[number]),
            );
            if matches!(variable.home, Home::Cell(cell) if lp.body.always_stores(cell)) {
                self.pos
                    .ins()
                    .store(self.versions.flags(site.space), new, site.address, 0);
            } else {
                let change =
                    Change::contiguous(graph.ty(variable.init), self.value(variable.init), new);
                (self.versions).store_changes(
                    &mut self.invariants,
                    &mut self.pos,
                    (site, change),
                    None,
                );
            }
        }
    }

    /// The number and the site of each variable that lives in a cell.
    fn cell_sites(&mut self, lp: &Innermost) -> Vec<(usize, Site)> {
        let mut sites = Vec::new();
        for (number, variable) in lp.body.variables.iter().enumerate() {
            if let Home::Cell(cell) = variable.home {
                let (space, index) = (cell.space, self.value(cell.address));
                let (emitter, pos) = (&mut self.invariants, &mut self.pos);
                let address =
                    self.versions
                        .fixed_address(emitter, pos, (space, cell.address), cell.ty);
                sites.push((
                    number,
                    Site {
                        space,
                        index,
                        address,
                        offset: 0,
                    },
                ));
            }
        }
        sites
    }
}

/// The emitter of the loops of one vector body. Their blocks take a counter, the registers, and
/// then the pages.
struct Groups<'a> {
    lp: &'a Innermost,
    body: &'a VectorBody,
    versions: &'a Versions<'a>,
    scalars: Emitter<'a>,
    values: SecondaryMap<Vector, PackedOption<Value>>,
    /// For each stream and row, the site of its offset 0 in the group at hand.
    sites: FxHashMap<(usize, u32), Site>,
    /// The vectors that read a register.
    reads: Vec<(Vector, Register)>,
    streams: Vec<(usize, u32)>,
    /// The streams for which the page that was last written is kept.
    paged: Vec<usize>,
    /// The counter rises by `unit` each iteration, so that a stream needs at most a shift of it.
    unit: i64,
    counter_ty: Type,
    /// The emitter of the scalars of the group at hand.
    in_group: Option<Emitter<'a>>,
    /// Where to go when a group must be left to the original loop.
    bail: Option<Block>,
    /// Where to go when no group has run.
    fallback: Block,
}

impl<'a> Groups<'a> {
    fn new(
        lp: &'a Innermost,
        body: &'a VectorBody,
        versions: &'a Versions<'a>,
        scalars: Emitter<'a>,
        fallback: Block,
    ) -> Self {
        let reads = body
            .vectors
            .iter()
            .filter_map(|&vector| match body.code[vector].op {
                Op::Read(register) => Some((vector, register)),
                _ => None,
            });
        let streams = body.streams();
        let used = || streams.iter().map(|own| &lp.streams.0[own.0]);
        let is_paged = |&stream: &usize| {
            let mut own = body.stores.iter().filter(|it| it.place.stream == stream);
            versions.spaces.is_private(lp.streams.0[stream].space)
                && own.any(|store| store.manner != Manner::Always)
        };
        let graph = scalars.graph;
        let index_types = used().map(|stream| graph.ty(stream.start));
        Self {
            lp,
            body,
            versions,
            scalars,
            values: SecondaryMap::new(),
            sites: FxHashMap::default(),
            reads: reads.collect(),
            unit: used()
                .map(|stream| stream.stride.abs())
                .reduce(gcd)
                .filter(|_| body.code.iteration.is_none() && used().all(|own| own.stride != 0))
                .unwrap_or(1),
            in_group: None,
            counter_ty: index_types.max_by_key(|ty| ty.bits()).unwrap_or(types::I64),
            paged: streams.iter().map(|own| own.0).filter(is_paged).collect(),
            streams,
            bail: None,
            fallback,
        }
    }

    /// Returns how many iterations ran, and then the result of each recurrence.
    fn emit(mut self, pos: &mut FuncCursor) -> Vec<Value> {
        let (body, versions) = (self.body, self.versions);

        self.emit_invariants(pos);
        let iterations = self.scalars.value(pos, self.lp.in_lanes().iterations);
        let end = pos.ins().imul_imm_s(iterations, self.unit);
        let end = resize(pos, end, self.counter_ty);
        let mut state = vec![pos.ins().iconst(self.counter_ty, 0)];
        for &(_, register) in &self.reads {
            let data = body.code.registers[register];
            state.push(cast(pos, self.value(data.init), data.ty));
        }
        state.extend(self.paged.iter().map(|_| versions.no_page(pos)));

        let (single, finish) = (self.state_block(pos), self.state_block(pos));
        let repeat_or_finish = |pos: &mut FuncCursor, state: &[Value]| {
            let (more, state) = (pos.ins().icmp(IntCC::NotEqual, state[0], end), args(state));
            pos.ins().brif(more, single, &state, finish, &state);
        };
        if body.unroll > 1 {
            let step = self.unit * self.lp.group() * body.unroll as i64;
            let (unrolled, after) = (self.state_block(pos), pos.func.dfg.make_block());
            let enough = pos
                .ins()
                .icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, end, step);
            pos.ins()
                .brif(enough, unrolled, &args(&state), single, &args(&state));

            state = self.emit_pass(pos, unrolled, body.unroll);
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
        if self.lp.is_one_group(self.scalars.graph) {
            pos.ins().jump(finish, &args(&state));
        } else {
            repeat_or_finish(pos, &state);
        }

        if let Some(bail) = self.bail {
            versions.start(pos, bail);
            let state = pos.func.dfg.block_params(bail).to_vec();
            pos.ins()
                .brif(state[0], finish, &args(&state), self.fallback, &[]);
        }
        self.emit_finish(pos, finish)
    }

    /// Emits the invariants ahead of both the unrolled loop and the plain one, since neither
    /// dominates the other.
    fn emit_invariants(&mut self, pos: &mut FuncCursor) {
        let code = &self.body.code;
        for &vector in &self.body.vectors {
            if code.is_invariant(vector) {
                self.compute(pos, vector);
            } else if let Op::Shift(_, amount) = code[vector].op {
                self.scalars.value(pos, amount);
            }
        }
        for &(number, _) in &self.streams {
            let stream = &self.lp.streams.0[number];
            for e in [stream.start].into_iter().chain(stream.pitch) {
                self.scalars.value(pos, e);
            }
        }
    }

    fn state_block(&self, pos: &mut FuncCursor) -> Block {
        let block = pos.func.dfg.make_block();
        let registers = self
            .reads
            .iter()
            .map(|&(_, r)| self.body.code.registers[r].ty);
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
        let (code, inst) = (&self.body.code, &self.body.code[vector]);
        let value = match inst.op {
            Op::Scalars(id, _) => self.emit_scalars(pos, vector, id),
            Op::Scalar(e, _) => self.emit_scalar(pos, vector, e),
            _ => {
                let args: Vec<Value> = inst.args.iter().map(|&arg| self.value(arg)).collect();
                instructions::compute(pos, &mut self.scalars, code.target, inst, &args)
            }
        };
        self.values[vector] = value.into();
    }

    /// One pass through a loop that starts with `block`. Returns the state after it.
    fn emit_pass(&mut self, pos: &mut FuncCursor, block: Block, groups: usize) -> Vec<Value> {
        self.versions.start(pos, block);
        let mut state = pos.func.dfg.block_params(block).to_vec();
        let iterations = self.lp.group() * groups as i64;
        let addresses = self.addresses(pos, &state, iterations);
        let (mut pools, vectors) = (FxHashMap::default(), self.body.unconditional());
        for group in 0..groups {
            self.in_group = Some(self.group_emitter(pos, state[0], self.lp.group() * group as i64));
            for (&(stream, row), &(site, origin)) in &addresses {
                let travel = self.lp.streams.0[stream].stride * self.lp.group() * group as i64;
                let offset = (travel - origin) as i32;
                self.sites.insert((stream, row), Site { offset, ..site });
            }
            for (&(vector, _), &value) in self.reads.iter().zip(&state[1..]) {
                self.values[vector] = value.into();
            }
            self.emit_loads(pos, &vectors);
            self.emit_arithmetic(pos, &vectors, &mut pools, group + 1 == groups);
            for &bail in &self.body.bails {
                self.emit_bail(pos, bail, &state);
            }
            let pages = &mut state[1 + self.reads.len()..];
            match self.body.arm_for(Goal::Stores) {
                Some(arm) => self.emit_stores_in_arm(pos, arm, pages),
                None => self.emit_stores(pos, pages),
            }
            for (&(_, register), value) in self.reads.iter().zip(&mut state[1..]) {
                let data = self.body.code.registers[register];
                if let Some(next) = self.values[data.next].expand() {
                    *value = cast(pos, next, data.ty);
                }
            }
        }
        state[0] = pos.ins().iadd_imm_s(state[0], self.unit * iterations);
        state
    }

    /// Leaves the loop if a lane of `bail` is set.
    fn emit_bail(&mut self, pos: &mut FuncCursor, bail: Vector, state: &[Value]) {
        let (mask, target) = (self.value(bail), self.bail_block(pos));
        let Some(ty) = self.body.finds else {
            let is_vector = pos.func.dfg.value_type(mask).is_vector();
            let any = if is_vector {
                pos.ins().vany_true(mask)
            } else {
                mask
            };
            return self.versions.leave_if(pos, any, (target, &args(state)));
        };
        let (mask, [found, next]) = (
            cast(pos, mask, ty),
            [(); 2].map(|()| pos.func.dfg.make_block()),
        );
        // On aarch64 the lanes' bits take many instructions, which the loop can do without.
        let any = match self.body.code.target.is_x86() {
            true => pos.ins().vhigh_bits(types::I32, mask),
            false => pos.ins().vany_true(mask),
        };
        pos.ins().brif(any, found, &[], next, &[]);
        self.versions.start(pos, found);
        let bits = pos.ins().vhigh_bits(types::I32, mask);
        let lane = pos.ins().ctz(bits);
        let passed = pos.ins().udiv_imm_u(lane, self.lp.iteration.copies);
        let passed = pos.ins().imul_imm_s(passed, self.unit);
        let (passed, mut state) = (resize(pos, passed, self.counter_ty), state.to_vec());
        state[0] = pos.ins().iadd(state[0], passed);
        pos.ins().jump(target, &args(&state));
        self.versions.start(pos, next);
    }

    fn site(&self, place: Place) -> Site {
        let site = self.sites[&(place.stream, place.row)];
        let offset = site.offset.wrapping_add(place.offset as i32);
        Site { offset, ..site }
    }

    fn emit_loads(&mut self, pos: &mut FuncCursor, vectors: &[Vector]) {
        for &vector in vectors {
            let inst = &self.body.code[vector];
            let (place, extension) = match inst.op {
                Op::Load(place) => (place, None),
                Op::LoadWide(place, sign) => (place, Some(sign)),
                _ => continue,
            };
            let site = self.site(place);
            let operands = (self.versions.flags(site.space), site.address, site.offset);
            self.values[vector] = instructions::load(pos, inst.ty, extension, operands).into();
        }
    }

    fn emit_stores(&mut self, pos: &mut FuncCursor, pages: &mut [Value]) {
        for store in &self.body.stores {
            let slot = self.paged.iter().position(|&it| it == store.place.stream);
            self.emit_store(pos, store, slot.map(|slot| &mut pages[slot]));
        }
    }

    fn emit_store(&mut self, pos: &mut FuncCursor, store: &Store, page: Option<&mut Value>) {
        let site = self.site(store.place);
        let (Store { ty, stride, .. }, new) = (*store, self.value(store.vector));
        let flags = self.versions.flags(site.space);
        match store.manner {
            Manner::Always if store.is_contiguous() || !ty.is_vector() => {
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

    /// Emits the arithmetic among `vectors`. What depends on an [`Op::Pool`] is left undefined until
    /// the last group has added to it.
    fn emit_arithmetic(
        &mut self,
        pos: &mut FuncCursor,
        vectors: &[Vector],
        pools: &mut FxHashMap<Vector, Value>,
        last_group: bool,
    ) {
        let code = &self.body.code;
        for &vector in vectors.iter().filter(|&&v| !code.is_invariant(v)) {
            let inst = &code[vector];
            match inst.op {
                Op::Read(_) | Op::Load(_) | Op::LoadWide(..) => {}
                Op::Pool => {
                    let part = cast(pos, self.value(inst.args[0]), inst.ty);
                    let sum = pools
                        .get(&vector)
                        .map_or(part, |&sum| pos.ins().iadd(sum, part));
                    pools.insert(vector, sum);
                    self.values[vector] = last_group.then_some(sum).into();
                }
                _ if let Some(arm) = self.body.arm_for(Goal::Operand(vector)) => {
                    self.emit_operand(pos, arm);
                    self.compute(pos, vector);
                }
                _ if inst.args.iter().any(|&arg| self.values[arg].is_none()) => {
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
    ) -> FxHashMap<(usize, u32), (Site, i64)> {
        let mut addresses = FxHashMap::<_, (Site, _)>::default();
        for (number, row) in self.streams.clone() {
            let stream = &self.lp.streams.0[number];
            let extent = stream.extent(iterations);
            let start = self.scalars.value(pos, stream.start);
            let first = pos.ins().iadd_imm_s(start, extent.start);
            let counter = resize(pos, state[0], pos.func.dfg.value_type(start));
            let pitch = stream.pitch.map(|pitch| self.scalars.value(pos, pitch));
            let above = addresses.get(&(number, row.wrapping_sub(1)));
            let index = match (pitch, above) {
                (Some(pitch), Some((above, _))) => pos.ins().iadd(above.index, pitch),
                (Some(pitch), None) => {
                    let rows = pos.ins().iadd_imm_s(counter, i64::from(row));
                    let travel = pos.ins().imul(rows, pitch);
                    pos.ins().iadd(first, travel)
                }
                (None, _) => {
                    let travel = pos
                        .ins()
                        .imul_imm_s(counter, stream.stride.abs() / self.unit);
                    match stream.stride {
                        ..0 => pos.ins().isub(first, travel),
                        _ => pos.ins().iadd(first, travel),
                    }
                }
            };
            let state = args(state);
            let fail = self
                .versions
                .may_fail(stream.space)
                .then(|| self.bail_block(pos));
            let fail = (fail.unwrap_or(self.fallback), &state[..]);
            let span = (stream.space, index, extent.end - extent.start);
            let address = self.versions.address(&mut self.scalars, pos, span, fail);
            let site = Site {
                space: stream.space,
                index,
                address,
                offset: 0,
            };
            addresses.insert((number, row), (site, extent.start));
        }
        addresses
    }

    fn bail_block(&mut self, pos: &mut FuncCursor) -> Block {
        let block = self.bail.unwrap_or_else(|| self.state_block(pos));
        *self.bail.insert(block)
    }

    fn emit_finish(&mut self, pos: &mut FuncCursor, block: Block) -> Vec<Value> {
        self.versions.start(pos, block);
        let state = pos.func.dfg.block_params(block).to_vec();
        let done = pos.ins().udiv_imm_u(state[0], self.unit);
        let mut results = vec![resize(pos, done, types::I64)];
        for outcome in &self.body.outcomes {
            let held = |register| {
                let slot = self.reads.iter().position(|&(_, r)| r == register);
                state[1 + slot.expect("an outcome's register is needed")]
            };
            let vector = held(outcome.register);
            let scalar = match outcome.extract {
                Extract::Position(ranked, rank) => {
                    instructions::first_position(pos, rank, held(ranked), vector)
                }
                Extract::Whole => vector,
                Extract::Lane(lane) => pos.ins().extractlane(vector, lane),
                Extract::All(combine) => instructions::across_lanes(pos, combine, vector),
            };
            self.scalars.bind(outcome.scalar, scalar);
            results.push(self.scalars.value(pos, outcome.value));
        }
        results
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
