//! The same control flow around every scalar operation, for the lanes of the GPU.
//!
//! `v1` points to a lane's own memory and `v4` to some that all lanes only read. The other
//! parameters are the same for all lanes in some cases, so that uniform and varying values mix.

use super::INTEGERS;
use super::graph::{Style, draw_graph};
use super::writer::{Dialect, Writer, write_blocks};
use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::{Dice, signed};
use crate::fuzz::image::Image;
use crate::fuzz::settings::Settings;
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{AtomicRmwOp, Type};

const TYPES: [Type; 9] = [I8, I16, I32, I32, I64, I64, I64, F32, F64];

/// No store through `v1` reaches this far.
const READ_ONLY: i64 = 61_000;

const PROLOGUE: &str = "function %run(i32, i64, i64, i32, i64) -> i64 system_v {
    ss0 = explicit_slot 32, align = 16
    ss1 = explicit_slot 32, align = 16
    ss2 = explicit_slot 24
    fn1 = colocated %shrink(i64, i64) -> i64 system_v
";

/// Has a loop with two ways out, and writes through its pointer on one of them.
const SHRINK: &str = "
function %shrink(i64, i64) -> i64 system_v {
block0(v0: i64, v1: i64):
    v2 = iconst.i64 13
    jump block1(v0)
block1(v3: i64):
    v4 = band v3, v2
    brif v4, block2, block3
block2:
    v5 = ushr v3, v2
    brif v5, block1(v5), block4
block3:
    store notrap v3, v1
    return v0
block4:
    return v4
}
";

pub fn generate(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    let style = Style {
        blocks: 4 + dice.below(10),
        near: dice.pick(&[50, 75]),
        reach: dice.pick(&[3, usize::MAX]),
        endless: 10,
        has_exceptions: false,
    };
    let mut nodes = draw_graph(dice, &style);
    for node in &mut nodes {
        node.parameters.fill_with(|| dice.pick(&TYPES));
    }
    let mut program = format!(
        "{PROLOGUE}{}}}\n",
        write_blocks(dice, &nodes, Dialect::Lanes)
    );
    if program.contains("fn1(") {
        program += SHRINK;
    }

    let draw = |dice: &mut Dice| {
        [
            Argument::Bits(dice.between(1, 20) as u64),
            Argument::Address(dice.between(0, 60_000)),
            Argument::Bits(dice.scalar(I64)),
            Argument::Bits(dice.scalar(I32)),
            Argument::Address(READ_ONLY),
        ]
    };
    let (common, image) = (draw(dice), Image::choose(dice, I8));
    let is_common = [60, 0, 40, 60, 100].map(|chance| dice.percent(chance));
    // The last thread is sometimes not full.
    let lanes = settings.gpu.unwrap_or(8) as usize - dice.pick(&[0, 0, 3]);
    let input = |_| {
        let own = draw(dice);
        let argument = |param: usize| {
            if is_common[param] {
                common[param]
            } else {
                own[param]
            }
        };
        Input {
            function: 0,
            arguments: (0..own.len()).map(argument).collect(),
            image,
            interrupts: None,
            fuel: None,
        }
    };
    (program, (0..lanes).map(input).collect())
}

