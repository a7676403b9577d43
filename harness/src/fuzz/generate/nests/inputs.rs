//! Arguments for a nest: most suit its fast copy, and the others break one of its assumptions.

use super::affine::{FEW, Point, SIDES, SIZES};
use super::lower::Parameter;
use super::nest::Nest;
use super::survey;
use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::{Dice, float_bits, truncate};
use crate::fuzz::generate::loops::builder::Dialect;
use crate::fuzz::generate::loops::inputs::Space;
use crate::fuzz::generate::loops::kernel::{Kernel, Var};
use crate::fuzz::image::{self, Image};
use std::ops::Range;

const MEMORY: i64 = image::SIZE as i64;
/// The most that the arrays may fill, which leaves room for gaps.
const MAX_BYTES: i64 = MEMORY - 2048;
/// The most iterations and statements of one run.
const MAX_WORK: i64 = 80_000;

/// What an input is meant to try.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aim {
    Plain,
    /// One long side.
    Long,
    /// Sides of any length, also with no iteration or just one.
    Short,
    Overlap,
    /// Rows that overlap or run backwards.
    Pitch,
    /// An array that crosses an end of the memory, or is shorter than its indexes.
    Overrun,
    /// Addresses that are right only because they wrap, or far outside.
    Wrap,
}

/// The values of one input.
pub struct Call {
    sizes: Point,
    pitches: Vec<Vec<i64>>,
    pub bases: Vec<i64>,
    lengths: Vec<i64>,
    scalars: [u64; 2],
    image: Image,
    fuel: Option<u64>,
}

impl Call {
    pub fn input(&self, kernel: &Kernel, parameters: &[Parameter], dialect: Dialect) -> Input {
        let argument = |(parameter, var): (&Parameter, Var)| {
            let value = match *parameter {
                Parameter::Base(array) if dialect == Dialect::Native => {
                    return Argument::Address(self.bases[array]);
                }
                Parameter::Base(array) => self.bases[array],
                Parameter::Pitch(array, dimension) => self.pitches[array][dimension],
                Parameter::Length(array) => self.lengths[array],
                Parameter::Size(name) => self.sizes[name],
                Parameter::Scalar(number) => self.scalars[number] as i64,
            };
            Argument::Bits(truncate(var.ty, value as u64))
        };
        let variables = kernel.parameters.iter().map(|&(var, _)| var);
        Input {
            function: 0,
            arguments: parameters.iter().zip(variables).map(argument).collect(),
            image: self.image,
            fuel: self.fuel,
            interrupts: None,
        }
    }
}

pub struct Chooser<'a> {
    pub dice: &'a mut Dice,
    pub nest: &'a Nest,
    pub dialect: Dialect,
    pub space: Space,
}

