//! A host for WASI commands that keeps its own logger, and logs what Flyjib did.
//!
//! ```text
//! cargo run --release --example embedder -- env_logger examples/hello.wat
//! cargo run --release --example embedder -- tracing examples/hello.wat
//! ```

use flyjib::wasm::{EngineBuilder, FunctionOutcome, FunctionReport, Tap};
use flyjib::wasmtime::{Config, Linker, Module, Result, Store, bail};
use flyjib::{Options, RemarkKind};
use wasmtime_wasi::{I32Exit, WasiCtxBuilder, p1};

fn main() -> Result<()> {
    match &std::env::args().collect::<Vec<_>>()[..] {
        [_, logger, file] => std::process::exit(host(logger, file)?),
        _ => bail!("usage: embedder env_logger|tracing FILE"),
    }
}

/// Runs the command in `file`, and gives its exit code.
pub fn host(logger: &str, file: &str) -> Result<i32> {
    match logger {
        "env_logger" => use_env_logger()?,
        "tracing" => use_tracing()?,
        _ => bail!("`{logger}` is neither `env_logger` nor `tracing`"),
    }

    // Without a listener, `flyjib::wasm::engine(config, options)` says the same.
    let engine = EngineBuilder::new(Config::new(), Options::default())
        .on_report(log_changes)
        .build()?;

    // From here on, this is any Wasmtime embedder.
    let module = Module::from_file(&engine, file)?;
    let mut linker = Linker::new(&engine);
    p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;
    let wasi = WasiCtxBuilder::new().inherit_stdio().arg(file).build_p1();
    let mut store = Store::new(&engine, wasi);
    let instance = linker.instantiate(&mut store, &module)?;
    let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;
    match start.call(&mut store, ()) {
        Ok(()) => Ok(0),
        Err(error) => error.downcast().map(|I32Exit(code)| code),
    }
}

/// The tap must be the process's logger, so ours is built, not installed. `RUST_LOG` filters it.
fn use_env_logger() -> Result<()> {
    let filter = env_logger::Env::default().default_filter_or("info");
    let logger = env_logger::Builder::from_env(filter).build();
    let tap = Tap::new().max_level(logger.filter());
    tap.forward_to(logger).install()?;
    log::info!("logging through env_logger");
    Ok(())
}

/// A subscriber's `init` would install a `log` bridge of its own. Here the tap feeds that bridge.
fn use_tracing() -> Result<()> {
    let subscriber = tracing_subscriber::fmt().with_writer(std::io::stderr);
    tracing::subscriber::set_global_default(subscriber.finish())?;
    let bridge = tracing_log::LogTracer::new();
    Tap::new().forward_to(bridge).install()?;
    tracing::info!("logging through tracing");
    Ok(())
}

fn log_changes(function: &FunctionReport) {
    if let FunctionOutcome::Optimized(report) = &function.outcome {
        for remark in report.remarks() {
            match remark.kind {
                RemarkKind::Applied => log::info!("{}: {remark}", function.name),
                _ => log::debug!("{}: {remark}", function.name),
            }
        }
    }
}
