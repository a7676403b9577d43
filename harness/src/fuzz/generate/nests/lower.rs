//! Turns a nest into a kernel: its statements here, its loops in `iterations`, its cells in `address`.

use super::address::Pointer;
use super::affine::{Affine, COUNTERS, Name};
use super::nest::{Item, Nest, Op, Place, Test, Value};
use crate::fuzz::dice::{Dice, float_bits};
use crate::fuzz::generate::loops::builder::{Builder, Dialect};
use crate::fuzz::generate::loops::kernel::{Expr, Kernel, Role, Sign, Stmt, Var};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, Type, types};
use std::mem;

/// What one of the kernel's parameters stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Base(usize),
    /// Of an array, and one of its dimensions after the first.
    Pitch(usize, usize),
    /// The number of elements that an array's indexes are checked against.
    Length(usize),
    Size(Name),
    Scalar(usize),
}

/// The habits of the compiler that is imitated.
pub struct Style {
    /// Whether loops are tested at the bottom, under a guard.
    pub rotates: bool,
    /// The percentage of innermost loops that are unrolled.
    pub unrolls: u32,
    /// The percentage of innermost loops that are vectorized, where they can be.
    pub vectorizes: u32,
    /// The percentage of a vector loop's integer values whose lanes are mixed up.
    pub stray_lanes: u32,
    /// Whether a short count jumps straight into the remainder of an unrolled loop, as in LLVM 22.
    pub shares_remainder: bool,
    /// The percentage of moving cells that get a pointer of their own.
    pub pointers: u32,
    /// Whether constants go in the offsets of accesses.
    pub offsets: bool,
    /// Whether rows are filled and copied by one instruction.
    pub bulk: bool,
    /// Whether each index is checked, as Rust does.
    pub checks: bool,
    /// The percentage of locals and counters that are used after the nest.
    pub reveals: u32,
}

impl Style {
    fn choose(dice: &mut Dice, dialect: Dialect) -> Self {
        let is_wasm = dialect != Dialect::Native;
        Self {
            rotates: dice.percent(if is_wasm { 90 } else { 50 }),
            unrolls: dice.pick(&[0, 0, 60, 100]),
            vectorizes: if is_wasm {
                dice.pick(&[0, 0, 70, 100])
            } else {
                0
            },
            stray_lanes: dice.weighted(&[(3, 0), (1, 20)]),
            shares_remainder: is_wasm && dice.percent(40),
            pointers: dice.pick(&[0, 50, 100, 100]),
            offsets: dice.percent(35),
            bulk: is_wasm && dice.percent(60),
            checks: dice.percent(10),
            reveals: dice.weighted(&[(8, 0), (2, 40)]),
        }
    }
}

pub struct Lowering<'a> {
    pub nest: &'a Nest,
    pub builder: Builder,
    pub style: Style,
    /// The type of counters and sizes.
    pub index: Type,
    /// The arrays' addresses, if they are constants.
    pub statics: Option<Vec<i64>>,
    /// The variable of each enclosing loop, and how far this copy of its body is ahead of it.
    pub counters: [Option<(Var, i64)>; COUNTERS.end],
    pub pointers: Vec<Pointer>,
    /// Values that the enclosing tests have shown to be positive.
    pub positive: Vec<Affine>,
    /// The variables on which the result depends.
    pub revealed: Vec<Var>,
    /// What is hoisted out of the whole nest.
    pub prologue: Vec<Stmt>,
    pub locals: Vec<Var>,
    parameters: Vec<Parameter>,
}

impl<'a> Lowering<'a> {
    pub fn new(nest: &'a Nest, mut builder: Builder, statics: Option<Vec<i64>>) -> Self {
        let is_narrow = builder.dialect == Dialect::Wasm32 || builder.dice.percent(25);
        Self {
            nest,
            style: Style::choose(&mut builder.dice, builder.dialect),
            index: if is_narrow { types::I32 } else { types::I64 },
            statics,
            counters: Default::default(),
            pointers: Vec::new(),
            positive: Vec::new(),
            revealed: Vec::new(),
            prologue: Vec::new(),
            locals: (0..nest.locals)
                .map(|_| builder.variable(nest.ty))
                .collect(),
            parameters: Vec::new(),
            builder,
        }
    }