impl Chooser<'_> {
    /// `None` if the nest is too large at any size.
    pub fn calls(&mut self) -> Option<Vec<Call>> {
        use Aim::*;
        // Static arrays lie where the first call has them.
        let first = self
            .dice
            .weighted(&[(8, Plain), (1, Overlap), (1, Overrun)]);
        let last = self.dice.pick(&[Overlap, Wrap]);
        let aims = [
            first, Plain, Long, Short, Short, Overlap, Pitch, Overrun, last,
        ];
        aims.into_iter().map(|aim| self.call(aim)).collect()
    }

    fn call(&mut self, aim: Aim) -> Option<Call> {
        let mut sizes = self.sizes(aim);
        let (mut pitches, reaches) = loop {
            let pitches = self.pitches(&sizes, aim);
            let (work, reaches) = self.reaches(&sizes, &pitches);
            let bytes: i64 = reaches.iter().map(|reach| reach.end - reach.start).sum();
            if work <= MAX_WORK && bytes <= MAX_BYTES {
                break (pitches, reaches);
            }
            let long: Vec<_> = SIZES.filter(|&name| sizes[name] > 2).collect();
            if long.is_empty() {
                return None;
            }
            let name = self.dice.pick(&long);
            sizes[name] = sizes[name] * 2 / 3;
        };
        let mut bases = self.place(&reaches, aim);
        if aim == Aim::Wrap && self.dialect != Dialect::Native {
            self.stray(&mut pitches, &mut bases);
        }
        let arrays = self.nest.arrays.iter().zip(&reaches);
        let mut lengths = Vec::from_iter(arrays.map(|(a, r)| r.end / i64::from(a.element.bytes())));
        if aim == Aim::Overrun {
            let array = self.dice.below(lengths.len());
            lengths[array] -= self.dice.pick(&[0, 1, 1, lengths[array] / 2]);
        }
        let element = self.nest.arrays[0].element;
        Some(Call {
            sizes,
            pitches,
            bases,
            lengths,
            scalars: [(); 2].map(|()| match self.nest.ty {
                ty if ty.is_int() => self.dice.scalar(ty),
                ty => float_bits(ty, self.dice.between(1, 40) as f64 / 29.0),
            }),
            image: match element.is_float() && self.dice.percent(85) {
                true => Image::small(element),
                false => Image::choose(self.dice, element),
            },
            fuel: self.dice.percent(25).then(|| self.dice.bits() % 30_000),
        })
    }

    fn sizes(&mut self, aim: Aim) -> Point {
        let mut sizes = Point::default();
        let least = if self.nest.unsigned { 0 } else { -1 };
        for name in SIDES {
            sizes[name] = match aim {
                Aim::Short if self.dice.percent(40) => self.dice.between(least, 4),
                Aim::Short => self.dice.between(1, 20),
                Aim::Plain => self.dice.between(9, 40),
                _ => self.dice.between(5, 24),
            };
        }
        sizes[FEW] = match aim {
            Aim::Short => self.dice.between(least, 4),
            _ => self.dice.between(2, 9),
        };
        if aim == Aim::Long {
            sizes[SIZES.start + self.dice.below(SIZES.len())] = self.dice.between(40, 80);
        }
        sizes
    }

    fn pitches(&mut self, sizes: &Point, aim: Aim) -> Vec<Vec<i64>> {
        let mut pitches = survey::least_pitches(self.nest, sizes);
        for (array, pitches) in self.nest.arrays.iter().zip(&mut pitches) {
            for (declared, pitch) in array.pitches.iter().zip(pitches) {
                let row = *pitch;
                *pitch = match declared {
                    Some(declared) => declared.at(sizes),
                    None if aim == Aim::Pitch && self.dice.percent(60) => {
                        self.dice
                            .pick(&[0, 1, -1, row - 1, row - 1, row / 2, -row, 1 - row])
                    }
                    None => row + self.dice.pick(&[0, 0, 1, 2, 7]),
                };
            }
        }
        pitches
    }

    /// The work, and for each array the bytes that are accessed, as offsets from its base.
    fn reaches(&self, sizes: &Point, pitches: &[Vec<i64>]) -> (i64, Vec<Range<i64>>) {
        let mut reaches = vec![None; pitches.len()];
        let work = survey::sample(&self.nest.body, sizes, &mut |cell, point| {
            let inner = cell.subscripts[1..].iter().zip(&pitches[cell.array]);
            let first = cell.subscripts[0].at(point);
            let index = inner.fold(first, |index, (next, pitch)| index * pitch + next.at(point));
            let size = i64::from(self.nest.arrays[cell.array].element.bytes());
            let (start, end) = (index * size, (index + 1) * size);
            for array in self.nest.buffers(cell.array) {
                let reach: &mut Range<i64> = reaches[array].get_or_insert(start..end);
                *reach = reach.start.min(start)..reach.end.max(end);
            }
        });
        let reaches = reaches.into_iter().map(Option::unwrap_or_default);
        (work, reaches.collect())
    }

    /// The arrays' bases.
    fn place(&mut self, reaches: &[Range<i64>], aim: Aim) -> Vec<i64> {
        let length = |array: usize| reaches[array].end - reaches[array].start;
        let size = |array: usize| i64::from(self.nest.arrays[array].element.bytes());
        let mut order: Vec<_> = (0..reaches.len()).collect();
        self.dice.shuffle(&mut order);
        let (mut starts, mut end) = (vec![0; order.len()], 0);
        for &array in &order {
            // An element that straddles two of the image's would be no everyday number.
            starts[array] = (end + self.dice.pick(&[0, 0, 8, 24, 200]) + 7) / 8 * 8;
            end = starts[array] + length(array);
        }
        if let (Aim::Overlap, &[a, b, ..]) = (aim, &order[..]) {
            let same_base = reaches[b].start - reaches[a].start;
            starts[b] = starts[a]
                + match self.dice.below(8) {
                    0 | 1 => same_base,
                    2 | 3 => same_base + size(a) * self.dice.between(-4, 4),
                    4 => same_base + size(a) * self.dice.between(-50, 50),
                    5 => length(a) - self.dice.pick(&[1, size(a)]),
                    6 => self.dice.pick(&[1, size(b)]) - length(b),
                    _ => self.dice.between(-length(b), length(a)),
                };
        }

        let low = order.iter().map(|&a| starts[a]).fold(i64::MAX, i64::min);
        let high = order
            .iter()
            .map(|&a| starts[a] + length(a))
            .fold(0, i64::max);
        let top = if self.space == Space::Ring { 0 } else { MEMORY };
        let excess = match aim {
            Aim::Overrun => self.dice.pick(&[1, 8, 8, 40, (high - low) / 32 * 8]),
            _ => 0,
        };
        let shift = match self.dice.below(if excess > 0 { 3 } else { 8 }) {
            0 | 1 => top - high + excess,
            2 => -low - excess,
            _ => (self.dice.between(0, (MEMORY - high + low).max(0)) - low).div_euclid(8) * 8,
        };
        let bases = starts.iter().zip(reaches);
        bases
            .map(|(start, reach)| start + shift - reach.start)
            .collect()
    }

    /// Adds a large power of two to a pitch or a base. Times an element's size, it may be zero.
    fn stray(&mut self, pitches: &mut [Vec<i64>], bases: &mut [i64]) {
        let array = self.dice.below(bases.len());
        let far = 1 << self.dice.pick(&[14, 28, 29, 30, 31, 31, 32, 61, 63]);
        let is_free = self.nest.arrays[array].pitches.first() == Some(&None);
        // Only the ends of a ring are watched, and reset between runs.
        let value = match is_free {
            _ if self.space == Space::Ring => return,
            true => &mut pitches[array][0],
            false => &mut bases[array],
        };
        *value = value.wrapping_add(far);
    }
}
