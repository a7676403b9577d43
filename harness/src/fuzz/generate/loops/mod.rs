//! Loops as compilers emit them, aimed at the loop passes and just beside them.
//!
//! A [`Builder`] makes a [`Kernel`](kernel::Kernel): `plan` chooses each loop's counter and arrays,
//! `values` and `iteration` fill it, and `control` closes it, or `shapes` does. The kernel is then written as Wasm or as
//! CLIF, and `inputs` places its arrays by the `footprint` that they have.

pub(super) mod builder;
mod control;
mod footprint;
pub(super) mod inputs;
mod iteration;
pub(super) mod kernel;
mod plan;
mod shapes;
mod to_clif;
pub(super) mod to_wasm;
mod values;

use crate::fuzz::case::Input;
use crate::fuzz::dice::Dice;
use crate::fuzz::settings::Settings;
use builder::{Builder, Dialect, Nans};
use inputs::{Chooser, Space};
use kernel::Kernel;
use to_wasm::Memories;

/// Makes a kernel and its inputs.
type Source = fn(&mut Dice, &Settings, Dialect, Space) -> (Kernel, Vec<Input>);

/// What a kernel is made of.
pub const LOOPS: u8 = 0;
pub const SHAPES: u8 = 1;
pub const STRAIGHT: u8 = 2;

pub fn wasm<const KIND: u8>(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    as_wasm(dice, settings, kernel::<KIND>)
}

pub fn clif<const KIND: u8>(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    as_clif(dice, settings, kernel::<KIND>)
}

pub fn as_wasm(dice: &mut Dice, settings: &Settings, source: Source) -> (String, Vec<Input>) {
    let (dialect, space) = dice.weighted(&[
        (80, (Dialect::Wasm32, Space::Small)),
        (6, (Dialect::Wasm32, Space::Ring)),
        (14, (Dialect::Wasm64, Space::Small)),
    ]);
    let space = match settings.allows_4_gib() {
        true => space,
        false => Space::Small,
    };
    let (kernel, inputs) = source(dice, settings, dialect, space);
    let memories = Memories::choose(dice, dialect.pointer_type(), space, settings);
    (to_wasm::write(&kernel, &memories, settings, dice), inputs)
}

pub fn as_clif(dice: &mut Dice, settings: &Settings, source: Source) -> (String, Vec<Input>) {
    let (kernel, inputs) = source(dice, settings, Dialect::Native, Space::Small);
    (to_clif::write(&kernel, dice), inputs)
}

fn kernel<const KIND: u8>(
    dice: &mut Dice,
    settings: &Settings,
    dialect: Dialect,
    space: Space,
) -> (Kernel, Vec<Input>) {
    let nans = match settings.canonical_nans {
        true => Nans::Canonical,
        false => dice.pick(&[Nans::Replaced, Nans::Stored]),
    };
    loop {
        let builder = Builder::new(Dice::new(dice.bits()), dialect, nans, space == Space::Small);
        let kernel = match KIND {
            LOOPS => builder.build(),
            _ => builder.build_shape(KIND == STRAIGHT),
        };
        let mut chooser = Chooser {
            dice,
            kernel: &kernel,
            dialect,
            space,
        };
        let inputs = chooser.inputs();
        if !inputs.is_empty() {
            return (kernel, inputs);
        }
    }
}
