//! A suite's comparisons with their means, as a table or as JSON.

use super::compare::Comparison;
use super::sampling::geometric_mean;
use super::settings::{self, Under};
use super::table::{Table, cell, duration};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(super) struct Results {
    results: Vec<Comparison>,
    geometric_mean: Means,
}

#[derive(Debug, Serialize)]
struct Means {
    speedup: Option<f64>,
    speedup_under: Under<f64>,
    simd_speedup: Option<f64>,
    speedup_on_simd: Option<f64>,
    speedup_over_simd: Option<f64>,
    native_speedup: Option<f64>,
    share_of_native: Option<f64>,
    compile_time: Option<f64>,
    code_size: Option<f64>,
}

impl Results {
    pub fn new(results: Vec<Comparison>) -> Self {
        let mean = |of: fn(&Comparison) -> Option<f64>| geometric_mean(results.iter().map(of));
        Self {
            geometric_mean: Means {
                speedup: mean(|row| Some(row.speedup.median)),
                speedup_under: settings::means(results.iter().map(|row| &row.speedup_under)),
                simd_speedup: mean(|row| Some(row.simd_speedup?.median)),
                speedup_on_simd: mean(|row| Some(row.speedup_on_simd?.median)),
                speedup_over_simd: mean(|row| Some(row.speedup_over_simd?.median)),
                native_speedup: mean(|row| Some(row.native_speedup?.median)),
                share_of_native: mean(|row| Some(row.share_of_native?.median)),
                compile_time: mean(|row| Some(row.compile_time.median)),
                code_size: mean(|row| Some(row.code_size)),
            },
            results,
        }
    }

    pub fn table(&self, title: &str) -> Table {
        let [epochs, fuel, shared] = settings::HEADINGS;
        let mut table = Table::new(&[
            title,
            "Stock runs in",
            "Speed-up",
            "In fast copies",
            epochs,
            fuel,
            shared,
            "SIMD build",
            "On SIMD",
            "Over SIMD",
            "Native",
            "Of native",
            "Stock compiles in",
            "Compile time",
            "Code size",
            "Functions changed",
        ]);
        for row in &self.results {
            let [epochs, fuel, shared] = settings::cells(&row.speedup_under);
            table.push([
                row.name.clone(),
                duration(row.stock_run_seconds),
                row.speedup.to_string(),
                cell(row.fast_share),
                epochs,
                fuel,
                shared,
                cell(row.simd_speedup),
                cell(row.speedup_on_simd),
                cell(row.speedup_over_simd),
                cell(row.native_speedup),
                cell(row.share_of_native),
                duration(row.stock_compile_seconds),
                row.compile_time.to_string(),
                cell(Some(row.code_size)),
                row.changed_functions.to_string(),
            ]);
        }
        if self.results.len() > 1 {
            let means = &self.geometric_mean;
            let [epochs, fuel, shared] = settings::cells(&means.speedup_under);
            table.push([
                "Geometric mean".to_owned(),
                String::new(),
                cell(means.speedup),
                String::new(),
                epochs,
                fuel,
                shared,
                cell(means.simd_speedup),
                cell(means.speedup_on_simd),
                cell(means.speedup_over_simd),
                cell(means.native_speedup),
                cell(means.share_of_native),
                String::new(),
                cell(means.compile_time),
                cell(means.code_size),
                String::new(),
            ]);
        }
        table
    }
}
