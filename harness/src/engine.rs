//! A Wasmtime engine whose plug-in cannot fail unnoticed.

use anyhow::{Result, anyhow};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AliasRegionData, Function, InstBuilder, MemFlagsData};
use flyjib::wasm::{EngineBuilder, FunctionOutcome, Tap};
use flyjib::{Options, PassRun};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};
use wasmtime::{Config, Engine};

/// An engine, and the news of its plug-in. A failed pass is only a warning to an embedder, because
/// the function gets stock code; to a test it is a failure.
pub struct WatchedEngine {
    /// The engine.
    pub engine: Engine,
    news: Arc<Mutex<News>>,
}

/// What the plug-in did.
#[derive(Debug, Default)]
pub struct News {
    /// How many functions went through the passes.
    pub optimized: usize,
    /// How many of those the passes changed.
    pub changed: usize,
    /// Each function on which a pass failed, with the cause.
    pub failures: Vec<String>,
}

impl WatchedEngine {
    /// With no options, the engine is stock.
    pub fn new(config: Config, options: Option<Options>) -> Result<Self> {
        let news = Arc::<Mutex<News>>::default();
        let Some(options) = options else {
            let engine = Engine::new(&config)?;
            return Ok(Self { engine, news });
        };
        // It may be installed already. If it is not in place, building the engine says so.
        let _ = Tap::new().install();
        let shared = news.clone();
        let builder = EngineBuilder::new(config, options).on_report(move |function| {
            let mut news = shared.lock().unwrap_or_else(PoisonError::into_inner);
            match &function.outcome {
                FunctionOutcome::Optimized(report) => {
                    news.optimized += 1;
                    news.changed += usize::from(report.changed());
                }
                FunctionOutcome::Failed(error) => {
                    let name = &function.name;
                    news.failures
                        .push(format!("the plug-in failed on {name}: {error}"));
                }
                _ => {}
            }
        });
        let engine = builder.build().map_err(|error| anyhow!(error))?;
        Ok(Self { engine, news })
    }

    /// What has happened since the last call.
    pub fn take_news(&self) -> News {
        std::mem::take(&mut self.news.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Makes each fast copy that `run` added to `func` set `flag` to a value other than zero.
pub fn flag_fast_copies(func: &mut Function, run: &PassRun, flag: &'static AtomicU64) {
    for block in run.fast_copies.iter().map(|copy| copy.taken) {
        // A later pass may have removed it.
        if !func.layout.is_block_inserted(block) {
            continue;
        }
        let flags = probe_flags(func);
        let mut pos = FuncCursor::new(func).at_first_inst(block);
        let address = flag.as_ptr().expose_provenance() as i64;
        let address = pos.ins().iconst(I64, address);
        pos.ins().store(flags, address, address, 0);
    }
}

/// The flags for a probe's accesses. In a region of their own, they do not change how their
/// neighbours are optimized.
pub(crate) fn probe_flags(func: &mut Function) -> MemFlagsData {
    let region = func.dfg.alias_regions.insert(AliasRegionData {
        user_id: u32::MAX - 1,
        description: "probe".into(),
    });
    MemFlagsData::trusted().with_alias_region(Some(region))
}
