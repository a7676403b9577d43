//! The statements of one iteration: side exits, stores, reductions and carried values.

use super::builder::Builder;
use super::kernel::{Access, Expr, Role, Sign, Stmt};
use super::plan::{Plan, Reduction, Stream};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};

impl Builder {
    /// Builds the copy `self.copy` of the iteration. The same dice give the same iteration in each
    /// copy.
    pub fn iteration(&mut self, plan: &Plan, nesting: usize) {
        let exits_early = self.dice.percent(60);
        if exits_early {
            self.side_exits(plan, nesting);
        }
        let newest = plan.inputs.first().map(|stream| {
            let ty = self.promoted(plan, stream.ty);
            let element = self.element(plan, stream, 0, 0);
            let value = self.load(plan, element, stream.sign, ty);
            let var = self.define(value);
            self.values.push(var);
            var
        });

        let (before, after) = plan
            .reductions
            .split_at(self.dice.below(plan.reductions.len() + 1));
        before.iter().for_each(|r| self.accumulate(plan, r));
        for (index, stream) in plan.outputs.iter().enumerate() {
            self.write_group(plan, stream, index == 0 && newest.is_none());
        }
        if !exits_early {
            self.side_exits(plan, nesting);
        }
        after.iter().for_each(|r| self.accumulate(plan, r));
        self.rare_effects(plan);

        for &var in &plan.last_values {
            self.sometimes(plan, |b| {
                let value = b.value(plan, var.ty, 1);
                b.set(var, value);
            });
        }
        if let (Some(newest), Some(&first)) = (newest, plan.recurrence.first()) {
            let value = match self.dice.percent(80) {
                true => newest.into(),
                false => self.value(plan, first.ty, 1),
            };
            let value = self.define(value);
            for pair in plan.recurrence.windows(2).rev() {
                self.set(pair[1], pair[0].into());
            }
            self.set(first, value.into());
        }
        for (var, step) in &plan.ramps {
            self.set(*var, Expr::from(*var).op(Opcode::Iadd, step.clone()));
        }
    }

    /// Builds the stores and the reductions of an iteration alone.
    pub fn statements(&mut self, plan: &Plan) {
        for stream in &plan.outputs {
            self.write_group(plan, stream, false);
        }
        for reduction in &plan.reductions {
            self.accumulate(plan, reduction);
        }
    }

    /// Builds statements that, in a loop with branches, may run only in some iterations.
    fn sometimes(&mut self, plan: &Plan, build: impl FnOnce(&mut Self)) {
        if !(plan.style.branches && self.dice.percent(40)) {
            return build(self);
        }
        let condition = match self.dice.percent(85) {
            true => self.condition(plan, 1),
            false => self.limit_test(plan),
        };
        self.when(condition, build);
    }

    fn write_group(&mut self, plan: &Plan, stream: &Stream, is_anchor: bool) {
        let mut fields: Vec<i64> = (0..stream.group).collect();
        if self.dice.percent(30) {
            self.dice.shuffle(&mut fields);
        }
        if self.dice.percent(30) {
            fields.truncate(1 + self.dice.below(fields.len()));
        }
        let depth = match plan.style.unroll * fields.len() as i64 {
            ..=2 => plan.style.depth,
            3..=4 => plan.style.depth.min(2),
            5..=8 => 1,
            _ => 0,
        };
        for field in fields {
            let element = self.element(plan, stream, 0, field);
            if is_anchor {
                self.write(plan, element, depth);
            } else if plan.style.branches && self.dice.percent(20) {
                let condition = self.condition(plan, 1);
                let then = self.block(|b| b.write(plan, element.clone(), depth));
                let otherwise = self.block(|b| b.write(plan, element, 1));
                self.push(Stmt::If(condition, then, otherwise));
            } else {
                self.sometimes(plan, |b| b.write(plan, element, depth));
            }
        }

        // The same cell, or a neighbour, is read back or written again.
        if self.dice.percent(8) {
            let value = self.read(plan, stream, self.promoted(plan, stream.ty));
            let var = self.define(value);
            self.values.push(var);
            if self.dice.percent(70) {
                let ahead = self.dice.pick(&[0, 0, 0, 1, -1]);
                let element = self.element(plan, stream, ahead, 0);
                self.sometimes(plan, |b| b.write(plan, element, 1));
            }
        }
    }

    fn write(&mut self, plan: &Plan, access: Access, depth: u32) {
        let ty = match access.ty.is_int() && self.dice.percent(5) {
            true => types::I64,
            false => self.promoted(plan, access.ty),
        };
        let mut value = self.value(plan, ty, depth);
        value = self.sometimes_costly(plan, value);
        if access.ty.bits() < ty.bits() && self.dice.percent(15) {
            value = self.clamp(value);
        }
        self.store(access, value);
    }

