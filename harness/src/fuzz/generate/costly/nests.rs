//! Nests whose dependences are many or hard to decide, or which have many legal orders.

use super::{binary, constant, counted_loop, counter, local};
use crate::fuzz::dice::Dice;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subscripts {
    /// Sums of two counters.
    Sums,
    /// Several counters with small factors, whose eliminations are not exact.
    Coupled,
    /// Rows and columns, with a pitch that is known only at run time.
    Rows,
    /// Factors, offsets and conditions near the limits of 32 and 64 bits.
    Extreme,
}

pub(super) struct Nest {
    pub depth: usize,
    pub statements: usize,
    pub subscripts: Subscripts,
    pub arrays: usize,
    /// How many bounds are not plain, and how many statements are guarded, scalar or further out.
    pub irregular_percent: u32,
}

impl Nest {
    pub fn write(&self, dice: &mut Dice) -> String {
        let mut bodies = vec![String::new(); self.depth];
        for index in 0..self.statements {
            let is_outer = index > 0 && self.is_irregular(dice);
            let depth = if is_outer {
                1 + dice.below(self.depth)
            } else {
                self.depth
            };
            bodies[depth - 1] += &self.statement(dice, depth);
        }
        let levels = bodies.into_iter().enumerate().rev();
        levels.fold(String::new(), |inner, (depth, own)| {
            let (first, bound) = self.bounds(dice, depth);
            counted_loop(depth, (&first, &bound), &(own + &inner))
        })
    }

    fn is_irregular(&self, dice: &mut Dice) -> bool {
        dice.percent(self.irregular_percent)
    }

    fn bounds(&self, dice: &mut Dice, depth: usize) -> (String, String) {
        let (zero, size) = (constant(0), local("n"));
        if depth == 0 || !self.is_irregular(dice) {
            return (zero, size);
        }
        let outer = counter(dice.below(depth));
        let next = binary("add", &outer, &constant(1));
        match dice.below(4) {
            0 => (outer, size),
            1 => (zero, next),
            2 => (zero, constant(3)),
            _ => (
                zero,
                format!("(select {next} {size} (i32.lt_s {next} {size}))"),
            ),
        }
    }

    fn statement(&self, dice: &mut Dice, depth: usize) -> String {
        let target = self.address(dice, depth);
        let mut value = match dice.percent(50) {
            true => format!("(i32.load {target})"),
            false => self.index(dice, depth),
        };
        for _ in 0..dice.pick(&[0, 1, 1, 2, 5]) {
            let operand = format!("(i32.load {})", self.address(dice, depth));
            value = binary(dice.pick(&["add", "mul", "xor"]), &value, &operand);
        }
        let statement = match self.is_irregular(dice) {
            true => format!("(local.set $sum {})", binary("add", &local("sum"), &value)),
            false => format!("(i32.store {target} {value})"),
        };
        match self.is_irregular(dice) {
            true => format!("(if {} (then {statement}))\n", self.condition(dice, depth)),
            false => statement + "\n",
        }
    }

    fn condition(&self, dice: &mut Dice, depth: usize) -> String {
        let test = dice.pick(&["lt_s", "lt_u", "ne", "eq"]);
        if self.subscripts == Subscripts::Extreme {
            return format!("(i64.{test} {} {})", wide(dice, depth), wide(dice, depth));
        }
        binary(test, &self.index(dice, depth), &counter(dice.below(depth)))
    }

    fn address(&self, dice: &mut Dice, depth: usize) -> String {
        let bytes = binary("shl", &self.index(dice, depth), &constant(2));
        binary(
            "add",
            &local(&format!("p{}", dice.below(self.arrays))),
            &bytes,
        )
    }

    fn index(&self, dice: &mut Dice, depth: usize) -> String {
        let [a, b, c] = [(); 3].map(|()| counter(dice.below(depth)));
        let mut scaled = |counter: &str| binary("mul", counter, &constant(dice.between(1, 13)));
        match self.subscripts {
            Subscripts::Sums => binary("add", &a, &b),
            Subscripts::Coupled => {
                binary("add", &binary("add", &scaled(&a), &scaled(&b)), &scaled(&c))
            }
            Subscripts::Rows => {
                let column = binary("add", &b, &constant(dice.pick(&[0, 0, 0, 1, 2])));
                binary("add", &binary("mul", &a, &local("w")), &column)
            }
            Subscripts::Extreme => match dice.below(4) {
                0 => format!("(i32.wrap_i64 {})", wide(dice, depth)),
                1 => binary("add", &binary("mul", &a, &constant(dice.integer(32))), &b),
                2 => binary("add", &a, &constant(dice.integer(32))),
                _ => a,
            },
        }
    }
}

/// A 64-bit function of the counters and the size.
fn wide(dice: &mut Dice, depth: usize) -> String {
    let leaf = |dice: &mut Dice| {
        let narrow = [counter(dice.below(depth)), local("n")];
        format!(
            "(i64.extend_i32_{} {})",
            dice.pick(&["s", "u"]),
            dice.pick(&narrow)
        )
    };
    let mut value = leaf(dice);
    for _ in 0..dice.below(4) {
        let op = dice.pick(&[
            "add", "sub", "mul", "mul", "shl", "shr_u", "shr_s", "and", "or", "xor",
        ]);
        let near_limit = (1_i64 << dice.between(58, 63)).wrapping_mul(dice.pick(&[1, -1]));
        let operand = match dice.below(4) {
            0 => leaf(dice),
            1 => format!("(i64.const {})", dice.integer(64)),
            _ => format!("(i64.const {})", dice.around(near_limit)),
        };
        value = format!("(i64.{op} {value} {operand})");
    }
    value
}
