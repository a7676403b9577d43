//! Loops in the shapes that libraries give them, and straight code with statements side by side.

use super::builder::Builder;
use super::kernel::{Access, Expr, Kernel, Role, Sign, Stmt, Var};
use super::plan::{Plan, Stream, Walk};
use crate::fuzz::dice::Dice;
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8, I32};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// Some strides are known only at run time.
    Strides,
    /// Rows with a pitch, of which there are often just a few.
    Rows,
    Tables,
    Search,
    /// Stores or loads through a pointer that is chosen by data.
    Choice,
    /// A pointer follows another, or is loaded again in each iteration.
    Lag,
    Position,
    SideBySide,
    Straight,
}

impl Builder {
    pub fn build_shape(mut self, is_straight: bool) -> Kernel {
        use Shape::*;
        let looped = [
            Strides, Rows, Tables, Search, Choice, Lag, Position, SideBySide, SideBySide,
        ];
        let shape = if is_straight {
            Straight
        } else {
            self.dice.pick(&looped)
        };
        let mut plan = self.shape_plan(shape);
        let width = match shape {
            SideBySide => self.dice.pick(&[2, 3, 4, 4, 4, 5, 6, 8, 8, 12, 16]),
            Straight => self.dice.pick(&[8, 12, 16, 16, 16, 19, 24]),
            Search | Lag => 1,
            _ => plan.style.unroll.min(4),
        };
        let steps = self.pointer_steps(&plan, shape, width);
        let mut shown = Vec::from_iter(plan.reductions.iter().map(|own| own.var));
        let mut body = match shape {
            SideBySide | Straight => self.side_by_side(&mut plan, width, &mut shown),
            _ => self.iterations(&plan, (shape, width), &mut shown),
        };
        if shape == Straight {
            self.kernel.always_stops = false;
            self.kernel.body.append(&mut body);
        } else {
            let advance = |(var, step): &(Var, Expr)| {
                Stmt::Set(*var, Expr::from(*var).op(Opcode::Iadd, step.clone()))
            };
            body.extend(steps.iter().map(advance));
            let the_loop = self.block(|b| b.close(&plan, (shape, width), body));
            self.repeat_sometimes(the_loop);
            shown.extend(steps.iter().map(|own| own.0).filter(|_| !self.is_native()));
        }
        for var in shown.into_iter().chain(plan.last_values) {
            self.reveal(var);
        }
        self.push(Stmt::Return(self.result.into()));
        self.kernel
    }

    /// A plan whose counter counts iterations, and whose streams have pointers of their own.
    fn shape_plan(&mut self, shape: Shape) -> Plan {
        let start = self.kernel.clone();
        loop {
            self.kernel = start.clone();
            let mut plan = self.plan(None);
            let is_plain = |own: &Stream| {
                matches!(own.walk, Walk::Bumped(_))
                    && own.stride.abs() == own.group * i64::from(own.ty.bytes())
            };
            let streams = || plan.streams();
            let is_packed = matches!(shape, Shape::SideBySide | Shape::Straight);
            let has_rows = streams().any(|own| own.group > 1);
            let suits = match shape {
                Shape::Rows => has_rows,
                Shape::Choice => !plan.outputs.is_empty(),
                Shape::Search => {
                    plan.inputs.first().is_some_and(|own| own.ty == I8) || self.dice.percent(20)
                }
                Shape::Straight => {
                    !has_rows
                        && !plan.style.branches
                        && !plan.outputs.is_empty()
                        && plan.outputs[0].ty.bits() < 64 + self.dice.below(2) as u32
                }
                _ if is_packed => !has_rows && (!plan.style.branches || self.dice.percent(20)),
                _ => true,
            };
            if !suits
                || plan.inputs.is_empty()
                || !streams().all(is_plain)
                || plan.counter.var.ty.bits() < 32
            {
                continue;
            }
            (plan.counter.step, plan.counter.scale) = (1, None);
            plan.style.table_lookups = shape == Shape::Tables || self.dice.percent(5);
            if is_packed {
                plan.recurrence.clear();
            }
            if matches!(shape, Shape::Search | Shape::Position) && self.dice.percent(70) {
                (plan.outputs, plan.reductions, plan.last_values) = Default::default();
                plan.recurrence.clear();
            }
            let first = plan.counter.start.clone();
            self.set(
                plan.counter.var,
                first.unwrap_or(Expr::int(plan.counter.var.ty, 0)),
            );
            return plan;
        }
    }

