//! The nests' figures with their means, as a table or as JSON.

use super::Size;
use crate::bench::compare::Comparison;
use crate::bench::sampling::{Ratio, geometric_mean};
use crate::bench::settings::{self, Under};
use crate::bench::table::{Table, cell, duration};
use serde::Serialize;

/// One nest at one size.
#[derive(Debug, Serialize)]
pub(in crate::bench) struct Row {
    pub size: Size,
    pub side: u32,
    pub is_core: bool,
    /// Its SIMD build is Polly's.
    pub o2: Comparison,
    pub o3: Option<Comparison>,
    pub simd: Option<Comparison>,
}

impl Row {
    /// Polly's run time over Flyjib's.
    fn over_polly(&self) -> Option<f64> {
        Some(self.o2.speedup.median / self.o2.simd_speedup?.median)
    }

    fn extra_compile_seconds(&self) -> f64 {
        self.o2.stock_compile_seconds * (self.o2.compile_time.median - 1.0)
    }
}

fn speedup(comparison: &Option<Comparison>) -> Option<Ratio> {
    Some(comparison.as_ref()?.speedup)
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
    o3_speedup: Option<f64>,
    simd_speedup: Option<f64>,
}

impl Means {
    fn new(rows: &[Row], core_only: bool) -> Self {
        let members = rows.iter().filter(|row| row.is_core || !core_only);
        let mean = |of: fn(&Row) -> Option<f64>| {
            geometric_mean(members.clone().map(of).filter(Option::is_some))
        };
        Self {
            size: rows[0].size,
            core_only,
            speedup: mean(|row| Some(row.o2.speedup.median)),
            speedup_under: settings::means(members.clone().map(|row| &row.o2.speedup_under)),
            polly_speedup: mean(|row| Some(row.o2.simd_speedup?.median)),
            over_polly: mean(Row::over_polly),
            o3_speedup: mean(|row| Some(speedup(&row.o3)?.median)),
            simd_speedup: mean(|row| Some(speedup(&row.simd)?.median)),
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
        let mut table = Table::new(&[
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
            "On -O3",
            "On SIMD",
            "Extra compile time",
        ]);
        for rows in self.results.chunk_by(|a, b| a.size == b.size) {
            for row in rows {
                let [epochs, fuel, shared] = settings::cells(&row.o2.speedup_under);
                table.push([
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
                    cell(speedup(&row.o3)),
                    cell(speedup(&row.simd)),
                    format!("{:.1} ms", row.extra_compile_seconds() * 1e3),
                ]);
            }
            let means = self.geometric_means.iter();
            for means in means.filter(|means| means.size == rows[0].size) {
                let [epochs, fuel, shared] = settings::cells(&means.speedup_under);
                let members = if means.core_only { " of †" } else { "" };
                table.push([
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
                    cell(means.o3_speedup),
                    cell(means.simd_speedup),
                    String::new(),
                ]);
            }
        }
        table
    }
}
