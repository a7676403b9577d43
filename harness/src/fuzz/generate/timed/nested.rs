//! The nests of the other fuzzer, at the sizes and pitches that programs use.

use super::Program;
use super::knobs::Knobs;
use crate::fuzz::dice::Dice;
use crate::fuzz::generate::nests::affine::{Affine, FEW, Point, SIDES, SIZES};
use crate::fuzz::generate::nests::author::Author;
use crate::fuzz::generate::nests::nest::{self, Item, Nest};
use crate::fuzz::generate::nests::survey;
use anyhow::Result;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64, I32, I64};

/// The most iterations and statements of one call, and the most elements, in a case that is drawn.
const MAX_WORK: i64 = 3_000_000;
const MAX_ELEMENTS: i64 = 300_000;

pub fn write(knobs: &mut Knobs) -> Result<Program> {
    let ty = knobs.pick("type", &[(8, F64), (5, F32), (6, I32), (1, I64)])?;
    let mut nest = source(knobs.fixed_dice(), ty, SIZES.map(Affine::of).collect());
    let mut sizes = draw_sizes(&nest, &mut knobs.dice);
    for (name, size) in super::SIZE_NAMES.into_iter().zip(&mut sizes[SIZES]) {
        *size = knobs.size(name, *size)?;
    }
    if knobs.flag("constant", 15)? {
        let constants = SIZES.map(|name| sizes[name].into()).collect();
        nest = source(knobs.fixed_dice(), ty, constants);
    }

    let mut count = 0;
    nest::visit(&nest.body, &mut |item| {
        count += usize::from(matches!(item, Item::Assign(..)));
    });
    let all: Vec<_> = (0..count).collect();
    let kept = knobs.list("statements", &all, [&all, &all])?;
    let mut numbers = 0..;
    retain(&mut nest.body, &mut |item| match item {
        Item::Assign(..) => numbers.next().is_some_and(|number| kept.contains(&number)),
        _ => true,
    });

    let kinds = [(10, "declared"), (4, "tight"), (3, "padded"), (3, "power")];
    let kind = knobs.pick("pitch", &kinds)?;
    if kind == "declared" {
        survey::choose_pitches(&mut nest, &mut knobs.fixed_dice());
    }
    let mut pitches = survey::least_pitches(&nest, &sizes);
    for (array, pitches) in nest.arrays.iter().zip(&mut pitches) {
        for (declared, pitch) in array.pitches.iter().zip(pitches) {
            *pitch = match (declared, kind) {
                (Some(declared), _) => declared.at(&sizes),
                (None, "padded") => *pitch + 7,
                (None, "power") => (*pitch as u64).next_power_of_two() as i64,
                (None, _) => *pitch,
            };
        }
    }
    let mut program = Program::new(nest, sizes);
    program.pitches = pitches;
    Ok(program)
}

/// A nest that never traps.
fn source(mut dice: Dice, ty: Type, sizes: Vec<Affine>) -> Nest {
    let mut author = Author::new(&mut dice);
    (author.nest.ty, author.nest.sizes) = (ty, sizes);
    let mut nest = author.write();
    // The driver lays each array out for one role.
    nest.rotated.clear();
    retain(&mut nest.body, &mut |item| !matches!(item, Item::Trap));
    nest
}

/// Drops the statements that `keep` rejects, and the loops and conditions that are then empty.
fn retain(items: &mut Vec<Item>, keep: &mut impl FnMut(&Item) -> bool) {
    items.retain_mut(|item| match item {
        Item::For(inner) => {
            retain(&mut inner.body, keep);
            !inner.body.is_empty()
        }
        Item::If(_, then, otherwise) => {
            retain(then, keep);
            retain(otherwise, keep);
            !then.is_empty() || !otherwise.is_empty()
        }
        _ => keep(item),
    });
}

fn draw_sizes(nest: &Nest, dice: &mut Dice) -> Point {
    let mut sizes = Point::default();
    let longest = dice.weighted(&[(2, 8), (3, 24), (3, 80), (4, 600)]);
    let has_short_sides = dice.percent(35);
    for name in SIDES {
        sizes[name] = match has_short_sides && dice.percent(45) {
            true => dice.pick(&[1, 1, 2, 3, 4, 6]),
            false if dice.percent(20) => 1 << dice.between(longest / 2, longest).ilog2(),
            false => dice.between(longest / 4, longest),
        };
    }
    sizes[FEW] = dice.pick(&[1, 2, 3, 3, 5, 9, 20]);
    loop {
        let mut most = vec![0; nest.arrays.len()];
        let pitches = survey::least_pitches(nest, &sizes);
        let work = survey::sample(&nest.body, &sizes, &mut |cell, point| {
            let rows = cell.subscripts[0].at(point).abs() + 1;
            let elements = rows * pitches[cell.array].iter().product::<i64>();
            most[cell.array] = elements.max(most[cell.array]);
        });
        let long: Vec<_> = SIZES.filter(|&name| sizes[name] > 6).collect();
        if long.is_empty() || work <= MAX_WORK && most.iter().sum::<i64>() <= MAX_ELEMENTS {
            return sizes;
        }
        sizes[dice.pick(&long)] /= 2;
    }
}
