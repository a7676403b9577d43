//! What a callee does with its arguments.

use super::Handling;
use std::ops::Range;

/// What the host promises of one callee. The default promises nothing.
///
/// ```
/// # use flyjib_passes::{CalleeFacts, Extent};
/// // fn normalize(out: *mut Vec3, v: *const Vec3)
/// let facts = CalleeFacts::new()
///     .initializes(0, Extent::first(24))
///     .reads(1, Extent::first(24));
/// assert!(facts.pointer(1).is_some_and(|v| v.writes.is_none() && !v.captures));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct CalleeFacts {
    /// By position, in order.
    pointers: Vec<(usize, PointerFacts)>,
    pub(crate) ownership: super::OwnershipFacts,
}

/// All that a callee does through one pointer argument.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PointerFacts {
    /// The bytes whose value from before the call it may read.
    pub reads: Option<Extent>,
    /// The bytes that it may write. They include those that it initializes.
    pub writes: Option<Extent>,
    /// The bytes whose old value nobody needs once it has returned normally: it writes them, or
    /// they are padding.
    pub initializes: Option<Extent>,
    /// Whether the address outlives the call, is returned, or matters as a number.
    pub captures: bool,
}

/// Some bytes at and after a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// The offset of the first.
    pub start: u32,
    /// The offset after the last. None stands for the end of the stack slot or other allocation.
    pub end: Option<u32>,
}

impl Extent {
    /// From the pointer to the end of the stack slot or other allocation that it points into.
    pub const REST: Self = Self {
        start: 0,
        end: None,
    };

    /// The first `bytes` bytes.
    pub fn first(bytes: u32) -> Self {
        Self::range(0..bytes)
    }

    /// The bytes at these offsets.
    pub fn range(offsets: Range<u32>) -> Self {
        Self {
            start: offsets.start,
            end: Some(offsets.end.max(offsets.start)),
        }
    }

    /// The least extent that holds this one and `other`.
    fn hull(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| Self {
            start: self.start.min(other.start),
            end: self.end.zip(other.end).map(|(a, b)| a.max(b)),
        })
    }
}

/// The first fact about an argument makes its description complete: the callee does nothing
/// through it that is not stated.
impl CalleeFacts {
    /// Facts that promise nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The callee may read these bytes through argument `arg`.
    pub fn reads(mut self, arg: usize, bytes: Extent) -> Self {
        let pointer = self.describe(arg);
        pointer.reads = Some(bytes.hull(pointer.reads));
        self
    }

    /// The callee may write these bytes through argument `arg`.
    pub fn writes(mut self, arg: usize, bytes: Extent) -> Self {
        let pointer = self.describe(arg);
        pointer.writes = Some(bytes.hull(pointer.writes));
        self
    }

    /// The callee gives all these bytes a new value, if it returns normally. An argument has one
    /// such extent, the last one stated.
    pub fn initializes(mut self, arg: usize, bytes: Extent) -> Self {
        self.describe(arg).initializes = Some(bytes);
        self.writes(arg, bytes)
    }

    /// The callee may keep or return argument `arg`, or depend on it as a number.
    pub fn captures(mut self, arg: usize) -> Self {
        self.describe(arg).captures = true;
        self
    }

    /// The callee does nothing with argument `arg`, beyond what other facts state.
    pub fn ignores(mut self, arg: usize) -> Self {
        self.describe(arg);
        self
    }

    /// What the callee does through argument `arg`. None means that it may do anything.
    pub fn pointer(&self, arg: usize) -> Option<PointerFacts> {
        let mut pointers = self.pointers();
        pointers.find_map(|(position, facts)| (position == arg).then_some(facts))
    }

    /// As [`pointer`](Self::pointer), or else what being cloned, dropped or taken there implies.
    pub(crate) fn accesses(&self, arg: usize) -> Option<PointerFacts> {
        self.pointer(arg).or_else(|| {
            let (handling, bytes) = self.ownership.handling(arg)?;
            let implied = match handling {
                Handling::Filled => Self::new().initializes(0, bytes),
                Handling::Copied => Self::new().reads(0, bytes),
                Handling::Dropped | Handling::Taken => Self::new().reads(0, bytes).writes(0, bytes),
            };
            implied.pointer(0)
        })
    }

    /// Whether a promise about argument `arg` would be false if its slot went on further.
    pub(crate) fn relies_on_end(&self, arg: usize) -> bool {
        let value = self.ownership.handling(arg).map(|(_, bytes)| bytes);
        let filled = self.pointer(arg).and_then(|pointer| pointer.initializes);
        value
            .into_iter()
            .chain(filled)
            .any(|bytes| bytes.end.is_none())
    }

    pub(super) fn pointers(&self) -> impl Iterator<Item = (usize, PointerFacts)> {
        self.pointers.iter().copied()
    }

    fn describe(&mut self, arg: usize) -> &mut PointerFacts {
        let found = self.pointers.binary_search_by_key(&arg, |entry| entry.0);
        let index = found.unwrap_or_else(|index| {
            self.pointers.insert(index, (arg, PointerFacts::default()));
            index
        });
        &mut self.pointers[index].1
    }
}
