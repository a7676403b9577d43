//! The loops, conditions and statements of a kernel.

use super::vector::VectorFormula;
use super::{Assign, Cell, Innermost, Prefix, Scalar};
use crate::analysis::sets::{Poly, Var};
use std::rc::Rc;

pub(crate) enum Code {
    /// An assignment, with the vector form of its value if some operand differs between the lanes
    /// of a vector.
    Assign(Assign, Option<Rc<VectorFormula>>),
    /// Runs its body if none of the polynomials is negative.
    If(Vec<Poly>, Vec<Code>),
    Loop(Box<CodeLoop>),
    Block(Box<CodeBlock>),
    /// A loop that is a whole kernel.
    Innermost(Box<Innermost>),
}

/// How many iterations of a loop run side by side: each statement does them all before the next starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lanes {
    One,
    /// This many scalar copies of each statement, one after the other, which is unroll-and-jam.
    Jammed(i64),
    /// `count` vectors of `width` lanes. If a statement has jammed lanes too, those are outermost.
    Vectors {
        count: i64,
        width: i64,
    },
    /// A number that the vectorizer chooses later, for an innermost loop.
    Deferred,
}

impl Lanes {
    pub fn iterations(self) -> i64 {
        match self {
            Self::One | Self::Deferred => 1,
            Self::Jammed(count) => count,
            Self::Vectors { count, width } => count * width,
        }
    }

    /// The lanes for what these leave over, where that may be much.
    pub fn narrower(self) -> Option<Self> {
        match self {
            Self::Vectors { count, width } if count * width > 8 => {
                Some(Self::Vectors { count: 1, width })
            }
            _ => None,
        }
    }

    pub fn is_vector(self) -> bool {
        matches!(self, Self::Vectors { .. })
    }
}

/// The values of a loop's variable: from the greatest of `lower` to the least of `upper`, both
/// included.
#[derive(Clone, Default)]
pub(crate) struct Range {
    pub lower: Vec<Poly>,
    pub upper: Vec<Poly>,
}

impl Range {
    /// The bounds among `constraints`, in each of which `var` has a factor of 1 or -1.
    pub fn of(var: Var, constraints: &[Poly]) -> Self {
        let rests = |sign| {
            let own = constraints
                .iter()
                .filter(move |poly| poly.factor(var) == sign);
            own.map(move |poly| poly.replace(var, &0.into()) * -sign)
                .collect()
        };
        Self {
            lower: rests(1),
            upper: rests(-1),
        }
    }

    pub fn constraints(&self, var: Var) -> impl Iterator<Item = Poly> {
        let lower = self.lower.iter().map(move |lower| Poly::from(var) - lower);
        lower.chain(self.upper.iter().map(move |upper| upper - &var.into()))
    }

    /// Constraints that hold exactly when the range is not empty.
    pub fn room(&self) -> impl Iterator<Item = Poly> {
        self.lower
            .iter()
            .flat_map(|lower| self.upper.iter().map(move |upper| upper - lower))
    }
}

pub(crate) struct CodeLoop {
    pub var: Var,
    pub range: Range,
    /// The size of a tile, or else 1.
    pub step: i64,
    pub lanes: Lanes,
    /// Whether the iterations that its lanes leave over run with no lanes, in the loops inside too.
    pub has_plain_rest: bool,
    /// The scalars that start afresh in each iteration and lane.
    pub fresh: Vec<Scalar>,
    /// The cells that stay in registers while it runs, and how it writes them.
    pub kept: Vec<(Cell, Written)>,
    /// The vector loop that runs most of the iterations, before `body` runs the rest.
    pub prefix: Option<Prefix>,
    /// What it copies to scratch memory at the start of each iteration.
    pub packing: Option<Box<Packing>>,
    /// The cells that it reads from scratch memory if an enclosing loop has packed them, each with
    /// its place there.
    pub packed: Vec<(Cell, Cell)>,
    pub body: Vec<Code>,
}

/// The copy of a panel of operands into scratch memory, where it is contiguous and stays in the cache.
///
/// It is made only where the loop runs with all its lanes. In the address of a cell of scratch
/// memory, the lanes' variable counts from the first lane.
pub(crate) struct Packing {
    /// It is right and pays if none of these is negative. The loop cannot change them.
    pub conditions: Vec<Poly>,
    pub lanes: (Var, Lanes),
    pub copy: Code,
}

/// Whether the original stores to a cell during a loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Written {
    Never,
    Maybe,
    Always,
}

/// One register tile: `rest` up to a kernel's range, the kernel, and `rest` from there on.
pub(crate) struct CodeBlock {
    /// The first lane of each outer axis.
    pub lanes: Vec<(Var, Lanes)>,
    /// The first and the last position that `rest` covers, on the inner axis.
    pub piece: [Var; 2],
    pub rest: Vec<Code>,
    /// The alternative loops. The first one whose conditions hold, and whose range is not empty,
    /// runs.
    pub kernels: Vec<(Vec<Poly>, CodeLoop)>,
}

