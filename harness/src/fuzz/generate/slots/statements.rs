//! The statements of a slot program.

use super::callees::Role;
use super::{Record, TYPES, Writer};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::*;

const MAX_DEPTH: u32 = 6;
const SIZES: &[u32] = &[1, 4, 8, 8, 12, 16, 16, 16, 17, 24, 24, 32, 48, 100, 200];

impl Writer<'_> {
    fn statements(&mut self, depth: u32) {
        for _ in 0..self.dice.between(0, 5) {
            if self.statements_left == 0 {
                return;
            }
            self.statements_left -= 1;
            if self.dice.percent(self.hostility) {
                self.obstacle();
            } else if self.dice.percent(self.calls / 2) {
                self.lend();
            } else {
                match self.dice.below(if depth < MAX_DEPTH { 17 } else { 10 }) {
                    0..=2 => self.load(),
                    3..=5 => self.store(),
                    6 | 7 => self.copy_between_records(),
                    8 => self.fill_or_export(),
                    9 => self.padded_copy(),
                    10 | 11 => self.branch(depth + 1),
                    12 if depth < 4 => self.repeat(depth + 1),
                    _ => self.declare(depth + 1),
                };
            }
        }
    }

    /// A new record, the statements that may use it, and its last use.
    pub fn declare(&mut self, depth: u32) -> Option<()> {
        self.statements_left = self.statements_left.saturating_sub(1);
        let size = match self.record(1).filter(|_| self.dice.percent(60)) {
            Some(other) => other.size,
            None => self.dice.pick(SIZES),
        };
        let source = self.dice.percent(60).then(|| self.place(size)).flatten();
        let record = self.slot(size);
        let (address, by_call) = (&record.address, self.dice.percent(self.calls));
        match source {
            Some(source) if by_call && self.dice.percent(50) => {
                self.call(Role::Transform, size, address, &source);
            }
            Some(source) => self.copy(address, &source, size, "fn0"),
            None if by_call => self.call(Role::Make, size, address, "v2"),
            None if size > 48 || self.dice.percent(30) => match self.dice.percent(50) {
                true => self.fill(address, size),
                false => self.copy(address, "v1", size, "fn0"),
            },
            None => self.in_fields(size, |writer, ty, offset| {
                let (value, flags) = (writer.value(ty), writer.flags());
                writer.line(format_args!("store {flags}{value}, {address}+{offset}"));
            }),
        }

        let outer = self.scope.records.len();
        self.scope.records.push(record.clone());
        self.statements(depth);
        self.scope.records.truncate(outer);
        self.consume(&record);
        Some(())
    }

    fn consume(&mut self, Record { address, size }: &Record) {
        if self.dice.percent(40)
            && let Some(target) = self.place(*size)
        {
            self.copy(&target, address, *size, "fn0");
        }
        if self.dice.percent(self.calls) {
            let role = self.dice.pick(&[Role::Sum, Role::Sum, Role::Mutate]);
            self.call(role, *size, address, "v2");
        } else if self.dice.percent(40) {
            self.export(address, *size);
        } else if *size <= 48 && self.dice.percent(50) {
            self.in_fields(*size, |writer, ty, offset| {
                let flags = writer.flags();
                let value = writer.define(format_args!("load.{ty} {flags}{address}+{offset}"));
                writer.publish(ty, value);
            });
        }
    }

    /// Covers `size` bytes with fields of any type.
    fn in_fields(&mut self, size: u32, mut each: impl FnMut(&mut Self, Type, u32)) {
        let mut offset = 0;
        while offset < size {
            let ty = self.dice.pick(TYPES);
            let is_placed = offset % ty.bytes().min(8) == 0 || self.dice.percent(5);
            if is_placed && offset + ty.bytes() <= size {
                each(self, ty, offset);
                offset += ty.bytes();
            }
        }
    }

    fn load(&mut self) -> Option<()> {
        let (plain, sign) = (self.dice.pick(TYPES), self.dice.pick(&["u", "s"]));
        let (opcode, size, ty) = match self.dice.below(16) {
            0 => (format!("{sign}load8.i32"), 1, I32),
            1 => (format!("{sign}load16.i64"), 2, I64),
            2 => (format!("{sign}load32"), 4, I64),
            3 => {
                let (lanes, ty) =
                    self.dice
                        .pick(&[("8x8", I16X8), ("16x4", I32X4), ("32x2", I64X2)]);
                (format!("{sign}load{lanes}"), 8, ty)
            }
            _ => (format!("load.{plain}"), plain.bytes(), plain),
        };
        let address = self.place(size)?;
        let flags = self.flags();
        let value = self.define(format_args!("{opcode} {flags}{address}"));
        self.publish(ty, value);
        Some(())
    }

    fn store(&mut self) -> Option<()> {
        let plain = self.dice.pick(TYPES);
        let (opcode, size, ty) = match self.dice.below(14) {
            0 => ("istore8", 1, I32),
            1 => ("istore16", 2, I64),
            2 => ("istore32", 4, I64),
            _ => ("store", plain.bytes(), plain),
        };
        let (address, value) = (self.place(size)?, self.value(ty));
        let flags = self.flags();
        self.line(format_args!("{opcode} {flags}{value}, {address}"));
        Some(())
    }

    fn flags(&mut self) -> &'static str {
        match self.dice.percent(self.big_endian) {
            true => "big ",
            false => self.dice.pick(&["", "", "notrap ", "little "]),
        }
    }

    fn some_size(&mut self) -> Option<u32> {
        let most = self.record(1)?.size;
        let (any, usual) = (self.dice.between(1, most.into()), self.dice.pick(SIZES));
        Some(self.dice.pick(&[most, most, any as u32, usual.min(most)]))
    }

    fn copy_between_records(&mut self) -> Option<()> {
        let size = self.some_size()?;
        let (to, from) = (self.place(size)?, self.place(size)?);
        self.copy(&to, &from, size, "fn1");
        Some(())
    }

    /// By a call of `routine`, or by words: all loads first, or each with its store.
    fn copy(&mut self, to: &str, from: &str, size: u32, routine: &str) {
        if size > 48 || self.dice.percent(35) {
            let mut size = self.number(size);
            if self.dice.percent(self.hostility) {
                size = self.binary("rotl", &size, 64);
            }
            self.define(format_args!("call {routine}({to}, {from}, {size})"));
            return;
        }
        let (widest, in_turn) = (
            self.dice.pick(&[I64, I64, I64, I8X16]),
            self.dice.percent(30),
        );
        let (mut offset, mut stores) = (0, Vec::new());
        for ty in [widest, I64, I32, I16, I8] {
            while offset + ty.bytes() <= size {
                // Now and then the orders differ in a move, whose bytes have all been written.
                let read = self.flags();
                let write = if routine == "fn0" || self.dice.percent(80) {
                    read
                } else {
                    self.flags()
                };
                let word = self.define(format_args!("load.{ty} {read}{from}+{offset}"));
                stores.push(format!("store {write}{word}, {to}+{offset}"));
                if let Some(store) = stores.pop_if(|_| in_turn) {
                    self.line(store);
                }
                offset += ty.bytes();
            }
        }
        // Other code may come between the two halves of a copy.
        if self.dice.percent(15) {
            self.statements(MAX_DEPTH - 1);
        }
        stores.into_iter().for_each(|store| self.line(store));
    }

    fn fill(&mut self, address: &str, size: u32) {
        let (byte, size) = (self.value(I32), self.number(size));
        self.define(format_args!("call fn2({address}, {byte}, {size})"));
    }

    fn export(&mut self, address: &str, size: u32) {
        let out = self.at(&self.scope.out.clone(), (self.names * 8 % 4000).into());
        self.copy(&out, address, size, "fn0");
    }

    fn fill_or_export(&mut self) -> Option<()> {
        let size = self.some_size()?;
        let address = self.place(size)?;
        match self.dice.percent(50) {
            true => self.fill(&address, size),
            false => self.export(&address, size),
        }
        Some(())
    }

    /// Copies a record of which one field was written, and reads that field.
    fn padded_copy(&mut self) -> Option<()> {
        let (ty, size) = (self.dice.pick(TYPES), self.dice.pick(&[16, 24, 40, 100]));
        let offset = self.dice.between(0, (size - ty.bytes()).into());
        let (first, second, value) = (
            self.slot(size).address,
            self.slot(size).address,
            self.value(ty),
        );
        self.line(format_args!("store {value}, {first}+{offset}"));
        self.copy(&second, &first, size, "fn0");
        let value = self.define(format_args!("load.{ty} {second}+{offset}"));
        self.publish(ty, value);
        Some(())
    }

    fn lend(&mut self) -> Option<()> {
        let size = self.some_size()?;
        let address = self.place(size)?;
        match self
            .dice
            .pick(&[Role::Make, Role::Sum, Role::Sum, Role::Mutate, Role::Fail])
        {
            Role::Fail => {
                let (callee, number) = (self.callee(Role::Fail, size), self.value(I64));
                let (normal, join) = (self.name("block"), self.name("block"));
                self.line(format_args!(
                    "try_call {callee}({address}, {number}), sig0, {normal}, [default: {join}]"
                ));
                self.label(normal);
                self.scoped(|writer| writer.statements(MAX_DEPTH));
                self.line(format_args!("jump {join}"));
                self.label(join);
            }
            role => self.call(role, size, &address, "v2"),
        }
        Some(())
    }

    /// Something that keeps a slot in memory.
    fn obstacle(&mut self) -> Option<()> {
        let record = self.record(1)?;
        let address = self.part_of(&record, 1);
        let seen = match self.dice.below(7) {
            6 => {
                // Through an address that has escaped, between two accesses of a slot.
                let (old, value) = (self.define("load.i64 v3"), self.value(I8));
                self.store();
                self.line(format_args!("store {value}, {old}"));
                return self.load();
            }
            0 | 1 => {
                self.line(format_args!("store {address}, v3"));
                return Some(());
            }
            2 | 3 => self.define("call fn3(v3)"),
            4 => {
                let byte = self.define(format_args!("atomic_load.i8 {address}"));
                self.define(format_args!("uextend.i64 {byte}"))
            }
            _ => {
                let other = self.place(1)?;
                let same = self.define(format_args!("icmp eq {address}, {other}"));
                self.define(format_args!("uextend.i64 {same}"))
            }
        };
        self.publish(I64, seen);
        Some(())
    }

    fn scoped(&mut self, body: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        body(self);
        self.scope = outer;
    }

    fn branch(&mut self, depth: u32) -> Option<()> {
        let condition = self.condition();
        let [yes, no, join] = [(); 3].map(|()| self.name("block"));
        if self.dice.percent(80) {
            self.line(format_args!("brif {condition}, {yes}, {no}"));
        } else {
            let index = self.define(format_args!("ireduce.i32 {condition}"));
            self.line(format_args!(
                "br_table {index}, {yes}, [{no}, {join}, {no}]"
            ));
        }
        for (arm, may_return) in [(yes, true), (no, false)] {
            self.label(arm);
            self.scoped(|writer| writer.statements(depth));
            if may_return && self.dice.percent(15) {
                let seen = self.define("call fn3(v3)");
                self.scoped(|writer| writer.publish(I64, seen));
                self.line("return");
            } else {
                self.line(format_args!("jump {join}"));
            }
        }
        self.label(join);
        Some(())
    }

    /// A loop of one to three iterations. Addresses go around it, and two of them may change places.
    fn repeat(&mut self, depth: u32) -> Option<()> {
        let (header, exit, any) = (self.name("block"), self.name("block"), self.value(I64));
        let iterations = self.binary("urem", &any, 3);
        let (count, out) = (self.name("v"), self.name("v"));
        let (mut args, mut params, mut next) = (String::new(), String::new(), Vec::new());
        let mut inner = self.scope.clone();
        for record in &mut inner.records {
            if self.dice.percent(50) {
                args += &format!(", {}", record.address);
                record.address = self.name("v");
                params += &format!(", {}: i64", record.address);
                next.push(record.clone());
            }
        }
        if let [.., a, b] = &mut next[..]
            && a.size == b.size
            && self.dice.percent(30)
        {
            std::mem::swap(a, b);
        }
        let first_out = std::mem::replace(&mut inner.out, out.clone());
        self.line(format_args!(
            "jump {header}({iterations}, {first_out}{args})"
        ));
        self.label(format_args!("{header}({count}: i64, {out}: i64{params})"));
        self.scoped(|writer| {
            writer.scope = inner;
            writer.statements(depth);
        });
        let (left, out) = (
            self.binary("isub", &count, 1),
            self.binary("iadd", &out, 4099),
        );
        let next: String = next.iter().map(|r| [", ", &r.address].concat()).collect();
        self.line(format_args!(
            "brif {count}, {header}({left}, {out}{next}), {exit}"
        ));
        self.label(exit);
        Some(())
    }
}
