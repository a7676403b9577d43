//! How the GPU's compile time grows from 1,000 blocks to 10,000.

use crate::bench::clock::timed;
use crate::bench::sampling::Effort;
use crate::bench::table::{Table, duration};
use anyhow::Result;
use flyjib::gpu::{self, Options};
use serde::Serialize;

const BLOCKS: [u32; 2] = [1_000, 10_000];

/// One way for a function to have many blocks.
pub(in crate::bench) struct Shape {
    pub name: &'static str,
    /// Given `k` and the number of parts, blocks `2k` and `2k + 1`. They hand a value on from
    /// `v{k}0` to the next part, or to `block0`, which returns it. `v1` varies and `v2` is uniform.
    part: fn(u32, u32) -> String,
}

pub(in crate::bench) static SHAPES: &[Shape] = &[
    Shape {
        name: "gpu-branches",
        part: |k, _| part(k, 2 * k + 2, 2 * k + 2),
    },
    Shape {
        name: "gpu-repeats",
        part: |k, _| part(k, 2 * k + 2, 2 * k),
    },
    Shape {
        name: "gpu-early-returns",
        part: |k, _| part(k, 0, 2 * k + 2),
    },
    Shape {
        name: "gpu-breaks",
        part: |k, parts| part(k, 0, if k == parts { 2 } else { 2 * k + 2 }),
    },
    Shape {
        name: "gpu-nest",
        part: |k, parts| match k <= parts / 2 {
            true => part(k, 2 * k + 2, 2 * k + 2),
            false => part(k, 2 * k + 2, 2 * (parts + 1 - k)),
        },
    },
    Shape {
        name: "gpu-nest-escapes",
        part: |k, parts| match k <= parts / 2 {
            true => part(k, 0, 2 * k + 2),
            false => part(k, 2 * k + 2, 2 * (parts + 1 - k)),
        },
    },
    Shape {
        name: "gpu-irreducible",
        part: |k, _| match k % 2 {
            1 => part(k, 2 * k + 2, 2 * k + 3),
            _ => part(k, 2 * k + 2, 2 * k),
        },
    },
];

/// The first block goes on to the second or to `side`, and the second to `next`.
fn part(k: u32, side: u32, next: u32) -> String {
    let (first, second) = (2 * k, 2 * k + 1);
    format!(
        "block{first}(v{k}0: i64):
            v{k}1 = icmp ult v{k}0, v1
            brif v{k}1, block{second}(v{k}0), block{side}(v{k}0)
        block{second}(v{k}2: i64):
            v{k}3 = imul v{k}2, v2
            jump block{next}(v{k}3)\n"
    )
}

#[derive(Serialize)]
pub(in crate::bench) struct Row {
    name: &'static str,
    seconds: [f64; 2],
}

pub(in crate::bench) fn measure(shape: &Shape, samples: Option<u32>) -> Result<Row> {
    let [small, large] = BLOCKS.map(|blocks| {
        let (parts, end) = (blocks / 2, blocks + 2);
        let body: String = (1..=parts).map(|k| (shape.part)(k, parts)).collect();
        cranelift_reader::parse_functions(&format!(
            "function %shape(i64, i64) -> i64 {{
            block1(v1: i64, v2: i64): jump block2(v1)
            {body}
            block{end}(v3: i64): jump block0(v3)
            block0(v4: i64): return v4
            }}"
        ))
    });
    let (functions, options) = ([small?, large?], Options::default().uniform([1]));
    let times = Effort::new(samples, 5).interleave(functions.len(), |side| {
        let (kernel, time) = timed(|| gpu::compile(&functions[side][0], &[], &options));
        Ok(kernel.map(|_| time)?)
    })?;
    Ok(Row {
        name: shape.name,
        seconds: [times[0].median(), times[1].median()],
    })
}

pub(in crate::bench) fn table(title: &str, rows: &[Row]) -> Table {
    let mut table = Table::new(&[title, "1,000 blocks", "10,000 blocks", "Growth"]);
    for &Row { name, seconds } in rows {
        let growth = format!("{:.1}", seconds[1] / seconds[0]);
        table.push([
            name.to_owned(),
            duration(seconds[0]),
            duration(seconds[1]),
            growth,
        ]);
    }
    table
}
