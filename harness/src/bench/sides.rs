//! The builds of one program, which must all give the same output.

use super::case::{Case, Job, Workload};
use super::engines::{Artifact, Engines};
use super::libraries::Native;
use anyhow::{Context, Result, ensure};
use std::time::Duration;
use wasmtime::WasmFeatures;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Stock,
    Flyjib,
    Simd,
    SimdOnFlyjib,
    Native,
}

impl Side {
    fn name(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Flyjib => "Flyjib",
            Self::Simd => "the SIMD build",
            Self::SimdOnFlyjib => "the SIMD build on Flyjib",
            Self::Native => "native code",
        }
    }
}

enum Build<'a> {
    /// The stock engine runs them all.
    Wasm(Artifact),
    Native(&'a Native),
}

/// Stock is side 0, and Flyjib is side 1.
pub(super) struct Sides<'a> {
    engines: &'a Engines,
    pub job: Job<'a>,
    builds: Vec<(Side, Build<'a>)>,
    expected: Option<Vec<u8>>,
}

impl<'a> Sides<'a> {
    pub fn new(
        workload: &'a Workload,
        engines: &'a Engines,
        [stock, flyjib]: [Artifact; 2],
    ) -> Result<Self> {
        Ok(Self {
            engines,
            job: workload.calibrate(&engines.load(&stock)?)?,
            builds: vec![
                (Side::Stock, Build::Wasm(stock)),
                (Side::Flyjib, Build::Wasm(flyjib)),
            ],
            expected: None,
        })
    }

    /// The two that are `compiled`, and the other builds that `case` has.
    pub fn of_all_builds(
        case: &'a Case,
        engines: &'a Engines,
        compiled: [Artifact; 2],
    ) -> Result<Self> {
        let mut sides = Self::new(&case.workload, engines, compiled)?;
        let features = engines.stock().get_wasm_features();
        let has_simd = features.contains(WasmFeatures::SIMD);
        if let Some(simd) = case.simd.as_ref().filter(|_| has_simd) {
            let stock = engines.compile_stock(simd).context("in the SIMD build")?;
            sides.builds.push((Side::Simd, Build::Wasm(stock)));
            // A whole program has loops that LLVM left scalar.
            if !sides.job.is_loops() {
                let flyjib = engines.compile_flyjib(simd).context("in the SIMD build")?;
                sides.builds.push((Side::SimdOnFlyjib, Build::Wasm(flyjib)));
            }
        }
        if let Some(native) = &case.native {
            sides.builds.push((Side::Native, Build::Native(native)));
        }
        Ok(sides)
    }

    pub fn count(&self) -> usize {
        self.builds.len()
    }

    pub fn position(&self, side: Side) -> Option<usize> {
        self.builds.iter().position(|build| build.0 == side)
    }

    /// Stock runs first, and its first output is the one expected.
    pub fn run(&mut self, position: usize) -> Result<Duration> {
        let (side, build) = &self.builds[position];
        let name = side.name();
        let run = match build {
            Build::Wasm(artifact) => {
                // Loaded anew for each run, so that no side keeps a lucky place in memory.
                let run = self.job.run(&self.engines.load(artifact)?);
                run.with_context(|| format!("the run of {name} failed"))?
            }
            Build::Native(native) => {
                let run = native.run(self.job.size().unwrap_or_default(), self.job.rounds());
                if !native.is_exact {
                    return Ok(run.time);
                }
                run
            }
        };
        let expected = self.expected.get_or_insert_with(|| run.output.clone());
        same_bytes(expected, &run.output).with_context(|| match side {
            Side::Stock => "the output changes from one run of stock to the next".to_owned(),
            _ => format!("the output of {name} is not stock's"),
        })?;
        Ok(run.time)
    }
}

pub(super) fn same_bytes(expected: &[u8], found: &[u8]) -> Result<()> {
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
