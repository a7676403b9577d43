//! A suite's profiles, as two tables or as JSON.

use super::Profile;
use crate::bench::table::Table;
use serde::Serialize;
use std::collections::BTreeMap;

/// The least share of a benchmark's time for which a table names a loop, or the benchmark.
const NOTABLE: f64 = 0.02;

#[derive(Serialize)]
pub(in crate::bench) struct Results {
    verdicts: Vec<Total>,
    results: Vec<Profile>,
}

/// The loops that share a verdict.
#[derive(Serialize)]
struct Total {
    verdict: String,
    /// The mean over the benchmarks, so that each weighs the same.
    share: f64,
    benchmarks: BTreeMap<String, f64>,
}

impl Results {
    pub fn new(results: Vec<Profile>) -> Self {
        let mut shares = BTreeMap::<_, BTreeMap<_, f64>>::new();
        for profile in &results {
            for place in &profile.places {
                let benchmarks = shares.entry(place.verdict.clone()).or_default();
                *benchmarks.entry(profile.name.clone()).or_default() += place.share;
            }
        }
        let mut verdicts = Vec::from_iter(shares.into_iter().map(|(verdict, benchmarks)| Total {
            verdict,
            share: benchmarks.values().sum::<f64>() / results.len() as f64,
            benchmarks,
        }));
        verdicts.sort_by(|a, b| b.share.total_cmp(&a.share));
        Self { verdicts, results }
    }

    pub fn by_verdict(&self) -> Table {
        let mut table = Table::new(&["Verdict", "Share", "Chiefly in"]).with_text_in(&[2]);
        for total in &self.verdicts {
            let mut chief = Vec::from_iter(&total.benchmarks);
            chief.sort_by(|a, b| b.1.total_cmp(a.1));
            let chief = chief.iter().filter(|it| *it.1 >= NOTABLE).take(4);
            let chief = chief.map(|(name, share)| format!("{name} {:.0}%", *share * 100.0));
            let chief = Vec::from_iter(chief).join(", ");
            table.push([total.verdict.clone(), percent(total.share), chief]);
        }
        table
    }

    pub fn by_loop(&self, title: &str) -> Table {
        let headings = [title, "Share", "Function", "Loop", "Remark"];
        let mut table = Table::new(&headings).with_text_in(&[2, 4]);
        for profile in &self.results {
            for place in profile.places.iter().filter(|it| it.share >= NOTABLE) {
                table.push([
                    profile.name.clone(),
                    percent(place.share),
                    place.function.clone().unwrap_or_default(),
                    (place.offset).map_or_else(String::new, |offset| format!("{offset:#x}")),
                    place.remark.clone(),
                ]);
            }
        }
        table
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}
