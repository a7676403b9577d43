//! The simulator, on kernels in the text form.

use super::assemble;
use crate::gpu::{Argument, Dispatch, DispatchError, Fault, Simulator};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::TrapCode;

fn dispatch(body: &str, invocations: usize) -> Result<Dispatch, DispatchError> {
    let mut simulator = Simulator::new().step_limit(1000);
    simulator.add_buffer([0; 4]);
    simulator.dispatch(&assemble(body), invocations, &[Argument::Index])
}

fn results(body: &str, invocations: usize) -> Vec<i32> {
    let outcomes = dispatch(body, invocations).unwrap().outcomes.into_iter();
    let result = |outcome: Result<Vec<_>, _>| match outcome.unwrap()[..] {
        [DataValue::I32(result)] => result,
        _ => unreachable!(),
    };
    outcomes.map(result).collect()
}

fn fault(body: &str) -> (usize, Fault) {
    match dispatch(body, 8) {
        Err(DispatchError::Fault {
            invocation, fault, ..
        }) => (invocation, fault),
        other => panic!("{other:?}"),
    }
}

/// The address of the first buffer.
const BUFFER: &str = "0x10000000000:uq";

#[test]
fn only_an_unmasked_write_reaches_a_waiting_lane() {
    let body = |mark| {
        format!(
            "mov (8) r1.0<1>:ud, 1:ud
            cmp.lt (8) f0, r0.0<1>:ud, 6:ud
            (f0) if
                mov (4|M4) r1.16<1>:ud, 2:ud {mark}
            endif"
        )
    };
    assert_eq!(results(&body(""), 8), [1, 1, 1, 1, 2, 2, 1, 1]);
    assert_eq!(results(&body("{nomask}"), 8), [1, 1, 1, 1, 2, 2, 2, 2]);
}

#[test]
fn an_arm_with_no_lane_is_skipped() {
    let body = "mov (8) r1.0<1>:ud, 1:ud
        (0:ub) if
            mov (8) r1.0<1>:ud, 2:ud {nomask}
        endif";
    assert_eq!(results(body, 2), [1, 1]);
}

#[test]
fn lanes_that_break_or_continue_wait_for_the_rest() {
    let sum_of_odd_numbers_below = "mov (8) r1.0<1>:ud, 0:ud
        do
            cmp.eq (8) f0, r0.0<1>:ud, 0:ud
            (f0) break
            sub (8) r0.0<1>:ud, r0.0<1>:ud, 1:ud
            and (8) f1, r0.0<1>:ud, 1:ud
            (!f1) continue
            add (8) r1.0<1>:ud, r1.0<1>:ud, r0.0<1>:ud
        loop";
    assert_eq!(
        results(sum_of_odd_numbers_below, 9),
        [0, 0, 1, 1, 4, 4, 9, 9, 16]
    );
}

#[test]
fn strided_writes_build_a_value_from_parts() {
    let body = "mov (8) r1.0<2>:uw, r0.0<1>:ud
        mov (8) r1.2<4>:ub, 1:ub
        mov (8) r1.3<4>:ub, 0:ub";
    assert_eq!(results(body, 2), [0x10000, 0x10001]);
    let without_the_top = body.rsplit_once('\n').unwrap().0;
    assert_eq!(fault(without_the_top), (0, Fault::Undefined));
}

#[test]
fn indirect_operands_reach_other_lanes() {
    let addresses = "mul (8) r2.0<1>:uw, r0.0<1>:ud, 4:ud";
    let read = format!(
        "{addresses}
        sub (8) r2.0<1>:uw, 28:uw, r2.0<1>:uw
        mov (8) r1.0<1>:ud, r[r2.0<1>:uw]:ud"
    );
    let written = read.replace("28:uw", "60:uw").replace(
        "r1.0<1>:ud, r[r2.0<1>:uw]:ud",
        "r[r2.0<1>:uw]:ud, r0.0<1>:ud",
    );
    for body in [&read, &written] {
        assert_eq!(results(body, 8), [7, 6, 5, 4, 3, 2, 1, 0]);
    }
    assert_eq!(
        fault(&read.replace("28:uw", "20:uw")),
        (6, Fault::BadRegister)
    );
}

