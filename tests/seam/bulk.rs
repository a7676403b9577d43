//! Short fills and copies do without a call just what the call does.

use crate::{install_tap, precompile};
use flyjib::Options;
use flyjib::wasm::{EngineBuilder, FunctionOutcome};
use std::sync::mpsc;
use wasmtime::{Config, Instance, Module, Store, Trap};

/// The load shows that the memory has guard pages.
fn module(operation: &str, length: &str) -> String {
    format!(
        r#"(module (memory (export "memory") 1) (memory $other 1)
            (func (export "run") (param i32 i32 i32) (result i64)
              (drop (i64.load (i32.and (local.get 0) (i32.const 1023))))
              ({operation} (local.get 0) (local.get 1) {length})
              (i64.load (i32.and (local.get 0) (i32.const 1023)))))"#
    )
}

/// The module, and the remarks of `inline-bulk` on it.
fn compile(config: &Config, wat: &str) -> (Module, Vec<String>) {
    install_tap();
    let (sender, remarks) = mpsc::channel();
    let builder = EngineBuilder::new(config, Options::default()).on_report(move |function| {
        let FunctionOutcome::Optimized(report) = &function.outcome else {
            panic!("{:?}", function.outcome);
        };
        let own = report
            .remarks()
            .filter(|remark| remark.pass == "inline-bulk");
        own.for_each(|remark| sender.send(remark.to_string()).unwrap());
    });
    let engine = builder.build().unwrap();
    // SAFETY: Wasmtime has just produced these bytes.
    let module = unsafe { Module::deserialize(&engine, precompile(&engine, wat)) };
    (module.unwrap(), remarks.try_iter().collect())
}

/// Holds `module` to `model` for ranges that overlap in each way, and at the memory's end.
fn assert_like(module: &Module, lengths: &[usize], model: fn(&mut [u8], [usize; 3])) {
    const SIZE: usize = 1 << 16;
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, module, &[]).unwrap();
    let memory = instance.get_memory(&mut store, "memory").unwrap();
    let run = instance
        .get_typed_func::<_, u64>(&mut store, "run")
        .unwrap();
    let start = Vec::from_iter((0..SIZE).map(|at| (at % 251) as u8));
    for &length in lengths {
        let near = [-17, -3, 0, 1, 16, 200].map(|gap| 300_usize.strict_add_signed(gap));
        for target in near.into_iter().chain([SIZE - length, SIZE - length + 1]) {
            memory.write(&mut store, 0, &start).unwrap();
            let result = run.call(&mut store, (target as u32, 300, length as u32));
            let mut expected = start.clone();
            if target + length <= SIZE {
                model(&mut expected, [target, 300, length]);
                assert_eq!(
                    result.unwrap().to_le_bytes(),
                    expected[target & 1023..][..8]
                );
            } else {
                assert_eq!(
                    result.unwrap_err().downcast::<Trap>().unwrap(),
                    Trap::MemoryOutOfBounds
                );
            }
            assert!(
                memory.data(&store) == expected,
                "{length} bytes at {target}"
            );
        }
    }
}

fn fill(memory: &mut [u8], [target, byte, length]: [usize; 3]) {
    memory[target..][..length].fill(byte as u8);
}

fn copy(memory: &mut [u8], [target, source, length]: [usize; 3]) {
    memory.copy_within(source..source + length, target);
}

#[test]
fn every_length_gives_the_bytes_of_the_call() {
    let lengths = Vec::from_iter(0..=70);
    let (filling, remarks) = compile(&Config::new(), &module("memory.fill", "(local.get 2)"));
    assert_eq!(remarks, ["fills up to 64 bytes without a call"]);
    assert_like(&filling, &lengths, fill);
    let (copying, remarks) = compile(&Config::new(), &module("memory.copy", "(local.get 2)"));
    assert_eq!(remarks, ["copies up to 64 bytes without a call"]);
    assert_like(&copying, &lengths, copy);
}

#[test]
fn a_constant_fill_is_written_out() {
    for length in [0, 1, 2, 3, 5, 8, 15, 16, 17, 100, 128] {
        let wat = module("memory.fill", &format!("(i32.const {length})"));
        let (filling, remarks) = compile(&Config::new(), &wat);
        assert_eq!(
            remarks,
            [format!("fills its {length} bytes without a call")]
        );
        assert_like(&filling, &[length], fill);
    }
}

#[test]
fn a_call_stays_if_it_is_long_or_its_range_is_not_known_to_be_guarded() {
    let refusal =
        |config: &Config, operation, length| compile(config, &module(operation, length)).1.concat();
    let unguarded = "no access of the function shows that guard pages cover its range";
    let (plain, any) = (&Config::new(), "(local.get 2)");
    assert_eq!(
        refusal(plain, "memory.fill", "(i32.const 129)"),
        "it is long enough to pay for its call"
    );
    assert_eq!(refusal(plain, "memory.fill $other", any), unguarded);
    assert_eq!(
        refusal(Config::new().memory_reservation(0), "memory.fill", any),
        unguarded
    );
}

#[test]
fn a_range_of_a_64_bit_memory_may_cross_4_gib() {
    let wat = r#"(module (memory $narrow 1) (memory $wide i64 65537)
        (func (export "run") (param i32 i32) (result i32 i32 i32)
          (drop (i32.load $wide (i64.extend_i32_u (local.get 1))))
          (memory.fill $wide
            (i64.extend_i32_u (local.get 0)) (i32.const 7) (i64.extend_i32_u (local.get 1)))
          (i32.load $narrow (local.get 1))
          (i32.load8_u $wide (i64.const 0x100000004))
          (i32.load8_u $wide (i64.const 4))))"#;
    let (module, remarks) = compile(&Config::new(), wat);
    assert_eq!(remarks, ["its heap may have more than 4 GiB"]);
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    let run = instance.get_typed_func::<_, (u32, u32, u32)>(&mut store, "run");
    assert_eq!(run.unwrap().call(&mut store, (-16, 32)).unwrap(), (0, 7, 0));
}
