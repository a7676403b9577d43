//! What all iterations of one loop have in common: its counter, its arrays and its carried values.

use super::builder::Builder;
use super::kernel::{Access, Expr, Role, Sign, Var};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{Opcode, Type};

pub struct Plan {
    pub style: Style,
    pub counter: Counter,
    pub inputs: Vec<Stream>,
    pub outputs: Vec<Stream>,
    pub reductions: Vec<Reduction>,
    /// The latest values of the first input, newest first.
    pub recurrence: Vec<Var>,
    /// Induction variables that serve as data, with their step in one iteration.
    pub ramps: Vec<(Var, Expr)>,
    /// Variables that each iteration overwrites, for use after the loop.
    pub last_values: Vec<Var>,
}

/// The features of one loop. Each is rare, so that one refusal seldom hides the others.
pub struct Style {
    pub mixed_types: bool,
    pub narrow_arithmetic: bool,
    pub branches: bool,
    /// Division, rotation, bit counts and shifts by data.
    pub costly_operations: bool,
    pub trapping_operations: bool,
    pub counter_as_data: bool,
    pub neighbours: bool,
    pub invariant_loads: bool,
    pub table_lookups: bool,
    pub depth: u32,
    /// How many copies of the iteration the body holds.
    pub unroll: i64,
    pub subscript: Subscript,
}

/// Where the constant part of an address goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subscript {
    StaticOffset,
    AddedToAddress,
    AddedToCounter,
    /// `i | k`, which is `i + k` only if the counter's low bits are clear.
    OredIntoCounter,
}

pub struct Counter {
    pub var: Var,
    /// The value at the low end of its range, if that is not zero.
    pub start: Option<Expr>,
    /// What one iteration adds, times `scale` if there is one.
    pub step: i64,
    pub scale: Option<Var>,
    /// How it is widened to an address.
    pub sign: Sign,
}

/// An array that a loop walks.
#[derive(Clone)]
pub struct Stream {
    pub pointer: Var,
    pub ty: Type,
    pub sign: Sign,
    /// How many interleaved elements belong to one iteration.
    pub group: i64,
    /// Bytes from one iteration to the next.
    pub stride: i64,
    /// The address of a static array, which is part of each access's offset.
    pub bias: i64,
    pub walk: Walk,
}

#[derive(Clone)]
pub enum Walk {
    /// The base plus a multiple of the counter.
    Indexed(Expr),
    /// A pointer of its own.
    Bumped(Var),
    /// The base plus a byte offset of its own.
    Offset(Expr, Var),
}

pub struct Reduction {
    pub var: Var,
    pub opcode: Opcode,
    /// The cell that gets the running value in each iteration.
    pub cell: Option<Access>,
    /// Whether the running value is read from the cell, too.
    pub in_memory: bool,
}

impl Plan {
    pub fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.inputs.iter().chain(&self.outputs)
    }
}

impl Counter {
    /// What `iterations` iterations add.
    pub fn advance(&self, iterations: i64) -> Expr {
        match self.scale {
            Some(scale) => Expr::from(scale).times(self.step * iterations),
            None => Expr::int(self.var.ty, self.step * iterations),
        }
    }

    /// Its value `iterations` iterations from now.
    pub fn ahead(&self, iterations: i64) -> Expr {
        match iterations {
            0 => self.var.into(),
            _ => Expr::from(self.var).op(Opcode::Iadd, self.advance(iterations)),
        }
    }
}

