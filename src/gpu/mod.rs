//! A back end for a SIMD GPU, and a simulator of that GPU.
//!
//! [`compile`] turns a scalar CLIF function into a [`Kernel`], which runs many invocations in
//! lockstep, one to a lane. A [`Simulator`] dispatches it. `docs/gpu.md` specifies the machine.
//!
//! ```
//! use flyjib::cranelift_codegen::data_value::DataValue;
//! use flyjib::gpu::{Argument, Kernel, Simulator};
//!
//! let kernel: Kernel = "
//!     simd-gpu 1
//!     .kernel %square
//!     .width 8
//!     .registers 1
//!     .param i32
//!     .result i32
//!         arg (8) r0.0<1>:ud, 0:ud
//!         mul (8) r0.0<1>:ud, r0.0<1>:ud, r0.0<1>:ud
//!         result (8) 0:ud, r0.0<1>:ud
//!     .end"
//!     .parse()?;
//! let dispatch = Simulator::new().dispatch(&kernel, 20, &[Argument::Index])?;
//! assert_eq!(dispatch.outcomes[12], Ok(vec![DataValue::I32(144)]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocate;
mod error;
mod inline;
mod isa;
mod options;
mod program;
mod routines;
mod select;
mod simulator;
mod slots;
#[cfg(test)]
mod tests;
mod uniformity;

pub use error::CompileError;
pub use isa::{Kernel, ParseError, Width};
pub use options::Options;
#[doc(hidden)]
pub use options::PartialWrites;
pub use simulator::{
    Argument, Buffer, Counters, Dispatch, DispatchError, Fault, Outcome, Race, Simulator, Trap,
};

use allocate::Scalars;
use cranelift_codegen::ir::Function;
use flyjib_passes::structure::structurize;
use program::Program;
use slots::RegisterSlots;
use uniformity::Uniformity;

/// How often a few values are made varying to free scalar registers, before all of them are.
const DEMOTION_ITERATIONS: usize = 4;

/// Compiles `func`. Its calls go by name to `callees`, which may hold `func` and others besides.
pub fn compile(
    func: &Function,
    callees: &[Function],
    options: &Options,
) -> Result<Kernel, CompileError> {
    contained(|| {
        let (program, scalars) = lower(func, callees, options)?;
        allocate::run(program, &scalars, options)
    })
}

/// Lists the code that [`compile`] would allocate, with its def-use chains, for people to read.
#[doc(hidden)]
pub fn chains(
    func: &Function,
    callees: &[Function],
    options: &Options,
) -> Result<String, CompileError> {
    contained(|| Ok(allocate::list_chains(&lower(func, callees, options)?.0)))
}

/// Selects instructions, with no more uniform values than there are scalar registers for.
fn lower(
    func: &Function,
    callees: &[Function],
    options: &Options,
) -> Result<(Program, Scalars), CompileError> {
    options.check(func)?;
    let mut func = inline::flatten(func, callees)?;
    let slots = RegisterSlots::choose(&func, options);
    let tree = structurize(&mut func).map_err(|error| CompileError::TooLarge(error.to_string()))?;
    let steps: Vec<_> = tree.walk().collect();
    let mut uniformity = Uniformity::of(&func, &steps, &slots, options);
    let mut iterations = 0;
    loop {
        let mut program = select::run(&func, &steps, &uniformity, &slots, options)?;
        program.remove_unused();
        program.split();
        match Scalars::assign(&program, options.scalar_registers()) {
            Ok(scalars) => return Ok((program, scalars)),
            Err(crowded) if iterations < DEMOTION_ITERATIONS => uniformity.demote(crowded),
            Err(_) => uniformity.demote_all(),
        }
        iterations += 1;
    }
}

/// Cranelift's verifier and inliner, and regalloc2, can all panic.
fn contained<T>(work: impl FnOnce() -> Result<T, CompileError>) -> Result<T, CompileError> {
    crate::panics::contain(work).unwrap_or_else(|message| Err(CompileError::Internal(message)))
}
