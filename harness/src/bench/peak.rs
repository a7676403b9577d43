//! How close a product of matrices comes to what the processor can do in 128-bit vectors.

use super::case;
use super::engines::Engines;
use super::kernels::Runner;
use super::nests::{Build, Nest, Size};
use super::sampling::Effort;
use super::table::Table;
use anyhow::{Result, ensure};
use serde::Serialize;

/// The nest that multiplies square matrices of `f64`.
pub(super) const PRODUCT: &str = "product_ijk";

/// The chains of each operation. They hide its latency, and all fit the registers of x86-64.
const CHAINS: u32 = 7;
/// The links of each chain in one round.
const LINKS: u32 = 4;
const FLOPS_A_ROUND: u32 = 2 * 2 * CHAINS * LINKS;

#[derive(Debug, Serialize)]
pub(super) struct Row {
    side: u32,
    peak_gflops: f64,
    stock_gflops: f64,
    flyjib_gflops: f64,
    /// Flyjib's speed over the peak, turn by turn.
    share: f64,
}

/// A kernel that only multiplies and adds, in registers.
fn peak_kernel() -> String {
    let each = |text: &dyn Fn(u32) -> String| String::from_iter((0..CHAINS).map(text));
    let locals = each(&|at| format!("(local $p{at} v128) (local $s{at} v128)"));
    let link = each(&|at| {
        format!(
            "(local.set $p{at} (f64x2.mul (local.get $p{at}) (local.get $one)))
             (local.set $s{at} (f64x2.add (local.get $s{at}) (local.get $one)))"
        )
    });
    let keep = each(&|at| {
        let (product, sum) = (32 * at, 32 * at + 16);
        format!(
            "(v128.store (i32.const {product}) (local.get $p{at}))
             (v128.store (i32.const {sum}) (local.get $s{at}))"
        )
    });
    format!(
        r#"(module (memory 1) (global $unit (mut f64) (f64.const 1))
             (func (export "setup") (param i32 i32))
             (func (export "checksum") (result i64) (i64.load (i32.const 16)))
             (func (export "run") (param $rounds i32) (local $one v128) {locals}
               (local.set $one (f64x2.splat (global.get $unit)))
               (loop {links}
                 (br_if 0 (local.tee $rounds (i32.sub (local.get $rounds) (i32.const 1)))))
               {keep}))"#,
        links = link.repeat(LINKS as usize),
    )
}

/// Times the peak's kernel on stock, and `nest` on stock and on Flyjib, in turn and for as many flops.
pub(super) fn measure(nest: &Nest, engines: &Engines, samples: Option<u32>) -> Result<Row> {
    let (side, wasm) = (
        nest.side(Size::Large),
        case::read(&nest.module(Build::O2, Size::Large))?,
    );
    let flops = 2.0 * f64::from(side).powi(3);
    let artifacts = [
        engines.compile_stock(&wat::parse_str(peak_kernel())?)?,
        engines.compile_stock(&wasm)?,
        engines.compile_flyjib(&wasm)?,
    ];
    let rounds = [(flops / f64::from(FLOPS_A_ROUND)) as u32, 1, 1];
    let mut checksums = [0; 3];
    let times = Effort::new(samples, 9).interleave(3, |at| {
        let mut runner = Runner::new(&engines.load(&artifacts[at])?)?;
        let (checksum, time) = runner.sample(side, rounds[at])?;
        checksums[at] = checksum;
        Ok(time)
    })?;
    ensure!(checksums[1] == checksums[2], "the result is not stock's");
    let [peak_gflops, stock_gflops, flyjib_gflops] =
        [0, 1, 2].map(|at| flops / times[at].median() / 1e9);
    Ok(Row {
        side,
        peak_gflops,
        stock_gflops,
        flyjib_gflops,
        share: times[0].over(&times[2]).median,
    })
}

pub(super) fn table(title: &str, rows: &[Row]) -> Table {
    let headings = ["Peak GFLOP/s", "Stock", "Flyjib", "Of the peak"];
    let mut table = Table::new(&[&[title], &headings[..]].concat());
    for row in rows {
        table.push([
            format!("{0} × {0}", row.side),
            format!("{:.1}", row.peak_gflops),
            format!("{:.1}", row.stock_gflops),
            format!("{:.1}", row.flyjib_gflops),
            format!("{:.0}%", 100.0 * row.share),
        ]);
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmtime::{Engine, Module};

    #[test]
    fn each_round_adds_to_each_chain() {
        let module = Module::new(&Engine::default(), peak_kernel()).unwrap();
        let sum = Runner::new(&module).unwrap().checksum(0, 10).unwrap();
        assert_eq!(f64::from_bits(sum), f64::from(10 * LINKS));
    }
}