    /// The variables that step once in the body, with their steps.
    fn pointer_steps(&mut self, plan: &Plan, shape: Shape, width: i64) -> Vec<(Var, Expr)> {
        let mut steps = vec![(plan.counter.var, plan.counter.advance(width))];
        for stream in plan.streams() {
            let var = pointer_of(stream);
            let size = i64::from(stream.ty.bytes());
            let step = match shape {
                _ if steps.iter().any(|own| own.0 == var) => continue,
                Shape::Strides if self.dice.percent(70) => {
                    let role = if stream.group > 1 {
                        Role::Channels
                    } else {
                        Role::Step
                    };
                    Expr::from(self.parameter(role, var.ty)).times(size * width)
                }
                Shape::Rows | Shape::SideBySide if self.dice.percent(50) => {
                    self.parameter(Role::RowPitch, var.ty).into()
                }
                Shape::Rows if self.dice.percent(20) => {
                    Expr::int(var.ty, self.dice.pick(&[264, -272]))
                }
                _ => Expr::int(var.ty, stream.stride * width),
            };
            steps.push((var, step));
        }
        steps
    }

    /// Makes a loop of `body`, which mostly has a count.
    fn close(&mut self, plan: &Plan, (shape, width): (Shape, i64), mut body: Vec<Stmt>) {
        let ty = plan.counter.var.ty;
        let count = match shape {
            Shape::Rows | Shape::SideBySide if self.dice.percent(50) => {
                Expr::int(ty, self.dice.pick(&[4, 4, 6, 8, 8, 16]))
            }
            _ => Expr::from(self.parameter(Role::Count, ty)).op_imm(Opcode::Udiv, width),
        };
        // Only a search that has no count is sure to leave the memory in the end.
        self.kernel.always_stops &=
            shape == Shape::Search && !self.is_native() && self.dice.percent(25);
        if self.kernel.always_stops {
            return self.push(Stmt::Loop(body, None));
        }
        let count = self.share(count);
        let (left, mut runs) = (
            self.define(Expr::int(ty, 0)),
            count.clone().icmp_imm(IntCC::SignedGreaterThan, 0),
        );
        let mut step = Expr::int(ty, 1);
        if self.dice.percent(15) {
            step = self.parameter(Role::Step, ty).into();
            let is_modest = step.clone().plus(-1).icmp_imm(IntCC::UnsignedLessThan, 8);
            runs = runs.op(Opcode::Band, is_modest);
        }
        body.push(Stmt::Set(left, Expr::from(left).op(Opcode::Iadd, step)));
        let cc = self.dice.pick(&[
            IntCC::SignedLessThan,
            IntCC::UnsignedLessThan,
            IntCC::SignedLessThanOrEqual,
        ]);
        let again = Expr::from(left).icmp(cc, count);
        self.when(runs, |b| b.push(Stmt::Loop(body, Some(again))));
    }

    /// Adds `statements`, which go on from where their pointers are if they run again.
    fn repeat_sometimes(&mut self, mut statements: Vec<Stmt>) {
        if self.kernel.always_stops || !self.dice.percent(20) {
            return self.kernel.body.append(&mut statements);
        }
        let rounds = self.define(Expr::int(I32, 2));
        statements.push(Stmt::Set(rounds, Expr::from(rounds).plus(-1)));
        self.push(Stmt::Loop(statements, Some(rounds.into())));
    }