#[test]
fn moves_carry_undefined_bytes_and_reads_find_them() {
    let body = "mov (4) r2.0<1>:ud, 5:ud
        spill (8) 0:ud, r2.0<1>:ud
        fill (8) r3.0<1>:ud, 0:ud
        copy (8) r1.0<1>:ud, r3.0<1>:ud";
    assert_eq!(results(body, 4), [5; 4]);
    assert_eq!(fault(body), (4, Fault::Undefined));
    assert_eq!(fault("(f2) halt"), (0, Fault::Undefined));
    let unwritten_slot = "slot (8) r2.0<1>:uq, 0:ud\ngather (8) r1.0<1>:ud, r2.0<1>:uq";
    assert_eq!(fault(unwritten_slot), (0, Fault::Undefined));
    assert_eq!(fault("halt"), (0, Fault::MissingResult));
}

#[test]
fn a_trap_ends_one_lane_and_names_it() {
    let body = "cmp.eq (8) f0, r0.0<1>:ud, 10:ud
        (f0) trap.int_divz @0007
        mov (8) r1.0<1>:ud, 0:ud";
    let outcomes = dispatch(body, 12).unwrap().outcomes;
    let traps: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    let facts = traps
        .iter()
        .map(|t| (t.invocation, t.lane, t.code, t.srcloc.bits()));
    assert!(facts.eq([(10, 2, TrapCode::INTEGER_DIVISION_BY_ZERO, 7)]));
}

#[test]
fn an_access_outside_a_buffer_traps_or_faults() {
    let body = format!(
        "add (8) r2.0<1>:uq, r0.0<1>:ud, {BUFFER}
        mov (8) r1.0<1>:ud, 0:ud
        gather.heap_oob (8) r1.0<2>:uw, r2.0<1>:uq"
    );
    let outcomes = dispatch(&body, 5).unwrap().outcomes;
    assert!(
        outcomes
            .iter()
            .map(Result::is_ok)
            .eq([true, true, true, false, false])
    );
    let bad = Fault::BadAddress(0x100_0000_0003);
    assert_eq!(fault(&body.replace(".heap_oob", "")), (3, bad));
}

#[test]
fn a_barrier_holds_each_thread_for_its_group() {
    let body = format!(
        "atomic.add (8) r1.0<1>:ud, {BUFFER}, 1:ud
        barrier
        gather (8) r1.0<1>:ud, {BUFFER}"
    );
    assert_eq!(results(&body, 20), [20; 20]);
    assert_eq!(results(&body.replace("barrier", ""), 20)[0], 8);
}

#[test]
fn a_lane_that_misses_a_barrier_may_only_end() {
    let then =
        |rest: &str| format!("cmp.lt (8) f0, r0.0<1>:ud, 3:ud\n(f0) if\nbarrier\nendif\n{rest}");
    assert_eq!(results(&then("mov (8) r1.0<1>:ud, 1:ud"), 8), [1; 8]);
    for rest in ["barrier", &format!("gather (8) r1.0<1>:ud, {BUFFER}")] {
        assert_eq!(fault(&then(rest)), (3, Fault::DivergentBarrier));
    }
}

#[test]
fn an_endless_loop_meets_the_step_limit() {
    assert_eq!(
        dispatch("do\nloop", 1).unwrap_err(),
        DispatchError::StepLimit(1000)
    );
}

#[test]
fn the_counters_follow_the_model() {
    let body = "mov (1) r4.0<0>:ud, 1:ud {nomask}
        div (8) r2.0<1>:uq, r0.0<1>:ud, r4.0<0>:ud
        spill (8) 0:ud, r2.0<2>:ud
        fill (8) r1.0<1>:ud, 0:ud";
    let counters = dispatch(body, 6).unwrap().counters;
    assert_eq!(
        (counters.instructions, counters.scalar_instructions),
        (6, 1)
    );
    assert_eq!((counters.spills, counters.lane_use()), (2, 0.75));
    assert_eq!(counters.cycles, 1 + 1 + 8 + 18 + 17 + 1);
}

#[test]
fn arguments_that_do_not_fit_are_named() {
    let foreign = Simulator::new().add_buffer([]);
    for (arguments, cause) in [
        (&[][..], "takes 1 arguments, not 0"),
        (
            &[Argument::Uniform(DataValue::I64(0))],
            "does not fit an `i32`",
        ),
        (&[Argument::Buffer(foreign)], "does not fit an `i32`"),
        (&[Argument::Each(&[DataValue::I32(0)])], "1 values for 2"),
    ] {
        let error = Simulator::new()
            .dispatch(&assemble(""), 2, arguments)
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
