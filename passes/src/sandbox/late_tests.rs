//! Breaks the output of `merge-checks` and of `local-dataflow` in the ways that a wrong pass might.

use super::*;
use crate::host::Facts;
use crate::ir::insts;
use crate::testing::{function, optimized};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I64;

/// Three loads at one index, each with its own check.
fn group() -> String {
    let load = |n: u32| {
        let (offset, end) = (4 * (n - 1), 4 * n);
        format!(
            "v{n}0 = uextend.i64 v1
            v{n}1 = load.i64 notrap v0+8
            v{n}2 = iconst.i64 {end}
            v{n}3 = isub v{n}1, v{n}2
            v{n}4 = icmp ugt v{n}0, v{n}3
            v{n}5 = load.i64 notrap region0 v0
            v{n}6 = iadd v{n}5, v{n}0
            v{n}7 = iconst.i64 {offset}
            v{n}8 = iadd v{n}6, v{n}7
            v{n}9 = select_spectre_guard v{n}4, v2, v{n}8
            v{n}00 = load.i32 v{n}9\n"
        )
    };
    format!(
        r#"
        ; sandbox: reserved(0), spectre-guards
        ; heap "base": length(8)
        function %fields(i64 vmctx, i32) {{
            region0 = 0 "base"
            fn0 = %grow()
        block0(v0: i64, v1: i32):
            v2 = iconst.i64 0
            {}
            return
        }}"#,
        String::from_iter((1..=3).map(load))
    )
}

/// What the checker says of the merged checks after `damage` at the first load.
fn merged(damage: impl FnOnce(&mut Function, Inst)) -> Option<Fault> {
    let text = group();
    let (mut after, report) = optimized(&text);
    assert!(report.changed());
    let is_site = |&inst: &Inst| {
        let is_shared =
            |&arg: &Value| operands::<3>(&after, arg, Opcode::SelectSpectreGuard).is_some();
        insts::opcode(&after, inst) == Opcode::Load
            && after.dfg.inst_args(inst).iter().any(is_shared)
    };
    let inst = insts::all(&after).find(is_site).unwrap();
    damage(&mut after, inst);
    let verdict = check(&function(&text), &after, &Facts::parse(&text).unwrap());
    verdict.err().map(|objection| objection.1)
}

#[test]
fn a_shared_guard_must_cover_its_users() {
    for (to, expected) in [
        (8, None),
        (9, Some(Fault::Altered)),
        (-1, Some(Fault::Altered)),
    ] {
        let found = merged(|func, load| {
            if let InstructionData::Load { offset, .. } = &mut func.dfg.insts[load] {
                *offset = to.into();
            }
        });
        assert_eq!(found, expected, "at {to}");
    }
}

#[test]
fn a_shared_pointer_needs_its_guard() {
    let unguarded = merged(|func, load| {
        let guarded = func.dfg.inst_args(load)[0];
        let [_, _, pointer] = operands(func, guarded, Opcode::SelectSpectreGuard).unwrap();
        func.dfg.inst_args_mut(load)[0] = pointer;
    });
    assert_eq!(unguarded, Some(Fault::Altered));
}

const LATE: &str = r#"
    ; sandbox: reserved(0), spectre-guards
    ; heap "base": length(8)
    function %walk(i64 vmctx, i32) -> i32 {
        region0 = 0 "base"
    block0(v0: i64, v1: i32):
        v2 = load.i64 notrap region0 v0
        v3 = load.i64 notrap v0+8
        jump block1(v1, v2)
    block1(v4: i32, v5: i64):
        v6 = uextend.i64 v4
        v7 = icmp uge v6, v3
        trapnz v7, heap_oob
        v8 = iadd v2, v6
        v9 = uload8.i32 v8
        v10 = uload8.i32 v5
        v11 = icmp ult v9, v10
        brif v11, block1(v9, v2), block2
    block2:
        return v9
    }"#;

