//! Loop nests with affine bounds and subscripts, in the shapes that compilers leave.
//!
//! An [`Author`] writes a [`Nest`] as a programmer would, from `families` or at `random`, and
//! `survey` finds the pitches that its arrays need. Then `registers` and `lower` do to it what LLVM
//! does, which gives a kernel of the loop generators. `inputs` chooses sizes and places the arrays.
//!
//! Both sides of a comparison run the lowered kernel. So a step here must keep the nest finite, but
//! need not keep what it computes.

mod address;
pub(super) mod affine;
pub(super) mod author;
mod families;
mod inputs;
mod iterations;
pub(super) mod lower;
pub(super) mod nest;
mod random;
pub(super) mod registers;
pub(super) mod survey;
mod vector_loops;
mod vector_values;

use super::loops::builder::{Builder, Dialect, Nans};
use super::loops::inputs::Space;
use super::loops::kernel::Kernel;
use super::loops::{as_clif, as_wasm};
use crate::fuzz::case::Input;
use crate::fuzz::dice::Dice;
use crate::fuzz::settings::Settings;
use author::Author;
use inputs::Chooser;
use lower::Lowering;

pub fn wasm(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    as_wasm(dice, settings, kernel)
}

pub fn clif(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    let (text, inputs) = as_clif(dice, settings, kernel);
    (format!("; host: allows-scratch\n{text}"), inputs)
}

fn kernel(
    dice: &mut Dice,
    settings: &Settings,
    dialect: Dialect,
    space: Space,
) -> (Kernel, Vec<Input>) {
    let nans = match settings.canonical_nans {
        true => Nans::Canonical,
        false => dice.weighted(&[(1, Nans::Replaced), (9, Nans::Stored)]),
    };
    loop {
        let mut nest = Author::new(dice).write();
        survey::choose_pitches(&mut nest, dice);
        registers::promote(&mut nest, dice);
        let mut chooser = Chooser {
            dice,
            nest: &nest,
            dialect,
            space,
        };
        // Constant sizes may be too large for any input.
        let Some(calls) = chooser.calls() else {
            continue;
        };
        let is_static = nest.has_constant_sizes() && dialect != Dialect::Native && dice.percent(60);
        let statics = is_static.then(|| calls[0].bases.clone());
        let builder = Builder::new(Dice::new(dice.bits()), dialect, nans, false);
        let mut lowering = Lowering::new(&nest, builder, statics);
        lowering.items(&nest.body);
        let (kernel, parameters) = lowering.finish();
        let inputs = calls.iter().take(if is_static { 2 } else { usize::MAX });
        let inputs = inputs.map(|call| call.input(&kernel, &parameters, dialect));
        let inputs = inputs.collect();
        return (kernel, inputs);
    }
}
