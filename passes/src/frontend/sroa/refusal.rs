//! Why a slot or a copy stays, and the remarks that say so.

use cranelift_codegen::ir::{DynamicStackSlot, Opcode, StackSlot, Value};
use std::fmt;

/// Why some or all of a slot stays in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// This address is an operand of an instruction that we cannot follow.
    Escapes(Value, Opcode),
    Mixed(Value),
    Compared(Value),
    Atomic(Value),
    OutOfRange(Value),
    /// Nothing proves that an access through this address stays inside the slot.
    Unbounded(Value),
    StackMap,
    Debug,
    Volatile,
    Huge,
    /// A callee that the host has described, or a library routine, uses it through this address.
    Lent(Value),
    Indexed(Value),
    Chosen(Value),
    Bulk,
    TooManyPieces {
        pieces: u32,
        limit: u32,
    },
    Unprofitable,
    /// Too many of its pieces would be live around a loop that uses few of them.
    Crowded,
    Budget,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Escapes(address, opcode) if opcode.is_call() => write!(
                f,
                "its address {address} escapes to a `{opcode}` that may capture it"
            ),
            Self::Escapes(address, opcode) => {
                write!(f, "its address {address} escapes through a `{opcode}`")
            }
            Self::Mixed(address) => write!(f, "its address {address} is mixed with other pointers"),
            Self::Compared(address) => write!(f, "its address {address} is compared"),
            Self::Atomic(address) => write!(f, "the access through {address} is atomic"),
            Self::OutOfRange(address) => write!(f, "an access through {address} is out of range"),
            Self::Unbounded(address) => write!(
                f,
                "an access through {address} is not proved to be in range"
            ),
            Self::StackMap => write!(f, "a stack map names it"),
            Self::Debug => write!(f, "a debugger can find it, by its key or a tag"),
            Self::Volatile => write!(f, "the host marks it volatile"),
            Self::Huge => write!(f, "it has a gigabyte or more"),
            Self::Lent(address) => write!(f, "a callee uses it through {address}"),
            Self::Indexed(address) => write!(f, "{address} indexes it at run time"),
            Self::Chosen(address) => write!(f, "{address} chooses it at run time"),
            Self::Bulk => write!(f, "a long run of its bytes is only copied or filled"),
            Self::TooManyPieces { pieces, limit } => {
                write!(f, "its {pieces} pieces are over the limit of {limit}")
            }
            Self::Unprofitable => {
                write!(
                    f,
                    "moving and spilling its pieces would cost more than its copies do"
                )
            }
            Self::Crowded => write!(f, "a loop would spill more of its pieces than it uses"),
            Self::Budget => write!(f, "the function is over the budget for promotion"),
        }
    }
}

/// Why two slots, one a copy of the other, cannot share their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conflict {
    Interference,
    Captured,
    Layout,
    Flags,
    Budget,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Interference => "one is written while the other is still needed",
            Self::Captured => "one is used after the other's address has escaped",
            Self::Layout => "neither fits inside the other, aligned",
            Self::Flags => "their accesses differ in alias region, or are `readonly`",
            Self::Budget => "the function is over the budget for forwarding",
        })
    }
}

/// What a remark says. Slots have the numbers that they had in the input.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    Promoted(StackSlot, usize),
    PartlyPromoted(StackSlot, usize),
    Forwarded(StackSlot, StackSlot, u32),
    Stays(StackSlot, Refusal),
    CopyStays(StackSlot, StackSlot, Conflict),
    Dynamic(DynamicStackSlot),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let values = |count| match count {
            1 => "1 value".to_owned(),
            _ => format!("{count} values"),
        };
        match *self {
            Self::Promoted(slot, 0) => write!(f, "{slot} is never read"),
            Self::Promoted(slot, pieces) => write!(f, "{slot} became {}", values(pieces)),
            Self::PartlyPromoted(slot, 0) => write!(f, "part of {slot} is never read"),
            Self::PartlyPromoted(slot, pieces) => {
                write!(f, "part of {slot} became {}", values(pieces))
            }
            Self::Forwarded(slot, home, offset) => write!(f, "{slot} now lives at {home}+{offset}"),
            Self::Stays(slot, refusal) => write!(f, "{slot} stays: {refusal}"),
            Self::CopyStays(slot, source, conflict) => {
                write!(f, "the copy from {source} to {slot} stays: {conflict}")
            }
            Self::Dynamic(slot) => write!(f, "{slot} stays: its size is dynamic"),
        }
    }
}
