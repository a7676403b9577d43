//! Stock against Flyjib, on one program.

use super::case::{Case, Job, Workload};
use super::engines::{self, Artifact, Engines};
use super::fast_share::{self, Share};
use super::sampling::{Effort, Ratio};
use super::settings::{Setting, Under};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::time::Duration;
use wasmtime::{Module, WasmFeatures};

/// A section that names its module `m`. The DWARF of a module with no name holds a count of the
/// process's compilations, so no two of its artifacts are equal.
const NAME_SECTION: &[u8] = b"\0\x09\x04name\0\x02\x01m";

/// The figures of one program.
#[derive(Debug, Serialize)]
pub(super) struct Comparison {
    pub name: String,
    /// For a kernel, of one round.
    pub stock_run_seconds: f64,
    /// Stock's run time over Flyjib's.
    pub speedup: Ratio,
    /// The share of the loops' accesses that fast copies take over.
    pub fast_share: Option<Share>,
    /// The speed-up with both sides under another setting.
    pub speedup_under: Under<Ratio>,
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
    settings: &[Setting],
    samples: Option<u32>,
) -> Result<Comparison> {
    let running = |job: &Job| match job {
        Job::Kernel { .. } => Effort::new(samples, 31),
        _ => Effort::new(samples, 9),
    };
    measure_with(
        name,
        case,
        engines,
        settings,
        Effort::new(samples, 9),
        running,
    )
}

/// Like [`measure`], with the caller's choice of how many samples to take.
pub(super) fn measure_with(
    name: &str,
    case: &Case,
    engines: &Engines,
    settings: &[Setting],
    compiling: Effort,
    running: impl FnOnce(&Job) -> Effort,
) -> Result<Comparison> {
    let (compiles, artifacts) = engines.compile_in_turn(&case.wasm, compiling)?;
    let mut sides = Sides::new(&case.workload, case.simd.as_deref(), engines, artifacts)?;
    let effort = running(&sides.job);
    let runs = effort.interleave(sides.artifacts.len(), |side| sides.run(side))?;

    let speedup_under = under(settings, case, &sides.job, engines, |sides| {
        let runs = effort.interleave(2, |side| sides.run(side))?;
        Ok(runs[0].over(&runs[1]))
    })?;

    let sizes = [sides.function_sizes(0)?, sides.function_sizes(1)?];
    let changed = sizes[0].iter().zip(&sizes[1]).filter(|(a, b)| a != b);
    let [stock_code_bytes, code_bytes] = sizes.each_ref().map(|sizes| sizes.iter().sum::<usize>());
    Ok(Comparison {
        name: name.to_owned(),
        stock_run_seconds: runs[0].median() / f64::from(sides.job.rounds()),
        speedup: runs[0].over(&runs[1]),
        fast_share: fast_share::measure(&case.wasm, &sides.job, engines)?,
        speedup_under,
        simd_speedup: runs.get(2).map(|simd| runs[0].over(simd)),
        stock_compile_seconds: compiles[0].median(),
        compile_time: compiles[1].over(&compiles[0]),
        stock_code_bytes,
        code_size: code_bytes as f64 / stock_code_bytes as f64,
        changed_functions: changed.count(),
    })
}

/// The speed-up alone, and stock's seconds for one round.
pub(super) fn speedup(
    wasm: &[u8],
    workload: &Workload,
    engines: &Engines,
    effort: Effort,
) -> Result<(Ratio, f64)> {
    let builds = [engines.compile_stock(wasm)?, engines.compile_flyjib(wasm)?];
    let mut sides = Sides::new(workload, None, engines, builds)?;
    let runs = effort.interleave(2, |side| sides.run(side))?;
    let seconds = runs[0].median() / f64::from(sides.job.rounds());
    Ok((runs[0].over(&runs[1]), seconds))
}

/// Requires stock's artifact when no pass runs, and stock's output when they do.
pub(super) fn check(case: &Case, engines: &Engines, settings: &[Setting]) -> Result<()> {
    // The section must not be taken for the rest of a module that is cut short.
    Module::validate(engines.stock(), &case.wasm)?;
    let named = [&case.wasm, NAME_SECTION].concat();
    let stock = engines.compile_stock(&named)?;
    let untouched = engines::compile(&engines.with_no_passes().build()?, &named)?;
    same_bytes(stock.bytes(), untouched.bytes())
        .context("with no passes, the artifact is not stock's")?;
    let flyjib = engines.compile_flyjib(&case.wasm)?;
    let mut sides = Sides::new(
        &case.workload,
        case.simd.as_deref(),
        engines,
        [stock, flyjib],
    )?;
    let run_each = |sides: &mut Sides| {
        (0..sides.artifacts.len()).try_for_each(|side| sides.run(side).map(drop))
    };
    run_each(&mut sides)?;
    under(settings, case, &sides.job, engines, run_each).map(drop)
}

/// Does `work` on stock's and Flyjib's builds under each of the `settings` that suit `job`.
fn under<T>(
    settings: &[Setting],
    case: &Case,
    job: &Job,
    engines: &Engines,
    work: impl Fn(&mut Sides) -> Result<T>,
) -> Result<Under<T>> {
    let try_with = |setting: Setting| {
        let (engines, wasm) = (engines.under(setting)?, setting.adapt(&case.wasm)?);
        let builds = [
            engines.compile_stock(&wasm)?,
            engines.compile_flyjib(&wasm)?,
        ];
        work(&mut Sides::new(&case.workload, None, &engines, builds)?)
    };
    let suited = settings
        .iter()
        .filter(|&&setting| job.is_loops() || setting != Setting::Shared);
    let results = suited.map(|&setting| {
        let name = format!("{setting:?}").to_lowercase();
        let result = try_with(setting).with_context(|| format!("with `--under={name}`"))?;
        Ok((setting, result))
    });
    results.collect()
}

/// The builds of one program, which the stock engine runs.
struct Sides<'a> {
    engines: &'a Engines,
    job: Job<'a>,
    artifacts: Vec<Artifact>,
    expected: Option<Vec<u8>>,
}

impl<'a> Sides<'a> {
    const NAMES: [&'static str; 3] = ["stock", "Flyjib", "the SIMD build"];

    fn new(
        workload: &'a Workload,
        simd: Option<&[u8]>,
        engines: &'a Engines,
        compiled: [Artifact; 2],
    ) -> Result<Self> {
        let mut artifacts = Vec::from(compiled);
        let has_simd = engines
            .stock()
            .get_wasm_features()
            .contains(WasmFeatures::SIMD);
        if let Some(simd) = simd.filter(|_| has_simd) {
            artifacts.push(engines.compile_stock(simd).context("in the SIMD build")?);
        }
        Ok(Self {
            engines,
            job: workload.calibrate(&engines.load(&artifacts[0])?)?,
            artifacts,
            expected: None,
        })
    }

    /// The text section would count trampolines too, and padding to a page.
    fn function_sizes(&self, side: usize) -> Result<Vec<usize>> {
        let module = self.engines.load(&self.artifacts[side])?;
        Ok(module.functions().map(|function| function.len).collect())
    }

    /// Stock runs first, and its first output is the one expected.
    fn run(&mut self, side: usize) -> Result<Duration> {
        let name = Self::NAMES[side];
        // Loaded anew for each run, so that no side keeps a lucky place in memory.
        let run = self.job.run(&self.engines.load(&self.artifacts[side])?);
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
