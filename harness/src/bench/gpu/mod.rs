//! The kernels in `benches/gpu`, allocated with and without the chains, on the simulator.
//!
//! A file's first function takes the invocation's number and the addresses of three read-only
//! buffers: random bytes, rising `i32`s and text. Every result must be the CPU's.

pub(super) mod scaling;

use super::sampling::geometric_mean;
use super::table::{Table, cell};
use crate::native::{Call, Program};
use crate::tally::find_files;
use anyhow::{Context, Result, anyhow, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use cranelift_codegen::settings;
use flyjib::gpu::{self, Argument, Options, PartialWrites, Simulator, Width};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

const INVOCATIONS: usize = 1024;

/// One kernel at one width.
#[derive(Clone, Serialize)]
pub(super) struct Row {
    name: String,
    width: u32,
    chains: Figures,
    read_and_write: Figures,
}

#[derive(Clone, Copy, Serialize)]
struct Figures {
    peak_registers: u32,
    /// Spills and fills that ran.
    spills: u64,
    lane_use: f64,
    cycles: u64,
}

/// The name and the file of each.
pub(super) fn kernels() -> Result<Vec<(String, PathBuf)>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("benches/gpu");
    let named = |path: PathBuf| {
        (
            path.file_stem().unwrap_or_default().display().to_string(),
            path,
        )
    };
    Ok(find_files(&folder, "clif")?
        .into_iter()
        .map(named)
        .collect())
}

fn buffers() -> [Vec<u8>; 3] {
    let mut rng = fastrand::Rng::with_seed(1);
    let random = (0..1 << 18).map(|_| rng.u8(..)).collect();
    let rising = (0..2048).scan(0u32, |sum, _| {
        let most = if rng.u8(..8) == 0 { 64 } else { 12 };
        *sum += rng.u32(1..most);
        Some(sum.to_le_bytes())
    });
    let rising = rising.flatten().collect();
    let alphabet = b"aaabbbcde0123456789    \"\\.";
    let text = (0..1 << 16).map(|_| alphabet[rng.usize(..alphabet.len())]);
    [random, rising, text.collect()]
}

fn on_cpu(functions: &[Function], buffers: &[Vec<u8>; 3]) -> Result<Vec<Vec<DataValue>>> {
    let isa = cranelift_native::builder().map_err(|cause| anyhow!(cause))?;
    let isa = isa.finish(settings::Flags::new(settings::builder()))?;
    let program = Program::compile(isa, functions, &[], &mut |_, _| Ok(()))?;
    let address = |buffer: &Vec<u8>| DataValue::I64(buffer.as_ptr().expose_provenance() as i64);
    let [a, b, c] = buffers.each_ref().map(address);
    let args =
        (0..INVOCATIONS).map(|i| [DataValue::I32(i as i32), a.clone(), b.clone(), c.clone()]);
    let args: Vec<_> = args.collect();
    let calls: Vec<_> = args.iter().map(|args| Call { function: 0, args }).collect();
    let results = program.call_isolated(&calls, Duration::from_secs(10))?;
    let explain = |crash| anyhow!("on the CPU, it {}", program.map().explain(&crash));
    results
        .into_iter()
        .map(|result| result.map_err(explain))
        .collect()
}

/// A row for each width.
pub(super) fn measure(name: &str, path: &Path) -> Result<Vec<Row>> {
    let functions = flyjib::cli::parse_clif(&flyjib::cli::read_text(path)?)?;
    let func = functions.first().context("there is no function")?;
    let buffers = buffers();
    let expected = on_cpu(&functions, &buffers)?;
    let mut simulator = Simulator::new();
    let [a, b, c] = buffers.map(|bytes| Argument::Buffer(simulator.add_buffer(bytes)));
    let arguments = [Argument::Index, a, b, c];

    let mut figures = |width, treatment| -> Result<Figures> {
        let options = Options::default().width(width).uniform(1..4);
        let options = options.partial_writes(treatment).check_allocation(true);
        let kernel = gpu::compile(func, &functions, &options)?;
        let dispatch = simulator.dispatch(&kernel, INVOCATIONS, &arguments)?;
        for (index, (outcome, wanted)) in dispatch.outcomes.into_iter().zip(&expected).enumerate() {
            let got = outcome?;
            let same = got.iter().zip(wanted).all(|(a, b)| a.bitwise_eq(b));
            ensure!(
                same,
                "invocation {index} gives {got:?}, and on the CPU {wanted:?}"
            );
        }
        Ok(Figures {
            peak_registers: kernel.peak_registers(),
            spills: dispatch.counters.spills,
            lane_use: dispatch.counters.lane_use(),
            cycles: dispatch.counters.cycles,
        })
    };
    let row = |&width: &Width| {
        Ok(Row {
            name: name.to_owned(),
            width: width.lanes(),
            chains: figures(width, PartialWrites::Chains)?,
            read_and_write: figures(width, PartialWrites::ReadAndWrite)?,
        })
    };
    Width::ALL.iter().map(row).collect()
}

/// Each cell has the figure with the chains, and then without.
pub(super) fn table(title: &str, rows: &[Row]) -> Table {
    let mut table = Table::new(&[
        title,
        "Width",
        "Peak registers (chains / read and write)",
        "Spills and fills",
        "Lane use",
        "Cycles",
    ]);
    for width in Width::ALL.iter().map(|width| width.lanes()) {
        let rows = || rows.iter().filter(|row| row.width == width);
        for row in rows() {
            let both = |of: fn(Figures) -> String| {
                format!("{} / {}", of(row.chains), of(row.read_and_write))
            };
            table.push([
                row.name.clone(),
                width.to_string(),
                both(|f| f.peak_registers.to_string()),
                both(|f| f.spills.to_string()),
                both(|f| format!("{:.0}%", 100.0 * f.lane_use)),
                both(|f| f.cycles.to_string()),
            ]);
        }
        if rows().count() > 1 {
            table.push(means(width.to_string(), &Vec::from_iter(rows().cloned())));
        }
    }
    if rows.len() > Width::ALL.len() {
        table.push(means("all".to_owned(), rows));
    }
    table
}

fn means(width: String, rows: &[Row]) -> [String; 6] {
    let mean = |of: fn(Figures) -> f64| {
        let ratio = |row: &Row| Some(of(row.chains) / of(row.read_and_write));
        cell(geometric_mean(rows.iter().map(ratio)))
    };
    [
        "Mean ratio".to_owned(),
        width,
        mean(|f| f.peak_registers.into()),
        String::new(),
        mean(|f| f.lane_use),
        mean(|f| f.cycles as f64),
    ]
}
