//! Estimates a nest's work and the subscripts that it reaches, from the ends of its loops.

use super::affine::{Affine, FEW, Point, SIDES};
use super::nest::{self, Cell, Item, Loop, Nest};
use crate::fuzz::dice::Dice;

/// Shows `visitor` the cells of the first two and the last two iterations of each loop, as if both arms
/// of each condition ran. Returns about how many iterations and statements the whole run has.
pub fn sample(items: &[Item], point: &Point, visitor: &mut impl FnMut(&Cell, &Point)) -> i64 {
    walk(items, point, false, visitor)
}

/// As [`sample`], with every iteration of the loops that hold others. That finds the least and the
/// greatest subscripts also where inner loops are empty at the ends.
pub fn scan(items: &[Item], point: &Point, visitor: &mut impl FnMut(&Cell, &Point)) {
    walk(items, point, true, visitor);
}

fn walk(
    items: &[Item],
    point: &Point,
    is_thorough: bool,
    visitor: &mut impl FnMut(&Cell, &Point),
) -> i64 {
    let mut work = 1;
    for item in items {
        for cell in item.cells() {
            visitor(cell, point);
        }
        work += match item {
            Item::For(inner) => walk_loop(inner, *point, is_thorough, visitor),
            Item::If(_, then, otherwise) => {
                walk(then, point, is_thorough, visitor)
                    + walk(otherwise, point, is_thorough, visitor)
            }
            Item::Assign(..) | Item::Trap => 1,
        };
    }
    work
}

fn walk_loop(
    inner: &Loop,
    mut point: Point,
    is_thorough: bool,
    visitor: &mut impl FnMut(&Cell, &Point),
) -> i64 {
    let from = inner.from.iter().map(|bound| bound.at(&point)).max();
    let below = inner.below.iter().map(|bound| bound.at(&point)).min();
    let (from, below) = from.zip(below).expect("a loop has both bounds");
    let stride = inner.step.abs();
    let count = (below - from + stride - 1).max(0) / stride;
    let first = if inner.step > 0 { from } else { below - 1 };
    let mut holds_loops = false;
    nest::visit(&inner.body, &mut |item| {
        holds_loops |= matches!(item, Item::For(_))
    });
    let leading = if is_thorough && holds_loops {
        count
    } else {
        count.min(2)
    };
    let mut most = 0;
    for iteration in (0..leading).chain((count - 2).max(leading)..count) {
        point[inner.counter] = first + iteration * inner.step;
        most = most.max(walk(&inner.body, &point, is_thorough, visitor));
    }
    count * most
}

/// For each array and each dimension but the first, the least length that keeps its rows apart.
pub fn least_pitches(nest: &Nest, sizes: &Point) -> Vec<Vec<i64>> {
    let arrays = nest.arrays.iter();
    let mut ranges: Vec<_> = arrays.map(|a| vec![(0, 0); a.pitches.len()]).collect();
    sample(&nest.body, sizes, &mut |cell, point| {
        for array in nest.buffers(cell.array) {
            for ((low, high), subscript) in ranges[array].iter_mut().zip(&cell.subscripts[1..]) {
                let index = subscript.at(point);
                (*low, *high) = (index.min(*low), index.max(*high));
            }
        }
    });
    let lengths = |ranges: Vec<(i64, i64)>| ranges.iter().map(|r| r.1 - r.0 + 1).collect();
    ranges.into_iter().map(lengths).collect()
}

/// Gives most dimensions a length that follows from the sizes, as a declaration would.
pub fn choose_pitches(nest: &mut Nest, dice: &mut Dice) {
    if !nest.has_constant_sizes() && dice.percent(25) {
        return;
    }
    let trials = [[40, 13, 21, 3], [13, 21, 40, 5], [21, 40, 13, 8]].map(|sizes| {
        let mut point = Point::default();
        point[SIDES.start..=FEW].copy_from_slice(&sizes);
        (point, least_pitches(nest, &point))
    });
    let few = nest.sizes[SIDES.len()];
    let mut shapes = vec![Affine::default()];
    shapes.extend(nest.sizes.iter().flat_map(|&size| [size, size + few]));
    for (index, array) in nest.arrays.iter_mut().enumerate() {
        for (dimension, pitch) in array.pitches.iter_mut().enumerate() {
            let fit = |&shape: &Affine| {
                let [a, b, c] = trials
                    .each_ref()
                    .map(|(point, least)| least[index][dimension] - shape.at(point));
                // Loops that stay clear of the edge do not shorten the rows.
                let margin = if (-2..0).contains(&a) { 0 } else { a };
                (a == b && b == c).then_some(shape + margin)
            };
            let padding = dice.pick(&[0, 0, 0, 0, 1, 3]);
            *pitch = shapes.iter().find_map(fit).map(|pitch| pitch + padding);
        }
    }
    for pair in nest.rotated.windows(2) {
        nest.arrays[pair[1]].pitches = nest.arrays[pair[0]].pitches.clone();
    }
}