/// What the checker says if a late pass leaves `new` in place of the text `old`.
fn late(old: &str, new: &str) -> Option<Fault> {
    assert!(LATE.contains(old));
    let (before, after) = (function(LATE), function(&LATE.replace(old, new)));
    let verdict = late::check(&before, &after, &[], &Facts::parse(LATE).unwrap());
    verdict.err().map(|objection| objection.1)
}

#[test]
fn a_late_pass_may_only_respell_operands() {
    let branch = "icmp ult v9, v10\n        brif v11, block1(v9, v2), block2";
    assert_eq!(
        late(branch, "icmp uge v9, v10\nbrif v11, block2, block1(v9, v2)"),
        None
    );
    for (old, new) in [
        (branch, "icmp uge v9, v10\nbrif v11, block1(v9, v2), block2"),
        ("icmp uge", "icmp ugt"),
        ("uextend.i64", "sextend.i64"),
        ("iadd v2, v6", "iadd v3, v6"),
        ("uload8.i32 v8", "uload8.i32 v8+1"),
        ("uload8.i32 v8", "uload16.i32 v8"),
        ("uload8.i32 v8", "uload8.i32 notrap v8"),
        ("block1(v9, v2)", "block1(v9, v3)"),
        ("trapnz v7", "trapz v7"),
    ] {
        assert_eq!(late(old, new), Some(Fault::Altered), "{new}");
    }
    // The address would be that of the iteration before, which another check covered.
    let (sum, load) = ("v8 = iadd v2, v6", "v9 = uload8.i32 v8");
    let stale = late(&format!("{sum}\n        {load}"), &format!("{load}\n{sum}"));
    assert_eq!(stale, Some(Fault::Undefined));
}

#[test]
fn a_late_pass_keeps_the_details_of_calls_and_atomics() {
    const CALLS: &str = "
        ; sandbox: reserved(0)
        function %calls(i64 vmctx, i64) tail {
            ss0 = explicit_slot 8
            sig0 = (i64) tail
            sig1 = (i64) system_v
        block0(v0: i64, v1: i64):
            v2 = atomic_rmw.i64 add v0, v1
            call_indirect sig0, v1(v0), stack_map=[i32 @ ss0+0]
            try_call_indirect v1(v0), sig0, block1, [context v0, tag1: block1]
        block1:
            return
        }";
    let (before, facts) = (function(CALLS), Facts::parse(CALLS).unwrap());
    assert_eq!(late::check(&before, &before, &[], &facts), Ok(()));
    for (old, new) in [
        ("add v0", "xchg v0"),
        ("call_indirect sig0", "call_indirect sig1"),
        ("ss0+0", "ss0+4"),
        ("tag1", "tag2"),
        ("context v0", "context v1"),
    ] {
        let verdict = late::check(&before, &function(&CALLS.replace(old, new)), &[], &facts);
        assert_eq!(verdict.map_err(|o| o.1), Err(Fault::Altered), "{new}");
    }
}

#[test]
fn a_late_pass_keeps_checks_and_the_runtimes_values() {
    let (before, facts) = (function(LATE), Facts::parse(LATE).unwrap());
    let fault = |after: &Function, replaced: &[(u32, u32)]| {
        let pairs = replaced
            .iter()
            .map(|&(old, new)| (Value::from_u32(old), Value::from_u32(new)));
        let verdict = late::check(&before, after, &Vec::from_iter(pairs), &facts);
        verdict.err().map(|objection| objection.1)
    };
    let is_check = |&inst: &Inst| insts::opcode(&before, inst) == Opcode::Trapnz;
    let check = insts::all(&before).find(is_check).unwrap();

    let mut unchecked = before.clone();
    unchecked.layout.remove_inst(check);
    assert_eq!(fault(&unchecked, &[]), Some(Fault::Reordered));
    let mut extra = before.clone();
    let flags = cranelift_codegen::ir::MemFlagsData::trusted();
    insts::before(&mut extra, check)
        .ins()
        .load(I64, flags, Value::from_u32(2), 0);
    assert_eq!(fault(&extra, &[]), Some(Fault::Reordered));

    let renamed = |old, new| function(&LATE.replace(old, new));
    assert_eq!(
        fault(&renamed("uload8.i32 v5", "uload8.i32 v2"), &[(5, 2)]),
        None
    );
    assert!(fault(&renamed("uload8.i32 v5", "uload8.i32 v3"), &[(5, 3)]).is_some());
    assert!(fault(&renamed("uge v6, v3", "uge v6, v2"), &[(3, 2)]).is_some());
}

