//! What the compiler makes of a function, and what it refuses.

use crate::gpu::{self, Argument, CompileError, Kernel, Options, Simulator};
use cranelift_codegen::data_value::DataValue;

pub(super) fn compile(text: &str, options: &str) -> Result<Kernel, CompileError> {
    let functions = cranelift_reader::parse_functions(text).unwrap();
    let options: Options = options.parse()?;
    gpu::compile(&functions[0], &functions, &options.check_allocation(true))
}

/// Runs a function of an index and a uniform `i64`, which gives an `i64`.
fn results(kernel: &Kernel, uniform: i64) -> Vec<i64> {
    let arguments = [Argument::Index, Argument::Uniform(DataValue::I64(uniform))];
    let dispatch = Simulator::new().dispatch(kernel, 40, &arguments).unwrap();
    let result = |outcome: gpu::Outcome| match outcome.unwrap()[..] {
        [DataValue::I64(result)] => result,
        _ => unreachable!(),
    };
    dispatch.outcomes.into_iter().map(result).collect()
}

/// Counts up in steps of the uniform `v1`, until the counter reaches `limit`.
fn counting_loop(limit: &str) -> String {
    format!(
        "function %count(i64, i64) -> i64 {{
        block0(v0: i64, v1: i64):
            v9 = iconst.i64 20
            jump block1(v1, v0)
        block1(v2: i64, v3: i64):
            v4 = iadd v2, v1
            v5 = imul v3, v9
            v6 = icmp ult v4, {limit}
            brif v6, block1(v4, v5), block2
        block2:
            v7 = iadd v2, v3
            return v7
        }}"
    )
}

#[test]
fn a_uniform_loop_is_scalar() {
    let kernel = compile(&counting_loop("v9"), "uniform=1").unwrap();
    let text = kernel.to_string();
    assert!(
        text.contains("cmp.lt (1)") && !text.contains("f0"),
        "{text}"
    );
    assert!(
        results(&kernel, 8)
            .into_iter()
            .eq((0..40).map(|i| 16 + 20 * i))
    );
}

#[test]
fn a_counter_that_lanes_leave_at_different_iterations_varies() {
    let kernel = compile(&counting_loop("v0"), "uniform=1").unwrap();
    let iterations = |i: i64| (i - 1).max(8) / 8;
    let expected = (0..40).map(|i| 8 * iterations(i) + i * 20i64.pow(iterations(i) as u32 - 1));
    assert!(results(&kernel, 8).into_iter().eq(expected));
}

#[test]
fn the_chains_keep_values_of_several_writes_from_living_iteration_a_loop() {
    let collatz = include_str!("../../../benches/gpu/collatz.clif");
    let peak = |options| compile(collatz, options).unwrap().peak_registers();
    assert!(peak("width=16") < peak("width=16 partial_writes=read_and_write"));
}

/// Keeps `count` multiples of `source` live at once.
fn crowd(source: &str, count: i64) -> String {
    let (mut terms, mut sums) = (String::new(), String::new());
    for k in 1..=count {
        terms += &format!("v{k}01 = iconst.i64 {k}\nv{k}02 = imul {source}, v{k}01\n");
        sums += &format!("v{}03 = iadd v{k}03, v{k}02\n", k + 1);
    }
    let last = count + 1;
    format!(
        "function %crowd(i64, i64) -> i64 {{
        block0(v0: i64, v1: i64):
            v103 = iconst.i64 0
            {terms}{sums}
            return v{last}03
        }}"
    )
}

#[test]
fn values_that_find_no_register_spill() {
    let roomy = compile(&crowd("v0", 20), "width=8").unwrap();
    let tight = compile(&crowd("v0", 20), "width=32 registers=49").unwrap();
    assert!(roomy.spills() == 0 && tight.spills() > 0);
    for kernel in [roomy, tight] {
        assert!(results(&kernel, 0).into_iter().eq((0..40).map(|i| 210 * i)));
    }
}

#[test]
fn uniform_values_that_find_no_register_go_to_the_lanes() {
    for registers in [13, 32, 128] {
        let options = format!("width=8 registers={registers} uniform=1");
        let kernel = compile(&crowd("v1", 100), &options).unwrap();
        assert_eq!(results(&kernel, 3), [3 * 5050; 40]);
    }
}

#[test]
fn copies_and_unread_parts_go() {
    let text = "function %low(i32, i32) -> f32 {
        block0(v0: i32, v1: i32):
            v2 = iconcat v0, v1
            jump block1(v0)
        block1(v3: i32):
            v4 = bitcast.f32 v3
            return v4
        }";
    let ops = |text: &str| {
        let code = compile(text, "width=8").unwrap().code;
        let names: Vec<_> = code.iter().map(|inst| inst.op.to_string()).collect();
        names.join(" ")
    };
    assert_eq!(ops(text), "arg result halt");
    let half = text.replace("jump block1(v0)", "v5, v6 = isplit v2\njump block1(v5)");
    assert_eq!(ops(&half), "arg mov mov result halt");
}

