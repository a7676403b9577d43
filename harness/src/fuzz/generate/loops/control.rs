//! The loops around the iterations: nests, unrolling, induction variables and exit tests.

use super::builder::Builder;
use super::kernel::{Expr, Kernel, Role, Sign, Stmt, Var};
use super::plan::{Plan, Walk};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Opcode, types};

/// The loop goes on while `var`, which moves by `step`, compares with `bound` as `cc` says.
struct Exit {
    var: Var,
    step: Expr,
    cc: IntCC,
    bound: Expr,
}

impl Builder {
    pub fn build(mut self) -> Kernel {
        for _ in 0..self.dice.weighted(&[(12, 1), (1, 2)]) {
            let depth = self.dice.weighted(&[(26, 1), (3, 2), (1, 3)]);
            self.nest(depth, 1, None);
        }
        self.push(Stmt::Return(self.result.into()));
        self.kernel
    }

    fn nest(&mut self, depth: usize, nesting: usize, row: Option<Var>) {
        if nesting == depth {
            return self.innermost(nesting, row);
        }
        let counter = self.define(Expr::int(types::I32, 0));
        let body = self.block(|b| {
            // An outer counter need not be in any subscript.
            let row = row.filter(|_| b.dice.percent(50)).unwrap_or(counter);
            b.values.push(counter);
            for _ in 0..b.dice.weighted(&[(7, 1), (1, 2)]) {
                b.nest(depth, nesting + 1, Some(row));
            }
            b.set(counter, Expr::from(counter).plus(1));
        });
        let again = Expr::from(counter).icmp_imm(IntCC::NotEqual, self.dice.between(2, 3));
        self.push(Stmt::Loop(body, Some(again)));
    }

    fn innermost(&mut self, nesting: usize, row: Option<Var>) {
        if self.may_stray
            && !self.is_native()
            && self.dice.percent(if nesting > 1 { 10 } else { 1 })
        {
            self.push(Stmt::Grow);
        }
        let plan = &self.plan(row);
        let counter = &plan.counter;
        let is_anchored = plan.streams().next().is_some();
        self.kernel.always_stops &= is_anchored;

        let count = self.count(plan, row);
        let mut inductions = self.inductions(plan);
        let mut exit = self.exit(plan, &count, &mut inductions);
        if is_anchored && self.may_stray && self.dice.percent(6) {
            let bound = self.define(exit.bound);
            exit.bound = self.reloaded(bound);
        }

        let mut body = self.unrolled_iterations(plan, nesting);
        let steps = inductions
            .iter()
            .map(|(var, step)| Stmt::Set(*var, Expr::from(*var).op(Opcode::Iadd, step.clone())));
        let mut again = None;
        match self.dice.below(20) {
            0..=3 => body.insert(0, self.leave_unless(&exit, exit.var.into())),
            4 | 5 => {
                let place = self.dice.below(body.len() + 1);
                body.insert(place, self.leave_unless(&exit, exit.var.into()));
            }
            6 | 7 => {
                let next = Expr::from(exit.var).op(Opcode::Iadd, exit.step.clone());
                body.push(self.leave_unless(&exit, next));
            }
            8 | 9 => {
                let old = self.variable(exit.var.ty);
                body.push(Stmt::Set(old, exit.var.into()));
                again = Some(self.compare(old.into(), exit.cc, &exit.bound));
            }
            _ => again = Some(self.compare(exit.var.into(), exit.cc, &exit.bound)),
        }
        body.extend(steps);

        // What the loop carries then lives across a call.
        let calls = self.dice.weighted(&[
            (7, [false; 2]),
            (1, [true, false]),
            (1, [false, true]),
            (1, [true; 2]),
        ]);
        if calls[0] {
            self.push(Stmt::Call(Expr::int(types::I64, 0)));
        }
        let the_loop = Stmt::Loop(body, again);
        if self.dice.percent(75) {
            let cc = self.dice.pick(&[IntCC::NotEqual, IntCC::SignedGreaterThan]);
            self.when(count.icmp_imm(cc, 0), |b| b.push(the_loop));
        } else {
            self.push(the_loop);
        }

        if calls[1] {
            let bits = self.bits_of(counter.var.into());
            self.push(Stmt::Call(bits));
        }
        let reductions = plan.reductions.iter().map(|reduction| &reduction.var);
        for &var in reductions.chain(&plan.last_values) {
            self.reveal(var);
        }
        let carried = inductions.iter().chain(&plan.ramps).map(|pair| pair.0);
        for var in carried.chain(plan.recurrence.iter().copied()) {
            if self.dice.percent(15) {
                self.reveal(var);
            }
        }
    }

