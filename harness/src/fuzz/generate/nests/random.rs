//! Nests of no family.

use super::affine::{Affine, Name};
use super::author::Author;
use super::nest::{Item, Loop, Op, Place, Test, Value};

/// What a random nest is made from.
struct Stock {
    arrays: Vec<usize>,
    /// The locals that have been set.
    locals: Vec<Place>,
    /// The counters of the enclosing loops.
    counters: Vec<Name>,
    /// How many more items may be added beside the path to the deepest loop.
    spare: i64,
}

impl Author<'_> {
    pub fn random(&mut self) -> Vec<Item> {
        let array = |_| {
            let rank = self.dice.weighted(&[(3, 1), (6, 2), (1, 3)]);
            self.array(rank)
        };
        let mut stock = Stock {
            arrays: [(); 4].map(array).to_vec(),
            locals: Vec::new(),
            counters: Vec::new(),
            spare: self.dice.between(0, 5),
        };
        stock.arrays.truncate(self.dice.pick(&[1, 2, 3, 3, 4, 4]));
        let depth = self.dice.weighted(&[(5, 2), (5, 3), (1, 4)]);
        self.random_body(&mut stock, depth)
    }

    /// Items of which one has `depth` loops.
    fn random_body(&mut self, stock: &mut Stock, depth: usize) -> Vec<Item> {
        let mut depths = vec![depth];
        while stock.spare > 0 && self.dice.percent(40) {
            stock.spare -= 1;
            let least = usize::from(stock.counters.is_empty());
            depths.push(self.dice.below(depth + 1).max(least));
        }
        self.dice.shuffle(&mut depths);
        let items = depths.into_iter();
        items.map(|depth| self.random_item(stock, depth)).collect()
    }

    fn random_item(&mut self, stock: &mut Stock, depth: usize) -> Item {
        let item = match depth {
            0 => self.random_statement(stock),
            _ => self.random_loop(stock, depth),
        };
        if stock.counters.is_empty() || self.dice.percent(90) {
            return item;
        }
        let test = match self.dice.percent(80) {
            true => self.test(&stock.counters),
            false => Test::Less(self.random_value(stock, 0), self.random_value(stock, 0)),
        };
        let otherwise = match self.dice.below(12) {
            0 => vec![Item::Trap],
            1..=4 => vec![self.random_statement(stock)],
            _ => Vec::new(),
        };
        Item::If(test, vec![item], otherwise)
    }

    fn random_loop(&mut self, stock: &mut Stock, depth: usize) -> Item {
        let side = match self.dice.percent(15) {
            true => self.sizes()[3],
            false => self.side(),
        };
        let mut from = vec![self.dice.pick(&[0, 0, 0, 1, 2]).into()];
        let mut below = vec![side - self.dice.pick(&[0, 0, 0, 1, 2])];
        if !stock.counters.is_empty() {
            let outer = Affine::of(self.dice.pick(&stock.counters));
            match self.dice.below(16) {
                0 | 1 => from[0] = outer + self.dice.between(0, 1),
                2 | 3 => below[0] = outer + self.dice.between(0, 1),
                4 => below[0] = side - outer,
                5 => below.push(outer + self.dice.between(0, 6)),
                6 => {
                    from.push(outer - self.dice.between(0, 6));
                    below.push(outer + self.dice.between(1, 6));
                }
                _ => {}
            }
        }
        let counter = stock.counters.len();
        stock.counters.push(counter);
        let body = self.random_body(stock, depth - 1);
        stock.counters.pop();
        Item::For(Loop {
            counter,
            from,
            below,
            step: self.dice.weighted(&[(32, 1), (5, -1), (2, 2), (1, -3)]),
            body,
        })
    }

    fn random_statement(&mut self, stock: &mut Stock) -> Item {
        let depth = self.dice.below(3);
        let value = self.random_value(stock, depth);
        let target = match self.dice.below(10) {
            0 => self.local(),
            1 if !stock.locals.is_empty() => self.dice.pick(&stock.locals),
            _ => self.random_cell(stock),
        };
        if let Place::Local(_) = target {
            stock.locals.push(target.clone());
        }
        match self.dice.percent(60) {
            true => target.update(self.fold(), value),
            false => target.assign(value),
        }
    }

    fn random_value(&mut self, stock: &Stock, depth: usize) -> Value {
        if depth > 0 {
            let op = self.dice.weighted(&[
                (8, Op::Add),
                (4, Op::Sub),
                (5, Op::Mul),
                (1, Op::Div),
                (1, Op::Min),
            ]);
            let right = self.dice.below(depth);
            let left = self.random_value(stock, depth - 1);
            return left.op(op, self.random_value(stock, right));
        }
        match self.dice.below(14) {
            0 => self.coefficient(),
            1 => Value::Index(Affine::of(self.dice.pick(&stock.counters))),
            2..=4 if !stock.locals.is_empty() => self.dice.pick(&stock.locals).read(),
            _ => self.random_cell(stock).read(),
        }
    }

    fn random_cell(&mut self, stock: &Stock) -> Place {
        let array = self.dice.pick(&stock.arrays);
        let mut counters = stock.counters.clone();
        if self.dice.percent(50) {
            self.dice.shuffle(&mut counters);
        }
        let mut subscripts = vec![Affine::default(); self.rank(array)];
        for subscript in subscripts.iter_mut().rev() {
            let index = counters.pop().map_or(0.into(), Affine::of);
            *subscript = match self.dice.below(24) {
                0 => self.dice.between(0, 2).into(),
                1 => index + Affine::of(self.dice.pick(&stock.counters)),
                2 => index * 2 + self.dice.between(0, 1),
                3 => self.side() - 1 - index,
                4 => index - 1,
                5..=8 => index + self.dice.between(1, 2),
                _ => index,
            };
        }
        self.cell(array, &subscripts)
    }
}
