//! Small modules that ask much of the analyses: they are aimed at compile time, not at a rewrite.
//!
//! Each function takes a size `$n`, a pitch `$w` and four pointers. No loop runs more than `$n + 3`
//! times, whatever its constants are.

mod lanes;
mod nests;

use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::Dice;
use crate::fuzz::image::Image;
use crate::fuzz::settings::Settings;
use cranelift_codegen::ir::types::I32;
use nests::{Nest, Subscripts};

/// A way to make a function costly.
#[derive(Debug)]
pub struct Family {
    pub name: &'static str,
    body: fn(&mut Dice) -> String,
}

pub const FAMILIES: &[Family] = &[
    Family {
        name: "deep-nests",
        body: |dice| nest(dice, (5, 7), (1, 9), None),
    },
    Family {
        name: "many-statements",
        body: |dice| nest(dice, (2, 3), (10, 48), None),
    },
    Family {
        name: "coupled-subscripts",
        body: |dice| nest(dice, (2, 5), (1, 6), Some(Subscripts::Coupled)),
    },
    Family {
        name: "many-orders",
        body: |dice| nest(dice, (3, 4), (1, 5), Some(Subscripts::Rows)),
    },
    Family {
        name: "many-nests",
        body: |dice| {
            let count = dice.between(3, 20);
            String::from_iter((0..count).map(|_| nest(dice, (2, 4), (1, 3), None)))
        },
    },
    Family {
        name: "big-constants",
        body: |dice| nest(dice, (1, 4), (1, 4), Some(Subscripts::Extreme)),
    },
    Family {
        name: "lane-widths",
        body: |dice| {
            let count = dice.pick(&[1, 1, 1, 2, 8]);
            String::from_iter((0..count).map(|_| lanes::single_loop(dice)))
        },
    },
    Family {
        name: "padding",
        body: |dice| padding(dice) + &nest(dice, (4, 6), (4, 9), None),
    },
];

impl Family {
    /// A module with `copies` of the function that `seed` stands for. Only the first is exported.
    pub fn module(&self, seed: u64, copies: usize) -> String {
        module(&vec![(self.body)(&mut Dice::new(seed)); copies])
    }
}

pub(super) fn generate(dice: &mut Dice, _: &Settings) -> (String, Vec<Input>) {
    let family = &FAMILIES[dice.below(FAMILIES.len())];
    let count = dice.pick(&[1, 1, 1, 3]);
    let bodies = Vec::from_iter((0..count).map(|_| (family.body)(dice)));
    // Deep nests must stay short, and single loops must reach their fast copies.
    let is_flat = bodies.iter().all(|body| !body.contains("loop $l2"));
    let input = |size: u64| Input {
        function: 0,
        arguments: Vec::from([size, 64, 1024, 16384, 32768, 49152].map(Argument::Bits)),
        image: Image::small(I32),
        interrupts: None,
        fuel: None,
    };
    let sizes = [1, 3, if is_flat { 41 } else { 4 }];
    (module(&bodies), sizes.map(input).into())
}

fn module(bodies: &[String]) -> String {
    let declare = |kind: &str, names: &str, ty: &str| {
        String::from_iter(
            names
                .split(' ')
                .map(|name| format!("({kind} ${name} {ty}) ")),
        )
    };
    let head = declare("param", "n w p0 p1 p2 p3", "i32")
        + &declare("local", "i0 i1 i2 i3 i4 i5 i6 sum", "i32");
    // Each function gets a constant of its own, so that no cache can tell that two are alike.
    let function = |(at, body)| {
        format!("(func {head}\n{body}(i32.store offset={at} (i32.const 0) (local.get $sum)))\n")
    };
    let functions = String::from_iter(bodies.iter().enumerate().map(function));
    format!("(module (memory (export \"memory\") 1) (export \"run\" (func 0))\n{functions})\n")
}

fn nest(
    dice: &mut Dice,
    depths: (i64, i64),
    statements: (i64, i64),
    subscripts: Option<Subscripts>,
) -> String {
    use Subscripts::*;
    let nest = Nest {
        depth: dice.between(depths.0, depths.1) as usize,
        statements: dice.between(statements.0, statements.1) as usize,
        subscripts: subscripts.unwrap_or_else(|| dice.pick(&[Sums, Coupled, Rows, Rows])),
        arrays: dice.pick(&[1, 2, 4]),
        irregular_percent: dice.pick(&[0, 0, 15, 40]),
    };
    nest.write(dice)
}

/// Code that makes a function larger, and costs Cranelift next to nothing.
fn padding(dice: &mut Dice) -> String {
    let piece = dice.pick(&[
        "(drop (i32.mul (local.get $n) (local.get $w)))\n",
        "(local.set $sum (i32.add (local.get $sum) (i32.const 1)))\n",
        "(local.set $sum (i32.xor (local.get $sum) (i32.load (local.get $p0))))\n",
        "(i32.store (local.get $p0) (local.get $n))\n",
        "(block (br_if 0 (local.get $w)))\n",
        "(block)\n",
    ]);
    piece.repeat(dice.pick(&[30, 300]))
}

/// The instruction `i32.op` on two operands.
fn binary(op: &str, a: &str, b: &str) -> String {
    format!("(i32.{op} {a} {b})")
}

fn constant(value: i64) -> String {
    format!("(i32.const {})", value as i32)
}

fn local(name: &str) -> String {
    format!("(local.get ${name})")
}

fn counter(depth: usize) -> String {
    local(&format!("i{depth}"))
}

/// A loop that is tested at the bottom, and counts from `first` while it is below `bound`.
fn counted_loop(depth: usize, (first, bound): (&str, &str), body: &str) -> String {
    let next = binary("add", &counter(depth), &constant(1));
    format!(
        "(local.set $i{depth} {first}) (loop $l{depth}\n{body}\
         (br_if $l{depth} (i32.lt_s (local.tee $i{depth} {next}) {bound})))\n"
    )
}
