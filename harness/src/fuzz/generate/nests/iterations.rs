//! The shapes of loops: guards, exits, unrolling with a remainder, and rows as one instruction.

use super::address::{constant, multiple, sum};
use super::affine::{Affine, T};
use super::lower::Lowering;
use super::nest::{Item, Loop, Op, Place, Value};
use crate::fuzz::generate::loops::kernel::{Expr, Sign, Stmt, Var};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Opcode, types};

/// Iterations of a loop, from where its counter is now. There is at least one.
#[derive(Clone)]
pub struct Stretch {
    pub counter: Var,
    /// The distance to `end`, which is the number of iterations if the loop steps by one.
    pub count: Expr,
    /// The first value that the counter must not run with.
    pub end: Expr,
    /// Whether the counter starts at zero, so that an unrolled iteration leaves its low bits clear.
    pub is_aligned: bool,
}

pub fn difference(a: Expr, b: Expr) -> Expr {
    match constant(&b) {
        Some(_) => sum(a, multiple(b, -1)),
        None => a.op(Opcode::Isub, b),
    }
}

/// The comparison that holds while a counter has not passed its end.
fn before(inner: &Loop) -> IntCC {
    match inner.step > 0 {
        true => IntCC::SignedLessThan,
        false => IntCC::SignedGreaterThan,
    }
}

