//! Loops as compilers emit them, aimed at the loop passes and just beside them.
//!
//! A [`Builder`] makes a [`Kernel`](kernel::Kernel): `plan` chooses each loop's counter and arrays,
//! `values` and `iteration` fill it, and `control` closes it. The kernel is then written as Wasm or as
//! CLIF, and `inputs` places its arrays by the `footprint` that they have.

pub(super) mod builder;
mod control;
mod footprint;
pub(super) mod inputs;
mod iteration;
pub(super) mod kernel;
mod plan;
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

pub fn wasm(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    as_wasm(dice, settings, kernel)
}

pub fn clif(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    as_clif(dice, settings, kernel)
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

fn kernel(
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
        let kernel = builder.build();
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
