//! Functions that keep records in stack slots, as a simple frontend does.
//!
//! A slot comes into scope with all its bytes written, so no result depends on a byte that was
//! not. Everything that is read goes to the native buffer, where the oracle compares it.

mod callees;
mod statements;

use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::Dice;
use crate::fuzz::image::Image;
use crate::fuzz::settings::Settings;
use callees::{POKE, Role};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::*;
use std::collections::BTreeSet;
use std::fmt::{Display, Write};

const TYPES: &[Type] = &[
    I8, I16, I32, I32, I64, I64, I64, F32, F32, F64, F64, I128, I8X16, I32X4, F32X4, F64X2,
];

/// A slot in scope, and a value that is its address.
#[derive(Clone)]
struct Record {
    address: String,
    size: u32,
}

/// What the code so far makes available at this point.
#[derive(Clone, Default)]
struct Scope {
    records: Vec<Record>,
    values: Vec<(Type, String)>,
    /// The part of the native buffer that takes results. It moves with each iteration of a loop.
    out: String,
}

struct Writer<'a> {
    dice: &'a mut Dice,
    preamble: String,
    body: String,
    scope: Scope,
    callees: BTreeSet<(Role, u32)>,
    /// One count names values, blocks and function references.
    names: u32,
    slots: u32,
    statements_left: u32,
    /// The chance, in percent, of a statement that keeps a slot in memory, and of a call.
    hostility: u32,
    calls: u32,
    /// The chance of a big-endian access.
    big_endian: u32,
}

pub(super) fn generate(dice: &mut Dice, _: &Settings) -> (String, Vec<Input>) {
    let mut writer = Writer {
        preamble: String::new(),
        body: String::new(),
        scope: Scope::default(),
        callees: BTreeSet::new(),
        names: 10,
        slots: 2,
        statements_left: dice.between(4, 36) as u32,
        hostility: dice.pick(&[0, 0, 4, 15]),
        calls: dice.pick(&[0, 10, 40, 70]),
        big_endian: dice.pick(&[0, 0, 15, 70]),
        dice,
    };
    writer.scope.out = "v0".to_owned();
    while writer.statements_left > 0 {
        writer.declare(0);
    }
    let Writer {
        preamble,
        body,
        callees,
        ..
    } = writer;

    // ss0 holds the address that has escaped last, and ss1 is the first to do so.
    let mut program = format!(
        "function %main(i64, i64, i64) system_v {{\n    \
         ss0 = explicit_slot 8, align = 8\n    ss1 = explicit_slot 8, align = 8\n    \
         sig0 = (i64, i64) -> i64 tail\n    fn0 = %Memcpy(i64, i64, i64) -> i64 system_v\n    \
         fn1 = %Memmove(i64, i64, i64) -> i64 system_v\n    \
         fn2 = %Memset(i64, i32, i64) -> i64 system_v\n    \
         fn3 = colocated %poke(i64) -> i64 tail\n{preamble}\
         block0(v0: i64, v1: i64, v2: i64):\n    v3 = stack_addr.i64 ss0\n    \
         v4 = stack_addr.i64 ss1\n    store v2, v4\n    store v4, v3\n{body}    return\n}}\n{POKE}"
    );
    for (role, bytes) in callees {
        program += &role.define(bytes, dice);
    }
    let input = |_| Input {
        function: 0,
        arguments: vec![
            Argument::Address(dice.between(8192, 20_000)),
            Argument::Address(dice.between(0, 4096)),
            Argument::Bits(dice.bits()),
        ],
        image: Image::choose(dice, I8),
        interrupts: None,
        fuel: None,
    };
    (program, (0..4).map(input).collect())
}

