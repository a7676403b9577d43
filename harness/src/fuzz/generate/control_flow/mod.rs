//! CLIF functions with any control flow: irreducible loops, tables, exception edges, dead blocks.
//!
//! The graph is drawn first, so that a block can use the values of all that dominate it. Each
//! block's first parameter is a budget, which falls on every edge that does not lead forwards.

mod graph;
pub(super) mod lanes;
mod writer;

use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::Dice;
use crate::fuzz::image::Image;
use crate::fuzz::settings::Settings;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F64, I8, I16, I32, I32X4, I64};
use graph::{Style, draw_graph};
use writer::{Dialect, write_blocks};

const TYPES: [Type; 9] = [I8, I16, I32, I32, I64, I64, I64, F64, I32X4];
const INTEGERS: [Type; 4] = [I8, I16, I32, I64];

const PROLOGUE: &str = "function %run(i32, i64, i64, i32) -> i64 system_v {
    ss0 = explicit_slot 32, align = 16
    ss1 = explicit_slot 32, align = 16
    sig0 = (i64) -> i64 tail
    fn0 = %observe(i64) system_v
    fn1 = colocated %bump(i64) -> i64 tail
    fn2 = colocated %may_throw(i64) -> i64 tail
";

/// Changes the eight bytes to which it is pointed, and returns what they were.
const BUMP: &str = "
function %bump(i64) -> i64 tail {
block0(v0: i64):
    v1 = load.i64 notrap v0
    v2 = iconst.i64 77
    v3 = iadd v1, v2
    store notrap v3, v0
    return v1
}
";

/// Throws, with the two low bits of its argument as the tag, unless they are zero.
const MAY_THROW: &str = "
function %may_throw(i64) -> i64 tail {
    fn0 = %__cranelift_throw(i64, i64, i64, i32, i64, i64) system_v
block0(v0: i64):
    v1 = iconst.i64 3
    v2 = band v0, v1
    brif v2, block1, block2
block1:
    v3 = iconst.i64 0
    v4 = get_frame_pointer.i64
    v5 = ireduce.i32 v2
    call fn0(v3, v4, v3, v5, v0, v2)
    trap user2
block2:
    return v0
}
";

pub fn generate(dice: &mut Dice, _: &Settings) -> (String, Vec<Input>) {
    let style = Style {
        blocks: 4 + dice.below(9),
        near: 75,
        reach: usize::MAX,
        endless: 45,
        has_exceptions: true,
    };
    write_case(dice, &style)
}

/// Larger graphs with many short jumps ahead, so that most loops have several entries or exits.
pub fn tangle(dice: &mut Dice, _: &Settings) -> (String, Vec<Input>) {
    let style = Style {
        blocks: 6 + dice.below(20),
        near: 50,
        reach: dice.pick(&[3, 4, 8]),
        endless: 10,
        has_exceptions: dice.percent(40),
    };
    write_case(dice, &style)
}

fn write_case(dice: &mut Dice, style: &Style) -> (String, Vec<Input>) {
    let nodes = draw_graph(dice, style);
    let mut program = format!("{PROLOGUE}{}}}\n", write_blocks(dice, &nodes, Dialect::Cpu));
    for (name, callee) in [("fn1(", BUMP), ("fn2(", MAY_THROW)] {
        if program.contains(name) {
            program += callee;
        }
    }
    let input = |_| Input {
        function: 0,
        arguments: vec![
            Argument::Bits(dice.between(1, 30) as u64),
            Argument::Address(dice.between(0, 60_000)),
            Argument::Bits(dice.scalar(I64)),
            Argument::Bits(dice.scalar(I32)),
        ],
        image: Image::choose(dice, I8),
        interrupts: None,
        fuel: None,
    };
    (program, (0..12).map(input).collect())
}
