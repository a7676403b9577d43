//! The plug-in inside Wasmtime, as an embedder meets it.

mod cache;
mod guards;
mod identity;
mod logging;
mod reports;

use flyjib::Options;
use flyjib::wasm::{Decline, EngineBuilder, FunctionOutcome, Tap};
use std::sync::{Arc, Mutex, Once};
use wasmtime::{Config, Engine};

/// A loop that `vectorize` takes: `add(dst, src, len)` adds one to each byte.
const KERNEL: &str = include_str!("programs/kernel.wat");

fn install_tap() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| Tap::new().install().unwrap());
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
