//! Single loops: some inputs, a chain of work, perhaps an arm, and a store or a reduction.

use super::knobs::Knobs;
use super::{Program, functions};
use crate::fuzz::generate::nests::affine::{Affine, FEW, I, Point, SIDES, SIZES};
use crate::fuzz::generate::nests::nest::{Array, Cell, Item, Loop, Nest, Op, Place, Test, Value};
use anyhow::Result;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};

/// The size that counts the iterations.
pub const COUNT: usize = SIDES.start;

struct Writer<'a> {
    knobs: &'a mut Knobs,
    program: Program,
    /// The elements from one iteration to the next.
    stride: i64,
}

pub fn write(knobs: &mut Knobs) -> Result<Program> {
    let ty = knobs.pick("type", &[(9, I32), (2, I64), (5, F32), (4, F64)])?;
    let usual = [(28, 1), (3, -1), (3, 2), (2, 3), (3, 4), (1, 8), (1, 16)];
    let stride = knobs.number("stride", -64..=64, &usual)?;
    let longest = knobs
        .dice
        .weighted(&[(2, 4), (4, 24), (4, 200), (9, 4000), (1, 100_000)]);
    let drawn = knobs.dice.between(1 + longest / 8, longest);
    let mut sizes = Point::default();
    sizes[COUNT] = knobs.size("m", drawn)?;
    let mut nest = Nest {
        ty,
        arrays: Vec::new(),
        sizes: SIZES.map(Affine::of).collect(),
        rotated: Vec::new(),
        locals: 0,
        body: Vec::new(),
        unsigned: knobs.flag("unsigned", 30)?,
    };
    let count = knobs.pick("count", &[(14, "fixed"), (4, "varies"), (2, "constant")])?;
    if count == "constant" {
        nest.sizes[0] = sizes[COUNT].into();
    }
    let mut program = Program::new(nest, sizes);
    program.count_varies = count == "varies";
    let writer = Writer {
        knobs,
        program,
        stride,
    };
    writer.finish()
}