impl CodeLoop {
    /// A loop that runs `body` for each value in `range`.
    pub fn new(var: Var, range: Range, body: Vec<Code>) -> Self {
        Self {
            var,
            range,
            step: 1,
            lanes: Lanes::One,
            has_plain_rest: false,
            fresh: Vec::new(),
            kept: Vec::new(),
            prefix: None,
            packing: None,
            packed: Vec::new(),
            body,
        }
    }

    /// How many values its variable takes, if that is a constant.
    pub fn length(&self) -> Option<i64> {
        match (&self.range.lower[..], &self.range.upper[..]) {
            ([lower], [upper]) => upper.distance_from(lower).map(|gap| gap + 1),
            _ => None,
        }
    }

    /// Whether it, or a loop in it, is as `is_wanted` asks.
    pub fn has_loop(&self, is_wanted: &impl Fn(&Self) -> bool) -> bool {
        is_wanted(self) || has_loop(&self.body, is_wanted)
    }

    /// About how many terms the emitter visits. A loop with lanes is written again, with fewer, for
    /// the iterations that are left over.
    fn written_size(&self, is_plain: bool) -> usize {
        if is_plain {
            return size_within(&self.body, true);
        }
        let (copies, rest) = match self.lanes {
            Lanes::One | Lanes::Deferred => (1, 0),
            Lanes::Jammed(count) => (count as usize, 1),
            Lanes::Vectors { count, .. } => (count as usize, 2),
        };
        let (body, prefix) = (written_size(&self.body), self.prefix.as_ref());
        let rest = match self.has_plain_rest {
            true => size_within(&self.body, true),
            false => body.saturating_mul(rest),
        };
        let versions = if self.packed.is_empty() { 1 } else { 2 };
        let whole = body.saturating_mul(copies).saturating_add(rest);
        (whole.saturating_mul(versions))
            .saturating_add(prefix.map_or(0, |own| own.innermost.size()))
    }
}

/// Whether a loop of `body`, at any depth, is as `is_wanted` asks. The kernels of blocks do not count.
pub(crate) fn has_loop(body: &[Code], is_wanted: &impl Fn(&CodeLoop) -> bool) -> bool {
    body.iter().any(|code| match code {
        Code::If(_, body) => has_loop(body, is_wanted),
        Code::Loop(lp) => lp.has_loop(is_wanted),
        Code::Block(block) => has_loop(&block.rest, is_wanted),
        Code::Assign(..) | Code::Innermost(_) => false,
    })
}

/// About how many terms, of values and of addresses, the emitter visits for `body`.
pub(crate) fn written_size(body: &[Code]) -> usize {
    size_within(body, false)
}

fn size_within(body: &[Code], is_plain: bool) -> usize {
    let size = |code: &Code| match code {
        Code::Assign(assign, _) => {
            let addresses = assign.polys().map(|poly| poly.terms().len());
            assign.value.size + addresses.sum::<usize>()
        }
        Code::If(_, body) => size_within(body, is_plain),
        Code::Loop(lp) => lp.written_size(is_plain),
        Code::Innermost(lp) => lp.size(),
        Code::Block(block) => {
            let copies = block.lanes.iter().map(|own| match own.1 {
                Lanes::Vectors { count, .. } => count as usize,
                lanes => lanes.iterations() as usize,
            });
            let kernels = block.kernels.iter().map(|own| own.1.written_size(false));
            size_within(&block.rest, is_plain) + copies.product::<usize>() * kernels.sum::<usize>()
        }
    };
    body.iter().map(size).fold(0, usize::saturating_add)
}

impl Code {
    pub fn as_assign(&self) -> Option<&Assign> {
        match self {
            Self::Assign(assign, _) => Some(assign),
            _ => None,
        }
    }

    /// Calls `visit` on each assignment, with the constraints that hold when it runs.
    pub fn visit<'a>(&'a self, case: &mut Vec<Poly>, visit: &mut impl FnMut(&'a Assign, &[Poly])) {
        let outside = case.len();
        let body = match self {
            Self::Innermost(_) => return,
            Self::Assign(assign, _) => return visit(assign, case),
            Self::If(conditions, body) => {
                case.extend_from_slice(conditions);
                body
            }
            Self::Loop(lp) => {
                case.extend(lp.range.constraints(lp.var));
                &lp.body
            }
            // `rest` holds every statement of the kernels too.
            Self::Block(block) => &block.rest,
        };
        body.iter().for_each(|code| code.visit(case, visit));
        case.truncate(outside);
    }
}
