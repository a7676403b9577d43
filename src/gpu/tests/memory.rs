//! Slots in registers, and atomics that lanes contend for.

use super::compile::compile;
use crate::gpu::{Argument, DispatchError, Fault, Simulator};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::TrapCode;

/// Fills a slot with the invocation's number plus 0 to 3, does `more`, and loads byte `v0 & mask`.
fn lookup(mask: u64, flags: &str, more: &str) -> String {
    format!(
        "function %lookup(i64) -> i8 {{
            ss0 = explicit_slot 4
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = iconst.i64 0x01010101
            v3 = imul v0, v2
            v4 = iconst.i64 0x03020100
            v5 = iadd v3, v4
            istore32 notrap v5, v1
            {more}
            v6 = iconst.i64 {mask}
            v7 = band v0, v6
            v8 = iadd v1, v7
            v9 = load.i8 {flags} v8
            return v9
        }}"
    )
}

#[test]
fn a_slot_is_in_registers_if_it_fits_and_its_address_stays_unseen() {
    for (more, options, in_registers) in [
        ("", "width=8", true),
        ("", "width=32", true),
        ("v20 = icmp ult v1, v1", "", true),
        ("", "registers=25", false),
        ("v20 = band v1, v0", "", false),
        ("v20 = isub v0, v1", "", false),
        ("v20 = icmp ult v1, v0", "", false),
        ("v20 = select v0, v1, v0", "", false),
        ("v20 = atomic_load.i8 v1", "", false),
        (
            "brif v0, block1(v1), block1(v0)\nblock1(v20: i64):",
            "",
            false,
        ),
        (
            "brif v0, block1(v1), block1(v1)\nblock1(v20: i64):",
            "",
            true,
        ),
    ] {
        let kernel = compile(&lookup(3, "notrap", more), options).unwrap();
        let text = kernel.to_string();
        assert_eq!(text.contains("r[r"), in_registers, "{more}\n{text}");
        assert_eq!(text.contains(".slots"), !in_registers);
        let dispatch = Simulator::new().dispatch(&kernel, 40, &[Argument::Index]);
        let expected = (0..40).map(|i| Ok(vec![DataValue::I8(i + (i & 3))]));
        assert!(dispatch.unwrap().outcomes.into_iter().eq(expected));
    }
}

#[test]
fn no_lane_reads_past_its_slot_into_the_next_one_s() {
    let run = |flags| {
        let kernel = compile(&lookup(7, flags, ""), "").unwrap();
        Simulator::new().dispatch(&kernel, 6, &[Argument::Index])
    };
    let outcomes = run("").unwrap().outcomes;
    let codes = outcomes.iter().map(|o| o.as_ref().err().map(|t| t.code));
    let outside = Some(TrapCode::HEAP_OUT_OF_BOUNDS);
    assert!(codes.eq([None, None, None, None, outside, outside]));
    assert!(matches!(
        run("notrap"),
        Err(DispatchError::Fault {
            invocation: 4,
            fault: Fault::BadRegister,
            ..
        })
    ));
}

#[test]
fn lanes_that_contend_for_a_big_endian_counter_each_get_a_number() {
    let text = "function %ticket(i64) -> i32 {
        block0(v0: i64):
            v1 = iconst.i32 100
            v2 = atomic_rmw.i32 big add v0, v1
            return v2
        }";
    for options in ["width=8", "width=32 uniform=0"] {
        let mut simulator = Simulator::new();
        let counter = simulator.add_buffer([0; 4]);
        let kernel = compile(text, options).unwrap();
        let dispatch = simulator.dispatch(&kernel, 50, &[Argument::Buffer(counter)]);
        let tickets = (0..50).map(|i| Ok(vec![DataValue::I32(100 * i)]));
        assert!(dispatch.unwrap().outcomes.into_iter().eq(tickets));
        assert_eq!(simulator.buffer(counter), 5000u32.to_be_bytes());
    }
}

#[test]
fn a_buffer_can_be_changed_between_dispatches() {
    let text = "function %first(i64) -> i8 {
        block0(v0: i64):
            v1 = load.i8 notrap v0
            return v1
        }";
    let (kernel, mut simulator) = (compile(text, "").unwrap(), Simulator::new());
    let buffer = simulator.add_buffer([0]);
    for byte in [3, 9] {
        simulator.buffer_mut(buffer)[0] = byte;
        let dispatch = simulator.dispatch(&kernel, 1, &[Argument::Buffer(buffer)]);
        let expected = Ok(vec![DataValue::I8(byte.cast_signed())]);
        assert_eq!(dispatch.unwrap().outcomes, [expected]);
    }
}

#[test]
fn the_routines_of_c_work_on_each_length_and_overlap() {
    for routine in ["Memcpy", "Memmove", "Memset"] {
        // Invocation `v0` works on `v0 % 20` bytes of its own 64, from its 16th.
        let text = format!(
            "function %f(i64, i64, i64) {{
                fn0 = %{routine}(i64, i64, i64) -> i64
            block0(v0: i64, v1: i64, v2: i64):
                v3 = iconst.i64 64
                v4 = imul v0, v3
                v5 = iadd v1, v4
                v6 = iconst.i64 16
                v7 = iadd v5, v6
                v8 = iadd v5, v2
                v9 = iconst.i64 20
                v10 = urem v0, v9
                v11 = call fn0(v7, v8, v10)
                istore8 v0, v11+30
                return
            }}"
        );
        let kernel = compile(&text, "uniform=1,2").unwrap();
        for from in [40]
            .into_iter()
            .chain([7, 13, 19].into_iter().filter(|_| routine == "Memmove"))
        {
            let (mut expected, mut simulator) = (
                Vec::from_iter((0..64 * 40).map(|at| at as u8)),
                Simulator::new(),
            );
            let buffer = simulator.add_buffer(expected.clone());
            let arguments = [
                Argument::Index,
                Argument::Buffer(buffer),
                Argument::Uniform(DataValue::I64(from as i64)),
            ];
            assert_eq!(
                simulator.dispatch(&kernel, 40, &arguments).unwrap().race,
                None
            );
            for (index, own) in expected.chunks_mut(64).enumerate() {
                match routine {
                    "Memset" => own[16..][..index % 20].fill((64 * index + from) as u8),
                    _ => own.copy_within(from..from + index % 20, 16),
                }
                own[46] = index as u8;
            }
            assert_eq!(simulator.buffer(buffer), expected, "{routine} from {from}");
        }
    }
}

#[test]
fn a_copy_may_read_padding() {
    let text = "function %f(i64) -> i8 {
            ss0 = explicit_slot 12
            ss1 = explicit_slot 12
            fn0 = %Memcpy(i64, i64, i64)
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = stack_addr.i64 ss1
            istore8 v0, v1+9
            v3 = iconst.i64 12
            call fn0(v2, v1, v3)
            v4 = load.i8 v2+9
            return v4
        }";
    let dispatch = Simulator::new().dispatch(&compile(text, "").unwrap(), 40, &[Argument::Index]);
    let expected = (0..40).map(|index| Ok(vec![DataValue::I8(index)]));
    assert!(dispatch.unwrap().outcomes.into_iter().eq(expected));
}