impl Writer<'_> {
    pub(super) fn lanes_entry(&mut self) -> String {
        self.text += "block0(v0: i32, v1: i64, v2: i64, v3: i32, v4: i64):\n";
        self.values = vec![("v2".to_owned(), I64), ("v3".to_owned(), I32)];
        for (slot, size) in [("ss0", 32), ("ss1", 32), ("ss2", 24)] {
            let address = self.private(&format!("stack_addr.i64 {slot}"));
            for offset in (0..size).step_by(8) {
                self.line(&format!("store.i64 notrap v2, {address}+{offset}"));
            }
        }
        // Values that later blocks pick up stay live through much of the function.
        for _ in 0..self.dice.pick(&[0, 4, 12]) {
            self.lanes_instruction();
        }
        "v0".to_owned()
    }

    /// The bits of a float as an `i64`, with zero for any NaN.
    pub(super) fn exact_bits(&mut self, name: &str, ty: Type) -> String {
        let (number, int) = (self.without_nan(name, ty), ty.as_int());
        let bits = self.define(int, &format!("bitcast.{int} {number}"));
        self.widen(&bits, int)
    }

    fn without_nan(&mut self, name: &str, ty: Type) -> String {
        let is_number = self.private(&format!("fcmp.{ty} ord {name}, {name}"));
        let zero = self.private(&format!("{ty}const 0.0"));
        self.private(&format!("select.{ty} {is_number}, {name}, {zero}"))
    }

    fn word(&mut self, words: &'static str) -> &'static str {
        self.dice.pick(&words.split(' ').collect::<Vec<_>>())
    }

    /// The address of at least 8 bytes. That of `ss2` never escapes, so it can be in registers.
    fn element(&mut self) -> String {
        if self.dice.percent(65) {
            return self.address();
        }
        let (index, mask) = (self.operand(I64), self.private("iconst.i64 15"));
        let index = self.private(&format!("band.i64 {index}, {mask}"));
        let start = self.private("stack_addr.i64 ss2");
        self.private(&format!("iadd.i64 {start}, {index}"))
    }

    pub(super) fn lanes_instruction(&mut self) {
        let ty = self.dice.pick(&TYPES);
        let text = match self.dice.below(40) {
            0..=2 => format!("load.{ty} notrap {}", self.element()),
            3 | 4 => {
                let index = self.operand(I8);
                let index = self.private(&format!("uextend.i64 {index}"));
                let address = self.private(&format!("iadd.i64 v4, {index}"));
                let loads = "load sload8 uload8 sload16 uload16 sload32 uload32";
                let text = format!("{}.i64 notrap {address}+3", self.word(loads));
                return drop(self.define(I64, &text));
            }
            5..=10 => {
                let (shown, address) = (self.digest(), self.element());
                let store = self.word("store store store istore8 istore16 istore32");
                return self.line(&format!("{store}.i64 notrap {shown}, {address}"));
            }
            11 => {
                let (value, address) = (self.operand(I64), self.address());
                return drop(self.define(I64, &format!("call fn1({value}, {address})")));
            }
            12 if self.dice.percent(30) => {
                let (condition, trap) = (self.condition(), self.word("trapz trapnz"));
                return self.line(&format!("{trap}.i8 {condition}, user4"));
            }
            13..=15 => {
                let from = self.dice.pick(&INTEGERS);
                let [condition, a, b] = [from, ty, ty].map(|ty| self.operand(ty));
                format!("select.{ty} {condition}, {a}, {b}")
            }
            _ if ty.is_float() => self.float_operation(ty),
            _ => self.integer_operation(ty),
        };
        self.define(ty, &text);
    }

    fn integer_operation(&mut self, ty: Type) -> String {
        let (other, float) = (self.dice.pick(&INTEGERS), self.dice.pick(&[F32, F64]));
        let [a, b, c] = [ty, ty, other].map(|ty| self.operand(ty));
        match self.dice.below(24) {
            0 | 1 => format!("iconst.{ty} {}", signed(ty, self.dice.scalar(ty))),
            2 if self.dice.percent(50) => {
                format!("{}.{ty} {a}, {b}", self.word("udiv sdiv urem srem"))
            }
            3..=5 => format!("{}.{ty} {a}, {c}", self.word("ishl ushr sshr rotl rotr")),
            6..=8 => format!(
                "{}.{ty} {a}",
                self.word("ineg iabs bnot clz ctz cls popcnt bitrev")
            ),
            9 if ty != I8 => format!("bswap.{ty} {a}"),
            10 | 11 if other.bits() > ty.bits() => format!("ireduce.{ty} {c}"),
            10 | 11 if other != ty => format!("{}.{ty} {c}", self.word("uextend sextend")),
            12 => format!("bmask.{ty} {c}"),
            13 => format!("bitselect.{ty} {}, {a}, {b}", self.operand(ty)),
            14 => {
                let (sum, overflow) = (self.name(), self.name());
                let opcode = self.word("uadd sadd usub ssub umul smul");
                self.line(&format!(
                    "{sum}, {overflow} = {opcode}_overflow.{ty} {a}, {b}"
                ));
                self.values.push((overflow, I8));
                format!("bxor.{ty} {sum}, {a}")
            }
            15 | 16 if ty.bits() >= 32 => {
                let opcode = self.word("sint_sat uint_sat sint_sat uint_sat sint uint");
                format!("fcvt_to_{opcode}.{ty} {}", self.operand(float))
            }
            15 | 16 if ty == I8 => {
                let (cc, x, y) = (
                    self.dice.pick(FloatCC::all()),
                    self.operand(float),
                    self.operand(float),
                );
                format!("fcmp.{float} {cc} {x}, {y}")
            }
            17 if self.dice.percent(30) => {
                let (op, address) = (
                    self.dice.pick(AtomicRmwOp::all()),
                    self.private("stack_addr.i64 ss0+8"),
                );
                format!("atomic_rmw.{ty} notrap {op} {address}, {a}")
            }
            _ => {
                let opcodes = "iadd iadd isub imul umulhi smulhi band bor bxor smin smax umin umax";
                format!("{}.{ty} {a}, {b}", self.word(opcodes))
            }
        }
    }

    fn float_operation(&mut self, ty: Type) -> String {
        let (a, b) = (self.operand(ty), self.operand(ty));
        match self.dice.below(12) {
            0 | 1 => {
                let int = ty.as_int();
                let bits = signed(int, self.dice.scalar(ty));
                format!(
                    "bitcast.{ty} {}",
                    self.private(&format!("iconst.{int} {bits}"))
                )
            }
            2 | 3 => format!(
                "{}.{ty} {a}",
                self.word("fneg fabs sqrt ceil floor trunc nearest")
            ),
            4 => format!("fcopysign.{ty} {a}, {}", self.without_nan(&b, ty)),
            5 => format!("fma.{ty} {a}, {b}, {}", self.operand(ty)),
            6 if ty == F32 => format!("fdemote.f32 {}", self.operand(F64)),
            6 => format!("fpromote.f64 {}", self.operand(F32)),
            7 => {
                let (sign, from) = (self.word("sint uint"), self.dice.pick(&INTEGERS));
                format!("fcvt_from_{sign}.{ty} {}", self.operand(from))
            }
            _ => format!(
                "{}.{ty} {a}, {b}",
                self.word("fadd fsub fmul fdiv fmin fmax")
            ),
        }
    }
}
