//! What the passes may ask of the program that embeds them.

mod call_site;
mod callee;
mod facts;
mod ownership;
mod poll;
mod profile;
mod summary;

pub use call_site::{CallSite, Callee};
pub use callee::{CalleeFacts, Extent, PointerFacts};
pub use facts::{Facts, FactsError};
pub use ownership::{Counting, Ownership};
pub use poll::Poll;
pub use profile::{Check, FunctionProfile, Trial};
pub use summary::Summary;

pub(crate) use ownership::{Constructor, Handling, OwnershipFacts, Part, Role, Yield};
pub(crate) use summary::{Body, Opacity};

use cranelift_codegen::ir::{AliasRegionData, Function, Inst, Opcode, StackSlot};
use std::borrow::Cow;

/// More instructions than a runtime puts between a bounds check and its access.
pub(crate) const MAX_EXPANSION: usize = 64;

/// Facts about a frontend's runtime that CLIF does not state.
///
/// Every method has a conservative default. The passes trust the answers.
pub trait Host {
    /// How untrusted code is confined, if it is.
    ///
    /// With a sandbox, the passes rewrite only accesses to a [`Heap`], and a checker confirms that
    /// each new access is safe by itself.
    fn sandbox(&self) -> Option<Sandbox> {
        None
    }

    /// The heap whose base address `load` reads, if it reads one.
    fn heap(&self, func: &Function, load: Inst) -> Option<Heap> {
        let _ = (func, load);
        None
    }

    /// Whether no access through a native pointer faults, even one that is not marked `notrap`.
    ///
    /// Say yes if a fault would be a bug in your compiler, not an error that a program observes.
    fn accesses_never_trap(&self) -> bool {
        false
    }

    /// Whether a fast copy may add a stack slot of up to 16 KiB, to pack operands in.
    ///
    /// In a function with a `stack_limit`, the original loop runs if that much room is not left.
    fn allows_scratch(&self) -> bool {
        false
    }

    /// What the callee of `call` does. None means that it may do anything.
    fn callee(&self, call: &CallSite) -> Option<Cow<'_, CalleeFacts>> {
        let _ = call;
        None
    }

    /// What is known of the callee of `call`, if it is in a module that is optimized as a whole.
    #[doc(hidden)]
    fn summary(&self, call: &CallSite) -> Option<&Summary> {
        let _ = call;
        None
    }

    /// The operation on a [`Heap`] that `call` does, if it does one and nothing else.
    fn bulk(&self, call: &CallSite) -> Option<Bulk> {
        let _ = call;
        None
    }

    /// The kind of poll whose first test is the `brif` instruction `branch`, if it is one.
    ///
    /// [`Poll`] says what the host then promises. With no answer, a poll is a branch and a call like
    /// any other.
    fn poll(&self, func: &Function, branch: Inst) -> Option<Poll> {
        let _ = (func, branch);
        None
    }

    /// What a run of the program showed of the function being optimized.
    fn profile(&self) -> Option<&FunctionProfile> {
        None
    }

    /// Whether a loop is to get only the test of its fast copy, so that a run can count how that
    /// comes out. The original then always runs.
    #[doc(hidden)]
    fn rehearses(&self) -> bool {
        false
    }

    /// What the callers of `func`, the function being optimized, are told of it.
    fn definition(&self, func: &Function) -> Option<Cow<'_, CalleeFacts>> {
        let _ = func;
        None
    }

    /// How the references of `func` are counted, and how freely their lifetimes may change.
    fn ownership(&self, func: &Function) -> Ownership {
        let _ = func;
        Ownership::default()
    }

    /// Whether something that the function does not show, such as a debugger or a `longjmp`, uses
    /// `slot`. Such a slot keeps all its accesses.
    fn slot_is_volatile(&self, func: &Function, slot: StackSlot) -> bool {
        let _ = (func, slot);
        false
    }

    /// The bytes of `slot`, such as those of a record's one array, that hold every access whose
    /// address is not one `stack_addr` plus `iconst`s.
    fn indexed_bytes(&self, func: &Function, slot: StackSlot) -> Option<Extent> {
        let _ = (func, slot);
        None
    }
}

/// A host that promises nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoHost;

impl Host for NoHost {}

/// How a runtime keeps accesses inside its heaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sandbox {
    /// Bytes from a heap's base that are either the heap or fault: reservation plus guard.
    pub reserved_bytes: u64,
    /// Whether a checked address must pass through `select_spectre_guard`.
    pub spectre_guards: bool,
}

impl Sandbox {
    /// A sandbox that reserves this many bytes for each heap, and mitigates Spectre.
    pub fn new(reserved_bytes: u64) -> Self {
        Self {
            reserved_bytes,
            spectre_guards: true,
        }
    }
}

/// A linear memory, reached as `base + index + constant`.
///
/// The host promises that every byte below the length can be read and written, that base and
/// length change only during calls, that the length never shrinks, and that an address is
/// replaced by null only when its access is out of bounds. If the host itself extends an index from
/// 32 bits, at the access's source location, the heap is at most 4 GiB long. An access with no
/// location, in a function that has some, shows nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heap {
    /// How many bytes after the base address the length in bytes is kept, at pointer width.
    pub length_offset: i32,
    /// The alias region of that length.
    pub length_region: Option<AliasRegionData>,
    /// Whether another thread may see the heap. Such accesses keep their order.
    pub shared: bool,
    /// Whether other threads may access the heap under Wasm's memory model. Its plain accesses may
    /// be reordered between atomics and calls, but only the bytes that the original writes are written.
    /// Its length may grow at any time.
    pub concurrent: bool,
}

impl Heap {
    /// A private heap whose length is kept `length_offset` bytes after its base address.
    pub fn new(length_offset: i32) -> Self {
        Self {
            length_offset,
            length_region: None,
            shared: false,
            concurrent: false,
        }
    }
}

/// A call that sets a range of a [`Heap`]. Its last three arguments are the address of the first
/// byte, the source, and the number of bytes. The caller has checked the bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bulk {
    /// The source is a byte, in the low bits of an integer.
    Fill,
    /// The source is the address of a range, which may overlap the target.
    Copy,
}

impl Bulk {
    /// What `inst` does, if it is a plain call of such an operation.
    #[doc(hidden)]
    pub fn of(func: &Function, host: &dyn Host, inst: Inst) -> Option<Self> {
        let is_plain = func.dfg.insts[inst].opcode() == Opcode::Call && !func.dfg.has_results(inst);
        host.bulk(&is_plain.then(|| CallSite::of(func, inst))??)
    }
}
