//! Weighted spills and reloads of stock and of Flyjib, on both targets.

use super::engines::{self, Engines};
use super::sampling::geometric_mean;
use super::table::{Table, cell};
use anyhow::{Context, Result};
use serde::Serialize;
use std::sync::mpsc;

const TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

/// One program. Each pair is stock's count and Flyjib's.
#[derive(Debug, Serialize)]
pub(super) struct Row {
    name: String,
    x86_64: [u64; 2],
    aarch64: [u64; 2],
}

pub(super) fn measure(name: &str, wasm: &[u8], engines: &Engines) -> Result<Row> {
    let [x86_64, aarch64] = TARGETS.map(|target| count(wasm, engines, target));
    Ok(Row {
        name: name.to_owned(),
        x86_64: x86_64?,
        aarch64: aarch64?,
    })
}

fn count(wasm: &[u8], engines: &Engines, target: &str) -> Result<[u64; 2]> {
    let (sender, counts) = mpsc::channel();
    let builder = engines
        .for_target(target)?
        .context("`--spills` needs the plug-in")?;
    let builder = builder.count_spills(true).on_report(move |function| {
        let _ = sender.send([function.stock_spills, function.spills]);
    });
    engines::compile(&builder.build()?, wasm)?;
    let add = |sums: [u64; 2], pair: [Option<flyjib::Spills>; 2]| {
        [0, 1].map(|side| sums[side] + pair[side].map_or(0, |count| count.total()))
    };
    Ok(counts.try_iter().fold([0; 2], add))
}

pub(super) fn table(title: &str, rows: &[Row]) -> Table {
    let mut table = Table::new(&[
        title,
        "x86-64, stock",
        "Flyjib",
        "On x86-64",
        "aarch64, stock",
        "Flyjib",
        "On aarch64",
    ]);
    // One is added, so that code with no spills has a ratio too.
    let ratio = |[stock, flyjib]: [u64; 2]| Some((flyjib + 1) as f64 / (stock + 1) as f64);
    let cells = |pair: [u64; 2]| [pair[0].to_string(), pair[1].to_string(), cell(ratio(pair))];
    for row in rows {
        let ([a, b, c], [d, e, f]) = (cells(row.x86_64), cells(row.aarch64));
        table.push([row.name.clone(), a, b, c, d, e, f]);
    }
    if rows.len() > 1 {
        let mean = |of: fn(&Row) -> [u64; 2]| cell(geometric_mean(rows.iter().map(of).map(ratio)));
        let (x86_64, aarch64) = (mean(|row| row.x86_64), mean(|row| row.aarch64));
        table.push(["Geometric mean", "", "", &x86_64, "", "", &aarch64].map(str::to_owned));
    }
    table
}
