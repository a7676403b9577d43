//! What a callee does with counted references, and how the runtime counts them.

use super::{Callee, CalleeFacts, Extent};
use cranelift_codegen::ir::Type;

/// The part of [`CalleeFacts`] that speaks of ownership.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct OwnershipFacts {
    pub role: Option<Role>,
    pub result: Option<Yield>,
    pub borrows: Vec<usize>,
    pub consumes: Vec<usize>,
    /// An argument, and the size of the value that it points at.
    pub takes: Vec<(usize, u32)>,
    pub twins: Vec<(usize, Callee)>,
    pub parts: Vec<Part>,
    pub constructs: Option<Constructor>,
    pub barrier: bool,
    pub early: bool,
    pub bit_copy: bool,
    pub pure: bool,
}

impl OwnershipFacts {
    /// What becomes of the value that argument `arg` points at, and its bytes.
    pub fn handling(&self, arg: usize) -> Option<(Handling, Extent)> {
        let made = self.constructs.as_ref().filter(|made| made.arg == arg);
        let (handling, bytes) = match self.role {
            _ if let Some(made) = made => (Handling::Filled, made.bytes),
            Some(Role::Clone { dst, bytes, .. }) if dst == arg => (Handling::Filled, bytes),
            Some(Role::Clone { src, bytes, .. }) if src == arg => (Handling::Copied, bytes),
            Some(Role::Drop { arg: at, bytes }) if at == arg => (Handling::Dropped, bytes),
            _ => (
                Handling::Taken,
                self.takes.iter().find(|taken| taken.0 == arg)?.1,
            ),
        };
        Some(match bytes {
            CalleeFacts::REST => (handling, Extent::REST),
            _ => (handling, Extent::first(bytes)),
        })
    }
}

/// What a callee does with a value in memory.
#[derive(Clone, Copy)]
pub(crate) enum Handling {
    /// A clone or a constructor puts a new value there.
    Filled,
    /// A clone copies it.
    Copied,
    Dropped,
    Taken,
}

/// The one thing that a callee is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Retain(usize),
    Release(usize),
    DebugUse(usize),
    Clone { dst: usize, src: usize, bytes: u32 },
    Drop { arg: usize, bytes: u32 },
}

/// What a callee's first result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Yield {
    Owned,
    Projects(usize),
    Forwards(usize),
}

/// What a callee makes, and how that is cloned and dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Constructor {
    pub arg: usize,
    pub bytes: u32,
    pub clone: Callee,
    pub drop: Callee,
}

/// A field that is dropped with the value around it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub offset: u32,
    pub bytes: u32,
    pub drop: Callee,
}

/// Facts on counted references. A callee that has any facts only borrows a reference that they do
/// not mention, and is no barrier unless it says so.
impl CalleeFacts {
    /// As the `bytes` of a value: all from the pointer to the end of its stack slot, at each call.
    pub const REST: u32 = u32::MAX;

    /// The callee adds one to the count of argument `arg`, and does nothing else.
    pub fn retain(self, arg: usize) -> Self {
        self.edit(|facts| facts.role = Some(Role::Retain(arg)))
    }

    /// The callee takes one from the count of argument `arg`, and frees it at zero.
    pub fn release(self, arg: usize) -> Self {
        self.edit(|facts| facts.role = Some(Role::Release(arg)))
    }

    /// The callee only shows argument `arg` to a debugger.
    pub fn debug_use(self, arg: usize) -> Self {
        self.edit(|facts| facts.role = Some(Role::DebugUse(arg)))
    }

    /// The callee fills `bytes` bytes at argument `dst` with a copy of the value at argument `src`.
    /// Copying the words of such a value moves it.
    pub fn clones(self, dst: usize, src: usize, bytes: u32) -> Self {
        self.edit(|facts| facts.role = Some(Role::Clone { dst, src, bytes }))
    }

    /// The callee destroys the value in the `bytes` bytes at argument `arg`.
    pub fn drops(self, arg: usize, bytes: u32) -> Self {
        self.edit(|facts| facts.role = Some(Role::Drop { arg, bytes }))
    }

    /// The caller gets one count of the first result.
    pub fn owned_result(self) -> Self {
        self.edit(|facts| facts.result = Some(Yield::Owned))
    }

