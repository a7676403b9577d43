//! Breaks the use of scratch memory in the ways that a wrong pass might.

use super::{Fault, check};
use crate::host::Facts;
use crate::testing::function;

const BEFORE: &str = "
    ; sandbox: reserved(0)
    function %f(i64, i8, i8) -> i64 {
    block0(v0: i64, v1: i8, v2: i8):
        jump block5(v0)
    block5(v3: i64):
        return v3
    }";

const AFTER: &str = "
    function %f(i64, i8, i8) -> i64 {
        ss0 = explicit_slot 64, key = KEY
    block0(v0: i64, v1: i8, v2: i8):
        v10 = iconst.i64 0
        v11 = iconst.i64 48
        v12 = stack_addr.i64 ss0
        brif v1, block1, block3
    block1:
        jump block2(v10)
    block2(v20: i64):
        v21 = band v20, v11
        v22 = iadd v12, v21
        store notrap v10, v22
        store notrap v10, v22+8
        v23 = iconst.i64 16
        v24 = iadd v20, v23
        v25 = iconst.i64 64
        v26 = icmp ne v24, v25
        brif v26, block2(v24), block3
    block3:
        brif.i8 v1, block4, block5(v0)
    block4:
        v30 = iconst.i64 32
        v31 = band.i64 v0, v30
        v32 = iadd.i64 v12, v31
        v33 = load.i64 notrap v32+24
        jump block5(v33)
    block5(v3: i64):
        return v3
    }";

/// What the checker says once `from` has become `to`.
fn fault(from: &str, to: &str) -> Option<Fault> {
    assert!(AFTER.contains(from));
    let key = crate::ir::stack::scratch_key().unwrap().bits();
    let after = function(&AFTER.replacen(from, to, 1).replace("KEY", &key.to_string()));
    let verdict = check(&function(BEFORE), &after, &Facts::parse(BEFORE).unwrap());
    verdict.err().map(|objection| objection.1)
}

#[test]
fn masked_accesses_of_a_cleared_slot_pass() {
    assert_eq!(fault("", ""), None);
}

#[test]
fn an_address_must_be_masked_to_the_slot_and_go_nowhere_else() {
    for (from, to) in [
        ("v32+24", "v32+25"),
        ("v32+24", "v32-8"),
        ("iconst.i64 32", "iconst.i64 33"),
        ("iconst.i64 32", "iconst.i64 -32"),
        ("band.i64 v0", "bor.i64 v0"),
        ("iadd.i64 v12, v31", "iadd.i64 v31, v12"),
        ("stack_addr.i64 ss0", "stack_addr.i64 ss0+8"),
        ("block5(v33)", "block5(v32)"),
        ("block5(v33)", "block5(v12)"),
        ("store notrap v10, v22+8", "store notrap v22, v22+8"),
    ] {
        assert_eq!(fault(from, to), Some(Fault::LooseScratch), "{to}");
    }
}

#[test]
fn all_of_the_slot_must_be_written_before_a_load() {
    for (from, to) in [
        ("store notrap v10, v22+8", "nop"),
        ("v22+8", "v22+4"),
        ("iconst.i64 48", "iconst.i64 16"),
        ("iconst.i64 16", "iconst.i64 32"),
        ("iconst.i64 64", "iconst.i64 32"),
        ("icmp ne", "icmp eq"),
        ("block2(v10)", "block2(v11)"),
        ("block2(v24), block3", "block3, block2(v24)"),
        ("block1, block3", "block3, block1"),
        ("brif.i8 v1", "brif.i8 v2"),
        ("block4, block5(v0)", "block5(v0), block4"),
    ] {
        assert_eq!(fault(from, to), Some(Fault::StaleScratch), "{to}");
    }
}

#[test]
fn another_slot_is_no_scratch_memory() {
    assert_eq!(fault(", key = KEY", ""), Some(Fault::UnknownAddress));
    assert_eq!(fault("slot 64", "slot 32768"), Some(Fault::UnknownAddress));
}
