//! Why a loop or a nest is left alone.

use crate::budget::Exhausted;
use cranelift_codegen::ir::{Opcode, Type, Value};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Target,
    TooManyLoops,
    TooManyNests,
    Cold,
    Rare,
    InCopiedNest,
    /// The mean number of iterations in the profile.
    FewIterations(u64),
    Call,
    Poll,
    FuelByData,
    UnpaidWork,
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
    Address(Option<Value>),
    /// A pointer follows another, but need not in the first iteration.
    Lag,
    Uncounted,
    EarlyExit,
    InnerSearch,
    Recurrence(Option<Value>),
    Dependence,
    Stall,
    NeverSafe,
    NoWork,
    NoLowering(Opcode, Type),
    NoShuffle,
    NoPacks,
    /// The vector code costs too much. Both costs are in instructions for one group of iterations.
    CostlyLanes {
        vector: u32,
        scalar: u32,
    },
    TooShort {
        needed: u64,
    },
    Remainder,
    BackEdges,
    Condition(Value),
    Subscript(Value),
    Periodic,
    Unbounded,
    Overflow,
    Shape,
    VectorEscapes(Value),
    VectorsMayRace,
    NotRolled,
    NotFused,
    Illegal,
    /// The estimated gain of the best schedule, in percent.
    SmallGain(u32),
}

impl From<Exhausted> for Refusal {
    fn from(_: Exhausted) -> Self {
        Self::OverBudget
    }
}

impl Refusal {
    /// What to change in the program, if something may help.
    pub fn advice(self) -> Option<&'static str> {
        Some(match self {
            Self::Call => "have the callee inlined, or move the call out of the loop",
            Self::Address(_) | Self::Subscript(_) => {
                "walk each array by a constant step, best of one element"
            }
            Self::Uncounted => {
                "work the bound out before the loop, and keep it in a local variable"
            }
            Self::EarlyExit => "give the search a loop of its own",
            Self::Recurrence(_) => {
                "if it is a sum of floats, whose order is kept, write four or more partial sums"
            }
            Self::Dependence | Self::Stall => "write the results to another array",
            Self::Condition(_) => "move the branch out of the nest",
            Self::SharedMemory | Self::VectorsMayRace => {
                "build without threads, if the program has none"
            }
            Self::FuelByData | Self::UnpaidWork => "limit the guest by epochs in place of fuel",
            Self::TooManyLoops | Self::TooManyNests => {
                "move the loop to a function that is not inlined"
            }
            Self::TooLarge(_) | Self::OverBudget => "split the loop, or have it unrolled less",
            _ => return None,
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Only those who read CLIF know its values.
        let names = f.alternate();
        let named = |plain: &'static str, lead: &'static str, value: Value| {
            fmt::from_fn(move |f| {
                if names {
                    write!(f, "{lead}{value}")
                } else {
                    f.write_str(plain)
                }
            })
        };
        match self {
            Self::Target => write!(f, "the target is neither x86-64 nor aarch64"),
            Self::TooManyLoops => write!(f, "the function is past the limit on vectorized loops"),
            Self::TooManyNests => write!(f, "the function is past the limit on nests"),
            Self::Cold => write!(f, "the loop is marked cold"),
            Self::InCopiedNest => write!(f, "the fast copy of its nest takes its long runs"),
            Self::Rare => write!(f, "the loop hardly ran in the profile"),
            Self::FewIterations(mean) => {
                write!(
                    f,
                    "the loop's mean trip count in the profile is only {mean}"
                )
            }
            Self::Call => write!(f, "the loop makes a call"),
            Self::Poll => write!(
                f,
                "the loop cannot be cut into chunks between its checks of fuel or epochs"
            ),
            Self::FuelByData => write!(
                f,
                "the fuel that an iteration uses cannot be worked out ahead"
            ),
            Self::UnpaidWork => write!(
                f,
                "vector code would do much work that fuel does not pay for"
            ),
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
            Self::Address(None) => write!(f, "an address does not move by a constant step"),
            Self::Address(Some(address)) => {
                write!(
                    f,
                    "{} does not move by a constant step",
                    named("an address", "the address ", *address)
                )
            }
            Self::Lag => write!(
                f,
                "an address does not move by a constant step from its start"
            ),
            Self::Uncounted => write!(f, "the number of iterations is not known before the loop"),
            Self::InnerSearch => write!(
                f,
                "an exit depends on the data, and within another loop such a search is mostly short"
            ),
            Self::EarlyExit => write!(f, "an exit depends on the data"),
            Self::Recurrence(Some(param)) => write!(
                f,
                "{} depends on its own previous value, and is no reduction that may be reordered",
                named("a variable", "", *param)
            ),
            Self::Recurrence(None) => write!(
                f,
                "a value in memory depends on its own previous value, and is no reduction that \
                 may be reordered"
            ),
            Self::Dependence => write!(f, "a store meets an access of a nearby iteration"),
            Self::Stall => write!(
                f,
                "vector loads would wait for the stores of a few iterations before"
            ),
            Self::NeverSafe => write!(f, "the test before the loop could never pass"),
            Self::NoWork => write!(f, "the loop only counts"),
            Self::NoLowering(opcode, ty) => {
                write!(f, "the target has no vector form of this `{opcode}.{ty}`")
            }
            Self::NoShuffle => write!(f, "the accesses cannot be gathered into whole vectors"),
            Self::NoPacks => write!(f, "no statements stand side by side"),
            Self::CostlyLanes { vector, scalar } => write!(
                f,
                "vector code would cost about {vector} instructions where scalar code costs {scalar}{}",
                if vector < scalar {
                    ", which gains too little"
                } else {
                    ""
                }
            ),
            Self::TooShort { needed } => write!(
                f,
                "the loop ends before the {needed} iterations that would pay"
            ),
            Self::Remainder => write!(f, "the loop only finishes what a vector loop has left"),
            Self::BackEdges => write!(f, "a loop has several back edges"),
            Self::Condition(value) => write!(
                f,
                "{} depends on more than counters and sizes",
                named("a branch", "the branch on ", *value)
            ),
            Self::Subscript(value) => {
                write!(
                    f,
                    "{} is no sum of counters times strides",
                    named("an address", "the address ", *value)
                )
            }
            Self::Periodic => write!(f, "the nest divides a counter, or clamps one in an address"),
            Self::Unbounded => write!(
                f,
                "an index has no bound that could be tested before the nest"
            ),
            Self::Overflow => write!(f, "its arithmetic has coefficients that are too large"),
            Self::Shape => write!(
                f,
                "the accesses to an array do not agree on its rows and elements"
            ),
            Self::VectorEscapes(value) => write!(
                f,
                "{} takes a vector or a lane of one into the nest or out of it",
                named("a variable", "", *value)
            ),
            Self::VectorsMayRace => write!(
                f,
                "vectors cannot be taken apart in a memory that other threads may have"
            ),
            Self::NotRolled => write!(
                f,
                "the lanes of a vector loop are not iterations of one scalar loop"
            ),
            Self::NotFused => write!(f, "the nests that follow each other are better apart"),
            Self::Illegal => write!(
                f,
                "the best order that was found could not be shown to be safe"
            ),
            Self::SmallGain(gain) => write!(
                f,
                "the best order that was found would gain only about {gain}%"
            ),
        }
    }
}
