//! The plug-in inside Wasmtime, as an embedder meets it.

mod bulk;
mod cache;
mod chunks;
mod clones;
mod copies;
mod guards;
mod identity;
mod inlining;
mod logging;
mod polls;
mod profiles;
mod reports;

use flyjib::Options;
use flyjib::wasm::{Decline, EngineBuilder, FunctionOutcome, Tap};
use std::process::Command;
use std::sync::{Arc, Mutex, Once};
use wasmtime::{Config, Engine, Instance, Module, Store, Trap};

/// A loop that `vectorize` takes: `add(dst, src, len)` adds one to each byte.
const KERNEL: &str = include_str!("programs/kernel.wat");

fn install_tap() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| Tap::new().install().unwrap());
}

/// Runs `test` in a child that runs only the calling test, since a process has one log level.
fn in_own_process(test: impl FnOnce()) {
    const CHILD: &str = "FLYJIB_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        return test();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    let stdout = child.env(CHILD, "1").output().unwrap().stdout;
    let stdout = String::from_utf8_lossy(&stdout);
    assert!(stdout.contains("ok. 1 passed"), "{stdout}");
}

fn no_passes() -> Options {
    Options::default().no_passes()
}

fn input(name: &str) -> String {
    let root = env!("CARGO_MANIFEST_DIR");
    std::fs::read_to_string(format!("{root}/tests/seam/inputs/{name}.wat")).unwrap()
}

fn precompile(engine: &Engine, wat: &str) -> Vec<u8> {
    let result = if wat.contains("(component") {
        engine.precompile_component(wat.as_bytes())
    } else {
        engine.precompile_module(wat.as_bytes())
    };
    result.unwrap()
}

fn stock(config: &Config, wat: &str) -> Vec<u8> {
    precompile(&Engine::new(config).unwrap(), wat)
}

/// Runs the kernel's export `add` in `module`, and checks what it leaves in memory.
fn assert_kernel_works(module: &Module) {
    let mut store = Store::new(module.engine(), ());
    store.set_epoch_deadline(1);
    let instance = Instance::new(&mut store, module, &[]).unwrap();
    let memory = instance.get_memory(&mut store, "memory").unwrap();
    let bytes: Vec<u8> = (0..250).collect();
    memory.write(&mut store, 1000, &bytes).unwrap();
    let add = instance.get_typed_func::<_, ()>(&mut store, "add").unwrap();
    add.call(&mut store, (0, 1000, 250)).unwrap();
    let expected: Vec<u8> = (1..=250).chain([0]).collect();
    assert_eq!(memory.data(&store)[..251], expected);

    let end = memory.data_size(&store) as i32;
    let error = add.call(&mut store, (end - 100, 1000, 250)).unwrap_err();
    assert_eq!(error.downcast::<Trap>().unwrap(), Trap::MemoryOutOfBounds);
    assert_eq!(memory.data(&store).last(), Some(&100));
}

/// What became of a function, in a form that compares.
#[derive(Clone, Debug, PartialEq)]
enum Fate {
    Changed,
    Unchanged,
    Declined(Decline),
    Failed(String),
}

/// An engine with the plug-in, and what it has reported.
struct Watched {
    engine: Engine,
    fates: Arc<Mutex<Vec<(u32, Fate)>>>,
}

impl Watched {
    fn new(config: &Config, options: Options) -> Self {
        Self::build(EngineBuilder::new(config, options))
    }

    fn build(builder: EngineBuilder) -> Self {
        install_tap();
        let fates = Arc::<Mutex<Vec<_>>>::default();
        let sink = fates.clone();
        let builder = builder.on_report(move |function| {
            let fate = match &function.outcome {
                FunctionOutcome::Optimized(report) if report.changed() => Fate::Changed,
                FunctionOutcome::Optimized(_) => Fate::Unchanged,
                FunctionOutcome::Declined(decline) => Fate::Declined(*decline),
                failed => Fate::Failed(format!("{failed:?}")),
            };
            sink.lock().unwrap().push((function.index, fate));
        });
        let engine = builder.build().unwrap();
        Self { engine, fates }
    }

    /// The fates since the last call, in the order of the functions.
    fn take(&self) -> Vec<Fate> {
        let mut fates = std::mem::take(&mut *self.fates.lock().unwrap());
        fates.sort_by_key(|&(index, _)| index);
        fates.into_iter().map(|(_, fate)| fate).collect()
    }

    fn compile(&self, wat: &str) -> (Vec<u8>, Vec<Fate>) {
        (precompile(&self.engine, wat), self.take())
    }
}
