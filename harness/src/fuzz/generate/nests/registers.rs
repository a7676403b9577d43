//! Keeps cells in locals across the iterations of innermost loops, as LLVM does.

use super::affine::Affine;
use super::nest::{Cell, Item, Loop, Nest, Place, Test};
use crate::fuzz::dice::Dice;
use std::mem;

pub fn promote(nest: &mut Nest, dice: &mut Dice) {
    let mut promoter = Promoter {
        accumulators: dice.pick(&[0, 100, 100, 100]),
        invariants: dice.pick(&[0, 0, 70]),
        neighbours: dice.pick(&[0, 0, 100]),
        dice,
        locals: nest.locals,
    };
    nest.body = promoter.items(mem::take(&mut nest.body));
    nest.locals = promoter.locals;
}

/// The percentages say how many loops get each kind of local.
struct Promoter<'a> {
    dice: &'a mut Dice,
    accumulators: u32,
    invariants: u32,
    neighbours: u32,
    locals: usize,
}

/// A loop of assignments, with what runs before and after it if it has any iteration.
struct Promoted {
    before: Vec<Item>,
    inner: Loop,
    after: Vec<Item>,
}

impl Promoted {
    fn find_cell(&self, mut suits: impl FnMut(&Cell) -> bool) -> Option<Cell> {
        let mut cells = self.inner.body.iter().flat_map(Item::cells);
        cells.find(|cell| suits(cell)).cloned()
    }

    fn writes(&self, cell: &Cell) -> bool {
        let mut items = self.inner.body.iter();
        items.any(|item| matches!(item, Item::Assign(Place::Cell(target), _) if target == cell))
    }

    /// Sends the reads and writes of `cell` to `local`. With `through`, writes reach the cell too.
    fn redirect(&mut self, cell: &Place, local: &Place, through: bool) {
        for mut item in mem::take(&mut self.inner.body) {
            let mut is_write = false;
            if let Item::Assign(target, value) = &mut item {
                is_write = target == cell;
                let mut replace = |place: &mut Place| {
                    if place == cell {
                        *place = local.clone();
                    }
                };
                value.visit_reads(&mut replace);
                replace(target);
            }
            self.inner.body.push(item);
            if is_write && through {
                self.inner.body.push(cell.assign(local.read()));
            }
        }
    }
}

impl Promoter<'_> {
    fn local(&mut self) -> Place {
        self.locals += 1;
        Place::Local(self.locals - 1)
    }

    fn items(&mut self, items: Vec<Item>) -> Vec<Item> {
        let mut done = Vec::new();
        for item in items {
            let is_flat = |inner: &Loop| inner.body.iter().all(|i| matches!(i, Item::Assign(..)));
            let item = match item {
                Item::For(inner) if is_flat(&inner) => self.innermost(inner, &mut done),
                Item::For(mut outer) => {
                    outer.body = self.items(outer.body);
                    Item::For(outer)
                }
                Item::If(test, then, otherwise) => {
                    Item::If(test, self.items(then), self.items(otherwise))
                }
                Item::Assign(..) | Item::Trap => item,
            };
            done.push(item);
        }
        done
    }

    fn innermost(&mut self, inner: Loop, earlier: &mut Vec<Item>) -> Item {
        let Some(span) = inner.span() else {
            return Item::For(inner);
        };
        let mut promoted = Promoted {
            before: Vec::new(),
            inner,
            after: Vec::new(),
        };
        if self.dice.percent(self.accumulators) {
            self.keep_accumulator(&mut promoted, earlier);
        }
        if self.dice.percent(self.invariants) {
            self.hoist_invariant(&mut promoted);
        }
        if self.dice.percent(self.neighbours) && promoted.inner.step == 1 {
            self.carry_neighbour(&mut promoted);
        }
        let inner = Item::For(promoted.inner);
        if promoted.before.is_empty() && promoted.after.is_empty() {
            return inner;
        }
        let guarded = [promoted.before, vec![inner], promoted.after].concat();
        Item::If(Test::Positive(span), guarded, Vec::new())
    }

    fn keep_accumulator(&mut self, promoted: &mut Promoted, earlier: &mut Vec<Item>) {
        let counter = promoted.inner.counter;
        let Some(cell) = promoted.find_cell(|c| !c.moves_with(counter) && promoted.writes(c))
        else {
            return;
        };
        let (cell, local) = (Place::Cell(cell), self.local());
        match earlier.last_mut() {
            Some(Item::Assign(target, _)) if *target == cell => {
                *target = local.clone();
                earlier.push(cell.assign(local.read()));
            }
            _ => promoted.before.push(local.assign(cell.read())),
        }
        let every_iteration = self.dice.percent(70);
        promoted.redirect(&cell, &local, every_iteration);
        if !every_iteration {
            promoted.after.push(cell.assign(local.read()));
        }
    }

    fn hoist_invariant(&mut self, promoted: &mut Promoted) {
        let counter = promoted.inner.counter;
        if let Some(cell) = promoted.find_cell(|c| !c.moves_with(counter) && !promoted.writes(c)) {
            let (cell, local) = (Place::Cell(cell), self.local());
            promoted.before.push(local.assign(cell.read()));
            promoted.redirect(&cell, &local, false);
        }
    }

    /// Takes a cell from the iteration before, which read or wrote it.
    fn carry_neighbour(&mut self, promoted: &mut Promoted) {
        let (counter, first) = (promoted.inner.counter, promoted.inner.from[0]);
        let next = |cell: &Cell| cell.map(|s| s.substitute(counter, Affine::of(counter) + 1));
        let Some(behind) = promoted.find_cell(|cell| {
            let ahead = next(cell);
            ahead != *cell
                && !promoted.writes(cell)
                && promoted.find_cell(|other| *other == ahead).is_some()
        }) else {
            return;
        };
        let (old, new, ahead) = (self.local(), self.local(), Place::Cell(next(&behind)));
        let start = Place::Cell(behind.map(|s| s.substitute(counter, first)));
        promoted.before.push(old.assign(start.read()));
        promoted.redirect(&Place::Cell(behind), &old, false);
        promoted.redirect(&ahead, &new, true);
        promoted.inner.body.insert(0, new.assign(ahead.read()));
        promoted.inner.body.push(old.assign(new.read()));
    }
}
