//! Shows that the seam works with the Rust that builds this, and with no optional part of Wasmtime.

use flyjib::Options;
use flyjib::wasm::{EngineBuilder, FunctionOutcome, Tap};
use flyjib::wasmtime::{Config, Inlining, Instance, Module, Result, Store};
use std::sync::mpsc;

/// `add(dst, src, len)` adds one to each byte.
const KERNEL: &str = include_str!("../../../tests/seam/programs/kernel.wat");

fn main() -> Result<()> {
    Tap::new().install()?;
    for inlining in [Inlining::No, Inlining::Yes] {
        let (sender, changed) = mpsc::channel();
        let engine = EngineBuilder::new(
            Config::new().compiler_inlining(inlining),
            Options::default(),
        )
        .on_report(move |function| {
            if let FunctionOutcome::Optimized(report) = &function.outcome {
                sender.send(report.changed()).unwrap();
            }
        })
        .build()?;
        let module = Module::new(&engine, wat::parse_str(KERNEL)?)?;
        assert_eq!(changed.try_recv(), Ok(true));

        let mut store = Store::new(&engine, ());
        let instance = Instance::new(&mut store, &module, &[])?;
        let add = instance.get_typed_func::<_, ()>(&mut store, "add")?;
        add.call(&mut store, (0, 1000, 100))?;
        let memory = instance.get_memory(&mut store, "memory").unwrap();
        assert_eq!(memory.data(&store)[98..102], [1, 1, 0, 0]);
    }
    println!("The seam works.");
    Ok(())
}
