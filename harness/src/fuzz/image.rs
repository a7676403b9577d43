//! The contents of memory at the start of a run.

use super::dice::{Dice, float_bits};
use anyhow::{Context, Result};
use cranelift_codegen::ir::{Type, types};
use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

/// The size of an image, and of a Wasm page.
pub const SIZE: usize = 1 << 16;

const ELEMENTS: [Type; 6] = {
    use types::*;
    [I8, I16, I32, I64, F32, F64]
};
const FLAVOURS: [&str; 6] = ["zero", "random", "small", "boundary", "mixed", "runs"];

/// One of a fixed set of images, such as `boundary-i16`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Image {
    flavour: usize,
    element: usize,
}

impl Image {
    /// An image that is most likely made of `element`s.
    pub fn choose(dice: &mut Dice, element: Type) -> Self {
        let suited = ELEMENTS.iter().position(|&ty| ty == element);
        Self {
            flavour: dice.weighted(&[(4, 1), (4, 2), (3, 3), (6, 4), (2, 5)]),
            element: match suited {
                Some(suited) if dice.percent(75) => suited,
                _ => dice.below(ELEMENTS.len()),
            },
        }
    }

    /// The image of everyday `element`s, whose sums and products are seldom NaN.
    pub fn small(element: Type) -> Self {
        let name = format!("small-{element}");
        name.parse().expect("each scalar type has this image")
    }

    pub fn bytes(self) -> &'static [u8] {
        const COUNT: usize = FLAVOURS.len() * ELEMENTS.len();
        static IMAGES: [OnceLock<Vec<u8>>; COUNT] = [const { OnceLock::new() }; COUNT];
        let index = self.flavour * ELEMENTS.len() + self.element;
        IMAGES[index].get_or_init(|| self.draw(&mut Dice::new(index as u64)))
    }

    fn draw(self, dice: &mut Dice) -> Vec<u8> {
        let ty = ELEMENTS[self.element];
        let mut bytes = Vec::with_capacity(SIZE);
        let mut bits = 0;
        while bytes.len() < SIZE {
            let flavour = match FLAVOURS[self.flavour] {
                "mixed" => dice.pick(&["random", "small", "small", "boundary"]),
                // Neighbours that are equal make a condition hold in all lanes.
                "runs" if dice.percent(5) => dice.pick(&["zero", "random", "small", "boundary"]),
                flavour => flavour,
            };
            bits = match flavour {
                "zero" => 0,
                "random" => dice.bits(),
                "small" if ty.is_float() => float_bits(ty, dice.sensible_float()),
                "small" => dice.between(-20, 100) as u64,
                "boundary" if ty.is_float() => dice.boundary_float(ty),
                "boundary" => dice.limit(ty.bits()) as u64,
                _ => bits,
            };
            bytes.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
        }
        bytes
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", FLAVOURS[self.flavour], ELEMENTS[self.element])
    }
}

impl FromStr for Image {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let image = text.split_once('-').and_then(|(flavour, element)| {
            Some(Self {
                flavour: FLAVOURS.iter().position(|&name| name == flavour)?,
                element: ELEMENTS.iter().position(|ty| ty.to_string() == element)?,
            })
        });
        image.with_context(|| format!("no memory image is named `{text}`"))
    }
}
