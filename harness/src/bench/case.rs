//! One program with its workload, whatever its origin.

use super::command::Command;
use super::exports;
use super::kernels::{self, Runner};
use super::libraries::Native;
use super::programs::{Inputs, Library};
use anyhow::{Context, Result, bail};
use std::fs;
use std::path::Path;
use std::time::Duration;
use wasmtime::Module;

/// Long enough to drown the clock's own cost, and short enough to fall between interruptions.
const KERNEL_SAMPLE: Duration = Duration::from_millis(3);
/// Samples are whole rounds, so most come out somewhat longer.
const DRIVER_SAMPLE: Duration = Duration::from_millis(40);

pub(super) struct Case {
    pub wasm: Vec<u8>,
    /// The same source, vectorized by its own compiler.
    pub simd: Option<Vec<u8>>,
    /// The same source, built for this machine.
    pub native: Option<Native>,
    pub workload: Workload,
}

impl Case {
    pub fn from_file(path: &Path, workload: Workload) -> Result<Self> {
        let simd = kernels::simd_build(path);
        Self::from_files(path, simd.exists().then_some(&simd), workload)
    }

    pub fn from_files(path: &Path, simd: Option<&Path>, workload: Workload) -> Result<Self> {
        Ok(Self {
            wasm: read(path)?,
            simd: simd.map(read).transpose()?,
            native: None,
            workload,
        })
    }
}

/// The module in a binary or text file.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path);
    let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
    if bytes.starts_with(b"\0asm") {
        return Ok(bytes);
    }
    let text = flyjib::cli::decode_text(&bytes);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(flyjib::cli::assemble(Some(path), &text)?)
}

/// What to do with a module.
pub(super) enum Workload {
    /// A kernel or a command, as its exports say.
    ByExports {
        size: u32,
        command: Command,
    },
    /// A kernel, in samples that take stock about this long.
    Kernel {
        size: u32,
        sample: Duration,
    },
    /// A kernel that runs too long to be tried out or warmed up.
    LongKernel {
        size: u32,
        rounds: u32,
    },
    /// A whole library behind a kernel's exports, whose inputs have one size.
    Driver,
    /// The export of this name, which takes nothing and returns a checksum.
    Export(String),
    Command(Command),
    Library(&'static Library, Inputs),
}

/// A workload that does the same on every module that it is given.
pub(super) enum Job<'a> {
    Kernel { size: u32, rounds: u32 },
    LongKernel { size: u32, rounds: u32 },
    Driver { rounds: u32 },
    Export(&'a str),
    Command(&'a Command),
    Library(&'a Library, Inputs),
}

/// One execution.
pub(super) struct Run {
    pub time: Duration,
    pub output: Vec<u8>,
}

impl Workload {
    /// Settles what is still open, by a look at the stock build.
    pub fn calibrate(&self, stock: &Module) -> Result<Job<'_>> {
        Ok(match self {
            &Self::ByExports { size, .. } if kernels::is_kernel(stock) => Job::Kernel {
                size,
                rounds: rounds_in_a_sample(stock, size, KERNEL_SAMPLE)?,
            },
            &Self::Kernel { size, sample } => Job::Kernel {
                size,
                rounds: rounds_in_a_sample(stock, size, sample)?,
            },
            Self::ByExports { .. } if stock.get_export("_start").is_none() => {
                bail!("it exports neither `_start` nor a kernel's `setup`, `run` and `checksum`")
            }
            Self::ByExports { command, .. } | Self::Command(command) => Job::Command(command),
            &Self::LongKernel { size, rounds } => Job::LongKernel { size, rounds },
            Self::Driver => Job::Driver {
                rounds: rounds_in_a_sample(stock, 0, DRIVER_SAMPLE)?,
            },
            Self::Export(name) => Job::Export(name),
            &Self::Library(library, inputs) => Job::Library(library, inputs),
        })
    }
}

fn rounds_in_a_sample(stock: &Module, size: u32, sample: Duration) -> Result<u32> {
    let mut runner = Runner::new(stock)?;
    let mut rounds = 1;
    loop {
        let (_, time) = runner.sample(size, rounds)?;
        if time * 4 >= sample || rounds >= 1 << 24 {
            let factor = sample.div_duration_f64(time).min(4.0);
            return Ok((f64::from(rounds) * factor).ceil() as u32);
        }
        rounds *= 4;
    }
}

impl Job<'_> {
    /// Runs in a fresh instance, so that every side has the same data at the same addresses.
    pub fn run(&self, module: &Module) -> Result<Run> {
        match *self {
            Self::Kernel { .. } | Self::LongKernel { .. } | Self::Driver { .. } => {
                let (size, rounds) = (self.size().unwrap_or_default(), self.rounds());
                let mut runner = Runner::new(module)?;
                if !matches!(self, Self::LongKernel { .. }) {
                    runner.sample(size, kernels::warm_up(rounds))?;
                }
                let (checksum, time) = runner.sample(size, rounds)?;
                let output = checksum.to_le_bytes().to_vec();
                Ok(Run { time, output })
            }
            Self::Export(name) => exports::run(module, name),
            Self::Command(command) => command.run(module),
            Self::Library(library, inputs) => library.run(module, inputs),
        }
    }

    /// Whether it is a few loops, and not a whole program.
    pub fn is_loops(&self) -> bool {
        !matches!(
            self,
            Self::Driver { .. } | Self::Command(_) | Self::Library(..)
        )
    }

    /// The size that it hands to `setup`, if it calls a kernel's exports.
    pub fn size(&self) -> Option<u32> {
        match *self {
            Self::Kernel { size, .. } | Self::LongKernel { size, .. } => Some(size),
            Self::Driver { .. } => Some(0),
            Self::Export(_) | Self::Command(_) | Self::Library(..) => None,
        }
    }

    /// How many times a run repeats the work.
    pub fn rounds(&self) -> u32 {
        match *self {
            Self::Kernel { rounds, .. }
            | Self::LongKernel { rounds, .. }
            | Self::Driver { rounds } => rounds,
            Self::Export(_) | Self::Command(_) | Self::Library(..) => 1,
        }
    }
}