    fn iterations(
        &mut self,
        plan: &Plan,
        (shape, width): (Shape, i64),
        shown: &mut Vec<Var>,
    ) -> Vec<Stmt> {
        let (input, ty) = (&plan.inputs[0], self.promoted(plan, plan.inputs[0].ty));
        let first = self.invariant(ty);
        let (best, at) = (
            self.define(first),
            self.define(Expr::int(plan.counter.var.ty, -7)),
        );
        let follower = match self.dice.percent(50) {
            true => self.define(pointer_of(input).into()),
            false => {
                let other = self.pointer(Role::Cells);
                self.define(other.into())
            }
        };
        shown.extend([best, at]);
        let dice = self.dice.clone();
        let copies = (0..width).map(|copy| {
            (self.dice, self.copy) = (dice.clone(), copy);
            self.block(|b| {
                match shape {
                    Shape::Search => b.search(plan),
                    Shape::Choice => b.choice(plan),
                    Shape::Lag => b.lag(plan, follower),
                    Shape::Position => b.position(plan, best, at),
                    _ => {}
                }
                if shape != Shape::Choice || b.dice.percent(20) {
                    b.iteration(plan, 1);
                }
            })
        });
        let body = copies.collect::<Vec<_>>().concat();
        self.copy = 0;
        body
    }

    fn search(&mut self, plan: &Plan) {
        for _ in 0..self.dice.weighted(&[(4, 1), (1, 2)]) {
            let ty = self.promoted(plan, plan.inputs[0].ty);
            let element = self.read(plan, &plan.inputs[0], ty);
            let other = plan.inputs.last().expect("an input");
            let found = match self.dice.below(4) {
                _ if ty.is_float() => element.fcmp(FloatCC::Equal, self.invariant(ty)),
                0 => element.icmp(IntCC::NotEqual, self.read(plan, other, ty)),
                1 => element.icmp_imm(IntCC::Equal, self.dice.between(0, 99)),
                _ => element.icmp(IntCC::Equal, self.invariant(ty)),
            };
            self.push(Stmt::BreakIf(found, 1));
        }
    }

    fn choice(&mut self, plan: &Plan) {
        let streams = [
            &plan.outputs[0],
            plan.outputs.get(1).unwrap_or(&plan.inputs[0]),
        ];
        let [first, second] = streams.map(|stream| self.element(plan, stream, 0, 0));
        let condition = self.condition(plan, 1);
        let condition = self.share(condition);
        // A footprint does not see through the choice.
        for mut access in [first.clone(), second.clone()] {
            access.ty = first.ty;
            self.define(Expr::Load(
                self.promoted(plan, first.ty),
                Sign::Unsigned,
                Box::new(access),
            ));
        }
        let [a, b] = [&first, &second].map(|own| own.address.clone().plus(own.offset));
        let chosen = Access {
            address: condition.select(a, b),
            offset: 0,
            ..first
        };
        let ty = self.promoted(plan, chosen.ty);
        if self.dice.percent(30) {
            let value = self.define(Expr::Load(ty, Sign::Signed, Box::new(chosen.clone())));
            self.values.push(value);
        }
        let value = self.value(plan, ty, 1);
        self.store(chosen, value);
    }

    fn lag(&mut self, plan: &Plan, follower: Var) {
        let (input, cells) = (&plan.inputs[0], self.pointer(Role::Cells));
        let ty = self.promoted(plan, input.ty);
        // Either pointer may be the one that is read.
        let mut access = self.element(plan, input, 0, 0);
        for pointer in [input.pointer, cells] {
            let seen = Access {
                pointer,
                address: pointer.into(),
                ..access.clone()
            };
            self.define(Expr::Load(ty, input.sign, Box::new(seen)));
        }
        access.address = follower.into();
        let value = self.define(Expr::Load(ty, input.sign, Box::new(access)));
        self.values.extend([value; 4]);
        self.set(follower, pointer_of(input).into());
    }