    /// Ends the function, once its [`items`](Self::items) are lowered.
    pub fn finish(self) -> (Kernel, Vec<Parameter>) {
        // Without this, a nest that writes only locals would be dead.
        let mut has_store = false;
        super::nest::visit(&self.nest.body, &mut |item| {
            has_store |= matches!(item, Item::Assign(Place::Cell(_), _));
        });
        let mut builder = self.builder;
        builder.kernel.body.splice(..0, self.prologue);
        for local in self.locals {
            if !has_store || builder.dice.percent(self.style.reveals) {
                builder.reveal(local);
            }
        }
        for var in self.revealed {
            builder.reveal(var);
        }
        builder.push(Stmt::Return(builder.result.into()));
        (builder.kernel, self.parameters)
    }

    /// The variable of a parameter, which is added at its first use.
    pub fn parameter(&mut self, parameter: Parameter) -> Var {
        let known = self.parameters.iter().position(|&p| p == parameter);
        let position = known.unwrap_or_else(|| {
            self.parameters.push(parameter);
            self.parameters.len() - 1
        });
        match parameter {
            Parameter::Base(_) => self.builder.pointer(Role::Array(position)),
            Parameter::Scalar(_) => self.builder.parameter(Role::Scalar(position), self.nest.ty),
            _ => self.builder.parameter(Role::Scalar(position), self.index),
        }
    }

    /// The statements that `build` adds. What it learns goes out of scope.
    pub fn block(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let (outer, known) = (
            mem::take(&mut self.builder.kernel.body),
            self.positive.len(),
        );
        build(self);
        self.positive.truncate(known);
        mem::replace(&mut self.builder.kernel.body, outer)
    }

    /// Runs what `build` adds if `condition` holds, or always if there is none.
    pub fn when(&mut self, condition: Option<Expr>, build: impl FnOnce(&mut Self)) {
        let then = self.block(build);
        match condition {
            Some(condition) => self.builder.push(Stmt::If(condition, then, Vec::new())),
            None => self.builder.kernel.body.extend(then),
        }
    }