impl Lowering<'_> {
    pub fn for_loop(&mut self, inner: &Loop) {
        let (from, below) = (
            self.bound(&inner.from, Op::Max),
            self.bound(&inner.below, Op::Min),
        );
        let guard = match inner.span() {
            _ if !self.style.rotates => None,
            Some(span) => self.guard(span),
            None => Some(from.clone().icmp(IntCC::SignedLessThan, below.clone())),
        };
        self.when(guard, |lowering| {
            lowering.learn_bounds(inner);
            let count = match inner.span() {
                Some(span) => lowering.affine(span),
                None => difference(below.clone(), from.clone()),
            };
            let back = |bound: Expr| sum(bound, Expr::int(lowering.index, -1));
            let (first, end) = match inner.step > 0 {
                true => (from, below),
                false => (back(below), back(from)),
            };
            let stretch = Stretch {
                is_aligned: constant(&first) == Some(0) && inner.step == 1,
                counter: lowering.builder.define(first),
                count: lowering.builder.share(count),
                end: lowering.builder.share(end),
            };
            if lowering.builder.dice.percent(lowering.style.reveals / 2) {
                lowering.revealed.push(stretch.counter);
            }
            lowering.counters[inner.counter] = Some((stretch.counter, 0));
            lowering.all_iterations(inner, stretch);
            lowering.counters[inner.counter] = None;
        });
    }

    fn bound(&mut self, bounds: &[Affine], op: Op) -> Expr {
        let values: Vec<_> = bounds.iter().map(|&bound| self.affine(bound)).collect();
        let bound = values.into_iter().reduce(|a, b| self.binary(op, a, b));
        self.builder.share(bound.expect("a loop has both bounds"))
    }

    fn learn_bounds(&mut self, inner: &Loop) {
        let counter = Affine::of(inner.counter);
        self.positive.extend(inner.span());
        let above = inner.from.iter().map(|&from| counter - from + 1);
        self.positive.extend(above);
        let under = inner.below.iter().map(|&below| below - counter);
        self.positive.extend(under);
    }

    fn all_iterations(&mut self, inner: &Loop, stretch: Stretch) {
        if !self.style.rotates {
            return self.test_at_top(inner, &stretch);
        }
        if self.style.bulk && self.whole_row(inner, &stretch.count) {
            return;
        }
        if !(self.builder.dice.percent(self.style.vectorizes) && self.vectorized(inner, &stretch)) {
            self.scalar_iterations(inner, &stretch);
        }
    }

    pub fn scalar_iterations(&mut self, inner: &Loop, stretch: &Stretch) {
        let can_unroll = inner.step.abs() == 1 && inner.is_innermost();
        if !can_unroll || !self.builder.dice.percent(self.style.unrolls) {
            return self.test_at_bottom(inner, stretch, 1);
        }
        let is_short = inner.body.iter().flat_map(Item::cells).count() < 4;
        let choices: &[_] = if is_short { &[2, 2, 4, 4, 8] } else { &[2] };
        let copies = self.builder.dice.pick(choices);
        match constant(&stretch.count) {
            Some(count) if count < copies.max(4) => self.straight(inner, stretch.counter, count),
            _ => self.unrolled(inner, stretch, copies),
        }
    }

    /// Fills or copies a row, if that is all that the loop does.
    fn whole_row(&mut self, inner: &Loop, count: &Expr) -> bool {
        let [Item::Assign(Place::Cell(to), value)] = &inner.body[..] else {
            return false;
        };
        if inner.step != 1 || !to.follows(inner.counter) {
            return false;
        }
        let length = self.bytes(to.array, count.clone());
        let element = |array: usize| self.nest.arrays[array].element;
        let stmt = match value {
            &Value::Constant(byte) => {
                Stmt::Fill(self.access(to), Expr::int(types::I32, byte), length)
            }
            Value::Read(Place::Cell(from))
                if from.follows(inner.counter) && element(from.array) == element(to.array) =>
            {
                Stmt::Copy(self.access(to), self.access(from), length)
            }
            _ => return false,
        };
        self.builder.push(stmt);
        true
    }

    fn test_at_top(&mut self, inner: &Loop, stretch: &Stretch) {
        let outer = self.pointers.len();
        self.start_pointers(inner);
        let is_done = Expr::from(stretch.counter);
        let is_done = is_done.icmp(before(inner).complement(), stretch.end.clone());
        let body = self.block(|lowering| {
            lowering.builder.push(Stmt::BreakIf(is_done, 1));
            lowering.items(&inner.body);
            lowering.advance(inner, stretch.counter, outer, 1);
        });
        self.pointers.truncate(outer);
        self.builder.push(Stmt::Loop(body, None));
    }

    /// A loop whose body has `copies` iterations, which must divide the count.
    fn test_at_bottom(&mut self, inner: &Loop, stretch: &Stretch, copies: i64) {
        let uses_or = copies > 1 && stretch.is_aligned && self.builder.dice.percent(30);
        let outer = self.pointers.len();
        if !uses_or {
            self.start_pointers(inner);
        }
        self.repeat(inner, (stretch, outer), copies, |lowering| {
            for copy in 0..copies {
                lowering.counters[inner.counter] = Some(match uses_or && copy > 0 {
                    true => {
                        let index = Expr::from(stretch.counter).op_imm(Opcode::Bor, copy);
                        (lowering.builder.define(index), 0)
                    }
                    false => (stretch.counter, copy * inner.step),
                });
                lowering.items(&inner.body);
            }
        });
    }

    /// A loop that is tested at the bottom, around the `copies` iterations that `build` adds. The
    /// pointers from `outer` on are its own.
    pub fn repeat(
        &mut self,
        inner: &Loop,
        (stretch, outer): (&Stretch, usize),
        copies: i64,
        build: impl FnOnce(&mut Self),
    ) {
        let (tally, again) = self.exit(inner, stretch, outer, copies);
        let body = self.block(|lowering| {
            build(lowering);
            lowering.counters[inner.counter] = Some((stretch.counter, 0));
            lowering.advance(inner, stretch.counter, outer, copies);
            if let Some((tally, step)) = tally {
                lowering.builder.set(tally, Expr::from(tally).plus(step));
            }
        });
        self.pointers.truncate(outer);
        self.builder.push(Stmt::Loop(body, Some(again)));
    }

    /// The condition for another iteration, and any variable that it needs, with its step.
    fn exit(
        &mut self,
        inner: &Loop,
        stretch: &Stretch,
        outer: usize,
        copies: i64,
    ) -> (Option<(Var, i64)>, Expr) {
        let (counter, count) = (Expr::from(stretch.counter), stretch.count.clone());
        let differs = |var: Var, end| Expr::from(var).icmp(IntCC::NotEqual, end);
        let mut pointers = self.pointers[outer..].iter();
        let pointer = pointers.find_map(|p| Some((p.var, constant(&p.step).filter(|&s| s != 0)?)));
        let zero = Expr::int(self.index, 0);
        match (self.builder.dice.below(10), pointer) {
            (roll, _) if roll == 0 || inner.step.abs() > 1 => {
                (None, counter.icmp(before(inner), stretch.end.clone()))
            }
            (1 | 2, _) => {
                let left = self.builder.define(count);
                (Some((left, -copies)), differs(left, zero))
            }
            (3, _) => {
                let made = self.builder.define(zero);
                (Some((made, copies)), differs(made, count))
            }
            (4..=6, Some((var, step))) => {
                let distance = multiple(count.resize(var.ty, Sign::Unsigned), step);
                let end = self.builder.share(sum(var.into(), distance));
                (None, differs(var, end))
            }
            _ => (None, differs(stretch.counter, stretch.end.clone())),
        }
    }

    /// Moves the counter, and the pointers from `outer` on, by that many iterations.
    fn advance(&mut self, inner: &Loop, counter: Var, outer: usize, iterations: i64) {
        for pointer in &self.pointers[outer..] {
            let next = sum(
                pointer.var.into(),
                multiple(pointer.step.clone(), iterations),
            );
            self.builder.set(pointer.var, next);
        }
        if inner.counter == T {
            self.rotate_arrays();
        }
        let next = Expr::from(counter).plus(iterations * inner.step);
        self.builder.set(counter, next);
    }

    /// That many iterations, with no loop.
    pub fn straight(&mut self, inner: &Loop, counter: Var, iterations: i64) {
        for _ in 0..iterations {
            self.items(&inner.body);
            self.advance(inner, counter, self.pointers.len(), 1);
        }
    }

    fn unrolled(&mut self, inner: &Loop, whole: &Stretch, copies: i64) {
        let (count, known) = (whole.count.clone(), constant(&whole.count));
        // LLVM clears the sign of a count that it knows to be positive.
        let mask = match self.index == types::I32 && self.builder.dice.percent(60) {
            true => i64::from(i32::MAX) & -copies,
            false => -copies,
        };
        let [main, rest] = [mask, copies - 1].map(|mask| match known {
            Some(count) => Expr::int(self.index, count & mask),
            None => self.builder.share(count.clone().op_imm(Opcode::Band, mask)),
        });
        let has_main = known.is_none().then(|| match copies {
            2 => count.icmp_imm(IntCC::NotEqual, 1),
            _ => count.icmp_imm(IntCC::UnsignedGreaterThanOrEqual, copies),
        });
        if self.style.shares_remainder && known.is_none() {
            return self.with_shared_remainder(inner, whole, [main, rest], copies);
        }
        let rest_first = self
            .builder
            .dice
            .percent(if whole.is_aligned { 10 } else { 60 });
        if rest_first {
            self.remainder(inner, whole.counter, rest.clone(), copies);
        }
        self.when(has_main, |lowering| {
            let stretch = match rest_first {
                true => Stretch {
                    count: main,
                    is_aligned: false,
                    ..whole.clone()
                },
                false => lowering.stretch(inner, whole.counter, main, whole.is_aligned),
            };
            lowering.test_at_bottom(inner, &stretch, copies);
        });
        if !rest_first {
            self.remainder(inner, whole.counter, rest, copies);
        }
    }

    /// The unrolled loop leaves past the remainder if nothing is left. A short count goes into it.
    fn with_shared_remainder(
        &mut self,
        inner: &Loop,
        whole: &Stretch,
        [main, rest]: [Expr; 2],
        copies: i64,
    ) {
        let both = self.block(|lowering| {
            let is_long = (whole.count.clone()).icmp_imm(IntCC::UnsignedGreaterThanOrEqual, copies);
            lowering.when(Some(is_long), |lowering| {
                let stretch = lowering.stretch(inner, whole.counter, main, whole.is_aligned);
                lowering.test_at_bottom(inner, &stretch, copies);
                let is_done = rest.clone().icmp_imm(IntCC::Equal, 0);
                lowering.builder.push(Stmt::BreakIf(is_done, 1));
            });
            lowering.leftover(inner, whole.counter, rest, copies);
        });
        self.builder.push(Stmt::Block(both));
    }

    fn remainder(&mut self, inner: &Loop, counter: Var, count: Expr, copies: i64) {
        if let Some(count) = constant(&count) {
            return self.straight(inner, counter, count);
        }
        let has_any = count.clone().icmp_imm(IntCC::NotEqual, 0);
        self.when(Some(has_any), |lowering| {
            lowering.leftover(inner, counter, count, copies)
        });
    }

    /// The `count` iterations that a loop of `copies` has left, of which there is at least one.
    fn leftover(&mut self, inner: &Loop, counter: Var, count: Expr, copies: i64) {
        if copies == 2 {
            return self.straight(inner, counter, 1);
        }
        let stretch = self.stretch(inner, counter, count, false);
        self.test_at_bottom(inner, &stretch, 1);
    }

    pub fn stretch(
        &mut self,
        inner: &Loop,
        counter: Var,
        count: Expr,
        is_aligned: bool,
    ) -> Stretch {
        let end = match inner.step {
            _ if is_aligned => count.clone(),
            1 => sum(counter.into(), count.clone()),
            _ => difference(counter.into(), count.clone()),
        };
        Stretch {
            counter,
            count,
            end: self.builder.share(end),
            is_aligned,
        }
    }
}