#[test]
fn a_call_of_barrier_is_the_instruction() {
    let text = "function %f() {\nfn0 = %barrier()\nblock0:\ncall fn0()\nreturn\n}";
    assert!(compile(text, "").unwrap().to_string().contains("barrier\n"));
}

#[test]
fn a_lane_may_trap_out_of_a_loop_that_has_a_barrier() {
    let text = "function %f(i32) {
            fn0 = %barrier()
        block0(v0: i32):
            v1 = iconst.i32 2
            jump block1(v1)
        block1(v2: i32):
            brif v0, block2, block3
        block2:
            call fn0()
            v3 = ushr v2, v1
            brif v3, block1(v3), block4
        block3:
            trap user1
        block4:
            return
        }";
    let kernel = compile(text, "").unwrap();
    let dispatch = Simulator::new().dispatch(&kernel, 3, &[Argument::Index]);
    assert!(
        dispatch
            .unwrap()
            .outcomes
            .iter()
            .map(Result::is_ok)
            .eq([false, true, true])
    );
}

#[test]
fn a_barrier_may_lie_under_a_try_call() {
    let text = "function %f() tail {
            sig0 = () tail
            fn0 = %g sig0
        block0:
            try_call fn0(), sig0, block1, [default: block2]
        block1:
            return
        block2:
            trap user1
        }
        function %g() tail {\nfn0 = %barrier() tail\nblock0:\ncall fn0()\nreturn\n}";
    let text = compile(text, "").unwrap().to_string();
    assert!(
        text.contains("barrier\n") && !text.contains("trap"),
        "{text}"
    );
}

#[test]
fn a_uniform_counter_is_not_copied_at_the_top_of_its_loop() {
    let text = counting_loop("v9").replace("iadd v2, v3", "iadd v4, v3");
    let kernel = compile(&text, "uniform=1").unwrap();
    assert_eq!(kernel.to_string().matches("mov (1)").count(), 2, "{kernel}");
    assert!(
        results(&kernel, 8)
            .into_iter()
            .eq((0..40).map(|i| 24 + 20 * i))
    );
}

#[test]
fn each_refusal_names_its_cause() {
    let refusal = |body: &str, options: &str| {
        let text = format!(
            "function %f(i64) {{
                ss0 = explicit_slot 8
                sig0 = ()
                fn0 = %f(i64)
                fn1 = %elsewhere()
                fn2 = %g(i64)
                fn3 = %g()
            block0(v0: i64):
                {body}
                return
            }}
            function %g(i64) {{\nfn0 = %f(i64)\nblock0(v7: i64):\ncall fn0(v7)\nreturn\n}}"
        );
        compile(&text, options).unwrap_err().to_string()
    };
    for (body, cause) in [
        ("v1 = splat.i64x2 v0", "no `i64x2`"),
        ("v1 = uextend.i128 v0", "no `i128`"),
        ("call fn0(v0)", "recursive"),
        ("call fn1()", "no body of %elsewhere"),
        ("call fn3()", "%g is defined as"),
        ("call_indirect.i64 sig0, v0()", "no indirect calls"),
        ("v1 = get_frame_pointer.i64", "no such register"),
        ("v1 = stack_addr.i32 ss0", "addresses have 64 bits"),
        ("debugtrap", "no such operation"),
    ] {
        let message = refusal(body, "");
        assert!(
            message.contains(body) && message.contains(cause),
            "{message}"
        );
    }
    assert!(refusal("call fn2(v0)", "").contains("`call fn0(v7)` in %g: it is recursive"));
    assert!(refusal("v1 = iadd.i32 v0, v0", "").starts_with("%f: "));
    let by_value = "function %f(i64 sarg(8)) {\nblock0(v0: i64):\nreturn\n}";
    assert!(
        compile(by_value, "")
            .unwrap_err()
            .to_string()
            .contains("no `sarg`")
    );
    assert!(refusal("", "registers=24").contains("from 25 to 1024 registers"));
    assert!(refusal("", "uniform=1").contains("no parameter 1"));
    assert!(refusal("", "width=4").contains("`width=4`"));
}

#[test]
fn what_would_be_too_large_is_refused_at_once() {
    let doubling = |level| {
        let next = level + 1;
        format!(
            "function %f{level}() {{\nfn0 = %f{next}()\nblock0:\ncall fn0()\ncall fn0()\nreturn\n}}\n"
        )
    };
    let calls = (0..80).map(doubling).collect::<String>() + "function %f80() {\nblock0:\nreturn\n}";
    // Few instructions, but 4,096 copies of a large table.
    let table = format!(
        "function %f12() {{\nblock0:\nv0 = iconst.i32 0\nbr_table v0, block1, [{}]\nblock1:\nreturn\n}}",
        ["block1"; 10_000].join(", ")
    );
    let tables = (0..12).map(doubling).collect::<String>() + &table;
    let slot = "function %f() {\nss0 = explicit_slot 0x10000000\nblock0:\nreturn\n}";
    for text in [&calls, &tables, slot] {
        assert!(matches!(compile(text, ""), Err(CompileError::TooLarge(_))));
    }
}