impl Builder {
    /// Plans a loop, and sets up its variables but for the counter. `row` counts an outer loop.
    pub fn plan(&mut self, row: Option<Var>) -> Plan {
        let mut plan = Plan {
            style: self.style(),
            counter: self.counter(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            reductions: Vec::new(),
            recurrence: Vec::new(),
            ramps: Vec::new(),
            last_values: Vec::new(),
        };
        let inputs = self.dice.weighted(&[(1, 0), (10, 1), (8, 2), (1, 3)]);
        let outputs = self.dice.weighted(&[(5, 0), (13, 1), (2, 2)]);
        for index in 0..inputs {
            let stream = self.stream(&plan, index, row);
            plan.inputs.push(stream);
        }
        for index in 0..outputs {
            let stream = match inputs > 0 && self.dice.percent(20) {
                true => self.dice.pick(&plan.inputs),
                false => self.stream(&plan, inputs + index, row),
            };
            plan.outputs.push(stream);
        }
        if outputs == 0 || self.dice.percent(12) {
            for index in 0..self.dice.weighted(&[(5, 1), (1, 2)]) {
                let reduction = self.reduction(&plan, index);
                plan.reductions.push(reduction);
            }
        }
        self.plan_carried_values(&mut plan);
        plan
    }

    fn style(&mut self) -> Style {
        use Subscript::*;
        let is_native = self.is_native();
        let dice = &mut self.dice;
        Style {
            mixed_types: dice.percent(35),
            narrow_arithmetic: is_native && dice.percent(60),
            branches: dice.percent(25),
            costly_operations: dice.percent(20),
            trapping_operations: dice.percent(8),
            counter_as_data: dice.percent(20),
            neighbours: dice.percent(20),
            invariant_loads: dice.percent(12),
            table_lookups: dice.percent(3),
            depth: dice.weighted(&[(3, 1), (5, 2), (2, 3)]),
            unroll: dice.weighted(&[(36, 1), (7, 2), (2, 3), (4, 4), (1, 8)]),
            subscript: dice.weighted(&[
                (4, StaticOffset),
                (3, AddedToAddress),
                (2, AddedToCounter),
                (2, OredIntoCounter),
            ]),
        }
    }

    fn counter(&mut self) -> Counter {
        let ty = match self.is_native() {
            true => self
                .dice
                .weighted(&[(10, I64), (10, I32), (1, I16), (1, I8)]),
            false if self.dice.percent(8) => self.dice.pick(&[I32, I64]),
            false => self.dialect.pointer_type(),
        };
        let start = match self.dice.below(10) {
            0 | 1 => Some(self.parameter(Role::Start, ty).into()),
            2 => Some(Expr::int(ty, self.dice.pick(&[1, 1, 2, 3, -1, -40]))),
            _ => None,
        };
        let size = self
            .dice
            .weighted(&[(20, 1), (2, 2), (1, 3), (2, 4), (1, 8)]);
        let is_scaled = self.dice.percent(5);
        Counter {
            var: self.variable(ty),
            start,
            step: if self.dice.percent(20) { -size } else { size },
            scale: is_scaled.then(|| self.parameter(Role::Step, ty)),
            sign: self.sign(),
        }
    }

    pub fn element_type(&mut self, plan: &Plan) -> Type {
        match plan.style.mixed_types && self.dice.percent(60) {
            true => self.dice.pick(&[I8, I8, I16, I16, I32, I32, I64, F32, F64]),
            false => self.kernel.element,
        }
    }

    fn stream(&mut self, plan: &Plan, index: usize, row: Option<Var>) -> Stream {
        let ty = self.element_type(plan);
        let group = match self.dice.percent(12) {
            true => self.dice.pick(&[2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8]),
            false => 1,
        };
        let mut stride = i64::from(ty.bytes()) * group * plan.counter.step.signum();
        match self.dice.below(100) {
            0..=7 => stride = -stride,
            8 => stride += stride.signum(),
            9 => stride *= self.dice.pick(&[64, 1 << 10, 1 << 24]),
            _ => {}
        }

        // Nothing may stop the first stream from moving: it ends a loop that misses its exit.
        let is_anchor = index == 0;
        let is_static = self.may_stray && !self.is_native() && self.dice.percent(8);
        let (pointer, mut base, bias) = if is_static {
            // Among the other arrays, or where a long loop leaves the memory.
            let address = self.dice.pick(&[19_000, 32_768, 40_000, 48_000, 65_024]);
            let bias = if stride > 0 && self.dice.percent(50) {
                address
            } else {
                0
            };
            let origin = self.variable(self.dialect.pointer_type());
            (origin, Expr::int(origin.ty, address - bias), bias)
        } else {
            let pointer = self.pointer(Role::Array(index));
            (pointer, pointer.into(), 0)
        };
        if let Some(row) = row.filter(|_| self.dice.percent(80)) {
            let pitch = self.parameter(Role::Pitch, pointer.ty);
            let rows = Expr::from(row).resize(pointer.ty, Sign::Unsigned);
            base = self.share(base.op(Opcode::Iadd, rows.op(Opcode::Imul, pitch)));
        } else if !is_anchor && !is_static && self.may_stray && self.dice.percent(8) {
            base = self.reloaded(pointer);
        }
        let can_index =
            stride % plan.counter.step == 0 && !(is_anchor && plan.counter.scale.is_some());
        let walk = match self.dice.below(10) {
            0..=4 if can_index => Walk::Indexed(base),
            0..=7 => Walk::Bumped(self.define(base)),
            _ => Walk::Offset(base, self.define(Expr::int(pointer.ty, 0))),
        };
        Stream {
            pointer,
            ty,
            sign: self.sign(),
            group,
            stride,
            bias,
            walk,
        }
    }

    fn reduction(&mut self, plan: &Plan, index: usize) -> Reduction {
        use Opcode::*;
        let element = self.element_type(plan);
        let ty = match self.dice.below(10) {
            0 | 1 => I64,
            _ if element.is_float() && self.dice.percent(75) => I32,
            _ => self.promoted(plan, element),
        };
        let opcode = match ty.is_float() {
            true => self.dice.pick(&[Fadd, Fmul, Fmin, Fmax]),
            false if self.dice.percent(45) => Iadd,
            false if self.dice.percent(8) => Imul,
            false => self
                .dice
                .pick(&[Isub, Smin, Smax, Umin, Umax, Band, Bor, Bxor]),
        };
        let first = self.invariant(ty);
        let stored = match ty.is_int() && self.dice.percent(25) {
            true => self.dice.pick(&[I8, I16]),
            false => ty,
        };
        let has_cell = self.dice.percent(20) && stored.bits() <= ty.bits();
        Reduction {
            var: self.define(first),
            opcode,
            cell: has_cell.then(|| self.cell(Role::Cells, 4 + index, stored)),
            in_memory: self.dice.percent(50),
        }
    }

    fn plan_carried_values(&mut self, plan: &mut Plan) {
        if let Some(input) = plan.inputs.first().filter(|_| self.dice.percent(14)) {
            let ty = self.promoted(plan, input.ty);
            for _ in 0..self.dice.between(1, 3) {
                let first = self.invariant(ty);
                plan.recurrence.push(self.define(first));
            }
        }
        if plan.style.counter_as_data && self.dice.percent(50) {
            let ty = self.element_type(plan).as_int();
            let ty = self.promoted(plan, ty);
            let (first, step) = (self.invariant(ty), self.invariant(ty));
            plan.ramps.push((self.define(first), step));
        }
        if self.dice.percent(15) {
            let ty = self.element_type(plan);
            let first = self.invariant(self.promoted(plan, ty));
            plan.last_values.push(self.define(first));
        }
    }

    /// The element `field` of the group that `stream` reaches `ahead` iterations after this one.
    pub fn element(&self, plan: &Plan, stream: &Stream, ahead: i64, field: i64) -> Access {
        let (counter, subscript) = (&plan.counter, plan.style.subscript);
        let iterations = self.copy + ahead;
        let mut constant = field * i64::from(stream.ty.bytes());
        let mut iterations_left = iterations;
        let address = match &stream.walk {
            Walk::Bumped(pointer) => Expr::from(*pointer),
            Walk::Offset(base, offset) => base.clone().op(Opcode::Iadd, *offset),
            Walk::Indexed(base) => {
                let can_or = ahead == 0 && iterations > 0 && counter.step > 0;
                let index = if subscript == Subscript::OredIntoCounter && can_or {
                    iterations_left = 0;
                    Expr::from(counter.var).op(Opcode::Bor, counter.advance(iterations))
                } else if subscript == Subscript::AddedToCounter || counter.scale.is_some() {
                    iterations_left = 0;
                    counter.ahead(iterations)
                } else {
                    counter.var.into()
                };
                let scale = stream.stride / counter.step;
                let bytes = index.resize(base.ty(), counter.sign).times(scale.abs());
                let opcode = if scale < 0 {
                    Opcode::Isub
                } else {
                    Opcode::Iadd
                };
                match base {
                    Expr::Const(_, 0) if scale > 0 => bytes,
                    _ => base.clone().op(opcode, bytes),
                }
            }
        };
        constant += iterations_left * stream.stride;
        let is_static =
            subscript != Subscript::AddedToAddress && (constant > 0 || self.is_native());
        let offset = if is_static { constant % (1 << 31) } else { 0 };
        Access {
            pointer: stream.pointer,
            address: address.plus(constant - offset),
            offset: offset + stream.bias,
            ty: stream.ty,
        }
    }
}
