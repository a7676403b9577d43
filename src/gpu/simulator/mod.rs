//! Runs kernels, an instruction at a time, and counts what they do.

mod alu;
mod counters;
mod error;
mod masks;
mod races;
mod store;
mod thread;

pub use counters::Counters;
pub use error::{DispatchError, Fault, Trap};
pub use races::Race;

use super::isa::{Kernel, Param};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types;
use thread::{Shared, Thread};

/// Buffers lie this far apart, so that an access that runs off one finds no other.
const BUFFER_SHIFT: u32 = 40;
/// This many invocations in a row form a group, whose threads wait for one another at a barrier.
const GROUP_SIZE: usize = 256;

/// A GPU with its memory.
#[derive(Clone, Debug)]
pub struct Simulator {
    buffers: Vec<Vec<u8>>,
    step_limit: u64,
}

/// Memory that all invocations share. It means something only to the [`Simulator`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer(usize);

impl Buffer {
    /// The address by which a kernel reaches its first byte.
    pub fn address(self) -> u64 {
        (self.0 as u64 + 1) << BUFFER_SHIFT
    }
}

/// What the invocations get for one parameter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// Each gets its own position in the dispatch, as an integer.
    Index,
    /// All get the buffer's address, as an `i64`.
    Buffer(Buffer),
    /// All get this value.
    Uniform(DataValue),
    /// Each gets the value at its position.
    Each(&'a [DataValue]),
}

/// The results of one invocation, or its trap.
pub type Outcome = Result<Vec<DataValue>, Trap>;

/// What came of a dispatch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dispatch {
    /// One for each invocation.
    pub outcomes: Vec<Outcome>,
    /// The work that it took.
    pub counters: Counters,
    /// The first race, if there was one. A real GPU could then give other results.
    pub race: Option<Race>,
}

impl Default for Simulator {
    fn default() -> Self {
        Self {
            buffers: Vec::new(),
            step_limit: 10_000_000,
        }
    }
}

impl Simulator {
    /// A simulator with no buffers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many instructions each thread may run. The default is ten million.
    #[must_use]
    pub fn step_limit(mut self, steps: u64) -> Self {
        self.step_limit = steps;
        self
    }

    /// Makes a buffer with these contents.
    pub fn add_buffer(&mut self, bytes: impl Into<Vec<u8>>) -> Buffer {
        self.buffers.push(bytes.into());
        Buffer(self.buffers.len() - 1)
    }

    /// The contents of `buffer`, or nothing if there is no such buffer here.
    pub fn buffer(&self, buffer: Buffer) -> &[u8] {
        self.buffers.get(buffer.0).map_or(&[], Vec::as_slice)
    }

    /// As [`buffer`](Self::buffer), to change them between dispatches.
    pub fn buffer_mut(&mut self, buffer: Buffer) -> &mut [u8] {
        self.buffers
            .get_mut(buffer.0)
            .map_or(&mut [], Vec::as_mut_slice)
    }

    /// Runs `invocations` of `kernel`, with one of `arguments` for each parameter.
    ///
    /// After an error, the buffers hold what had been written by then.
    pub fn dispatch(
        &mut self,
        kernel: &Kernel,
        invocations: usize,
        arguments: &[Argument],
    ) -> Result<Dispatch, DispatchError> {
        self.check(kernel, invocations, arguments)
            .map_err(DispatchError::Arguments)?;
        let mut shared = Shared {
            kernel,
            partners: kernel.partners().expect("a kernel is valid"),
            arguments,
            buffers: &mut self.buffers,
            step_limit: self.step_limit,
            counters: Counters::default(),
            history: Default::default(),
            phase: 0,
        };
        let (lanes, mut outcomes) = (kernel.width.lanes() as usize, Vec::new());
        for group in (0..invocations).step_by(GROUP_SIZE) {
            let end = invocations.min(group + GROUP_SIZE);
            let thread = |first| Thread::new(kernel, first..end.min(first + lanes));
            let mut threads: Vec<_> = (group..end).step_by(lanes).map(thread).collect();
            while !threads.iter().all(|thread| thread.is_done(kernel)) {
                for thread in &mut threads {
                    thread.run(&mut shared)?;
                }
                shared.phase += 1;
            }
            for outcome in threads.iter().flat_map(|thread| thread.outcomes(kernel)) {
                outcomes.push(outcome?);
            }
        }
        let (counters, race) = (shared.counters, shared.history.race);
        Ok(Dispatch {
            outcomes,
            counters,
            race,
        })
    }

    fn check(&self, kernel: &Kernel, count: usize, arguments: &[Argument]) -> Result<(), String> {
        let (name, wanted, given) = (&kernel.name, kernel.params.len(), arguments.len());
        if wanted != given {
            return Err(format!("{name} takes {wanted} arguments, not {given}"));
        }
        for (index, (&Param { ty, uniform }, argument)) in
            kernel.params.iter().zip(arguments).enumerate()
        {
            let typed = match argument {
                Argument::Index => ty.is_int() && count as u128 <= 1 << ty.bits(),
                Argument::Buffer(_) => ty == types::I64,
                Argument::Uniform(value) => value.ty() == ty,
                Argument::Each(values) => values.iter().all(|value| value.ty() == ty),
            };
            let complaint = match argument {
                _ if !typed => format!("does not fit an `{ty}`"),
                Argument::Index | Argument::Each(_) if uniform => "must be uniform".to_owned(),
                Argument::Each(values) if values.len() != count => {
                    format!("has {} values for {count} invocations", values.len())
                }
                Argument::Buffer(buffer) if buffer.0 >= self.buffers.len() => {
                    "is another simulator's buffer".to_owned()
                }
                _ => continue,
            };
            return Err(format!("argument {index} of {name} {complaint}"));
        }
        Ok(())
    }
}

impl Argument<'_> {
    fn bits(&self, invocation: usize) -> u64 {
        let value = match self {
            Self::Index => return invocation as u64,
            Self::Buffer(buffer) => return buffer.address(),
            Self::Uniform(value) => value,
            Self::Each(values) => &values[invocation],
        };
        let mut bytes = [0; 8];
        value.write_to_slice_le(&mut bytes);
        u64::from_le_bytes(bytes)
    }
}
