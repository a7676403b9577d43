//! The parts from which nests are written, each with its small departures from the textbook.

use super::affine::{Affine, COUNTERS, FEW, Name, SIDES};
use super::nest::{Array, Cell, Item, Loop, Nest, Op, Place, Test, Value};
use crate::fuzz::dice::Dice;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};

/// More would not fit the memory at interesting sizes.
const MAX_ARRAYS: usize = 5;

/// A counter and its bounds.
pub type Range = (Name, Affine, Affine);

pub fn upto(counter: Name, below: Affine) -> Range {
    (counter, 0.into(), below)
}

pub struct Author<'a> {
    pub dice: &'a mut Dice,
    pub nest: Nest,
    /// The percentage of parts that depart from what was asked for.
    noise: u32,
    /// Whether arrays may be narrower than the values.
    narrow: bool,
}

impl<'a> Author<'a> {
    pub fn new(dice: &'a mut Dice) -> Self {
        let constants = dice.weighted(&[(14, 0), (3, 40), (3, 100)]);
        let mut sizes = Vec::new();
        for name in SIDES {
            sizes.push(match sizes.first() {
                Some(&first) if dice.percent(25) => first,
                _ if dice.percent(constants) => dice.between(2, 36).into(),
                _ => Affine::of(name),
            });
        }
        sizes.push(match dice.percent(constants.max(20)) {
            true => dice.between(2, 7).into(),
            false => Affine::of(FEW),
        });
        Self {
            nest: Nest {
                ty: dice.weighted(&[(8, F64), (4, F32), (6, I32), (2, I64)]),
                arrays: Vec::new(),
                sizes,
                rotated: Vec::new(),
                locals: 0,
                body: Vec::new(),
                unsigned: dice.percent(30),
            },
            noise: dice.weighted(&[(11, 0), (6, 5), (3, 15)]),
            narrow: dice.percent(15),
            dice,
        }
    }

    pub fn write(mut self) -> Nest {
        self.nest.body = match self.dice.percent(25) {
            true => self.random(),
            false => self.family(),
        };
        self.nest
    }

    fn strays(&mut self) -> bool {
        self.dice.percent(self.noise)
    }

    /// The three sides, and the size that is small.
    pub fn sizes(&self) -> [Affine; 4] {
        std::array::from_fn(|index| self.nest.sizes[index])
    }

    pub fn side(&mut self) -> Affine {
        self.nest.sizes[self.dice.below(SIDES.len())]
    }

    pub fn rank(&self, array: usize) -> usize {
        self.nest.arrays[array].pitches.len() + 1
    }

    /// Mostly a new array, and sometimes one that is in use.
    pub fn array(&mut self, rank: usize) -> usize {
        let count = self.nest.arrays.len();
        let alike: Vec<_> = (0..count).filter(|&a| self.rank(a) == rank).collect();
        if !alike.is_empty() && (count >= MAX_ARRAYS || self.strays()) {
            return self.dice.pick(&alike);
        }
        let element = match self.nest.ty {
            ty if !self.narrow || self.dice.percent(30) => ty,
            I32 | I64 => self.dice.pick(&[I8, I16, I32]),
            _ => F32,
        };
        let pitches = vec![None; rank - 1];
        self.nest.arrays.push(Array { element, pitches });
        count
    }

    pub fn local(&mut self) -> Place {
        self.nest.locals += 1;
        Place::Local(self.nest.locals - 1)
    }

    pub fn cell(&mut self, array: usize, subscripts: &[Affine]) -> Place {
        let mut subscripts = subscripts.to_vec();
        if self.strays() {
            let which = self.dice.below(subscripts.len());
            match self.dice.below(6) {
                0 => subscripts.reverse(),
                1 => subscripts[which] = subscripts[which] * self.dice.pick(&[0, 2]),
                _ => subscripts[which].constant += self.dice.pick(&[-1, 1, 1, 2, 5]),
            }
        }
        Place::Cell(Cell { array, subscripts })
    }

    pub fn read(&mut self, array: usize, subscripts: &[Affine]) -> Value {
        self.cell(array, subscripts).read()
    }

    pub fn coefficient(&mut self) -> Value {
        match self.dice.percent(50) {
            true => Value::Scalar(self.dice.below(2)),
            false => Value::Constant(self.dice.pick(&[1, 2, 3, -2, 5])),
        }
    }

