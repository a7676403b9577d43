//! Arguments for a kernel: counts that reach the fast copy, and arrays placed to trip it up.

use super::builder::Dialect;
use super::footprint::{self, Footprint};
use super::kernel::{Kernel, Role, Var};
use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::{Dice, truncate};
use crate::fuzz::image::{self, Image};
use std::ops::Range;

const SCALAR_SETS: usize = 9;
const PLACEMENTS: usize = 5;
const MEMORY: i64 = image::SIZE as i64;

/// The memory in which the arrays lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    /// One page, or the native arena.
    Small,
    /// All 4 GiB, so that an index can wrap from one valid address to another.
    Ring,
}

/// An array that some parameter points into.
struct Array {
    parameter: usize,
    /// The bytes that are accessed, as offsets from the pointer.
    reach: Range<i64>,
    /// The address of the first of them.
    start: i64,
}

impl Array {
    fn len(&self) -> i64 {
        self.reach
            .end
            .saturating_sub(self.reach.start)
            .min(2 * MEMORY)
    }
}

pub struct Chooser<'a> {
    pub dice: &'a mut Dice,
    pub kernel: &'a Kernel,
    pub dialect: Dialect,
    pub space: Space,
}

impl Chooser<'_> {
    pub fn inputs(&mut self) -> Vec<Input> {
        let mut inputs = Vec::new();
        let mut endless = 0;
        for set in 0..SCALAR_SETS {
            let scalars = self.scalars(set);
            let footprint = footprint::measure(self.kernel, &scalars);
            let fits = self
                .arrays(&footprint)
                .iter()
                .all(|a| a.len() <= MEMORY / 2);
            let placements = if footprint.ends && fits {
                PLACEMENTS
            } else if self.dialect == Dialect::Native || self.space == Space::Ring {
                0
            } else if footprint.ends {
                1
            } else {
                // Running through the whole memory is slow.
                endless += 1;
                usize::from(self.kernel.always_stops && endless <= 3)
            };
            for placement in 0..placements {
                let input = self.input(&scalars, &footprint, placement);
                inputs.extend(self.stops(&input).then_some(input));
            }
        }
        inputs
    }

    /// A test of a pointer may miss once the pointer wraps, and in a ring nothing else stops a loop.
    fn stops(&self, input: &Input) -> bool {
        let arguments = || Vec::from_iter(input.bits(0).take(input.arguments.len()));
        self.space == Space::Small || footprint::measure(self.kernel, &arguments()).ends
    }

    /// The first sets are plain, so that every loop has inputs that suit its fast copy.
    fn scalars(&mut self, set: usize) -> Vec<u64> {
        let dice = &mut *self.dice;
        let count = match set {
            0 => dice.between(64, 140),
            1 | 2 => dice.between(17, 80),
            3 => dice.between(0, 3),
            4 if dice.percent(30) => dice.between(140, 400),
            5 if dice.percent(15) => dice.limit(64),
            _ => dice.pick(&[4, 8, 16, 16, 32, 32, 48, 64]) + dice.between(-2, 2),
        };
        let is_plain = set < 2;
        let argument = |&(var, role): &(Var, Role)| {
            let bits = var.ty.bits();
            let value = match role {
                _ if role.is_pointer() => footprint::ORIGIN as i64,
                Role::Count => count,
                Role::Start if is_plain || dice.percent(30) => dice.pick(&[0, 0, 1, 5, 8]),
                // The counter passes, or just reaches, the point at which it wraps.
                Role::Start => {
                    let edge = dice.pick(&[0, 1i64 << (bits - 1), 1 << 31, 1 << 32]);
                    let way = dice.pick(&[count, count, count / 2, 0]);
                    dice.around(edge.wrapping_sub(way))
                }
                Role::Step if is_plain => 1,
                Role::Step => dice.pick(&[1, 1, 2, 3, 0, -1, 1 << 20, 1 << (bits - 1)]),
                Role::Limit if is_plain => count + dice.pick(&[2, 20]),
                Role::Limit => {
                    let limit = dice.pick(&[count, count, count, count / 2, 0, -1, 1000]);
                    limit.wrapping_add(dice.between(-1, 1))
                }
                Role::Pitch => dice.pick(&[0, 1, 8, count, count.wrapping_mul(8), 1024, -1024]),
                Role::Channels if is_plain => 3 + set as i64,
                Role::Channels => dice.pick(&[1, 2, 3, 4, 5, 8, 0, -3]),
                Role::RowPitch if is_plain => dice.pick(&[128, 136, 200]),
                Role::RowPitch => dice.pick(&[128, -128, 64, 33, 16, 8, 7, 4, 1, 0, -8, 1 << 30]),
                Role::Scalar(_) if var.ty.is_int() && set == 0 => dice.between(1, 7),
                _ => dice.scalar(var.ty) as i64,
            };
            truncate(var.ty, value as u64)
        };
        self.kernel.parameters.iter().map(argument).collect()
    }

    fn arrays(&self, footprint: &Footprint) -> Vec<Array> {
        let parameters = self.kernel.parameters.iter().enumerate();
        let pointers = parameters.filter(|(_, (_, role))| role.is_pointer());
        let array = |(parameter, (var, role)): (usize, &(Var, Role))| Array {
            parameter,
            reach: match role {
                Role::Table => 0..256 * 8,
                _ => footprint.ranges[var.index].clone().unwrap_or(0..0),
            },
            start: 0,
        };
        pointers.map(array).collect()
    }

    fn input(&mut self, scalars: &[u64], footprint: &Footprint, placement: usize) -> Input {
        let mut arrays = self.arrays(footprint);
        self.dice.shuffle(&mut arrays);
        let mut free = self.dice.between(1024, 4096);
        for array in &mut arrays {
            let alignment = self.dice.pick(&[1, 8, 8, 16]);
            array.start = free - free % alignment;
            free += array.len().min(MEMORY / 4) + self.dice.between(100, 400);
        }
        // A native pointer that was overwritten could lead anywhere in the process.
        let is_movable = |array: &&mut Array| {
            let role = self.kernel.parameters[array.parameter].1;
            self.dialect != Dialect::Native || role != Role::Descriptor
        };
        let mut movable: Vec<_> = arrays.iter_mut().filter(is_movable).collect();
        match placement {
            0 if self.dice.percent(50) => {}
            0 | 1 => self.move_to_edges(&mut movable, false),
            2 if self.dice.percent(60) => self.move_to_edges(&mut movable, true),
            _ => self.overlap(&mut movable),
        }

        let mut arguments: Vec<_> = scalars.iter().map(|&bits| Argument::Bits(bits)).collect();
        for array in &arrays {
            let pointer = array.start.wrapping_sub(array.reach.start);
            arguments[array.parameter] = match self.dialect {
                Dialect::Native => Argument::Address(pointer),
                wasm => Argument::Bits(truncate(wasm.pointer_type(), pointer as u64)),
            };
        }
        Input {
            function: 0,
            arguments,
            image: Image::choose(self.dice, self.kernel.element),
            interrupts: None,
            fuel: self
                .dice
                .percent(25)
                .then(|| self.dice.between(1, 3000) as u64),
        }
    }

    /// Puts one array at the memory's end and one at its start, or lets one of them cross.
    fn move_to_edges(&mut self, arrays: &mut [&mut Array], crosses: bool) {
        let end = if self.space == Space::Ring { 0 } else { MEMORY };
        let mut at_end = self.dice.percent(65);
        for (index, array) in arrays.iter_mut().take(2).enumerate() {
            let excess = match self.dice.below(8) {
                _ if !crosses || index > 0 => 0,
                0..=2 => 1,
                3 => self.dice.between(2, 17),
                // Only an index that is cut to 32 bits would find this array.
                4 if self.dialect == Dialect::Wasm64 => 1 << 32,
                _ => self.dice.between(1, array.len().max(1)),
            };
            array.start = match at_end {
                true => end - array.len() + excess,
                false => -excess,
            };
            at_end = !at_end;
        }
    }

    fn overlap(&mut self, arrays: &mut [&mut Array]) {
        let Some((first, others)) = arrays.split_first_mut() else {
            return;
        };
        first.start += MEMORY / 4;
        let moved = self.dice.pick(&[1, 1, others.len()]);
        for array in others.iter_mut().take(moved) {
            let same_pointer = array.reach.start.wrapping_sub(first.reach.start) % MEMORY;
            let distance = match self.dice.below(12) {
                0 => 0,
                1 => same_pointer,
                2..=5 => self.dice.between(-18, 18),
                6 | 7 => self.dice.between(-140, 140),
                8 => {
                    self.dice.pick(&[-1, 1]) * (16 << self.dice.below(5)) + self.dice.between(-1, 1)
                }
                // They just touch, or share a byte or an element.
                9 => first.len() - self.dice.pick(&[0, 1, 1, 4]),
                10 => self.dice.pick(&[0, 1, 1, 4]) - array.len(),
                _ => self.dice.between(-array.len(), first.len()),
            };
            array.start = first.start + distance;
        }
    }
}
