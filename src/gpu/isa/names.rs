//! How the text form spells what it shares with CLIF.
//!
//! Cranelift's own spellings change between its releases, and stored text must not.

use cranelift_codegen::ir::{AtomicRmwOp, TrapCode, Type, types};

/// A closed set of words.
pub(super) struct Names<T: 'static>(&'static [(T, &'static str)]);

impl<T: Copy + PartialEq> Names<T> {
    pub fn of(&self, item: T) -> Option<&'static str> {
        self.0.iter().find(|row| row.0 == item).map(|row| row.1)
    }

    pub fn parse(&self, name: &str) -> Option<T> {
        self.0.iter().find(|row| row.1 == name).map(|row| row.0)
    }
}

pub(super) const VALUE_TYPES: Names<Type> = Names(&[
    (types::I8, "i8"),
    (types::I16, "i16"),
    (types::I32, "i32"),
    (types::I64, "i64"),
    (types::F32, "f32"),
    (types::F64, "f64"),
]);

pub(super) const ATOMIC_OPS: Names<AtomicRmwOp> = Names(&[
    (AtomicRmwOp::Add, "add"),
    (AtomicRmwOp::Sub, "sub"),
    (AtomicRmwOp::And, "and"),
    (AtomicRmwOp::Nand, "nand"),
    (AtomicRmwOp::Or, "or"),
    (AtomicRmwOp::Xor, "xor"),
    (AtomicRmwOp::Xchg, "xchg"),
    (AtomicRmwOp::Umin, "umin"),
    (AtomicRmwOp::Umax, "umax"),
    (AtomicRmwOp::Smin, "smin"),
    (AtomicRmwOp::Smax, "smax"),
]);

const TRAP_CODES: Names<TrapCode> = Names(&[
    (TrapCode::STACK_OVERFLOW, "stk_ovf"),
    (TrapCode::HEAP_OUT_OF_BOUNDS, "heap_oob"),
    (TrapCode::INTEGER_OVERFLOW, "int_ovf"),
    (TrapCode::INTEGER_DIVISION_BY_ZERO, "int_divz"),
    (TrapCode::BAD_CONVERSION_TO_INTEGER, "bad_toint"),
]);

pub(super) fn trap_name(code: TrapCode) -> String {
    let name = TRAP_CODES.of(code).map(str::to_owned);
    name.unwrap_or_else(|| format!("user{}", code.as_raw()))
}

pub(super) fn parse_trap(name: &str) -> Option<TrapCode> {
    match name.strip_prefix("user") {
        Some(number) => TrapCode::user(digits(number, 10)?),
        None => TRAP_CODES.parse(name),
    }
}

/// A number with no sign. Whatever a reader takes it must take for ever, so it takes no more.
pub(super) fn digits<T: TryFrom<u64>>(text: &str, radix: u32) -> Option<T> {
    let number = u64::from_str_radix(text, radix).ok();
    number.filter(|_| !text.starts_with('+'))?.try_into().ok()
}
