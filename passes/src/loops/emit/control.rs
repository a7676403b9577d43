//! Emits a kernel's loops and branches.

use super::addresses::Stepping;
use super::{Offsets, Variable, Writer};
use crate::analysis::sets::Poly;
use crate::ir::flow::Edge;
use crate::loops::kernel::{CodeBlock, CodeLoop, Lanes, Prefix, Written};

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, Value};

/// A position beyond every real one on an axis.
const FAR: i64 = 1 << 50;

impl Writer<'_> {
    /// A block that takes every variable, and then `extra` integers.
    fn join(&mut self, extra: usize) -> Block {
        let types = self.variables.values().map(|&value| self.type_of(value));
        let types: Vec<_> = types.chain(std::iter::repeat_n(I64, extra)).collect();
        self.new_block(types)
    }

    fn state(&self, extra: &[Value]) -> Vec<BlockArg> {
        self.variables
            .values()
            .chain(extra)
            .map(|&value| value.into())
            .collect()
    }

    /// Takes the variables from the parameters of `join`, and returns the integers after them.
    fn receive<const N: usize>(&mut self, join: Block) -> [Value; N] {
        let params = self.pos.func.dfg.block_params(join);
        for (value, &param) in self.variables.values_mut().zip(params) {
            *value = param;
        }
        std::array::from_fn(|at| params[self.variables.len() + at])
    }

    fn jump(&mut self, join: Block, extra: &[Value]) {
        let state = self.state(extra);
        self.pos.ins().jump(join, &state);
    }

    /// Continues in a new block if `condition` holds, and else branches to `join`.
    fn unless(&mut self, condition: Value, join: Block, extra: &[Value]) {
        let (next, state) = (self.new_block([]), self.state(extra));
        self.pos.ins().brif(condition, next, &[], join, &state);
        self.start(next);
    }

    pub(super) fn all_hold(&mut self, conditions: &[Poly]) -> Value {
        let values: Vec<_> = conditions.iter().map(|poly| self.poly(poly, I64)).collect();
        match values.into_iter().reduce(|a, b| self.pos.ins().bor(a, b)) {
            Some(signs) => self
                .pos
                .ins()
                .icmp_imm_s(IntCC::SignedGreaterThanOrEqual, signs, 0),
            None => self.pos.ins().iconst(I8, 1),
        }
    }

    pub(super) fn branch(&mut self, conditions: &[Poly], body: impl FnOnce(&mut Self)) {
        let holds = self.all_hold(conditions);
        self.when(holds, body);
    }

    pub(super) fn when(&mut self, holds: Value, body: impl FnOnce(&mut Self)) {
        let join = self.join(0);
        self.unless(holds, join, &[]);
        body(self);
        self.jump(join, &[]);
        self.start(join);
        self.receive::<0>(join);
    }

    /// The first and the last value of a loop's variable.
    fn ends(&mut self, lp: &CodeLoop) -> [Value; 2] {
        let [lower, upper] = [&lp.range.lower, &lp.range.upper].map(|bounds| {
            bounds
                .iter()
                .map(|bound| self.poly(bound, I64))
                .collect::<Vec<_>>()
        });
        let first = lower.into_iter().reduce(|a, b| self.pos.ins().smax(a, b));
        let last = upper.into_iter().reduce(|a, b| self.pos.ins().smin(a, b));
        [first, last].map(|end| end.expect("a bound on each side"))
    }

    /// Emits `lp` with all its lanes while there are iterations for them, and then with fewer.
    pub(super) fn whole_loop(&mut self, lp: &CodeLoop) {
        let [mut next, last] = self.ends(lp);
        if self.is_plain {
            self.counted_loop(lp, Lanes::One, [next, last]);
            return;
        }
        let mut left = lp.length();
        if let Some(prefix) = &lp.prefix {
            next = self.prefix(lp, prefix, [next, last]);
        }
        let narrower = match lp.lanes {
            _ if lp.has_plain_rest => None,
            Lanes::Vectors { count, width } if count > 1 && self.is_chunked(lp) => {
                Some(Lanes::Vectors { count: 1, width })
            }
            lanes => lanes.narrower(),
        };
        let single = (lp.lanes.iterations() > 1).then_some(Lanes::One);
        if let Some(packing) = &lp.packing {
            self.packs = Some(self.prepare_packing(packing));
        }
        for lanes in [Some(lp.lanes), narrower, single].into_iter().flatten() {
            self.is_plain = lp.has_plain_rest && lanes != lp.lanes;
            if left.is_none_or(|left| left >= lanes.iterations()) {
                next = self.counted_loop(lp, lanes, [next, last]);
            }
            self.is_plain = false;
            self.packs.take_if(|_| lp.packing.is_some());
            left = left.map(|left| left % lanes.iterations());
        }
    }

    /// Whether `lp` runs over a chunk, which may be too short for all its lanes.
    fn is_chunked(&self, lp: &CodeLoop) -> bool {
        let end = self.kernel.chunks.as_ref().map(|chunks| chunks.end);
        let mut vars = lp.range.upper.iter().flat_map(Poly::vars);
        end.is_some() && vars.any(|var| self.kernel.parameters.get(&var).copied() == end)
    }

    /// Emits the vectorized first iterations of `lp`. Returns the first value of its variable that
    /// they did not reach.
    fn prefix(&mut self, lp: &CodeLoop, prefix: &Prefix, [first, last]: [Value; 2]) -> Value {
        let (variables, invariants) = (self.variables.clone(), self.invariants.clone());
        let (skip, runs, done) = (self.new_block([]), self.new_block([]), self.join(1));
        let is_empty = self.pos.ins().icmp(IntCC::SignedGreaterThan, first, last);
        self.pos.ins().brif(is_empty, skip, &[], runs, &[]);
        self.start(runs);

        let (innermost, kept) = (&prefix.innermost, self.load_kept(&lp.kept));
        self.unknowns.insert(lp.var, first);
        let remaining = self.pos.ins().isub(last, first);
        self.invariants.bind(prefix.remaining, remaining);
        for (leaf, input) in &prefix.inputs {
            let value = self.term(input, None, &Offsets::new());
            self.invariants.bind(*leaf, value);
        }
        self.require(&innermost.in_lanes().tests, skip);
        self.innermost(innermost, skip);
        for (home, &e) in prefix.homes.iter().zip(&innermost.iteration.finals) {
            let value = self.value(e);
            self.write(home, Written::Always, &Offsets::new(), value);
        }
        self.store_kept(kept);
        let count = self.value(innermost.iteration.done);
        let next = self.pos.ins().iadd(first, count);
        self.jump(done, &[next]);

        (self.variables, self.invariants) = (variables, invariants);
        self.start(skip);
        self.jump(done, &[first]);
        self.start(done);
        self.receive::<1>(done)[0]
    }

    /// Emits a loop with these `lanes`, and again for packed operands if it may have some. Returns
    /// the first value of its variable that it did not reach.
    fn counted_loop(&mut self, lp: &CodeLoop, lanes: Lanes, ends: [Value; 2]) -> Value {
        let Some(packs) = self.packs.filter(|_| !lp.packed.is_empty()) else {
            return self.one_loop(lp, lanes, ends);
        };
        let (variables, done) = (self.variables.clone(), self.join(1));
        let versions = [self.new_block([]), self.new_block([])];
        (self.pos.ins()).brif(packs, versions[0], &[], versions[1], &[]);
        for (block, packed) in versions.into_iter().zip([lp.packed.clone(), Vec::new()]) {
            self.start(block);
            (self.variables, self.packed) = (variables.clone(), packed);
            let next = self.one_loop(lp, lanes, ends);
            self.jump(done, &[next]);
        }
        self.start(done);
        self.receive::<1>(done)[0]
    }

    fn one_loop(&mut self, lp: &CodeLoop, lanes: Lanes, [first, last]: [Value; 2]) -> Value {
        let last = self.pos.ins().iadd_imm_s(last, 1 - lanes.iterations());
        let (runs, done) = (
            self.pos
                .ins()
                .icmp(IntCC::SignedLessThanOrEqual, first, last),
            self.join(1),
        );
        self.unless(runs, done, &[first]);
        let kept = self.load_kept(&lp.kept);
        let is_innermost = lp.body.iter().all(|code| code.as_assign().is_some());
        if is_innermost {
            self.declare_pages(lp, lanes);
            self.start_carrying(lp, lanes, first);
        }

        let (header, preheader) = (
            self.join(1),
            self.pos.current_block().expect("an open block"),
        );
        self.jump(header, &[first]);
        self.start(header);
        let [current] = self.receive(header);
        self.unknowns.insert(lp.var, current);
        self.stepping = is_innermost.then(|| Stepping {
            var: lp.var,
            header,
            strides: Vec::new(),
        });
        let outer_lanes = self.lanes.len();
        self.lanes
            .extend((lanes.iterations() > 1).then_some((lp.var, lanes)));
        if let Some((packing, packs)) = lp.packing.as_ref().zip(self.packs) {
            self.pack(packing, packs);
        }
        let fresh = self.declare(&lp.fresh);
        self.body(&lp.body);
        self.hand_on();
        self.variables
            .retain(|variable, _| !fresh.contains(variable));
        self.lanes.truncate(outer_lanes);

        let step = lp.step * lanes.iterations();
        let mut extra = vec![self.pos.ins().iadd_imm_s(current, step)];
        for (stride, offset) in self
            .stepping
            .take()
            .into_iter()
            .flat_map(|stepping| stepping.strides)
        {
            let (ty, resume) = (self.type_of(offset), self.pos.position());
            self.pos.goto_last_inst(preheader);
            let (stride, first) = (self.poly(&stride, ty), self.narrow(first, ty));
            let (start, advance) = (
                self.pos.ins().imul(stride, first),
                self.pos.ins().imul_imm_s(stride, step),
            );
            let entry = Edge::leaving(self.pos.func, preheader)
                .next()
                .expect("a jump");
            entry.edit(self.pos.func, |call, pool| {
                call.append_argument(start, pool)
            });
            self.pos.set_position(resume);
            extra.push(self.pos.ins().iadd(offset, advance));
        }
        let (more, after) = (
            self.pos
                .ins()
                .icmp(IntCC::SignedLessThanOrEqual, extra[0], last),
            self.new_block([]),
        );
        let state = self.state(&extra);
        self.pos.ins().brif(more, header, &state, after, &[]);
        self.start(after);
        (self.variables)
            .retain(|variable, _| !matches!(variable, Variable::Page(..) | Variable::Carried(_)));
        self.store_kept(kept);
        self.jump(done, &extra[..1]);
        self.start(done);
        self.receive::<1>(done)[0]
    }

    /// Emits a register tile. Its `rest` is written once and runs twice: before the kernel's range,
    /// and after it.
    pub(super) fn block(&mut self, block: &CodeBlock) {
        let [before, after] = [-FAR, FAR].map(|end| self.pos.ins().iconst(I64, end));
        let (mut first, mut last, mut choices) =
            (self.pos.ins().iconst(I64, FAR + 1), after, Vec::new());
        for (conditions, lp) in block.kernels.iter().rev() {
            let (holds, [low, high]) = (self.all_hold(conditions), self.ends(lp));
            let has_iterations = self.pos.ins().icmp(IntCC::SignedLessThanOrEqual, low, high);
            let runs = self.pos.ins().band(holds, has_iterations);
            (first, last) = (
                self.pos.ins().select(runs, low, first),
                self.pos.ins().select(runs, high, last),
            );
            choices.push((runs, lp));
        }
        let (piece, done) = (self.join(2), self.join(0));
        let short = self.pos.ins().iadd_imm_s(first, -1);
        self.jump(piece, &[before, short]);
        self.start(piece);
        let ends: [Value; 2] = self.receive(piece);
        self.unknowns.extend(block.piece.into_iter().zip(ends));
        self.body(&block.rest);
        let is_early = self.pos.ins().icmp(IntCC::NotEqual, ends[1], after);
        self.unless(is_early, done, &[]);

        let (beyond, outer_lanes) = (self.pos.ins().iadd_imm_s(last, 1), self.lanes.len());
        let variables = self.variables.clone();
        self.lanes
            .extend(block.lanes.iter().filter(|own| own.1.iterations() > 1));
        // One of them runs, so the last needs no test.
        while let Some((runs, lp)) = choices.pop() {
            let otherwise = (!choices.is_empty()).then(|| self.join(0));
            if let Some(otherwise) = otherwise {
                self.unless(runs, otherwise, &[]);
            }
            self.counted_loop(lp, Lanes::One, [first, last]);
            self.jump(piece, &[beyond, after]);
            self.variables.clone_from(&variables);
            if let Some(otherwise) = otherwise {
                self.start(otherwise);
            }
        }
        self.lanes.truncate(outer_lanes);
        self.start(done);
        self.receive::<0>(done);
    }
}
