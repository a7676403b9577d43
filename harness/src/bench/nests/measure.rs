//! Runs the builds of one nest.

use super::results::Row;
use super::{Build, Nest, Size};
use crate::bench::case::{Case, Workload};
use crate::bench::command::Command;
use crate::bench::compare;
use crate::bench::engines::Engines;
use crate::bench::sampling::Effort;
use crate::bench::settings::Setting;
use anyhow::{Context, Result};

/// Which sizes and builds of the nests to run.
#[derive(clap::Args)]
pub(in crate::bench) struct Choice {
    /// The sizes at which to run the nests
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    #[arg(default_value = "large,small")]
    nest_sizes: Vec<Size>,

    /// The builds of the nests to run besides `-O2`; `--nest-builds` alone runs no other
    #[arg(long, value_name = "A,B", value_delimiter = ',', require_equals = true)]
    #[arg(num_args = 0.., default_value = "polly,o3,simd,clang22,clang22-simd,os,wasm-opt")]
    nest_builds: Vec<Build>,
}

impl Choice {
    /// Requires stock's checksum of each build.
    pub fn check(&self, nest: &Nest, engines: &Engines, settings: &[Setting]) -> Result<()> {
        for &size in &self.nest_sizes {
            let builds = [Build::O2].into_iter().chain(Build::OTHERS);
            for build in builds.filter(|&build| self.runs(nest, build)) {
                let case = self.case(nest, build, size)?;
                compare::check(&case, engines, suited(settings, build))
                    .with_context(|| place(nest, build, size))?;
            }
        }
        Ok(())
    }

    /// A row for each size.
    pub fn measure(
        &self,
        nest: &Nest,
        engines: &Engines,
        settings: &[Setting],
        samples: Option<u32>,
    ) -> Result<Vec<Row>> {
        let row = |&size: &Size| {
            let measure = |build| {
                let (compiles, runs) = match (build, size) {
                    (Build::O2, Size::Large) => (5, 3),
                    (Build::O2, _) => (5, 15),
                    (_, Size::Large) => (1, 1),
                    _ => (1, 9),
                };
                let [compiles, runs] = [compiles, runs].map(|turns| Effort::new(samples, turns));
                let case = self.case(nest, build, size)?;
                let settings = suited(settings, build);
                compare::measure_with(&nest.name, &case, engines, settings, compiles, |_| runs)
                    .with_context(|| place(nest, build, size))
            };
            let others = Build::OTHERS
                .into_iter()
                .filter(|&build| self.runs(nest, build));
            Ok(Row {
                size,
                side: nest.side(size),
                is_core: nest.is_core(),
                o2: measure(Build::O2)?,
                others: others
                    .map(|build| Ok((build, measure(build)?)))
                    .collect::<Result<_>>()?,
            })
        };
        self.nest_sizes.iter().map(row).collect()
    }

    fn runs(&self, nest: &Nest, build: Build) -> bool {
        build == Build::O2 || (nest.has(build) && self.nest_builds.contains(&build))
    }

    /// Polly's build takes its turn beside `-O2`, on stock.
    fn case(&self, nest: &Nest, build: Build, size: Size) -> Result<Case> {
        let with_polly = build == Build::O2 && self.runs(nest, Build::Polly);
        let polly = with_polly.then(|| nest.module(Build::Polly, size));
        let workload = match size {
            Size::Large => Workload::LongKernel {
                size: nest.side(size),
                rounds: nest.rounds,
            },
            Size::Moderate | Size::Small => Workload::ByExports {
                size: nest.side(size),
                command: Command::default(),
            },
        };
        Case::from_files(&nest.module(build, size), polly.as_deref(), workload)
    }
}

/// Only the `-O2` build runs under other settings.
fn suited(settings: &[Setting], build: Build) -> &[Setting] {
    if build == Build::O2 { settings } else { &[] }
}

fn place(nest: &Nest, build: Build, size: Size) -> String {
    format!("in the {build:?} build, at size {}", nest.side(size))
}
