//! Breaks the vectorizer's output in the ways that a wrong pass might.

use super::*;
use crate::host::Facts;
use crate::testing::{function, optimized};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, FuncRef, InstBuilder, types};

const GUARD_PAGES: &str = "reserved(0x102000000), spectre-guards";
const NO_GUARD: &str = "reserved(0x100000000), spectre-guards";
const SPECTRE_GUARDS: &str = "reserved(0), spectre-guards";
const BRANCHES: &str = "reserved(0)";

/// Fills a heap that may move, and then reads a table at the index where the loop ended.
fn text(sandbox: &str) -> String {
    format!(
        r#"
        ; sandbox: {sandbox}
        ; heap "base": length(8)
        function %fill(i64 vmctx, i32, i32) -> i64 {{
            region0 = 0 "base"
            region1 = 1 "heap"
            fn0 = %grow()
        block0(v0: i64, v1: i32, v2: i32):
            jump block1(v1)
        block1(v3: i32):
            v4 = uextend.i64 v3
            v5 = load.i64 notrap region0 v0
            v6 = iadd v5, v4
            istore8 region1 v2, v6
            v7 = iconst.i32 1
            v8 = iadd v3, v7
            v9 = icmp ne v8, v2
            brif v9, block1(v8), block2
        block2:
            v10 = load.i32 notrap v0+16
            v11 = icmp uge v8, v10
            v12 = load.i64 notrap v0+24
            v13 = uextend.i64 v8
            v14 = iadd v12, v13
            v15 = iconst.i64 0
            v16 = select_spectre_guard v11, v15, v14
            v17 = load.i64 v16
            return v17
        }}"#
    )
}

/// What the checker says after `damage` is done at the first instruction that `site` accepts.
fn fault(
    sandbox: &str,
    site: impl Fn(&Function, Inst) -> bool,
    damage: impl FnOnce(&mut FuncCursor, Inst),
) -> Option<Fault> {
    let text = text(sandbox);
    let (mut after, report) = optimized(&text);
    assert!(report.changed());
    let mut insts = after
        .layout
        .blocks()
        .flat_map(|block| after.layout.block_insts(block));
    let inst = insts.find(|&inst| site(&after, inst)).unwrap();
    damage(&mut FuncCursor::new(&mut after).at_inst(inst), inst);
    let verdict = check(&function(&text), &after, &Facts::parse(&text).unwrap());
    verdict.err().map(|objection| objection.1)
}

fn is(opcode: Opcode) -> impl Fn(&Function, Inst) -> bool {
    move |func, inst| func.dfg.insts[inst].opcode() == opcode
}

fn defines(number: u32) -> impl Fn(&Function, Inst) -> bool {
    move |func, inst| func.dfg.inst_results(inst) == [Value::from_u32(number)]
}

fn set_offset(pos: &mut FuncCursor, inst: Inst, to: i32) {
    match &mut pos.func.dfg.insts[inst] {
        InstructionData::Store { offset, .. } | InstructionData::Load { offset, .. } => {
            *offset = to.into();
        }
        _ => panic!("no access"),
    }
}

#[test]
fn the_vectorizers_own_output_passes() {
    for sandbox in [GUARD_PAGES, SPECTRE_GUARDS, BRANCHES] {
        assert_eq!(fault(sandbox, is(Opcode::Store), |_, _| {}), None);
    }
}

#[test]
fn an_offset_must_stay_within_what_is_covered() {
    for (sandbox, offset, expected) in [
        (GUARD_PAGES, 4080, None),
        (GUARD_PAGES, 4081, Some(Fault::Unchecked)),
        (GUARD_PAGES, -1, Some(Fault::Unchecked)),
        (SPECTRE_GUARDS, 48, None),
        (SPECTRE_GUARDS, 49, Some(Fault::Unchecked)),
        (BRANCHES, 48, None),
        (BRANCHES, 49, Some(Fault::Unchecked)),
    ] {
        let found = fault(sandbox, is(Opcode::Store), |pos, inst| {
            set_offset(pos, inst, offset)
        });
        assert_eq!(found, expected, "{sandbox} at {offset}");
    }
}

#[test]
fn a_mask_must_leave_room_for_the_access() {
    let is_mask = |func: &Function, inst| {
        let last = func.dfg.inst_args(inst).last();
        is(Opcode::Band)(func, inst) && constant(func, *last.unwrap()) == Some(0x7fff_ffff)
    };
    let set_mask = |to: i64| {
        fault(NO_GUARD, is_mask, |pos, inst| {
            pos.func.dfg.inst_args_mut(inst)[1] = pos.ins().iconst(types::I32, to);
        })
    };
    assert_eq!(set_mask(0xffff_0000), None);
    assert_eq!(set_mask(0xffff_fffe), Some(Fault::Unchecked));
}