#[test]
fn a_late_pass_defines_each_value_before_its_uses() {
    const ARMS: &str = "
        ; sandbox: reserved(0)
        function %arms(i64 vmctx, i64) -> i64 {
        block0(v0: i64, v1: i64):
            v2 = iadd v0, v1
            brif v1, block1, block2
        block1:
            v3 = load.i64 v2
            jump block3(v3)
        block2:
            jump block3(v2)
        block3(v4: i64):
            return v4
        }";
    let (before, facts) = (function(ARMS), Facts::parse(ARMS).unwrap());
    let [sum, branch, load, _, jump, _] = Vec::from_iter(insts::all(&before))[..] else {
        panic!("six instructions");
    };
    let undefined = Some(Fault::Undefined);
    // The sum moves before this instruction, or goes.
    for (place, expected) in [
        (Some(branch), None),
        (Some(load), undefined),
        (Some(jump), undefined),
        (None, undefined),
    ] {
        let mut after = before.clone();
        after.layout.remove_inst(sum);
        if let Some(place) = place {
            after.layout.insert_inst(sum, place);
        }
        let fault = late::check(&before, &after, &[], &facts)
            .err()
            .map(|it| it.1);
        assert_eq!(fault, expected, "before {place:?}");
    }
}

#[test]
fn a_late_pass_may_put_only_a_jump_on_an_edge() {
    let via = |block: &str| {
        let text = LATE.replace("block1(v9, v2), block2", "block3, block2");
        let text = text.replace("return v9", &format!("return v9\nblock3:\n{block}"));
        let verdict = late::check(
            &function(LATE),
            &function(&text),
            &[],
            &Facts::parse(LATE).unwrap(),
        );
        verdict.err().map(|objection| objection.1)
    };
    assert_eq!(via("jump block1(v9, v2)"), None);
    for wrong in [
        "jump block1(v9, v3)",
        "jump block2",
        "store v9, v3\njump block1(v9, v2)",
    ] {
        assert_eq!(via(wrong), Some(Fault::Altered), "{wrong}");
    }
}

#[test]
fn a_wider_parameter_must_get_the_same_number() {
    let (before, facts) = (function(LATE), Facts::parse(LATE).unwrap());
    let [narrow, extension, first, next] = [4, 6, 1, 9].map(Value::from_u32);
    let verdict = |opcode| {
        let mut after = before.clone();
        let wide = after.dfg.replace_block_param(narrow, I64);
        let inst = after.dfg.value_def(extension).unwrap_inst();
        after
            .replace(inst)
            .bitcast(I64, cranelift_codegen::ir::MemFlagsData::new(), wide);
        let flow = crate::ir::flow::Flow::of(&after);
        let edges = flow.incoming(after.layout.inst_block(inst).unwrap());
        for (edge, (arg, opcode)) in edges.iter().zip([(first, Opcode::Uextend), (next, opcode)]) {
            let (made, _) = insts::before(&mut after, edge.inst)
                .ins()
                .Unary(opcode, I64, arg);
            let mut args = Vec::from_iter(edge.args(&after));
            args[0] = after.dfg.first_result(made).into();
            edge.set_args(&mut after, args);
        }
        late::check(&before, &after, &[(narrow, wide)], &facts).map_err(|objection| objection.1)
    };
    assert_eq!(verdict(Opcode::Uextend), Ok(()));
    assert_eq!(verdict(Opcode::Sextend), Err(Fault::Altered));
}