impl Writer<'_> {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn line(&mut self, text: impl Display) {
        let _ = writeln!(self.body, "    {text}");
    }

    fn label(&mut self, text: impl Display) {
        let _ = writeln!(self.body, "{text}:");
    }

    fn define(&mut self, text: impl Display) -> String {
        let value = self.name("v");
        self.line(format_args!("{value} = {text}"));
        value
    }

    fn number(&mut self, number: impl Display) -> String {
        self.define(format_args!("iconst.i64 {number}"))
    }

    fn binary(&mut self, opcode: &str, value: &str, number: impl Display) -> String {
        let number = self.number(number);
        self.define(format_args!("{opcode} {value}, {number}"))
    }

    /// A slot whose bytes are yet to be written.
    fn slot(&mut self, size: u32) -> Record {
        let (slot, align) = (self.slots, self.dice.pick(&[1, 8, 8, 8, 16]));
        self.slots += 1;
        let _ = writeln!(
            self.preamble,
            "    ss{slot} = explicit_slot {size}, align = {align}"
        );
        if self.dice.percent(30) {
            let _ = writeln!(self.preamble, "; slots %main: indexed(ss{slot})");
        }
        let address = self.define(format_args!("stack_addr.i64 ss{slot}"));
        Record { address, size }
    }

    /// The address of `size` bytes in `record`, mostly aligned.
    fn part_of(&mut self, record: &Record, size: u32) -> String {
        let offset = self.dice.between(0, (record.size - size).into());
        let align = if self.dice.percent(88) {
            size.next_power_of_two().min(8)
        } else {
            1
        };
        self.at(&record.address, offset - offset % i64::from(align))
    }

    fn at(&mut self, address: &str, offset: i64) -> String {
        match self.dice.below(8) {
            0 => self.binary("isub", address, -offset),
            _ if offset == 0 => address.to_owned(),
            _ => self.binary("iadd", address, offset),
        }
    }

    /// A record in scope that has at least `size` bytes, by preference a recent one.
    fn record(&mut self, size: u32) -> Option<Record> {
        let fitting = self
            .scope
            .records
            .iter()
            .filter(|record| record.size >= size);
        let fitting: Vec<_> = fitting.collect();
        let last = fitting.len().checked_sub(1)?;
        let index = self.dice.below(last + 1).max(self.dice.below(last + 1));
        Some(fitting[index].clone())
    }

    /// The address of `size` bytes of some record, which may be chosen at run time.
    fn place(&mut self, size: u32) -> Option<String> {
        let record = self.record(size)?;
        let first = self.part_of(&record, size);
        if self.dice.percent(self.hostility) {
            return Some(self.indexed(&record, size));
        }
        if self.dice.percent(93) {
            return Some(first);
        }
        let second = match self.dice.percent(self.hostility) {
            true => "v1".to_owned(),
            false => self.place(size)?,
        };
        let condition = self.condition();
        Some(match self.dice.below(3) {
            0 => self.define(format_args!("select {condition}, {first}, {second}")),
            1 => {
                let (join, chosen) = (self.name("block"), self.name("v"));
                self.line(format_args!(
                    "brif {condition}, {join}({first}), {join}({second})"
                ));
                self.label(format_args!("{join}({chosen}: i64)"));
                chosen
            }
            _ => {
                let holder = self.slot(8).address;
                self.line(format_args!("store {first}, {holder}"));
                self.define(format_args!("load.i64 {holder}"))
            }
        })
    }

    /// An address that is computed from a run-time index, and stays in `record`.
    fn indexed(&mut self, record: &Record, size: u32) -> String {
        let base = self.dice.between(0, (record.size - size).into());
        let room = i64::from(record.size - size) - base;
        let stride = self.dice.pick(&[1, 2, 4, 8]);
        let count = self.dice.between(0, room / stride) + 1;
        let any = self.value(I64);
        let index = match self.dice.below(4) {
            0 => self.binary("urem", &any, count),
            1 => self.binary("band", &any, count - 1),
            2 => self.binary("umin", &any, count - 1),
            _ => {
                // The bound is hidden by the rotations, and then shown by a check or not at all.
                let index = self.binary("urem", &any, count);
                let index = self.binary("rotl", &index, 64);
                if self.dice.percent(70) {
                    let fits = self.binary("icmp ult", &index, count);
                    self.line(format_args!("trapz {fits}, user2"));
                }
                index
            }
        };
        let (start, offset) = (
            self.at(&record.address, base),
            self.binary("imul", &index, stride),
        );
        self.define(format_args!("iadd {start}, {offset}"))
    }

    fn condition(&mut self) -> String {
        let (any, bit) = (self.value(I64), 1 << self.dice.below(8));
        let mixed = self.define(format_args!("bxor {any}, v2"));
        self.binary("band", &mixed, bit)
    }

    fn value(&mut self, ty: Type) -> String {
        let known = self.scope.values.iter().filter(|value| value.0 == ty);
        let known: Vec<_> = known.map(|value| value.1.clone()).collect();
        if !known.is_empty() && self.dice.percent(60) {
            let value = self.dice.pick(&known);
            return match self.dice.percent(50) {
                true if ty.lane_type().is_int() => self.define(format_args!("bnot {value}")),
                true => self.define(format_args!("fneg {value}")),
                false => value,
            };
        }
        if ty.is_int() && ty.bits() <= 64 && self.dice.percent(30) {
            let bits = self.dice.scalar(ty);
            return self.define(format_args!("iconst.{ty} {bits:#x}"));
        }
        let offset = self.dice.below(512);
        self.define(format_args!("load.{ty} v1+{offset}"))
    }

    /// Shows `value` to the oracle, and keeps it for later statements.
    fn publish(&mut self, ty: Type, value: String) {
        if self.dice.percent(85) {
            let (out, offset) = (self.scope.out.clone(), self.names * 8 % 4000);
            self.line(format_args!("store {value}, {out}+{offset}"));
        }
        self.scope.values.push((ty, value));
    }

    fn callee(&mut self, role: Role, bytes: u32) -> String {
        self.callees.insert((role, bytes));
        let callee = self.name("fn");
        let _ = writeln!(
            self.preamble,
            "    {callee} = colocated {} sig0",
            role.name(bytes)
        );
        callee
    }

    fn call(&mut self, role: Role, bytes: u32, first: &str, second: &str) {
        let callee = self.callee(role, bytes);
        let result = if self.dice.percent(15) {
            let address = self.define(format_args!("func_addr.i64 {callee}"));
            self.define(format_args!(
                "call_indirect sig0, {address}({first}, {second})"
            ))
        } else {
            self.define(format_args!("call {callee}({first}, {second})"))
        };
        self.publish(I64, result);
    }
}
