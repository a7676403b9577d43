//! Puts a fast copy into a loop that polls, as [`Chunks`] shows, and writes its meter.

use super::Writer;
use super::unroll::unroll;
use crate::ir::flow::Edge;
use crate::ir::insts::iconst;
use crate::loops::kernel::{Chunks, Meter, Sum};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Value};

/// The places at which a fast copy joins a loop that polls.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    /// Runs the rest of the loop without the fast copy.
    pub original: Block,
    /// Runs one iteration of the original, and then tries again.
    pub wait: Option<Block>,
    pub done: Value,
}

/// Gives the loop its count of iterations, but not the first value of that, and leaves `pos` in the block for the first test.
pub(super) fn open(
    pos: &mut FuncCursor,
    header: Block,
    chunks: &Chunks,
    is_rehearsal: bool,
) -> Opening {
    // A rehearsal counts the original's blocks, so it makes no copies of them.
    let back_edge = match chunks.unrolled.as_ref().filter(|_| !is_rehearsal) {
        Some((lp, copies)) => unroll(pos.func, lp, chunks.back_edge, *copies),
        None => chunks.back_edge,
    };
    let counter = (chunks.warm_up).map(|own| pos.func.dfg.block_params(header)[own.counter]);
    let ty = counter.map_or(I64, |own| pos.func.dfg.value_type(own));
    let done = pos.func.dfg.append_block_param(header, ty);
    let [work, tests, original] = [(); 3].map(|()| pos.func.dfg.make_block());
    let first = pos.func.layout.first_inst(chunks.start).expect("a block");
    pos.func.layout.split_block(work, first);
    let next = pos.func.dfg.append_block_param(work, ty);
    back_edge.edit(pos.func, |call, pool| call.append_argument(next, pool));
    pos.goto_bottom(chunks.start);
    let is_armed = match counter {
        Some(counter) => pos.ins().icmp(IntCC::Equal, counter, done),
        None => (pos.ins()).icmp_imm_s(IntCC::SignedGreaterThanOrEqual, done, 0),
    };
    pos.ins().brif(is_armed, tests, &[], work, &[done.into()]);

    let may_wait = chunks.has_fuel.or(chunks.is_long).is_some();
    let wait = may_wait.then(|| pos.func.dfg.make_block());
    for block in [tests, original].into_iter().chain(wait) {
        pos.func.layout.insert_block(block, work);
        pos.func.layout.set_cold(block);
    }
    pos.goto_bottom(original);
    // A counter does not come back to a value that it has passed.
    let never = counter.map_or_else(|| pos.ins().iconst(I64, -1), |_| done);
    pos.ins().jump(work, &[never.into()]);
    if let Some(wait) = wait {
        pos.goto_bottom(wait);
        let step = iconst(pos, ty, chunks.warm_up.map_or(1, |own| own.step));
        let later = pos.ins().iadd(done, step);
        pos.ins().jump(work, &[later.into()]);
    }
    pos.goto_bottom(tests);
    Opening {
        original,
        wait,
        done,
    }
}

impl Writer<'_> {
    /// Gives the count its first value, which tells whether a chunk is to be tried.
    pub(super) fn start_count(&mut self, preheader: Block, chunks: &Chunks) {
        let (pos, mut emitter) = (&mut self.pos, self.invariants.clone());
        let entry = Edge::leaving(pos.func, preheader)
            .next()
            .expect("a preheader");
        let position = pos.position();
        pos.goto_inst(entry.inst);
        let mut count = pos.ins().iconst(I64, 0);
        if let Some(warm_up) = chunks.warm_up {
            let first = entry.args(pos.func).nth(warm_up.counter);
            let first = first
                .and_then(|own| own.as_value())
                .expect("an argument of a jump");
            let distance = iconst(pos, pos.func.dfg.value_type(first), warm_up.distance());
            count = pos.ins().iadd(first, distance);
        } else if let Some(test) = chunks.is_promising {
            let (holds, never) = (emitter.value(pos, test), pos.ins().iconst(I64, -1));
            count = pos.ins().select(holds, count, never);
        }
        entry.edit(pos.func, |call, pool| call.append_argument(count, pool));
        pos.set_position(position);
    }

    pub(super) fn meter(&mut self, meter: &Meter, done: Value) {
        let [limit, room] = [meter.limit, meter.room].map(|e| self.value(e));
        let (outside, zero) = (self.invariants.clone(), self.pos.ins().iconst(I64, 0));
        let (each, end) = (self.new_block([I64; 2]), self.new_block([I64; 2]));
        self.pos.ins().jump(each, &[done.into(), zero.into()]);
        let [iteration, spent] = self.start_with(each);
        let state = [iteration.into(), spent.into()];
        let is_over = self
            .pos
            .ins()
            .icmp(IntCC::SignedGreaterThanOrEqual, iteration, limit);
        self.versions
            .leave_if(&mut self.pos, is_over, (end, &state));

        self.invariants.bind(meter.iteration, iteration);
        for sum in &meter.sums {
            self.sum_up(sum);
        }
        let cost = self.value(meter.cost);
        let (total, next) = (
            self.pos.ins().iadd(spent, cost),
            self.pos.ins().iadd_imm_s(iteration, 1),
        );
        let is_paid = self
            .pos
            .ins()
            .icmp(IntCC::UnsignedLessThanOrEqual, total, room);
        self.pos
            .ins()
            .brif(is_paid, each, &[next.into(), total.into()], end, &state);

        self.invariants = outside;
        let [iteration, spent] = self.start_with(end);
        self.invariants.bind(meter.iteration, iteration);
        self.invariants.bind(meter.spent, spent);
    }

    fn sum_up(&mut self, sum: &Sum) {
        let (count, zero) = (self.value(sum.count), self.pos.ins().iconst(I64, 0));
        let (each, end) = (self.new_block([I64; 2]), self.new_block([I64]));
        self.pos
            .ins()
            .brif(count, each, &[zero.into(); 2], end, &[zero.into()]);
        let [counter, total] = self.start_with(each);
        let mut inside = self.invariants.clone();
        inside.bind(sum.counter, counter);
        let term = inside.value(&mut self.pos, sum.term);
        let (total, next) = (
            self.pos.ins().iadd(total, term),
            self.pos.ins().iadd_imm_s(counter, 1),
        );
        let more = self.pos.ins().icmp(IntCC::NotEqual, next, count);
        self.pos.ins().brif(
            more,
            each,
            &[next.into(), total.into()],
            end,
            &[total.into()],
        );
        let [total] = self.start_with(end);
        self.invariants.bind(sum.total, total);
    }

    fn start_with<const N: usize>(&mut self, block: Block) -> [Value; N] {
        self.start(block);
        std::array::from_fn(|at| self.pos.func.dfg.block_params(block)[at])
    }
}
