//! A Wasmtime engine whose plug-in cannot fail unnoticed.

use anyhow::{Result, anyhow};
use flyjib::Options;
use flyjib::wasm::{EngineBuilder, FunctionOutcome, Tap};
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
