//! The nests' figures with their means, as a table or as JSON.

use super::{Build, Size};
use crate::bench::compare::Comparison;
use crate::bench::sampling::{Ratio, geometric_mean};
use crate::bench::settings::{self, Under};
use crate::bench::table::{Table, cell, duration};
use serde::Serialize;
use std::collections::BTreeMap;

/// One nest at one size.
#[derive(Debug, Serialize)]
pub(in crate::bench) struct Row {
    pub size: Size,
    pub side: u32,
    pub is_core: bool,
    /// Its SIMD build is Polly's.
    pub o2: Comparison,
    pub others: BTreeMap<Build, Comparison>,
}

impl Row {
    /// Polly's run time over Flyjib's.
    fn over_polly(&self) -> Option<f64> {
        Some(self.o2.speedup.median / self.o2.simd_speedup?.median)
    }

    fn speedup_on(&self, build: Build) -> Option<Ratio> {
        Some(self.others.get(&build)?.speedup)
    }

    /// Flyjib's run time on `build` over its run time on `-O2`.
    fn time_on(&self, build: Build) -> Option<f64> {
        let seconds = |own: &Comparison| own.stock_run_seconds / own.speedup.median;
        Some(seconds(self.others.get(&build)?) / seconds(&self.o2))
    }

    fn extra_compile_seconds(&self) -> f64 {
        self.o2.stock_compile_seconds * (self.o2.compile_time.median - 1.0)
    }
}

/// The means of one of the other builds.
#[derive(Debug, Serialize)]
struct BuildMeans {
    speedup: Option<f64>,
    time_over_o2: Option<f64>,
}

/// Geometric means over some rows of one size. Each leaves out the rows that lack its figure.
#[derive(Debug, Serialize)]
struct Means {
    size: Size,
    core_only: bool,
    speedup: Option<f64>,
    speedup_under: Under<f64>,
    polly_speedup: Option<f64>,
    over_polly: Option<f64>,
    others: BTreeMap<Build, BuildMeans>,
}

impl Means {
    fn new(rows: &[Row], core_only: bool) -> Self {
        let members = rows.iter().filter(|row| row.is_core || !core_only);
        let mean = |of: &dyn Fn(&Row) -> Option<f64>| {
            geometric_mean(members.clone().map(of).filter(Option::is_some))
        };
        let of_build = |build| {
            let means = BuildMeans {
                speedup: mean(&|row| Some(row.speedup_on(build)?.median)),
                time_over_o2: mean(&|row| row.time_on(build)),
            };
            (build, means)
        };
        Self {
            size: rows[0].size,
            core_only,
            speedup: mean(&|row| Some(row.o2.speedup.median)),
            speedup_under: settings::means(members.clone().map(|row| &row.o2.speedup_under)),
            polly_speedup: mean(&|row| Some(row.o2.simd_speedup?.median)),
            over_polly: mean(&Row::over_polly),
            others: Build::OTHERS.map(of_build).into(),
        }
    }
}

#[derive(Debug, Serialize)]
pub(in crate::bench) struct Results {
    results: Vec<Row>,
    geometric_means: Vec<Means>,
}

impl Results {
    pub fn new(mut results: Vec<Row>) -> Self {
        results.sort_by_key(|row| row.size);
        let sizes = results.chunk_by(|a, b| a.size == b.size);
        let means = sizes
            .filter(|rows| rows.len() > 1)
            .flat_map(|rows| [false, true].map(|core_only| Means::new(rows, core_only)));
        Self {
            geometric_means: means.filter(|means| means.speedup.is_some()).collect(),
            results,
        }
    }

    pub fn table(&self, title: &str) -> Table {
        let [epochs, fuel, shared] = settings::HEADINGS;
        let first = [
            title,
            "Size",
            "Stock runs in",
            "Speed-up",
            "In fast copies",
            epochs,
            fuel,
            shared,
            "Polly",
            "Over Polly",
        ];
        let others = Build::OTHERS.map(|build| {
            let (_, name) = build.names();
            [format!("On {name}"), format!("{name} over -O2")]
        });
        let others = others.iter().flatten().map(String::as_str);
        let headings = first
            .into_iter()
            .chain(others)
            .chain(["Extra compile time"]);
        let mut table = Table::new(&Vec::from_iter(headings));
        for rows in self.results.chunk_by(|a, b| a.size == b.size) {
            for row in rows {
                let [epochs, fuel, shared] = settings::cells(&row.o2.speedup_under);
                let first = [
                    format!("{}{}", row.o2.name, if row.is_core { " †" } else { "" }),
                    row.side.to_string(),
                    duration(row.o2.stock_run_seconds),
                    row.o2.speedup.to_string(),
                    cell(row.o2.fast_share),
                    epochs,
                    fuel,
                    shared,
                    cell(row.o2.simd_speedup),
                    cell(row.over_polly()),
                ];
                let others = Build::OTHERS
                    .map(|build| [cell(row.speedup_on(build)), cell(row.time_on(build))]);
                let last = format!("{:.1} ms", row.extra_compile_seconds() * 1e3);
                table.push([&first, others.as_flattened(), &[last]].concat());
            }
            let means = self.geometric_means.iter();
            for means in means.filter(|means| means.size == rows[0].size) {
                let [epochs, fuel, shared] = settings::cells(&means.speedup_under);
                let members = if means.core_only { " of †" } else { "" };
                let first = [
                    format!("Geometric mean{members}"),
                    format!("{:?}", means.size).to_lowercase(),
                    String::new(),
                    cell(means.speedup),
                    String::new(),
                    epochs,
                    fuel,
                    shared,
                    cell(means.polly_speedup),
                    cell(means.over_polly),
                ];
                let others = Build::OTHERS.map(|build| {
                    let own = &means.others[&build];
                    [cell(own.speedup), cell(own.time_over_o2)]
                });
                table.push([&first, others.as_flattened(), &[String::new()]].concat());
            }
        }
        table
    }
}
