//! Finds two invocations that touch one byte with nothing to order them.

use super::GROUP_SIZE;
use crate::gpu::isa::Inst;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

/// Two invocations touched one byte with no barrier between them. One wrote it, and they did not both
/// use atomics.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Race {
    /// The byte's address.
    pub address: u64,
    /// The position of each in the dispatch, and its instruction in the text form.
    pub accesses: [(usize, String); 2],
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ([(first, earlier), (second, later)], address) = (&self.accesses, self.address);
        write!(
            f,
            "invocations {first} and {second} race for the byte at {address:#x}, at `{earlier}` and at `{later}`"
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind {
    writes: bool,
    is_atomic: bool,
}

impl Kind {
    pub const READ: Self = Self {
        writes: false,
        is_atomic: false,
    };
    pub const WRITE: Self = Self {
        writes: true,
        ..Self::READ
    };

    pub fn atomic(self) -> Self {
        Self {
            is_atomic: true,
            ..self
        }
    }
}

/// One invocation's access to a buffer.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub invocation: usize,
    /// The position of its instruction.
    pub pc: usize,
    pub kind: Kind,
    /// The number of the stretch between two barriers.
    pub phase: u64,
}

impl Touch {
    fn races_with(self, other: Self) -> bool {
        let is_ordered = self.invocation / GROUP_SIZE == other.invocation / GROUP_SIZE
            && self.phase != other.phase;
        let (own, theirs) = (self.kind, other.kind);
        let conflicts = (own.writes || theirs.writes) && !(own.is_atomic && theirs.is_atomic);
        self.invocation != other.invocation && conflicts && !is_ordered
    }
}

/// Enough of each byte's past to show any race with a later access.
///
/// Groups and phases run in order. So of each kind, the first access stands for all earlier groups,
/// and those of the last two invocations for the present phase.
#[derive(Default)]
pub(super) struct History {
    bytes: HashMap<u64, Vec<Touch>>,
    /// The first, after which nothing more is noted.
    pub race: Option<Race>,
}

impl History {
    /// Adds `touch` of `bytes`, by an instruction of `code`.
    pub fn add(&mut self, bytes: Range<u64>, touch: Touch, code: &[Inst]) {
        for address in bytes {
            if self.race.is_some() {
                return;
            }
            let past = self.bytes.entry(address).or_default();
            self.race = past
                .iter()
                .find(|earlier| earlier.races_with(touch))
                .map(|&earlier| {
                    let accesses =
                        [earlier, touch].map(|own| (own.invocation, code[own.pc].to_string()));
                    Race { address, accesses }
                });
            let mut alike = (0..past.len())
                .filter(|&at| past[at].kind == touch.kind)
                .skip(1);
            let outdated = match (alike.next(), alike.next()) {
                (_, Some(last)) | (Some(last), None)
                    if past[last].invocation == touch.invocation =>
                {
                    Some(last)
                }
                (older, last) => last.and(older),
            };
            if let Some(at) = outdated {
                past.remove(at);
            }
            past.push(touch);
        }
    }
}
