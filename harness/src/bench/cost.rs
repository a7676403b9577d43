//! What the modules that are aimed at the analyses cost to compile, against stock.

use super::engines::Engines;
use super::sampling::Effort;
use super::table::{Table, duration};
use crate::fuzz::Family;
use anyhow::Result;
use serde::Serialize;

/// A module may take this many times stock's time, or this many seconds more.
const MAX_RATIO: f64 = 30.0;
const MAX_EXCESS: f64 = 0.05;

/// How many functions of a family are tried.
const SEEDS: u64 = 24;
/// A function is repeated up to this size, at which the allowance in seconds no longer helps.
const MODULE_BYTES: usize = 12_000;

/// The worst figures of one family.
#[derive(Debug, Default, Serialize)]
pub(super) struct Worst {
    name: &'static str,
    /// Of the modules with one function, and of those that repeat it.
    ratio: [f64; 2],
    excess_seconds: [f64; 2],
    past_the_bound: usize,
}

pub(super) fn measure(family: &Family, engines: &Engines, samples: Option<u32>) -> Result<Worst> {
    let mut worst = Worst {
        name: family.name,
        ..Worst::default()
    };
    for seed in 0..SEEDS {
        let alone = wat::parse_str(family.module(seed, 1))?;
        let repeated = wat::parse_str(family.module(seed, MODULE_BYTES.div_ceil(alone.len())))?;
        for (side, wasm) in [alone, repeated].iter().enumerate() {
            let (times, _) = engines.compile_in_turn(wasm, Effort::new(samples, 3))?;
            let ratio = times[1].over(&times[0]).median;
            let excess = times[1].median() - times[0].median();
            worst.ratio[side] = worst.ratio[side].max(ratio);
            worst.excess_seconds[side] = worst.excess_seconds[side].max(excess);
            worst.past_the_bound += usize::from(ratio > MAX_RATIO && excess > MAX_EXCESS);
        }
    }
    Ok(worst)
}

pub(super) fn table(title: &str, rows: &[Worst]) -> Table {
    let mut table = Table::new(&[
        title,
        "Worst ratio, alone",
        "Worst excess, alone",
        "Worst ratio, repeated",
        "Worst excess, repeated",
        "Past the bound",
    ]);
    for row in rows {
        table.push([
            row.name.to_owned(),
            format!("{:.1}", row.ratio[0]),
            duration(row.excess_seconds[0]),
            format!("{:.1}", row.ratio[1]),
            duration(row.excess_seconds[1]),
            format!("{} of {}", row.past_the_bound, 2 * SEEDS),
        ]);
    }
    table
}
