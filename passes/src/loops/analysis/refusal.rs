//! Why a loop cannot be analysed.

use crate::budget::Exhausted;
use cranelift_codegen::ir::{Opcode, Type, Value};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LoopRefusal {
    Target,
    Cold,
    Call,
    Instruction(Opcode),
    Type(Type),
    Irreducible,
    TooLarge(&'static str),
    OverBudget,
    SharedMemory,
    RuntimeState(Opcode),
    ByteOrder,
    MayTrap,
    ConditionalAccess,
    Address(Value),
    Stride(i64),
    Uncounted,
    EarlyExit,
    Recurrence(Option<Value>),
    Dependence,
    NeverSafe,
}

impl From<Exhausted> for LoopRefusal {
    fn from(_: Exhausted) -> Self {
        Self::OverBudget
    }
}

impl fmt::Display for LoopRefusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Target => write!(f, "the target is neither x86-64 nor aarch64"),
            Self::Cold => write!(f, "the loop is marked cold"),
            Self::Call => write!(f, "the loop makes a call"),
            Self::Instruction(opcode) => write!(f, "the loop holds a `{opcode}`"),
            Self::Type(ty) => write!(f, "the loop computes with `{ty}`"),
            Self::Irreducible => write!(f, "the loop holds a cycle with several entries"),
            Self::TooLarge(what) => write!(f, "the loop is past the limit on {what}"),
            Self::OverBudget => write!(
                f,
                "the loop would take too long to compile, for the size of its function"
            ),
            Self::SharedMemory => write!(f, "the memory may be shared with other threads"),
            Self::RuntimeState(opcode) => {
                write!(f, "a `{opcode}` reaches the runtime's state, not a heap")
            }
            Self::ByteOrder => write!(f, "an access is big-endian"),
            Self::MayTrap => write!(
                f,
                "an access through a native pointer may trap: mark it `notrap`, \
                 or let the host say that accesses never trap"
            ),
            Self::ConditionalAccess => {
                write!(
                    f,
                    "an access through a native pointer is made on some paths only"
                )
            }
            Self::Address(address) => {
                write!(f, "the address {address} does not move by a constant step")
            }
            Self::Stride(bytes) => write!(f, "an access moves by {bytes} bytes an iteration"),
            Self::Uncounted => write!(f, "the number of iterations is not known before the loop"),
            Self::EarlyExit => write!(f, "an exit depends on the data"),
            Self::Recurrence(Some(param)) => write!(
                f,
                "{param} depends on its own previous value, and is no reduction that may be reordered"
            ),
            Self::Recurrence(None) => write!(
                f,
                "a value in memory depends on its own previous value, and is no reduction that \
                 may be reordered"
            ),
            Self::Dependence => write!(f, "a store meets an access of a nearby iteration"),
            Self::NeverSafe => write!(f, "the test before the loop could never pass"),
        }
    }
}