    /// About how many iterations the loop makes.
    fn count(&mut self, plan: &Plan, row: Option<Var>) -> Expr {
        let (ty, unroll) = (plan.counter.var.ty, plan.style.unroll);
        if self.dice.percent(7) {
            let count = self.dice.pick(&[3, 8, 16, 17, 31, 32, 64, 65, 100, 256]);
            return Expr::int(ty, count - count % unroll);
        }
        let mut count = Expr::from(self.parameter(Role::Count, ty));
        if let Some(row) = row.filter(|_| self.dice.percent(25)) {
            count = count.op(Opcode::Iadd, Expr::from(row).resize(ty, Sign::Unsigned));
        }
        let count = match unroll {
            1 => count,
            _ if self.dice.percent(15) => count,
            3 => count.op_imm(Opcode::Udiv, 3).times(3),
            _ => count.op_imm(Opcode::Band, -unroll),
        };
        self.share(count)
    }

    /// The variables that step once in the body, with their steps. The counter comes first.
    fn inductions(&self, plan: &Plan) -> Vec<(Var, Expr)> {
        let unroll = plan.style.unroll;
        let mut inductions = vec![(plan.counter.var, plan.counter.advance(unroll))];
        for stream in plan.streams() {
            if let Walk::Bumped(var) | Walk::Offset(_, var) = stream.walk
                && inductions.iter().all(|known| known.0 != var)
            {
                inductions.push((var, Expr::int(var.ty, stream.stride * unroll)));
            }
        }
        inductions
    }

    /// Starts the counter, and chooses the test that ends the loop after `count` iterations or so.
    fn exit(&mut self, plan: &Plan, count: &Expr, inductions: &mut Vec<(Var, Expr)>) -> Exit {
        let (counter, unroll) = (&plan.counter, plan.style.unroll);
        let ty = counter.var.ty;
        let mut high = count.clone().times(counter.step.abs());
        if let Some(scale) = counter.scale {
            high = high.op(Opcode::Imul, scale);
        }
        if let Some(start) = counter.start.clone() {
            high = high.op(Opcode::Iadd, start);
        }
        let low = counter.start.clone().unwrap_or(Expr::int(ty, 0));
        let (first, last) = if counter.step > 0 {
            (low, high)
        } else {
            (high, low)
        };
        self.set(counter.var, first);

        let own_variable = plan.streams().find_map(|stream| match stream.walk {
            Walk::Bumped(var) | Walk::Offset(_, var) => Some((var, stream.stride)),
            Walk::Indexed(_) => None,
        });
        let (var, direction, bound) = match (self.dice.below(10), own_variable) {
            (0..=2, Some((var, stride))) => {
                let bytes = count.clone().resize(var.ty, Sign::Unsigned).times(stride);
                (var, stride, bytes.op(Opcode::Iadd, var))
            }
            (3, _) => {
                let left = self.define(count.clone());
                inductions.push((left, Expr::int(ty, -unroll)));
                (left, -1, Expr::int(ty, 0))
            }
            _ => (counter.var, counter.step, last),
        };
        let bound = match self.dice.percent(8) {
            true => bound.plus(self.dice.pick(&[-1, 1])),
            false => bound,
        };
        let upwards = match self.dice.below(40) {
            0..=15 => IntCC::NotEqual,
            16..=24 => IntCC::UnsignedLessThan,
            25..=32 => IntCC::SignedLessThan,
            33..=35 => IntCC::UnsignedLessThanOrEqual,
            36..=38 => IntCC::SignedLessThanOrEqual,
            _ => self.dice.pick(IntCC::all()),
        };
        let step = inductions.iter().find(|known| known.0 == var);
        Exit {
            var,
            step: step.expect("the tested variable steps").1.clone(),
            cc: if direction > 0 {
                upwards
            } else {
                upwards.swap_args()
            },
            bound: self.share(bound),
        }
    }