    /// The first result is a field of argument `arg`, and lives for as long as that does.
    pub fn projects(self, arg: usize) -> Self {
        self.edit(|facts| facts.result = Some(Yield::Projects(arg)))
    }

    /// The callee only hands the count of argument `arg` on to its result, as a cast does.
    /// Releasing the one is the same as releasing the other.
    pub fn forwards(self, arg: usize) -> Self {
        self.edit(|facts| facts.result = Some(Yield::Forwards(arg)))
    }

    /// The caller keeps the reference in argument `arg` alive until the call returns.
    pub fn borrows(self, arg: usize) -> Self {
        self.edit(|facts| insert(&mut facts.borrows, arg))
    }

    /// The callee takes over one count of argument `arg`, even if it throws.
    pub fn consumes(self, arg: usize) -> Self {
        self.edit(|facts| insert(&mut facts.consumes, arg))
    }

    /// The callee takes over the value in the `bytes` bytes at argument `arg`, and does not keep
    /// the address. Nothing else touches those bytes during the call.
    pub fn takes(self, arg: usize, bytes: u32) -> Self {
        self.edit(|facts| insert(&mut facts.takes, (arg, bytes)))
    }

    /// `twin` has this callee's signature and effect, but only reads the value that this one
    /// [takes](Self::takes) at argument `arg`.
    pub fn twin(self, arg: usize, twin: Callee) -> Self {
        self.edit(|facts| insert(&mut facts.twins, (arg, twin)))
    }

    /// Of a drop: one field of the value, which `drop`, of the same signature, destroys alone.
    /// While any part holds a value, dropping the whole is the same as dropping each part.
    pub fn part(self, offset: u32, bytes: u32, drop: Callee) -> Self {
        let part = Part {
            offset,
            bytes,
            drop,
        };
        self.edit(|facts| insert(&mut facts.parts, part))
    }

    /// The callee only makes a value of `bytes` bytes at argument `arg`. Where its other arguments
    /// are constants, a clone of an earlier such value serves as well, and nothing sees how long that
    /// one lives. `clone(to, from)` and `drop(value)` have this callee's calling convention.
    pub fn constructs(self, arg: usize, bytes: u32, clone: Callee, drop: Callee) -> Self {
        let constructor = Constructor {
            arg,
            bytes,
            clone,
            drop,
        };
        self.edit(|facts| facts.constructs = Some(constructor))
    }

    /// The callee can tell whether an object is alive, so nothing is freed earlier across it.
    pub fn barrier(self) -> Self {
        self.edit(|facts| facts.barrier = true)
    }

    /// Of a release or a drop: the value may be destroyed after its last use, across barriers.
    pub fn early(self) -> Self {
        self.edit(|facts| facts.early = true)
    }

    /// Of a clone: it copies the bits and adds to counts, and no more.
    pub fn bit_copy(self) -> Self {
        self.edit(|facts| facts.bit_copy = true)
    }

    /// The call may go if its owned result is only released.
    pub fn pure(self) -> Self {
        self.edit(|facts| facts.pure = true)
    }

    fn edit(mut self, edit: impl FnOnce(&mut OwnershipFacts)) -> Self {
        edit(&mut self.ownership);
        self
    }
}

fn insert<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

/// How a frontend wants its references treated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ownership {
    /// What stated copies and destroys become.
    pub counting: Option<Counting>,
    /// The debug mode: copies are removed, but no object is freed earlier.
    pub keep_lifetimes: bool,
    /// Whether a debug use keeps its value alive. If not, it goes when the value has died.
    pub debug_uses_keep_alive: bool,
    /// Whether a reference that a `readonly` load reads from an object lives as long as the object.
    pub readonly_loads_are_fields: bool,
    /// Whether no exception leaves a plain call, so that a value may be kept across one.
    pub calls_never_unwind: bool,
}

/// How a runtime counts. Each callee takes the reference alone, in the target's default convention.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Counting {
    /// By calls.
    Calls {
        /// Adds one.
        retain: Callee,
        /// Takes one, and frees the object at zero.
        release: Callee,
    },
    /// By updates of a counter in the object. No reference may be null.
    Inline {
        /// Where the counter lies, from the reference. It must be aligned.
        offset: i32,
        /// The counter's integer type.
        ty: Type,
        /// Whether other threads update it too.
        atomic: bool,
        /// Called when the counter has reached zero.
        free: Callee,
    },
}
