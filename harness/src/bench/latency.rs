//! How long a kernel or a nest goes on after a new epoch.
//!
//! A second thread signals the guest's at random moments. The handler reads that thread's clock and
//! advances the epoch, and the epoch callback reads the clock again. So the time that other
//! processes have the core does not count, and the return from the handler does.

use super::clock;
use super::engines::{Engines, new_store};
use super::sampling::quartiles;
use super::settings::Setting;
use super::signals;
use super::table::{Table, duration};
use anyhow::{Context, Result};
use serde::Serialize;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use wasmtime::{Engine, Instance, Module, Store, Trap, UpdateDeadline};

const SAMPLES: u32 = 200;

/// The engine whose epoch the handler advances, if any.
static ENGINE: AtomicPtr<Engine> = AtomicPtr::new(ptr::null_mut());
/// When it last did, in nanoseconds.
static ADVANCED: AtomicU64 = AtomicU64::new(0);
/// An epoch that comes before the callback has returned is lost. So after a callback, one signal
/// only makes the handler ready for the next.
static PHASE: AtomicU8 = AtomicU8::new(READY);
const READY: u8 = 0;
const WAITING: u8 = 1;
const ANSWERED: u8 = 2;

/// What is run, and at which size.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    /// So many elements.
    Kernel(u32),
    /// A side of this length.
    Nest(u32),
    /// A nest whose module has its size built in.
    FixedNest(u32),
}

#[derive(Serialize)]
pub(super) struct Row {
    name: String,
    usual: Latency,
    ten_times: Option<Latency>,
}

#[derive(Serialize)]
struct Latency {
    size: u32,
    median_seconds: f64,
    worst_seconds: f64,
    stock_worst_seconds: f64,
}

pub(super) fn measure(
    name: &str,
    wasm: &[u8],
    subject: Subject,
    engines: &Engines,
    samples: Option<u32>,
) -> Result<Row> {
    let engines = engines.under(Setting::Epochs)?;
    let stock = engines.load(&engines.compile_stock(wasm)?)?;
    let flyjib = engines.load(&engines.compile_flyjib(wasm)?)?;
    // The samples of a nest must reach past the copying with which it may start.
    let (usual, larger, gap_micros) = match subject {
        Subject::Kernel(size) => (size, Some(size * 10), 300),
        Subject::Nest(side) => (side, Some(side_for_ten_times(&stock, side)?), 3000),
        Subject::FixedNest(side) => (side, None, 3000),
    };
    let at = |size| {
        let sample = |module| delays(module, size, samples.unwrap_or(SAMPLES), gap_micros);
        let worst = |delays: &[f64]| delays.iter().copied().fold(0.0, f64::max);
        let ours = sample(&flyjib)?;
        anyhow::Ok(Latency {
            size,
            worst_seconds: worst(&ours),
            median_seconds: quartiles(ours)[1],
            stock_worst_seconds: worst(&sample(&stock)?),
        })
    };
    Ok(Row {
        name: name.to_owned(),
        usual: at(usual)?,
        ten_times: larger.map(at).transpose()?,
    })
}

fn set_up(module: &Module, size: u32) -> Result<(Store<Vec<f64>>, Instance)> {
    let mut store = new_store(module.engine(), Vec::new())?;
    let instance = Instance::new(&mut store, module, &[])?;
    let setup = instance.get_typed_func::<(u32, u32), ()>(&mut store, "setup")?;
    setup.call(&mut store, (1, size))?;
    Ok((store, instance))
}

/// The side at which a nest has ten times the data. Halving the side shows its dimensions.
fn side_for_ten_times(module: &Module, side: u32) -> Result<u32> {
    let bytes = |side| {
        let (mut store, instance) = set_up(module, side)?;
        let memory = instance.get_memory(&mut store, "memory");
        anyhow::Ok(memory.context("it exports no memory")?.data_size(&store) as f64)
    };
    let empty = bytes(1)?;
    let growth = (bytes(side)? - empty) / (bytes(side / 2)? - empty).max(1.0);
    let dimensions = growth.log2().round().clamp(1.0, 3.0);
    Ok((f64::from(side) * 10_f64.powf(dimensions.recip())) as u32)
}

