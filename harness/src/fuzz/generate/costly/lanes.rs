//! Single loops that mix lane widths, strides and invariants, so that the lane search has many choices.

use super::{binary, constant, counted_loop, counter, local};
use crate::fuzz::dice::Dice;

pub(super) fn single_loop(dice: &mut Dice) -> String {
    let strides = [(); 4].map(|()| dice.pick(&[1, 1, 2, 3, 4, 7, 12, 31, 96, 240]));
    let mut body = String::new();
    for _ in 0..dice.pick(&[1, 1, 2, 6]) {
        let mut value = load(dice, strides);
        for _ in 0..dice.pick(&[0, 2, 6, 20]) {
            value = operation(dice, strides, &value);
        }
        body += &match dice.percent(25) {
            true => format!(
                "(local.set $sum {})\n",
                binary("add", &local("sum"), &value)
            ),
            false => {
                let (width, place) = access(dice, 0, strides[0]);
                format!("(i32.store{width} {place} {value})\n")
            }
        };
    }
    counted_loop(0, (&constant(0), &local("n")), &body)
}

fn operation(dice: &mut Dice, strides: [i64; 4], value: &str) -> String {
    let operand = match dice.below(4) {
        0 => load(dice, strides),
        1 => constant(dice.integer(32)),
        _ => local(dice.pick(&["n", "w", "p1", "p2", "p3"])),
    };
    match dice.below(8) {
        0 => binary(
            dice.pick(&["shl", "shr_u", "shr_s"]),
            value,
            &constant(dice.between(1, 24)),
        ),
        1 => binary(
            dice.pick(&["div_u", "div_s", "rem_u"]),
            value,
            &constant(dice.between(3, 255)),
        ),
        2 => format!("(i32.extend{}_s {value})", dice.pick(&[8, 16])),
        3 => format!(
            "(i32.wrap_i64 (i64.shr_u (i64.mul (i64.extend_i32_u {value}) (i64.const {})) (i64.const 20)))",
            dice.integer(64)
        ),
        _ => binary(
            dice.pick(&["add", "sub", "mul", "and", "xor", "lt_s"]),
            value,
            &operand,
        ),
    }
}

fn load(dice: &mut Dice, strides: [i64; 4]) -> String {
    let array = 1 + dice.below(3);
    let (width, place) = access(dice, array, strides[array]);
    let sign = if width.is_empty() {
        ""
    } else {
        dice.pick(&["_u", "_s"])
    };
    format!("(i32.load{width}{sign} {place})")
}

/// The suffix of an access that fits within `stride`, and its offset and address.
fn access(dice: &mut Dice, array: usize, stride: i64) -> (&'static str, String) {
    let widths = [("8", 1), ("16", 2), ("", 4)];
    let fitting = Vec::from_iter(widths.into_iter().filter(|width| width.1 <= stride));
    let (width, bytes) = dice.pick(&fitting);
    let travel = binary("mul", &counter(0), &constant(stride));
    let address = binary("add", &local(&format!("p{array}")), &travel);
    (
        width,
        format!("offset={} {address}", dice.between(0, stride - bytes)),
    )
}
