//! Why a dispatch, or one lane of it, stops.

use cranelift_codegen::ir::{SourceLoc, TrapCode};
use std::fmt;

/// The end of an invocation that trapped. The others go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trap {
    /// Its position in the dispatch.
    pub invocation: usize,
    /// Its position in its thread.
    pub lane: u32,
    /// As on a CPU.
    pub code: TrapCode,
    /// That of the CLIF instruction.
    pub srcloc: SourceLoc,
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (invocation, lane, code) = (self.invocation, self.lane, self.code);
        write!(f, "invocation {invocation} (lane {lane}) trapped: {code}")
    }
}

impl std::error::Error for Trap {}

/// What ends a whole dispatch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DispatchError {
    /// The arguments do not suit the kernel, for this reason. Nothing ran.
    Arguments(String),
    /// A thread ran this many instructions, and had not ended.
    StepLimit(u64),
    /// An invocation did what has no meaning.
    #[non_exhaustive]
    Fault {
        /// Its position in the dispatch.
        invocation: usize,
        /// The instruction, in the text form.
        instruction: String,
        /// What it did.
        fault: Fault,
    },
}

/// A thing that has no meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// A read of a byte or a flag that nothing has written.
    Undefined,
    /// An access with no trap code at this address, in no buffer and none of the lane's slots.
    BadAddress(u64),
    /// An indirect operand outside the register file. A compiled kernel makes one of a `notrap`
    /// access outside a slot that is in registers.
    BadRegister,
    /// A barrier, or an access to a buffer, by a lane that missed an earlier barrier of its thread.
    DivergentBarrier,
    /// An end with a result that was never given.
    MissingResult,
}

impl fmt::Display for DispatchError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Arguments(reason) => f.write_str(reason),
            Self::StepLimit(limit) => write!(f, "a thread reached the limit of {limit} steps"),
            Self::Fault {
                invocation,
                instruction,
                fault,
            } => write!(f, "invocation {invocation} {fault}, at `{instruction}`"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Undefined => f.write_str("read an undefined byte"),
            Self::BadAddress(address) => {
                write!(f, "accessed {address:#x}, which is not its memory")
            }
            Self::BadRegister => {
                f.write_str("addressed a byte outside the register file or its slot")
            }
            Self::DivergentBarrier => {
                f.write_str("went on after missing a barrier that its thread reached")
            }
            Self::MissingResult => f.write_str("ended without giving every result"),
        }
    }
}

impl std::error::Error for DispatchError {}