/// The seconds from each of `samples` new epochs to its callback.
fn delays(module: &Module, size: u32, samples: u32, gap_micros: u64) -> Result<Vec<f64>> {
    let (mut store, instance) = set_up(module, size)?;
    let run = instance.get_typed_func::<u32, ()>(&mut store, "run")?;
    store.epoch_deadline_callback(move |mut store| {
        let delay = clock::now().saturating_sub(Duration::from_nanos(ADVANCED.load(SeqCst)));
        store.data_mut().push(delay.as_secs_f64());
        if store.data().len() >= samples as usize {
            return Ok(UpdateDeadline::Interrupt);
        }
        PHASE.store(ANSWERED, SeqCst);
        Ok(UpdateDeadline::Continue(1))
    });

    let _target = Target::set(module.engine());
    let until_trap = || loop {
        if let Err(error) = run.call(&mut store, u32::MAX) {
            break error;
        }
    };
    // SAFETY: the handler only reads a clock and uses atomics.
    let error = unsafe { signals::during(advance, gap_micros, until_trap) }?;
    match error.downcast_ref() {
        Some(Trap::Interrupt) => Ok(store.into_data()),
        _ => Err(error.into()),
    }
}

extern "C" fn advance(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the pointer is null unless a `Target` borrows the engine.
    let engine = unsafe { ENGINE.load(SeqCst).as_ref() };
    match (engine, PHASE.load(SeqCst)) {
        (Some(engine), READY) => {
            PHASE.store(WAITING, SeqCst);
            ADVANCED.store(clock::now().as_nanos() as u64, SeqCst);
            engine.increment_epoch();
        }
        (_, ANSWERED) => PHASE.store(READY, SeqCst),
        _ => {}
    }
}

/// While it lives, [`advance`] advances an engine's epoch.
struct Target<'a>(std::marker::PhantomData<&'a Engine>);

impl<'a> Target<'a> {
    fn set(engine: &'a Engine) -> Self {
        // The clock's first use is not safe in a handler.
        clock::now();
        PHASE.store(READY, SeqCst);
        ENGINE.store(ptr::from_ref(engine).cast_mut(), SeqCst);
        Self(std::marker::PhantomData)
    }
}

impl Drop for Target<'_> {
    fn drop(&mut self) {
        ENGINE.store(ptr::null_mut(), SeqCst);
    }
}

pub(super) fn table(title: &str, rows: &[Row]) -> Table {
    let figures = ["Median", "Worst", "Stock's worst"];
    let larger = ["Median at 10×", "Worst at 10×", "Stock's at 10×"];
    let headings = [&[title, "Size"], &figures[..], &["Ten times"], &larger];
    let mut table = Table::new(&headings.concat());
    let cells = |latency: Option<&Latency>| {
        latency.map_or_else(Default::default, |latency| {
            [
                latency.size.to_string(),
                duration(latency.median_seconds),
                duration(latency.worst_seconds),
                duration(latency.stock_worst_seconds),
            ]
        })
    };
    for row in rows {
        let (usual, larger) = (cells(Some(&row.usual)), cells(row.ten_times.as_ref()));
        table.push([std::slice::from_ref(&row.name), &usual, &larger].concat());
    }
    let highest = |side: fn(&Row) -> Option<&Latency>| {
        let most = |figure: fn(&Latency) -> f64| {
            let all = rows.iter().filter_map(side).map(figure);
            all.reduce(f64::max).map(duration).unwrap_or_default()
        };
        [
            String::new(),
            most(|own| own.median_seconds),
            most(|own| own.worst_seconds),
            most(|own| own.stock_worst_seconds),
        ]
    };
    let (usual, larger) = (
        highest(|row| Some(&row.usual)),
        highest(|row| row.ten_times.as_ref()),
    );
    table.push([&["Highest".to_owned()][..], &usual, &larger].concat());
    table
}
