//! Stock against Flyjib, on one program.

use super::case::{Case, Job};
use super::engines::{self, Artifact, Engines};
use super::sampling::{Effort, Ratio};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::time::Duration;
use wasmtime::{Module, WasmFeatures};

/// The figures of one program.
#[derive(Debug, Serialize)]
pub(super) struct Comparison {
    pub name: String,
    /// For a kernel, of one round.
    pub stock_run_seconds: f64,
    /// Stock's run time over Flyjib's.
    pub speedup: Ratio,
    /// Stock's run time over that of the SIMD build on stock.
    pub simd_speedup: Option<Ratio>,
    pub stock_compile_seconds: f64,
    /// Flyjib's over stock's.
    pub compile_time: Ratio,
    pub stock_code_bytes: usize,
    /// Flyjib's over stock's.
    pub code_size: f64,
    /// How many functions have code of another size than stock's.
    pub changed_functions: usize,
}

/// Times compilation and execution, and requires the same output of every run.
pub(super) fn measure(
    name: &str,
    case: &Case,
    engines: &Engines,
    samples: Option<u32>,
) -> Result<Comparison> {
    let (compiles, [stock, flyjib]) =
        engines.compile_in_turn(&case.wasm, Effort::new(samples, 9))?;
    let mut sides = Sides::load(case, engines, &stock, &flyjib)?;
    let default = match sides.job {
        Job::Kernel { .. } => 31,
        Job::Command(_) | Job::Library(_) => 9,
    };
    let effort = Effort::new(samples, default);
    let runs = effort.interleave(sides.modules.len(), |side| sides.run(side))?;

    let sizes = [0, 1].map(|side| function_sizes(&sides.modules[side]));
    let changed = sizes[0].iter().zip(&sizes[1]).filter(|(a, b)| a != b);
    let [stock_code_bytes, code_bytes] = sizes.each_ref().map(|sizes| sizes.iter().sum::<usize>());
    Ok(Comparison {
        name: name.to_owned(),
        stock_run_seconds: runs[0].median() / f64::from(sides.job.rounds()),
        speedup: runs[0].over(&runs[1]),
        simd_speedup: runs.get(2).map(|simd| runs[0].over(simd)),
        stock_compile_seconds: compiles[0].median(),
        compile_time: compiles[1].over(&compiles[0]),
        stock_code_bytes,
        code_size: code_bytes as f64 / stock_code_bytes as f64,
        changed_functions: changed.count(),
    })
}

/// Requires stock's artifact when no pass runs, and stock's output when they do.
pub(super) fn check(case: &Case, engines: &Engines) -> Result<()> {
    let stock = engines.compile_stock(&case.wasm)?;
    let untouched = engines::compile(&engines.with_no_passes().build()?, &case.wasm)?;
    same_bytes(stock.bytes(), untouched.bytes())
        .context("with no passes, the artifact is not stock's")?;
    let flyjib = engines.compile_flyjib(&case.wasm)?;
    let mut sides = Sides::load(case, engines, &stock, &flyjib)?;
    (0..sides.modules.len()).try_for_each(|side| sides.run(side).map(drop))
}

/// The builds of one program, all loaded into the stock engine.
struct Sides<'a> {
    job: Job<'a>,
    modules: Vec<Module>,
    expected: Option<Vec<u8>>,
}

impl<'a> Sides<'a> {
    const NAMES: [&'static str; 3] = ["stock", "Flyjib", "the SIMD build"];

    fn load(
        case: &'a Case,
        engines: &Engines,
        stock: &Artifact,
        flyjib: &Artifact,
    ) -> Result<Self> {
        let mut modules = vec![engines.load(stock)?, engines.load(flyjib)?];
        let has_simd = engines
            .stock()
            .get_wasm_features()
            .contains(WasmFeatures::SIMD);
        if let Some(simd) = case.simd.as_ref().filter(|_| has_simd) {
            let artifact = engines.compile_stock(simd).context("in the SIMD build")?;
            modules.push(engines.load(&artifact)?);
        }
        Ok(Self {
            job: case.workload.calibrate(&modules[0])?,
            modules,
            expected: None,
        })
    }

    /// Stock runs first, and its first output is the one expected.
    fn run(&mut self, side: usize) -> Result<Duration> {
        let name = Self::NAMES[side];
        let run = self.job.run(&self.modules[side]);
        let run = run.with_context(|| format!("the run of {name} failed"))?;
        let expected = self.expected.get_or_insert_with(|| run.output.clone());
        same_bytes(expected, &run.output).with_context(|| match side {
            0 => "the output changes from one run of stock to the next".to_owned(),
            _ => format!("the output of {name} is not stock's"),
        })?;
        Ok(run.time)
    }
}

fn same_bytes(expected: &[u8], found: &[u8]) -> Result<()> {
    ensure!(
        expected == found,
        "they differ from byte {} on, and have {} and {} bytes",
        expected
            .iter()
            .zip(found)
            .take_while(|(a, b)| a == b)
            .count(),
        expected.len(),
        found.len(),
    );
    Ok(())
}

/// The text section would count trampolines too, and padding to a page.
fn function_sizes(module: &Module) -> Vec<usize> {
    module.functions().map(|function| function.len).collect()
}
