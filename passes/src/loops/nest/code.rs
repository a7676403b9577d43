//! The loops of a fast copy, with nothing left to decide.

use super::guard::Case;
use super::schedule::Lanes;
use super::term::{Cell, Scalar};
use super::tree::Assign;
use crate::analysis::sets::{Poly, Var};

pub(super) enum Code {
    Assign(Assign),
    If(Case, Vec<Code>),
    Loop(Box<CodeLoop>),
    Block(Box<CodeBlock>),
}

/// From the greatest of `lower` to the least of `upper`, both included.
#[derive(Clone, Default)]
pub(super) struct Range {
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

    /// Constraints that hold just if it is not empty.
    pub fn room(&self) -> impl Iterator<Item = Poly> {
        self.lower
            .iter()
            .flat_map(|lower| self.upper.iter().map(move |upper| upper - lower))
    }
}

pub(super) struct CodeLoop {
    pub var: Var,
    pub range: Range,
    /// The size of a tile, or else 1.
    pub step: i64,
    pub lanes: Lanes,
    /// The scalars that start afresh in each iteration and lane.
    pub fresh: Vec<Scalar>,
    /// The cells that stay in registers while it runs, and how it writes them.
    pub kept: Vec<(Cell, Written)>,
    pub body: Vec<Code>,
}

/// Whether the original stores to a cell during a loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Written {
    Never,
    Maybe,
    Always,
}

/// One register tile: `rest` up to a kernel's range, the kernel, and `rest` from there on.
pub(super) struct CodeBlock {
    /// The first lane of each outer axis.
    pub lanes: Vec<(Var, Lanes)>,
    /// The first and the last position that `rest` covers, on the inner axis.
    pub piece: [Var; 2],
    pub rest: Vec<Code>,
    /// The first whose conditions hold, and whose range is not empty, runs.
    pub kernels: Vec<(Case, CodeLoop)>,
}

impl CodeLoop {
    /// A loop with lanes is written again, with fewer, for the iterations that are left over.
    fn written_size(&self) -> usize {
        let copies = match self.lanes {
            Lanes::One | Lanes::Handed => 1,
            Lanes::Jammed(count) => count + 1,
            Lanes::Vectors { count, .. } => count + 2,
        };
        written_size(&self.body).saturating_mul(copies as usize)
    }
}

/// About how many terms, of values and of addresses, the emitter visits for `body`.
pub(super) fn written_size(body: &[Code]) -> usize {
    let size = |code: &Code| match code {
        Code::Assign(assign) => {
            let addresses = assign.polys().map(|poly| poly.terms().len());
            assign.value.size + addresses.sum::<usize>()
        }
        Code::If(_, body) => written_size(body),
        Code::Loop(lp) => lp.written_size(),
        Code::Block(block) => {
            let copies = block.lanes.iter().map(|own| match own.1 {
                Lanes::Vectors { count, .. } => count as usize,
                lanes => lanes.iterations() as usize,
            });
            let kernels = block.kernels.iter().map(|own| own.1.written_size());
            written_size(&block.rest) + copies.product::<usize>() * kernels.sum::<usize>()
        }
    };
    body.iter().map(size).fold(0, usize::saturating_add)
}

impl Code {
    /// Calls `visit` on each assignment, with the constraints that hold when it runs.
    pub fn visit<'a>(&'a self, case: &mut Case, visit: &mut impl FnMut(&'a Assign, &[Poly])) {
        let outside = case.len();
        let body = match self {
            Self::Assign(assign) => return visit(assign, case),
            Self::If(conditions, body) => {
                case.extend_from_slice(conditions);
                body
            }
            Self::Loop(lp) => {
                case.extend(lp.range.constraints(lp.var));
                &lp.body
            }
            // It has every statement of the kernels too.
            Self::Block(block) => &block.rest,
        };
        body.iter().for_each(|code| code.visit(case, visit));
        case.truncate(outside);
    }
}