#[test]
fn an_index_must_be_zero_extended() {
    let found = fault(GUARD_PAGES, is(Opcode::Store), |pos, store| {
        let address = pos.func.dfg.inst_args(store)[1];
        let [base, _] = operands(pos.func, address, Opcode::Iadd).unwrap();
        let index = pos.ins().sextend(types::I64, Value::from_u32(1));
        pos.func.dfg.inst_args_mut(store)[1] = pos.ins().iadd(base, index);
    });
    assert_eq!(found, Some(Fault::Unchecked));
}

#[test]
fn a_guard_must_be_the_spectre_kind_and_test_that_index() {
    let plain = fault(
        SPECTRE_GUARDS,
        is(Opcode::SelectSpectreGuard),
        |pos, guard| {
            let args = pos.func.dfg.inst_args(guard).to_vec();
            pos.func.replace(guard).select(args[0], args[1], args[2]);
        },
    );
    assert_eq!(plain, Some(Fault::UnknownAddress));

    let weak = fault(
        SPECTRE_GUARDS,
        is(Opcode::SelectSpectreGuard),
        |pos, guard| {
            let outside = pos.func.dfg.inst_args(guard)[0];
            let [index, limit] = operands(pos.func, outside, Opcode::Icmp).unwrap();
            let outside = pos.ins().icmp(IntCC::UnsignedGreaterThan, index, limit);
            pos.func.dfg.inst_args_mut(guard)[0] = outside;
        },
    );
    assert_eq!(weak, Some(Fault::Unchecked));
}

#[test]
fn a_branch_does_not_do_under_spectre_mitigation() {
    let (after, _) = optimized(&text(BRANCHES));
    let strict = text(SPECTRE_GUARDS);
    let verdict = check(&function(&strict), &after, &Facts::parse(&strict).unwrap());
    assert_eq!(verdict.unwrap_err().1, Fault::Unchecked);
}

#[test]
fn a_base_must_not_outlive_a_call() {
    let text = text(GUARD_PAGES).replace("jump block1(v1)", "call fn0()\njump block1(v1)");
    let (mut after, _) = optimized(&text);
    let insts: Vec<_> = after
        .layout
        .blocks()
        .flat_map(|b| after.layout.block_insts(b))
        .collect();
    let [call, store] = [Opcode::Call, Opcode::Store].map(|opcode| {
        *insts
            .iter()
            .find(|&&inst| is(opcode)(&after, inst))
            .unwrap()
    });
    after.layout.remove_inst(call);
    after.layout.insert_inst(call, store);
    let verdict = check(&function(&text), &after, &Facts::parse(&text).unwrap());
    assert_eq!(verdict.unwrap_err().1, Fault::StaleBase);
}

#[test]
fn nothing_new_may_call_or_touch_the_runtime() {
    let context = Value::from_u32(0);
    let trusted = cranelift_codegen::ir::MemFlagsData::trusted();
    let at_store = |damage: &dyn Fn(&mut FuncCursor) -> Inst| {
        fault(GUARD_PAGES, is(Opcode::Store), |pos, _| _ = damage(pos))
    };
    let call = at_store(&|pos| pos.ins().call(FuncRef::from_u32(0), &[]));
    assert_eq!(call, Some(Fault::NewEffect));
    let store = at_store(&|pos| pos.ins().store(trusted, context, context, 8));
    assert_eq!(store, Some(Fault::UnknownAddress));
    let load = at_store(&|pos| {
        let value = pos.ins().load(types::I64, trusted, context, 4000);
        pos.func.dfg.value_def(value).unwrap_inst()
    });
    assert_eq!(load, Some(Fault::UnknownAddress));
}

#[test]
fn a_table_access_must_stay_as_it_was() {
    // The instruction that defines a value, one of its operands, and what is put there.
    for (value, operand, replacement) in [
        (11, 0, 1),
        (11, 1, 2),
        (13, 0, 2),
        (14, 0, 0),
        (14, 1, 0),
        (16, 1, 0),
    ] {
        let found = fault(GUARD_PAGES, defines(value), |pos, inst| {
            pos.func.dfg.inst_args_mut(inst)[operand] = Value::from_u32(replacement);
        });
        assert_eq!(found, Some(Fault::Altered), "operand {operand} of v{value}");
    }
    let moved = fault(GUARD_PAGES, defines(17), |pos, inst| {
        set_offset(pos, inst, 8)
    });
    assert_eq!(moved, Some(Fault::Altered));
}