    /// Spells a comparison in one of several ways.
    fn compare(&mut self, value: Expr, cc: IntCC, bound: &Expr) -> Expr {
        let bound = bound.clone();
        match self.dice.below(10) {
            0..=5 => value.icmp(cc, bound),
            6 | 7 => bound.icmp(cc.swap_args(), value),
            8 if cc == IntCC::NotEqual && value.ty() == types::I32 => match bound {
                Expr::Const(_, 0) => value,
                _ => value.op(Opcode::Isub, bound),
            },
            _ => value.icmp(cc.complement(), bound).icmp_imm(IntCC::Equal, 0),
        }
    }

    fn leave_unless(&mut self, exit: &Exit, value: Expr) -> Stmt {
        Stmt::BreakIf(self.compare(value, exit.cc.complement(), &exit.bound), 1)
    }

    fn unrolled_iterations(&mut self, plan: &Plan, nesting: usize) -> Vec<Stmt> {
        let dice = self.dice.clone();
        let mut copies = Vec::new();
        for copy in 0..plan.style.unroll {
            (self.dice, self.copy) = (dice.clone(), copy);
            copies.push(self.block(|b| b.iteration(plan, nesting)));
        }
        self.copy = 0;
        if copies.len() > 1 && self.dice.percent(25) {
            let odd_one = self.dice.below(copies.len());
            self.perturb(&mut copies[odd_one]);
        }
        if copies.len() > 1 && self.dice.percent(4) {
            copies.reverse();
        }
        let mut body = copies.concat();
        if self.dice.percent(20) {
            let loads = self.block(|b| body.iter_mut().for_each(|stmt| b.take_loads(stmt)));
            body.splice(0..0, loads);
        }
        body
    }

    /// Moves the array reads of `stmt` here.
    pub fn take_loads(&mut self, stmt: &mut Stmt) {
        let table = self.kernel.parameters.iter().find(|p| p.1 == Role::Table);
        let table = table.map(|parameter| parameter.0);
        stmt.visit(&mut |value| {
            if matches!(value, Expr::Load(_, _, access) if Some(access.pointer) != table) {
                *value = self.share(value.clone());
            }
        });
    }

    /// Makes one copy of an iteration differ from the others in one small way.
    pub fn perturb(&mut self, copy: &mut [Stmt]) {
        for _ in 0..20 {
            let stmt = &mut copy[self.dice.below(copy.len())];
            if let Stmt::Store(access, _) = stmt
                && self.dice.percent(20)
            {
                access.offset += self.dice.pick(&[1, access.ty.bytes().into()]);
                return;
            }
            let mut is_done = false;
            stmt.visit(&mut |value| {
                is_done = is_done || (self.dice.percent(25) && self.perturb_value(value));
            });
            if is_done {
                return;
            }
        }
    }

    fn perturb_value(&mut self, value: &mut Expr) -> bool {
        use Opcode::*;
        match value {
            Expr::Const(_, bits) => *bits ^= 1,
            Expr::Load(ty, sign, access) if *ty != access.ty && self.dice.percent(50) => {
                *sign = match sign {
                    Sign::Signed => Sign::Unsigned,
                    Sign::Unsigned => Sign::Signed,
                };
            }
            Expr::Load(_, _, access) => access.offset += i64::from(access.ty.bytes()),
            Expr::Binary(opcode @ (Iadd | Band | Bor | Imul), _) => *opcode = Bxor,
            Expr::Binary(opcode @ Ushr, _) => *opcode = Sshr,
            Expr::Binary(_, args) => args.swap(0, 1),
            Expr::Icmp(cc, _) => *cc = self.dice.pick(IntCC::all()),
            _ => return false,
        }
        true
    }
}