    fn accumulate(&mut self, plan: &Plan, reduction: &Reduction) {
        let Reduction { var, opcode, .. } = *reduction;
        let ty = var.ty;
        if let Some(cell) = reduction.cell.clone().filter(|_| reduction.in_memory) {
            let sign = self.sign();
            self.set(var, Expr::Load(ty, sign, Box::new(cell)));
        }
        self.sometimes(plan, |b| {
            let depth = plan.style.depth - 1;
            let term = match b.dice.below(10) {
                0..=2 if ty.is_int() => b.value(plan, ty, 0).op(Opcode::Imul, b.value(plan, ty, 0)),
                3 if ty.is_int() => b.condition(plan, 0).resize(ty, Sign::Unsigned),
                _ => b.value(plan, ty, depth),
            };
            let term = b.sometimes_costly(plan, term);
            let mut next = match b.dice.percent(70) {
                true => b.combine(opcode, var.into(), term),
                false => b.combine(opcode, term, var.into()),
            };
            match b.dice.below(20) {
                0..=2 if ty.is_int() => next = b.wrap_narrow(next),
                3 | 4 => next = b.condition(plan, 0).select(next, var.into()),
                5 => {
                    let (term, other) =
                        (b.value(plan, ty, 0), b.dice.pick(&[opcode, Opcode::Iadd]));
                    next = b.combine(if ty.is_int() { other } else { opcode }, next, term);
                }
                _ => {}
            }
            b.set(var, next);
            if let Some(cell) = reduction.cell.clone() {
                b.store(cell, var.into());
            }
        });
        if self.dice.percent(8) {
            self.values.push(var);
        }
    }

    fn rare_effects(&mut self, plan: &Plan) {
        if self.dice.percent(6) {
            let (index, ty) = (self.dice.below(5), self.element_type(plan));
            let cell = self.cell(Role::Cells, index, ty);
            self.sometimes(plan, |b| b.write(plan, cell, 1));
        }
        if self.dice.percent(2) {
            let condition = self.limit_test(plan);
            self.when(condition, |b| b.call(plan));
        }
    }

    fn call(&mut self, plan: &Plan) {
        let shown = match self.values.is_empty() || self.dice.percent(60) {
            true => plan.counter.ahead(self.copy),
            false => self.dice.pick(&self.values).into(),
        };
        let bits = self.bits_of(shown);
        self.push(Stmt::Call(bits));
    }

    /// A test of the counter that fails in no iteration, or from some iteration on, as a slice
    /// check does.
    fn limit_test(&mut self, plan: &Plan) -> Expr {
        let counter = &plan.counter;
        let mut limit =
            Expr::from(self.parameter(Role::Limit, counter.var.ty)).times(counter.step.abs());
        if let Some(start) = counter.start.clone() {
            limit = limit.op(Opcode::Iadd, start);
        }
        let cc = match self.dice.below(10) {
            0..=4 => IntCC::UnsignedGreaterThanOrEqual,
            5 | 6 => IntCC::Equal,
            7 => IntCC::UnsignedGreaterThan,
            8 => IntCC::SignedGreaterThanOrEqual,
            _ => self.dice.pick(IntCC::all()),
        };
        let ahead = self.dice.pick(&[0, 0, 0, 1, -1]);
        counter.ahead(self.copy + ahead).icmp(cc, limit)
    }

    fn side_exits(&mut self, plan: &Plan, nesting: usize) {
        for _ in 0..self.dice.weighted(&[(40, 0), (8, 1), (2, 2)]) {
            let condition = match self.dice.percent(85) {
                true => self.limit_test(plan),
                // Equality is rare enough for the loop to run for a while.
                false => {
                    let byte = self.value(plan, types::I32, 0).op_imm(Opcode::Band, 255);
                    byte.icmp(IntCC::Equal, self.invariant(types::I32))
                }
            };
            match self.dice.below(5) {
                0 => self.when(condition, |b| b.push(Stmt::Trap)),
                1 | 2 => self.when(condition, |b| {
                    b.call(plan);
                    b.push(Stmt::Trap);
                }),
                3 => self.when(condition, |b| {
                    b.reveal(plan.counter.var);
                    plan.reductions.iter().for_each(|r| b.reveal(r.var));
                    b.push(Stmt::Return(b.result.into()));
                }),
                _ => {
                    let loops = 1 + self.dice.below(nesting);
                    self.push(Stmt::BreakIf(condition, loops));
                }
            }
        }
    }
}