#[test]
fn an_existing_check_must_stay_and_test_the_same_index() {
    let text = r"
        ; sandbox: reserved(0)
        function %read(i64 vmctx, i32, i32) -> i64 {
        block0(v0: i64, v1: i32, v2: i32):
        @10 v3 = load.i32 notrap v0+16
        @10 v4 = icmp uge v1, v3
        @10 trapnz v4, user1
        @10 v5 = load.i64 notrap v0+24
        @10 v6 = uextend.i64 v1
        @10 v7 = iadd v5, v6
        @10 v8 = load.i64 v7
        @11 return v8
        }";
    assert_check_is_kept(text);
    // Inlined code has no locations.
    assert_check_is_kept(&text.replace("@10", ""));
}

fn assert_check_is_kept(text: &str) {
    let (before, facts) = (function(text), Facts::parse(text).unwrap());
    let verdict = |damage: &dyn Fn(&mut Function)| {
        let mut after = before.clone();
        damage(&mut after);
        check(&before, &after, &facts).map_err(|objection| objection.1)
    };
    let rename = |func: &mut Function, inst| {
        func.dfg.inst_args_mut(Inst::from_u32(inst))[0] = Value::from_u32(2);
    };
    assert_eq!(
        verdict(&|func| [1, 4].into_iter().for_each(|inst| rename(func, inst))),
        Ok(())
    );
    assert_eq!(verdict(&|func| rename(func, 4)), Err(Fault::Altered));
    assert_eq!(
        verdict(&|func| func.layout.remove_inst(Inst::from_u32(2))),
        Err(Fault::Altered)
    );
}

#[test]
fn a_branch_to_a_trap_must_stay_before_code_with_no_location() {
    let text = r"
        ; sandbox: reserved(0)
        function %read(i64 vmctx, i64) -> i64 {
        block0(v0: i64, v1: i64):
            v3 = load.i64 notrap v0+16
            v4 = icmp uge v1, v3
            brif v4, block1, block2
        block1:
            trap user1
        block2:
            v5 = load.i64 notrap v0+24
            v7 = iadd v5, v1
            v8 = load.i64 v7
            return v8
        }";
    let (before, facts) = (function(text), Facts::parse(text).unwrap());
    assert_eq!(check(&before, &before, &facts), Ok(()));
    let mut after = before.clone();
    let branch = after.replace(Inst::from_u32(2));
    branch.jump(Block::from_u32(2), []);
    assert!(check(&before, &after, &facts).is_err());
}

const POLLING: &str = r#"
    ; sandbox: reserved(0x102000000)
    ; heap "base": length(8)
    ; poll "epoch": epoch
    function %fill(i64 vmctx, i32, i32, i64) {
        region0 = 0 "base"
        region1 = 1 "heap"
        region2 = 2 "epoch"
        fn0 = %new_epoch(i64) -> i64
    block0(v0: i64, v1: i32, v2: i32, v3: i64):
        jump block1(v1, v3)
    block1(v4: i32, v5: i64):
        v6 = load.i64 notrap region2 v0+16
        v7 = icmp uge v6, v5
        brif v7, block2, block3(v5)
    block2 cold:
        v8 = call fn0(v0)
        jump block3(v8)
    block3(v9: i64):
        v10 = uextend.i64 v4
        v11 = load.i64 notrap region0 v0
        v12 = iadd v11, v10
        istore8 region1 v2, v12
        v13 = iconst.i32 1
        v14 = iadd v4, v13
        v15 = icmp ne v14, v2
        brif v15, block1(v14, v9), block4
    block4:
        return
    }"#;

#[test]
fn a_loop_over_chunks_must_pass_the_poll() {
    let (before, facts) = (function(POLLING), Facts::parse(POLLING).unwrap());
    let (mut after, report) = optimized(POLLING);
    assert!(report.changed());
    assert_eq!(check(&before, &after, &facts), Ok(()));

    let [header, start] = [1, 3].map(Block::from_u32);
    let flow = crate::ir::flow::Flow::of(&after);
    let mut edges = flow.incoming(header).iter();
    let after_chunk = edges
        .find(|edge| after.layout.is_cold(edge.source))
        .unwrap();
    after_chunk.edit(&mut after, |call, pool| call.set_block(start, pool));
    let fault = check(&before, &after, &facts).map_err(|objection| objection.1);
    assert_eq!(fault, Err(Fault::Unpolled));
}