impl Writer<'_> {
    fn finish(mut self) -> Result<Program> {
        let (from, to) = (self.element("from")?, self.element("to")?);
        let sinks = [
            (10, "store"),
            (5, "update"),
            (2, "sum"),
            (1, "max"),
            (1, "scan"),
            (1, "store-and-sum"),
        ];
        let sink = self.knobs.pick("sink", &sinks)?;
        let out = self.array(to);
        let mut operands = self.inputs(from)?;
        if sink == "update" {
            operands.push(self.cell(out, 0).read());
        }
        if !matches!(sink, "sum" | "max") {
            operands.extend(self.lagging(out)?);
        }
        let ops = [(6, "add"), (2, "multiply"), (1, "min")];
        let op = match self.knobs.pick("join", &ops)? {
            "add" => Op::Add,
            "multiply" => Op::Mul,
            _ => Op::Min,
        };
        let joined = operands.into_iter().reduce(|a, b| a.op(op, b));
        let value = self.work(joined.unwrap_or(Value::Scalar(0)))?;

        let (local, target) = (self.program.local(), self.cell(out, 0));
        let store = match sink {
            "store" | "update" => vec![target.assign(local.read())],
            "sum" => vec![self.program.kept().update(Op::Add, local.read())],
            "max" => vec![self.program.kept().update(Op::Max, local.read())],
            _ => {
                let total = self.program.kept();
                let stored = if sink == "scan" { &total } else { &local };
                let add = total.update(Op::Add, local.read());
                vec![add, target.assign(stored.read())]
            }
        };
        let body = self.branch((&local, value), store)?;
        let fields = [(2, 1), (2, self.stride.abs().clamp(1, 4))];
        let fields = self.knobs.number("fields", 1..=8, &fields)?;
        let body = (0..fields).flat_map(|field| shifted(&body, field));
        let inner = Loop {
            counter: I,
            from: vec![0.into()],
            below: vec![self.program.nest.sizes[0]],
            step: if self.stride < 0 { -1 } else { 1 },
            body: body.collect(),
        };
        self.program.nest.body = vec![Item::For(inner)];
        Ok(self.program)
    }

    /// The type of some arrays, which may be narrower than that of the values.
    fn element(&mut self, name: &'static str) -> Result<Type> {
        let types: &[_] = match self.program.nest.ty {
            I32 => &[(4, I32), (3, I16), (4, I8)],
            I64 => &[(8, I64), (3, I32), (1, I8)],
            F32 => &[(12, F32), (1, I32), (1, I16), (1, I8)],
            _ => &[(12, F64), (2, F32), (1, I32)],
        };
        self.knobs.pick(name, types)
    }

    fn array(&mut self, element: Type) -> usize {
        let (arrays, pitches) = (&mut self.program.nest.arrays, Vec::new());
        arrays.push(Array { element, pitches });
        arrays.len() - 1
    }

    /// The cell that is `ahead` iterations after this one's.
    fn cell(&self, array: usize, ahead: impl Into<Affine>) -> Place {
        let index = Affine::of(I) * self.stride.abs() + ahead.into() * self.stride;
        let subscripts = vec![index];
        Place::Cell(Cell { array, subscripts })
    }

    fn inputs(&mut self, element: Type) -> Result<Vec<Value>> {
        let usual = [(10, 1), (1, 0), (6, 2), (2, 3), (1, 6)];
        let arrays = self.knobs.number("inputs", 0..=16, &usual)?;
        let usual = [(16, 1), (1, 2), (2, 3), (1, 5)];
        let taps = self.knobs.number("taps", 1..=16, &usual)?;
        let mut inputs = Vec::new();
        for index in 0..arrays {
            let array = self.array(element);
            let taps = 0..if index == 0 { taps } else { 1 };
            inputs.extend(taps.map(|tap| self.cell(array, tap).read()));
        }
        Ok(inputs)
    }

    /// Reads of what earlier iterations have stored in `array`.
    fn lagging(&mut self, array: usize) -> Result<Vec<Value>> {
        let kinds = [(14, "none"), (3, "constant"), (3, "run-time")];
        let kind = self.knobs.pick("lags", &kinds)?;
        if kind == "none" {
            return Ok(Vec::new());
        }
        let longest = self.knobs.dice.pick(&[8, 24, 80, 300]);
        let drawn = self.knobs.dice.between(1, longest);
        let lag = self.knobs.size("lag", drawn)?;
        self.program.sizes[FEW] = lag;
        let first = match kind {
            "constant" => lag.into(),
            _ => Affine::of(FEW),
        };
        let usual = [(6, 0), (1, 1), (1, 2)];
        let more = self.knobs.number("more-lags", 0..=4, &usual)?;
        let read = |index| self.cell(array, (first + 5 * index) * -1).read();
        Ok((0..=more).map(read).collect())
    }

    fn work(&mut self, value: Value) -> Result<Value> {
        let functions = Vec::from_iter(match self.program.nest.ty.is_int() {
            true => functions::OF_INTEGERS,
            false => functions::OF_FLOATS,
        });
        let dice = &mut self.knobs.dice;
        let length = dice.weighted(&[(3, 0), (5, 1), (4, 2), (2, 4), (1, 8)]);
        let drawn = Vec::from_iter((0..length).map(|_| dice.pick(&functions)));
        let work = self.knobs.list("work", &functions, [&[], &drawn])?;
        let apply = |value, function| Value::Apply(function, Box::new(value));
        Ok(work.into_iter().fold(value, apply))
    }

    /// Sets `local` to `value`, perhaps changes it in an arm, and then runs `store`. The condition may
    /// cover the store too, or all three.
    fn branch(&mut self, (local, value): (&Place, Value), store: Vec<Item>) -> Result<Vec<Item>> {
        let kinds = [(14, "none"), (3, "value"), (2, "store"), (3, "all")];
        let kind = self.knobs.pick("branch", &kinds)?;
        let start = vec![local.assign(value)];
        if kind == "none" {
            return Ok([start, store].concat());
        }
        let usual = [500, 0, 1, 10, 50, 200, 950, 1000].map(|odds| (1, odds));
        let odds = self.knobs.number("odds", 0..=1000, &usual)?;
        let usual = [(2, 0), (3, 1), (2, 3), (2, 7), (1, 14)];
        let degree = self.knobs.number("arm", 0..=64, &usual)?;
        let element = self
            .knobs
            .pick("flags", &[(3, self.program.nest.ty), (1, I8)])?;
        let flags = self.array(element);
        self.program.flags = Some((flags, odds));

        let term = |sum: Value, power: i64| {
            let product = sum.op(Op::Mul, local.read());
            product.op(Op::Add, Value::Constant(power % 5 + 1))
        };
        let mut polynomial = (0..degree).fold(Value::Scalar(1), term);
        if self.knobs.flag("arm-divides", 20)? {
            polynomial = local.read().op(Op::Div, polynomial);
        }
        let arm = vec![local.assign(polynomial)];
        let test = Test::Less(Value::Constant(0), self.cell(flags, 0).read());
        let when = |then| vec![Item::If(test, then, Vec::new())];
        Ok(match kind {
            "value" => [start, when(arm), store].concat(),
            "store" => [start, when([arm, store].concat())].concat(),
            _ => when([start, arm, store].concat()),
        })
    }
}

/// `items` for the next `field` of each record.
fn shifted(items: &[Item], field: i64) -> Vec<Item> {
    let mut shift = |place: &mut Place| {
        if let Place::Cell(cell) = place {
            cell.subscripts[0].constant += field;
        }
    };
    let mut items = items.to_vec();
    for item in &mut items {
        match item {
            Item::Assign(place, value) => {
                shift(place);
                value.visit_reads(&mut shift);
            }
            Item::If(Test::Less(_, flag), arm, _) => {
                flag.visit_reads(&mut shift);
                *arm = shifted(arm, field);
            }
            _ => {}
        }
    }
    items
}