    fn position(&mut self, plan: &Plan, best: Var, at: Var) {
        let term = self.value(plan, best.ty, 1);
        let term = self.share(term);
        let beats = match best.ty.is_float() {
            true => {
                use FloatCC::*;
                let cc = self
                    .dice
                    .pick(&[LessThan, GreaterThan, GreaterThan, GreaterThanOrEqual]);
                term.clone().fcmp(cc, best.into())
            }
            false => {
                let cc = self.dice.pick(&IntCC::all()[2..]);
                let cc = if self.dice.percent(70) {
                    cc.without_equal()
                } else {
                    cc
                };
                match self.dice.percent(50) {
                    true => term.clone().icmp(cc, best),
                    false => Expr::from(best).icmp(cc.swap_args(), term.clone()),
                }
            }
        };
        let position = plan
            .counter
            .ahead(self.copy)
            .times(self.dice.pick(&[1, 1, 4, -1]));
        if self.dice.percent(50) {
            return self.when(beats, |b| {
                b.set(best, term);
                b.set(at, position);
            });
        }
        let beats = self.share(beats);
        self.set(at, beats.clone().select(position, at.into()));
        self.set(best, beats.select(term, best.into()));
    }

    /// `width` copies of an iteration, which may have accumulators of their own, differ a little, and
    /// take values from each other.
    fn side_by_side(&mut self, plan: &mut Plan, width: i64, shown: &mut Vec<Var>) -> Vec<Stmt> {
        let has_own = self.dice.percent(70);
        let shared = Vec::from_iter(plan.reductions.iter().map(|own| own.var));
        let mut accumulators = vec![shared.clone(); width as usize];
        for var in accumulators.iter_mut().flatten().filter(|_| has_own) {
            let first = self.invariant(var.ty);
            *var = self.define(first);
            shown.push(*var);
        }
        let ty = self.promoted(plan, plan.inputs[0].ty);
        let (partner, subtracts) = (
            self.dice.pick(&[0, 0, 1, 1, 2, 3]),
            self.dice.pick(&[0, 1, 2]),
        );
        let mut body = self.block(|b| {
            let (dice, mut firsts) = (b.dice.clone(), Vec::new());
            for copy in 0..width {
                (b.dice, b.copy) = (dice.clone(), copy);
                let value = b.value(plan, ty, 1);
                firsts.push(b.define(value));
                b.values.clear();
            }
            let dice = b.dice.clone();
            for (copy, own) in (0..).zip(&accumulators) {
                (b.dice, b.copy) = (dice.clone(), copy);
                (plan.reductions.iter_mut().zip(own))
                    .for_each(|(reduction, &var)| reduction.var = var);
                let [x, y] = [copy, (copy ^ partner) % width].map(|at| firsts[at as usize]);
                let opcode = match (ty.is_int(), copy & subtracts == 0) {
                    (true, true) => Opcode::Iadd,
                    (true, false) => Opcode::Isub,
                    (false, true) => Opcode::Fadd,
                    (false, false) => Opcode::Fsub,
                };
                let mut statements = b.block(|b| {
                    let mixed = b.define(Expr::from(x).op(opcode, y));
                    b.values.extend([mixed, mixed, x]);
                    b.statements(plan);
                });
                b.dice = Dice::new(dice.clone().bits() ^ copy as u64);
                if b.dice.percent(8) {
                    b.perturb(&mut statements);
                }
                b.kernel.body.append(&mut statements);
            }
        });
        self.copy = 0;
        if self.dice.percent(50) {
            let loads = self.block(|b| body.iter_mut().for_each(|stmt| b.take_loads(stmt)));
            body.splice(0..0, loads);
        }
        body
    }
}

fn pointer_of(stream: &Stream) -> Var {
    match stream.walk {
        Walk::Bumped(var) => var,
        _ => unreachable!("a shape's streams have pointers of their own"),
    }
}
