//! Stock against Flyjib, on one program.

use super::case::{Case, Job, Workload};
use super::engines::{self, Artifact, Engines};
use super::fast_share::{self, Share};
use super::sampling::{Effort, Ratio};
use super::settings::{Setting, Under};
use super::sides::{Side, Sides, same_bytes};
use anyhow::{Context, Result};
use serde::Serialize;
use wasmtime::Module;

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
    /// Stock's run time over Flyjib's, both on the SIMD build. Only whole programs have it.
    pub speedup_on_simd: Option<Ratio>,
    /// The SIMD build's run time on stock, over the plain build's on Flyjib. Likewise.
    pub speedup_over_simd: Option<Ratio>,
    /// Stock's run time over that of native code.
    pub native_speedup: Option<Ratio>,
    /// The run time of native code over Flyjib's.
    pub share_of_native: Option<Ratio>,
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
        // It has up to nine sides.
        Job::Driver { .. } => Effort::new(samples, 5),
        _ => Effort::new(samples, 9),
    };
    let compiles = match case.workload {
        Workload::Driver => 1,
        _ => 9,
    };
    measure_with(
        name,
        case,
        engines,
        settings,
        Effort::new(samples, compiles),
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
    let sizes_of = |side: usize| function_sizes(&artifacts[side], engines);
    let sizes = [sizes_of(0)?, sizes_of(1)?];
    let mut sides = Sides::of_all_builds(case, engines, artifacts)?;
    let effort = running(&sides.job);
    let runs = effort.interleave(sides.count(), |side| sides.run(side))?;
    let series = |side| Some(&runs[sides.position(side)?]);
    let ratio = |dividend, divisor| Some(series(dividend)?.over(series(divisor)?));
    let speedup_on_simd = ratio(Side::Simd, Side::SimdOnFlyjib);

    let speedup_under = under(settings, case, &sides.job, engines, |sides| {
        let runs = effort.interleave(2, |side| sides.run(side))?;
        Ok(runs[0].over(&runs[1]))
    })?;

    let changed = sizes[0].iter().zip(&sizes[1]).filter(|(a, b)| a != b);
    let [stock_code_bytes, code_bytes] = sizes.each_ref().map(|sizes| sizes.iter().sum::<usize>());
    Ok(Comparison {
        name: name.to_owned(),
        stock_run_seconds: runs[0].median() / f64::from(sides.job.rounds()),
        speedup: runs[0].over(&runs[1]),
        fast_share: fast_share::measure(&case.wasm, &sides.job, engines)?,
        speedup_under,
        simd_speedup: ratio(Side::Stock, Side::Simd),
        speedup_on_simd,
        speedup_over_simd: speedup_on_simd.and(ratio(Side::Simd, Side::Flyjib)),
        native_speedup: ratio(Side::Stock, Side::Native),
        share_of_native: ratio(Side::Native, Side::Flyjib),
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
    let mut sides = Sides::new(workload, engines, builds)?;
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
    let mut sides = Sides::of_all_builds(case, engines, [stock, flyjib])?;
    let run_each =
        |sides: &mut Sides| (0..sides.count()).try_for_each(|side| sides.run(side).map(drop));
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
        work(&mut Sides::new(&case.workload, &engines, builds)?)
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

/// The text section would count trampolines too, and padding to a page.
fn function_sizes(artifact: &Artifact, engines: &Engines) -> Result<Vec<usize>> {
    let module = engines.load(artifact)?;
    Ok(module.functions().map(|function| function.len).collect())
}
