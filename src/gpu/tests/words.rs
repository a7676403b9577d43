//! Each word of version 1 of the text form, with its meaning. Users store such text, so rows may be
//! added here but never changed.

use super::assemble;
use crate::gpu::{Argument, Outcome, Simulator};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::TrapCode;

/// The outcome in lane 3. The text must also print as it was written.
fn run(body: &str) -> Outcome {
    let kernel = assemble(body);
    let printed = kernel.to_string();
    for line in body
        .lines()
        .filter(|line| !line.contains(":f") && !line.contains(":df"))
    {
        assert!(
            printed.contains(&format!(" {}\n", line.trim())),
            "{printed}"
        );
    }
    let dispatch = Simulator::new().dispatch(&kernel, 4, &[Argument::Index]);
    dispatch.unwrap().outcomes.remove(3)
}

fn check(body: &str, expected: i32) {
    assert_eq!(run(body), Ok(vec![DataValue::I32(expected)]), "{body}");
}

#[test]
fn integer_operations_and_types() {
    for (op, sources, expected) in [
        ("mov", "-2:b", -2),
        ("mov", "254:ub", 254),
        ("mov", "-300:w", -300),
        ("mov", "65535:uw", 65535),
        ("mov", "-7:q", -7),
        ("mov", "0x100000005:uq", 5),
        ("mov", "-2.9:f", -2),
        ("mov", "1e30:df", i32::MAX),
        ("copy", "0x12345:ud", 0x12345),
        ("add", "7:d, -2:d", 5),
        ("sub", "7:d, -2:d", 9),
        ("mul", "7:d, -2:d", -14),
        ("div", "7:d, -2:d", -3),
        ("div", "7:d, 0:d", -1),
        ("rem", "7:d, -2:d", 1),
        ("rem", "7:d, 0:d", 7),
        ("min", "7:d, -2:d", -2),
        ("max", "7:d, -2:d", 7),
        ("mulh", "0x40000000:d, 12:d", 3),
        ("abs", "-2:d", 2),
        ("and", "12:d, 10:d", 8),
        ("or", "12:d, 10:d", 14),
        ("xor", "12:d, 10:d", 6),
        ("not", "12:d", -13),
        ("shl", "3:d, 33:d", 6),
        ("shr", "-8:d, 1:d", -4),
        ("shr", "0x80000000:ud, 31:d", 1),
        ("rol", "0x80000001:ud, 1:d", 3),
        ("ror", "3:d, 1:d", i32::MIN + 1),
        ("clz", "12:d", 28),
        ("ctz", "12:d", 2),
        ("popcnt", "14:d", 3),
        ("bitrev", "2:d", 1 << 30),
        ("bswap", "2:d", 2 << 24),
        ("(!0:ub) sel", "1:d, 2:d", 1),
    ] {
        check(&format!("{op} (8) r1.0<1>:d, {sources}"), expected);
    }
    check("lane (8) r1.0<1>:d", 3);
}

#[test]
fn float_operations() {
    for (op, sources, expected) in [
        ("sqrt", "6.25:f", 2.5f32),
        ("fma", "2:f, 3:f, 0.5:f", 6.5),
        ("floor", "-2.5:f", -3.0),
        ("ceil", "2.5:f", 3.0),
        ("trunc", "-2.9:f", -2.0),
        ("round", "3.5:f", 4.0),
        ("round", "2.5:f", 2.0),
        ("min", "0x7fc00000:f, 1:f", 1.0),
        ("max", "-0:f, 0:f", 0.0),
    ] {
        let body = format!("{op} (8) r1.0<1>:f, {sources}");
        check(&body, expected.to_bits() as i32);
    }
}

#[test]
fn comparisons() {
    // The outcomes for a first source that is less, equal, greater and a NaN.
    for (name, negation, outcomes) in [
        ("eq", "ne", [0, 1, 0, 0]),
        ("lt", "nlt", [1, 0, 0, 0]),
        ("le", "nle", [1, 1, 0, 0]),
        ("gt", "ngt", [0, 0, 1, 0]),
        ("ge", "nge", [0, 1, 1, 0]),
        ("lg", "nlg", [1, 0, 1, 0]),
        ("ord", "un", [1, 1, 1, 0]),
        ("never", "always", [0, 0, 0, 0]),
    ] {
        for (first, holds) in ["1", "2", "3", "0x7fc00000"].into_iter().zip(outcomes) {
            for (name, expected) in [(name, holds), (negation, 1 - holds)] {
                check(
                    &format!("cmp.{name} (8) r1.0<1>:d, {first}:f, 2:f"),
                    expected,
                );
            }
        }
    }
}

#[test]
fn atomic_updates() {
    for (op, sources, expected) in [
        ("atomic.add", "-6:d", 6),
        ("atomic.sub", "-6:d", 18),
        ("atomic.and", "-6:d", 8),
        ("atomic.nand", "-6:d", -9),
        ("atomic.or", "-6:d", -2),
        ("atomic.xor", "-6:d", -10),
        ("atomic.xchg", "5:d", 5),
        ("atomic.umin", "-6:d", 12),
        ("atomic.umax", "-6:d", -6),
        ("atomic.smin", "-6:d", -6),
        ("atomic.smax", "-6:d", 12),
        ("cas", "12:d, 5:d", 5),
        ("cas", "11:d, 5:d", 12),
    ] {
        let body = format!(
            "slot (8) r2.0<1>:uq, 4:ud
            scatter (8) r2.0<1>:uq, 12:d
            {op} (8) r1.0<1>:d, r2.0<1>:uq, {sources}
            gather (8) r1.0<1>:d, r2.0<1>:uq"
        );
        check(&body, expected);
    }
}

#[test]
fn atomic_loads_and_stores() {
    let body = "slot (8) r2.0<1>:uq, 4:ud
        atomic.store (8) r2.0<1>:uq, 12:d
        atomic.load.heap_oob (8) r1.0<1>:d, r2.0<1>:uq";
    check(body, 12);
}

#[test]
fn trap_codes() {
    for (name, code) in [
        ("stk_ovf", TrapCode::STACK_OVERFLOW),
        ("heap_oob", TrapCode::HEAP_OUT_OF_BOUNDS),
        ("int_ovf", TrapCode::INTEGER_OVERFLOW),
        ("int_divz", TrapCode::INTEGER_DIVISION_BY_ZERO),
        ("bad_toint", TrapCode::BAD_CONVERSION_TO_INTEGER),
        ("user1", TrapCode::unwrap_user(1)),
        ("user250", TrapCode::unwrap_user(250)),
    ] {
        let trap = run(&format!("trap.{name} @001f")).unwrap_err();
        assert_eq!((trap.code, trap.srcloc.bits()), (code, 31));
    }
}