    pub fn items(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::For(inner) => self.for_loop(inner),
                Item::If(test, then, otherwise) => self.branch(test, then, otherwise),
                Item::Assign(place, value) => self.assign(place, value),
                Item::Trap => self.builder.push(Stmt::Trap),
            }
        }
    }

    fn branch(&mut self, test: &Test, then: &[Item], otherwise: &[Item]) {
        let condition = match test {
            &Test::Positive(value) => match self.guard(value) {
                // Code may not follow a trap.
                None if !matches!(then, [Item::Trap]) => return self.items(then),
                guard => guard.unwrap_or(Expr::int(types::I32, 1)),
            },
            &Test::Zero(value) => self.affine(value).icmp_imm(IntCC::Equal, 0),
            Test::Less(a, b) => less(self.value(a), self.value(b)),
        };
        let then = self.block(|lowering| {
            if let &Test::Positive(value) = test {
                lowering.positive.push(value);
            }
            lowering.items(then);
        });
        let otherwise = self.block(|lowering| lowering.items(otherwise));
        self.builder.push(Stmt::If(condition, then, otherwise));
    }

    /// The test that `value` is positive, unless that is known.
    pub fn guard(&mut self, value: Affine) -> Option<Expr> {
        let follows = |known: Affine| (value - known).as_constant().is_some_and(|more| more >= 0);
        if follows(1.into()) || self.positive.iter().copied().any(follows) {
            return None;
        }
        if self.nest.unsigned && self.nest.sizes.contains(&value) {
            return Some(self.affine(value).icmp_imm(IntCC::NotEqual, 0));
        }
        let greater = Affine {
            factors: value.factors.map(|factor| factor.max(0)),
            constant: 0,
        };
        let lesser = self.affine(greater - value);
        Some(self.affine(greater).icmp(IntCC::SignedGreaterThan, lesser))
    }

    /// `value` in terms of the counters' variables, which lag behind in an unrolled loop.
    pub fn shifted(&self, mut value: Affine) -> Affine {
        for (name, counter) in self.counters.iter().enumerate() {
            value.constant += value.factors[name] * counter.map_or(0, |(_, ahead)| ahead);
        }
        value
    }

    pub fn affine(&mut self, value: Affine) -> Expr {
        self.unshifted(self.shifted(value))
    }

    /// A counter whose loop is not running counts as zero.
    pub fn unshifted(&mut self, value: Affine) -> Expr {
        let mut sum: Option<Expr> = None;
        for (name, &factor) in value.factors.iter().enumerate().rev() {
            let var = match self.counters.get(name) {
                _ if factor == 0 => continue,
                Some(None) => continue,
                Some(&Some((var, _))) => var,
                None => self.parameter(Parameter::Size(name)),
            };
            let term = Expr::from(var).times(factor.abs());
            sum = Some(match sum {
                None if factor > 0 => term,
                None => Expr::int(self.index, 0).op(Opcode::Isub, term),
                Some(sum) if factor > 0 => sum.op(Opcode::Iadd, term),
                Some(sum) => sum.op(Opcode::Isub, term),
            });
        }
        let constant = Expr::int(self.index, value.constant);
        sum.map_or(constant, |sum| sum.plus(value.constant))
    }

    fn assign(&mut self, place: &Place, value: &Value) {
        let mut value = self.value(value);
        match place {
            Place::Local(local) => self.builder.set(self.locals[*local], value),
            Place::Cell(cell) => {
                let access = self.access(cell);
                if value.ty().is_float() && access.ty.is_int() {
                    value = value.convert(Opcode::FcvtToSintSat, types::I32);
                } else if value.ty().is_float() && value.ty() != access.ty {
                    value = value.convert(Opcode::Fdemote, access.ty);
                }
                self.builder.store(access, value);
            }
        }
    }

    pub fn value(&mut self, value: &Value) -> Expr {
        let ty = self.nest.ty;
        match value {
            Value::Read(Place::Local(local)) => self.locals[*local].into(),
            Value::Read(Place::Cell(cell)) => {
                let access = Box::new(self.access(cell));
                let sign = [Sign::Signed, Sign::Unsigned][cell.array % 2];
                match ty.is_float() && access.ty != ty {
                    true if access.ty.is_int() => {
                        Expr::Load(types::I32, sign, access).convert(Opcode::FcvtFromSint, ty)
                    }
                    true => Expr::Load(access.ty, sign, access).convert(Opcode::Fpromote, ty),
                    false => Expr::Load(ty, sign, access),
                }
            }
            &Value::Scalar(number) => self.parameter(Parameter::Scalar(number)).into(),
            &Value::Constant(value) if ty.is_int() => Expr::int(ty, value),
            // Small factors keep a stencil from overflowing, and inexact ones show its order.
            &Value::Constant(value) => Expr::Const(ty, float_bits(ty, value as f64 / 7.0)),
            &Value::Index(index) if ty.is_int() => self.affine(index).resize(ty, Sign::Signed),
            &Value::Index(index) => self.affine(index).convert(Opcode::FcvtFromSint, ty),
            Value::Root(arg) if ty.is_int() => self.value(arg).op_imm(Opcode::Sshr, 1),
            Value::Root(arg) => self.value(arg).unary(Opcode::Fabs).unary(Opcode::Sqrt),
            Value::Apply(function, arg) => {
                let arg = self.value(arg);
                (function.build)(self.builder.share(arg))
            }
            Value::Binary(op, args) => {
                let [a, b] = args.each_ref().map(|arg| self.value(arg));
                self.binary(*op, a, b)
            }
        }
    }

    pub fn binary(&mut self, op: Op, a: Expr, b: Expr) -> Expr {
        let (integer, float) = match op {
            Op::Add => (Opcode::Iadd, Opcode::Fadd),
            Op::Sub => (Opcode::Isub, Opcode::Fsub),
            Op::Mul => (Opcode::Imul, Opcode::Fmul),
            Op::Div => (Opcode::Bxor, Opcode::Fdiv),
            Op::Min | Op::Max => {
                let (a, b) = (self.builder.share(a), self.builder.share(b));
                let is_less = less(a.clone(), b.clone());
                return match op {
                    Op::Min => is_less.select(a, b),
                    _ => is_less.select(b, a),
                };
            }
        };
        let opcode = if a.ty().is_int() { integer } else { float };
        a.op(opcode, b)
    }
}

fn less(a: Expr, b: Expr) -> Expr {
    match a.ty().is_int() {
        true => a.icmp(IntCC::SignedLessThan, b),
        false => a.fcmp(FloatCC::LessThan, b),
    }
}
