//! What one run showed the outside, and the first way in which two runs differ.

use crate::fuzz::image::Image;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A run is cut short, or no longer watched, after this many events.
pub const MAX_EVENTS: usize = 24;

/// Memory is compared in pieces of this size.
pub const CHUNK: usize = 1024;

/// The calls that a run made to the host, and then its end.
pub type Trace = Vec<Event>;

#[derive(Clone, PartialEq, Eq)]
pub struct Event {
    pub action: Action,
    pub fuel: Option<u64>,
    /// Globals, and the sizes of memories and tables.
    pub state: Vec<u128>,
    pub memory: Vec<Change>,
}

impl Event {
    /// Whether the piece at `address` in `memory` held what `bytes` start with.
    pub fn has_piece(&self, memory: usize, address: usize, bytes: &[u8], image: Image) -> bool {
        let place = |piece: &Change| (piece.memory, piece.address);
        let held = match self.memory.binary_search_by_key(&(memory, address), place) {
            Ok(index) => &*self.memory[index].bytes,
            Err(_) => &image.bytes()[address % image.bytes().len()..][..CHUNK],
        };
        bytes.starts_with(held)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum Action {
    Call(String),
    /// A yield for fuel.
    Yield,
    /// The epoch callback's call of this number, and what the host then did.
    Poll(u64, Deed),
    Return(String),
    Trap(String, Option<Location>),
    /// The run met something of which nothing is promised, such as the end of the stack.
    Undefined(String),
}

/// What the host does when it has interrupted the guest.
#[derive(Clone, PartialEq, Eq)]
pub enum Deed {
    Look,
    /// Collects garbage.
    Collect,
    /// Copies these bytes of an image to every page, and changes the `i32` globals.
    Write(Image, Range<usize>),
    /// Grows every memory by so many pages.
    Grow(u64),
    /// Ends the call.
    Stop,
}

/// The instruction that trapped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub offset: usize,
    pub operation: Operation,
}

/// What must be known of an instruction to tell whether a load may have been fused with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Load,
    /// It does not touch memory.
    Computation,
    Other,
}

/// A piece of a memory that is no longer as the image had it.
#[derive(Clone, PartialEq, Eq)]
pub struct Change {
    memory: usize,
    address: usize,
    bytes: Arc<[u8]>,
}

/// What differs between two runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aspect {
    /// Results, calls or the code of a trap.
    Behaviour,
    /// Memory, globals or sizes.
    Memory,
    /// The fuel that is left.
    Fuel,
    /// Only the place of a trap.
    Location,
    /// An epoch poll sees a state that the original does not have, or the polls make no progress.
    Polls,
    /// Only which bytes are written.
    Stores,
}

/// Adds the pieces in which `bytes`, which lie at `address` in `memory`, differ from `image`.
pub fn find_changes(
    changes: &mut Vec<Change>,
    memory: usize,
    address: usize,
    bytes: &[u8],
    image: Image,
) {
    let pairs = bytes.chunks(CHUNK).zip(image.bytes().chunks(CHUNK));
    for (index, (now, before)) in pairs.enumerate() {
        if now != before {
            changes.push(Change {
                memory,
                address: address + index * CHUNK,
                bytes: now.into(),
            });
        }
    }
}

/// The first difference from `expected` that the promise does not allow.
pub fn compare(expected: &Trace, actual: &Trace, image: Image) -> Option<(Aspect, String)> {
    expected.iter().zip(actual).find_map(|(expected, actual)| {
        let (wanted, got) = (&expected.action, &actual.action);
        let contrast = || format!("expected {wanted}, but got {got}");
        let places = match (wanted, got) {
            (Action::Trap(a, wanted), Action::Trap(b, got)) if a == b => Some((*wanted, *got)),
            _ if wanted == got => None,
            (_, Action::Poll(number, _)) => {
                let message = format!("the original gets to {wanted} and never to the state");
                return Some((Aspect::Polls, format!("{message} of epoch poll {number}")));
            }
            _ => return Some((Aspect::Behaviour, contrast())),
        };
        if expected.fuel != actual.fuel {
            let (a, b) = (expected.fuel.unwrap_or(0), actual.fuel.unwrap_or(0));
            Some((
                Aspect::Fuel,
                format!("at {wanted}, {b} fuel is left, not {a}"),
            ))
        } else if expected.memory != actual.memory {
            let byte = first_wrong_byte(&expected.memory, &actual.memory, image);
            Some((Aspect::Memory, format!("at {wanted}, {byte}")))
        } else if expected.state != actual.state {
            let (a, b) = (&expected.state, &actual.state);
            Some((
                Aspect::Memory,
                format!("at {wanted}, globals and sizes are {b:x?}, not {a:x?}"),
            ))
        } else {
            let moved = places.is_some_and(|(a, b)| a != b && !is_fused(a, b) && !is_fused(b, a));
            moved.then(|| (Aspect::Location, contrast()))
        }
    })
}

/// Whether the run has no one right outcome.
pub fn is_undefined(trace: &Trace) -> bool {
    matches!(
        trace.last().map(|end| &end.action),
        Some(Action::Undefined(_))
    )
}

/// Whether the run ended at a load that was out of bounds, or at its user.
pub fn ends_in_a_load(trace: &Trace) -> bool {
    let Some(Action::Trap(code, Some(place))) = trace.last().map(|end| &end.action) else {
        return false;
    };
    (code.starts_with("MemoryOutOfBounds") || code == "heap_oob")
        && place.operation != Operation::Other
}

/// Cranelift reports a load that it fused with its user at that user's place.
fn is_fused(load: Option<Location>, user: Option<Location>) -> bool {
    load.zip(user).is_some_and(|(load, user)| {
        (load.operation, user.operation) == (Operation::Load, Operation::Computation)
            && load.offset < user.offset
    })
}

fn first_wrong_byte(expected: &[Change], actual: &[Change], image: Image) -> String {
    let byte = |changes: &[Change], memory, address: usize| {
        let mut pieces = changes.iter().filter(|piece| piece.memory == memory);
        let changed = pieces.find_map(|piece| piece.bytes.get(address.checked_sub(piece.address)?));
        *changed.unwrap_or(&image.bytes()[address % image.bytes().len()])
    };
    // Both lists are in order, so the byte is in one of the first two pieces that do not match.
    let same = expected
        .iter()
        .zip(actual)
        .take_while(|(a, b)| a == b)
        .count();
    let pieces = expected.get(same).into_iter().chain(actual.get(same));
    let places =
        pieces.flat_map(|piece| (0..CHUNK).map(|index| (piece.memory, piece.address + index)));
    let wrong =
        places.filter(|&(memory, at)| byte(expected, memory, at) != byte(actual, memory, at));
    let Some((memory, address)) = wrong.min() else {
        return "the memories differ in size".to_owned();
    };
    let (wanted, got) = (
        byte(expected, memory, address),
        byte(actual, memory, address),
    );
    format!("byte {address} of memory {memory} is {got:#04x}, not {wanted:#04x}")
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Call(call) => write!(f, "a call of {call}"),
            Self::Yield => f.write_str("a yield"),
            Self::Poll(number, _) => write!(f, "epoch poll {number}"),
            Self::Return(values) => write!(f, "a return of {values}"),
            Self::Trap(code, Some(place)) => write!(f, "the trap `{code}` at {:#x}", place.offset),
            Self::Trap(code, None) => write!(f, "the trap `{code}` at no known place"),
            Self::Undefined(cause) => f.write_str(cause),
        }
    }
}