    /// An operation that folds many values into one.
    pub fn fold(&mut self) -> Op {
        let ops = [(15, Op::Add), (3, Op::Sub), (1, Op::Min), (1, Op::Max)];
        self.dice.weighted(&ops)
    }

    pub fn over(&mut self, (counter, from, below): Range, body: Vec<Item>) -> Item {
        self.stepping((counter, from, below), 1, body)
    }

    pub fn stepping(&mut self, range: Range, step: i64, mut body: Vec<Item>) -> Item {
        let (counter, from, below) = range;
        let (mut from, mut below, mut step) = (vec![from], vec![below], step);
        if self.strays() {
            let index = Affine::of(counter);
            match self.dice.below(12) {
                0..=2 => step = -step,
                3 => step *= self.dice.between(2, 3),
                4 | 5 => below.push(self.side() + self.dice.between(0, 9)),
                6 => from.push(self.side() - self.dice.between(8, 30)),
                7 => from[0].constant += 1,
                8 => below[0].constant += self.dice.pick(&[-1, 1]),
                9 | 10 => body = vec![Item::If(self.test(&[counter]), body, Vec::new())],
                _ => {
                    let test = Test::Positive(index - self.side());
                    let place = self.dice.below(body.len() + 1);
                    body.insert(place, Item::If(test, vec![Item::Trap], Vec::new()));
                }
            }
        }
        Item::For(Loop {
            counter,
            from,
            below,
            step,
            body,
        })
    }

    /// A perfect nest, with the first range outermost.
    pub fn perfect(&mut self, ranges: &[Range], body: Vec<Item>) -> Vec<Item> {
        let ranges = ranges.iter().rev();
        ranges.fold(body, |body, &range| vec![self.over(range, body)])
    }

    /// A perfect nest, in any order in which each bound knows its counters.
    pub fn shuffled(&mut self, ranges: &[Range], body: Vec<Item>) -> Vec<Item> {
        let mut order = ranges.to_vec();
        self.dice.shuffle(&mut order);
        let is_early = |(depth, &(_, from, below)): (usize, &Range)| {
            let mut inner = order[depth..].iter().map(|range| range.0);
            inner.any(|name| from.factors[name] != 0 || below.factors[name] != 0)
        };
        match order.iter().enumerate().any(is_early) {
            true => self.perfect(ranges, body),
            false => self.perfect(&order, body),
        }
    }

    /// Folds `term` over `ranges` into `target`, directly or through a local.
    pub fn reduce(&mut self, target: &Place, ranges: &[Range], term: Value) -> Vec<Item> {
        let sum = match self.dice.percent(50) {
            true => self.local(),
            false => target.clone(),
        };
        let start = match self.dice.below(6) {
            0..=2 => Some(Value::Constant(0)),
            3 => Some(target.read().op(Op::Mul, self.coefficient())),
            _ => (sum != *target).then(|| target.read()),
        };
        let mut items = Vec::from_iter(start.map(|start| sum.assign(start)));
        let iteration = sum.update(self.fold(), term);
        items.extend(self.perfect(ranges, vec![iteration]));
        let total = match self.dice.below(10) {
            0 => Some(sum.read().op(Op::Div, self.coefficient())),
            1 => Some(sum.read().op(Op::Max, Value::Constant(0))),
            2 => {
                let scaled = sum.read().op(Op::Mul, self.coefficient());
                Some(scaled.op(Op::Add, target.read()))
            }
            _ => (sum != *target).then(|| sum.read()),
        };
        items.extend(total.map(|total| target.assign(total)));
        items
    }

    /// An affine condition on some of `counters`.
    pub fn test(&mut self, counters: &[Name]) -> Test {
        let [a, b] = [(); 2].map(|()| Affine::of(self.dice.pick(counters)));
        let difference = match self.dice.below(4) {
            0 | 1 if a != b => a - b,
            2 => a + b - self.side(),
            _ => a - self.dice.between(0, 9),
        };
        match self.dice.below(6) {
            0 => Test::Zero(difference),
            1 | 2 => Test::Positive(difference * -1 + 1),
            _ => Test::Positive(difference),
        }
    }
}

/// The counters, as subscripts.
pub fn counters() -> [Affine; COUNTERS.end] {
    std::array::from_fn(Affine::of)
}
