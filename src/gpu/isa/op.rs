//! The operations, and the one table of their names and shapes.

use super::names::{ATOMIC_OPS, parse_trap, trap_name};
use cranelift_codegen::ir::{AtomicRmwOp, TrapCode};
use std::cmp::Ordering;
use std::fmt;

/// What an operation's operands may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Any types.
    Any,
    /// Integers of any types.
    Integer,
    /// Floats of one type.
    Float,
    /// As `Integer` or as `Float`.
    Number,
    /// The first source is a 64-bit address.
    Memory,
    /// The first source is a constant: an offset in scratch, or a position in the signature.
    Numbered,
    /// It acts on the mask stack, for the whole thread.
    Control,
}

pub(crate) struct Shape {
    pub name: &'static str,
    pub class: Class,
    pub has_dst: bool,
    pub sources: usize,
}

macro_rules! operations {
    (
        $($op:ident $name:literal $class:ident $dsts:literal $sources:literal,)*
        ;
        $($with:ident($payload:ty) $prefix:literal $kind:ident $outs:literal $ins:literal,)*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Op {
            $($op,)*
            $($with($payload),)*
        }

        impl Op {
            const PLAIN: &[Self] = &[$(Self::$op,)*];

            pub fn shape(self) -> Shape {
                let (name, class, dsts, sources) = match self {
                    $(Self::$op => ($name, Class::$class, $dsts, $sources),)*
                    $(Self::$with(_) => ($prefix, Class::$kind, $outs, $ins),)*
                };
                Shape { name, class, has_dst: dsts == 1, sources }
            }
        }
    };
}

operations! {
    Mov "mov" Any 1 1,
    Copy "copy" Any 1 1,
    Sel "sel" Number 1 2,
    Add "add" Number 1 2,
    Sub "sub" Number 1 2,
    Mul "mul" Number 1 2,
    Div "div" Number 1 2,
    Min "min" Number 1 2,
    Max "max" Number 1 2,
    Mulh "mulh" Integer 1 2,
    Rem "rem" Integer 1 2,
    Abs "abs" Integer 1 1,
    And "and" Integer 1 2,
    Or "or" Integer 1 2,
    Xor "xor" Integer 1 2,
    Not "not" Integer 1 1,
    Shl "shl" Integer 1 2,
    Shr "shr" Integer 1 2,
    Rol "rol" Integer 1 2,
    Ror "ror" Integer 1 2,
    Clz "clz" Integer 1 1,
    Ctz "ctz" Integer 1 1,
    Popcnt "popcnt" Integer 1 1,
    Bitrev "bitrev" Integer 1 1,
    Bswap "bswap" Integer 1 1,
    Lane "lane" Integer 1 0,
    Sqrt "sqrt" Float 1 1,
    Fma "fma" Float 1 3,
    Floor "floor" Float 1 1,
    Ceil "ceil" Float 1 1,
    Trunc "trunc" Float 1 1,
    Round "round" Float 1 1,
    Arg "arg" Numbered 1 1,
    Result "result" Numbered 0 2,
    Slot "slot" Numbered 1 1,
    Spill "spill" Numbered 0 2,
    Fill "fill" Numbered 1 1,
    If "if" Control 0 0,
    Else "else" Control 0 0,
    EndIf "endif" Control 0 0,
    Do "do" Control 0 0,
    Loop "loop" Control 0 0,
    Break "break" Control 0 0,
    Continue "continue" Control 0 0,
    Halt "halt" Control 0 0,
    Barrier "barrier" Control 0 0,
    ;
    Cmp(Cond) "cmp" Number 1 2,
    Trap(TrapCode) "trap" Control 0 0,
    Gather(Option<TrapCode>) "gather" Memory 1 1,
    Scatter(Option<TrapCode>) "scatter" Memory 0 2,
    AtomicLoad(Option<TrapCode>) "atomic.load" Memory 1 1,
    AtomicStore(Option<TrapCode>) "atomic.store" Memory 0 2,
    Atomic((AtomicRmwOp, Option<TrapCode>)) "atomic" Memory 1 2,
    Cas(Option<TrapCode>) "cas" Memory 1 3,
}

impl Op {
    pub fn trap_code(self) -> Option<TrapCode> {
        match self {
            Self::Trap(code) => Some(code),
            Self::Gather(code)
            | Self::Scatter(code)
            | Self::AtomicLoad(code)
            | Self::AtomicStore(code)
            | Self::Atomic((_, code))
            | Self::Cas(code) => code,
            _ => None,
        }
    }

    /// Whether it does nothing but write its destination.
    pub fn is_pure(self) -> bool {
        let writes_memory = matches!(self, Self::Atomic(_) | Self::Cas(_));
        self.shape().has_dst && self.trap_code().is_none() && !writes_memory
    }

    pub fn parse(text: &str) -> Option<Self> {
        let code = |words: &[&str]| match words {
            [] => Some(None),
            [code] => parse_trap(code).map(Some),
            _ => None,
        };
        Some(match text.split('.').collect::<Vec<_>>()[..] {
            ["cmp", name] => Self::Cmp(Cond(Cond::NAMES.iter().position(|n| *n == name)? as u8)),
            ["trap", code] => Self::Trap(parse_trap(code)?),
            ["gather", ref rest @ ..] => Self::Gather(code(rest)?),
            ["scatter", ref rest @ ..] => Self::Scatter(code(rest)?),
            ["cas", ref rest @ ..] => Self::Cas(code(rest)?),
            ["atomic", "load", ref rest @ ..] => Self::AtomicLoad(code(rest)?),
            ["atomic", "store", ref rest @ ..] => Self::AtomicStore(code(rest)?),
            ["atomic", op, ref rest @ ..] => Self::Atomic((ATOMIC_OPS.parse(op)?, code(rest)?)),
            _ => *Self::PLAIN.iter().find(|op| op.shape().name == text)?,
        })
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.shape().name)?;
        match self {
            Self::Cmp(cond) => write!(f, ".{}", Cond::NAMES[usize::from(cond.0)])?,
            Self::Atomic((op, _)) => write!(f, ".{}", ATOMIC_OPS.of(*op).ok_or(fmt::Error)?)?,
            _ => {}
        }
        let code = self.trap_code().map(trap_name);
        code.map_or(Ok(()), |code| write!(f, ".{code}"))
    }
}

/// A comparison, as the set of outcomes for which it holds: less, equal, greater and unordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cond(u8);

impl Cond {
    pub const LT: Self = Self(1);
    pub const EQ: Self = Self(2);
    pub const LE: Self = Self(3);
    pub const GT: Self = Self(4);
    pub const LG: Self = Self(5);
    pub const GE: Self = Self(6);
    pub const UN: Self = Self(8);
    pub const NE: Self = Self(13);

    const NAMES: [&str; 16] = [
        "never", "lt", "eq", "le", "gt", "lg", "ge", "ord", "un", "nge", "nlg", "ngt", "nle", "ne",
        "nlt", "always",
    ];

    pub fn holds(self, outcome: Option<Ordering>) -> bool {
        let bit = outcome.map_or(3, |ordering| ordering as i8 + 1);
        self.0 >> bit & 1 == 1
    }
}

impl std::ops::Not for Cond {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 15)
    }
}
