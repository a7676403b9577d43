//! What ten times the input costs the passes, and the whole compilation.

mod allocator;
mod graphs;
mod shapes;

pub use allocator::CountingAllocator;
pub(super) use shapes::{SHAPES, Shape};

use super::clock::timed;
use super::engines::{self, Engines};
use super::native_isa;
use super::sampling::{Effort, Ratio};
use super::table::{Table, duration};
use anyhow::{Context, Result, ensure};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use flyjib::{Facts, Optimizer, Options, Report};
use serde::Serialize;
use shapes::Source;
use std::sync::mpsc;
use std::time::Duration;

/// The figures of one shape. Each pair is for the small function and the large one.
#[derive(Debug, Serialize)]
pub(super) struct Growth {
    name: &'static str,
    size: [u32; 2],
    fast_copies: [usize; 2],
    pass_seconds: [f64; 2],
    pass_time_growth: Ratio,
    pass_peak_bytes: [usize; 2],
    pass_memory_growth: f64,
    /// Flyjib's over stock's.
    compile_time: [Ratio; 2],
}

pub(super) fn measure(shape: &Shape, engines: &Engines, samples: Option<u32>) -> Result<Growth> {
    let options = engines.options();
    let options = options.context("`--stock` leaves no passes to measure")?;
    let (isa, effort) = (native_isa()?, Effort::new(samples, 9));
    let size = [shape.size, 10 * shape.size];
    let subjects = try_both(|side| Subject::new((shape.generate)(size[side]), engines))?;

    let (mut fast_copies, mut peak) = ([0; 2], [0; 2]);
    let times = effort.interleave(2, |side| {
        let subject = &subjects[side];
        let mut func = subject.func.clone();
        let work = || timed(|| subject.optimize(&mut func, &*isa, options));
        let ((report, time), bytes) = allocator::peak_bytes(work);
        fast_copies[side] = report?.runs().iter().map(|run| run.fast_copies.len()).sum();
        peak[side] = bytes;
        Ok(time)
    })?;
    ensure!(peak[0] > 0, "no pass ran, or the allocator does not count");

    Ok(Growth {
        name: shape.name,
        size,
        fast_copies,
        pass_seconds: [times[0].median(), times[1].median()],
        pass_time_growth: times[1].over(&times[0]),
        pass_peak_bytes: peak,
        pass_memory_growth: peak[1] as f64 / peak[0] as f64,
        compile_time: try_both(|side| {
            let subject = &subjects[side];
            let times = match &subject.wasm {
                Some(wasm) => engines.compile_in_turn(wasm, effort)?.0,
                None => effort.interleave(2, |turn| {
                    subject.compile_as_frontend(&*isa, [None, Some(options)][turn])
                })?,
            };
            Ok(times[1].over(&times[0]))
        })?,
    })
}

fn try_both<T>(make: impl Fn(usize) -> Result<T>) -> Result<[T; 2]> {
    Ok([make(0)?, make(1)?])
}

/// One function of one size, as the passes get it.
struct Subject {
    func: Function,
    host: Facts,
    /// The module that it came from, if it is not a frontend's.
    wasm: Option<Vec<u8>>,
}

impl Subject {
    fn new(source: Source, engines: &Engines) -> Result<Self> {
        Ok(match source {
            Source::Clif(text) => Self {
                func: cranelift_reader::parse_functions(&text)?.remove(0),
                host: Facts::default(),
                wasm: None,
            },
            Source::Wat(text) => {
                let wasm = wat::parse_str(text)?;
                let func = translate(&wasm, engines)?;
                Self {
                    host: wasmtime_facts(&func, engines.stock())?,
                    func,
                    wasm: Some(wasm),
                }
            }
        })
    }

    fn optimize(&self, func: &mut Function, isa: &dyn TargetIsa, with: &Options) -> Result<Report> {
        Ok(Optimizer::new(with.clone()).run(func, isa, &self.host)?)
    }

    fn compile_as_frontend(&self, isa: &dyn TargetIsa, with: Option<&Options>) -> Result<Duration> {
        let mut context = cranelift_codegen::Context::for_function(self.func.clone());
        let (result, time) = engines::without_logging(|| {
            timed(|| {
                if let Some(options) = with {
                    self.optimize(&mut context.func, isa, options)?;
                }
                let code = context.compile(isa, &mut Default::default());
                anyhow::Ok(code.map(drop).map_err(|error| error.inner)?)
            })
        });
        result.map(|()| time)
    }
}

/// Wasmtime's CLIF for the one function of `wasm`.
fn translate(wasm: &[u8], engines: &Engines) -> Result<Function> {
    let (sender, receiver) = mpsc::channel();
    let keep = move |func: &mut Function, _: &Report| drop(sender.send(func.clone()));
    engines::compile(&engines.with_no_passes().instrument(keep).build()?, wasm)?;
    receiver
        .try_recv()
        .context("the plug-in declined the function")
}

/// What the plug-in would tell the passes about the memory of `func`.
fn wasmtime_facts(func: &Function, engine: &wasmtime::Engine) -> Result<Facts> {
    const BASE: &str = "VMMemoryDefinition+0x0";
    let mut regions = func.dfg.alias_regions.iter().map(|(_, region)| region);
    let base = regions.find(|region| region.description == BASE);
    let length = base.context("the function uses no memory")?.user_id + 8;
    let reserved = engine
        .get_memory_reservation()
        .saturating_add(engine.get_memory_guard_size());
    Ok(Facts::parse(&format!(
        "; sandbox: reserved({reserved}), spectre-guards
         ; heap \"{BASE}\": length(8), length-region({length})"
    ))?)
}

pub(super) fn table(title: &str, rows: &[Growth]) -> Table {
    fn both<T: Copy>(pair: [T; 2], show: impl Fn(T) -> String) -> String {
        pair.map(show).join(", ")
    }

    let mut table = Table::new(&[
        title,
        "Sizes",
        "Fast copies",
        "Passes' time",
        "Growth",
        "Passes' peak memory",
        "Growth",
        "Compile time, small",
        "Compile time, large",
    ]);
    for row in rows {
        table.push([
            row.name.to_owned(),
            both(row.size, |size| size.to_string()),
            both(row.fast_copies, |count| count.to_string()),
            both(row.pass_seconds, duration),
            row.pass_time_growth.to_string(),
            both(row.pass_peak_bytes, |bytes| {
                format!("{} KiB", bytes.div_ceil(1024))
            }),
            format!("{:.2}", row.pass_memory_growth),
            row.compile_time[0].to_string(),
            row.compile_time[1].to_string(),
        ]);
    }
    table
}
