//! Recognizes reductions: variables that combine terms in a way that does not depend on their
//! order.

use super::{Rank, Recurrence};
use crate::analysis::expr::{Expr, Graph, Node, Range, Sign};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, Type, types};
use rustc_hash::FxHashMap;

const MAX_TERMS: usize = 64;

/// An operation that is associative and commutative on the terms that it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Combine {
    /// `iadd`, a bitwise operation, a minimum or a maximum.
    Int(Opcode),
    /// Keeps the running value unless a term is less. The first value is a term too.
    FloatMin,
    FloatMax,
    /// The [position](super::position) of the first best term that beats this value.
    Position(Rank, Expr),
}

#[derive(Clone, Debug)]
pub(crate) struct Reduction {
    pub combine: Combine,
    /// The terms that one iteration combines with the running value.
    pub terms: Vec<Expr>,
}

pub(super) struct Found {
    pub reduction: Reduction,
    /// A `Node::Later` for the terms of all iterations, combined.
    pub total: Expr,
    /// The variable's last value, in terms of `total`.
    pub last: Expr,
    pub tests: Vec<Expr>,
    pub bails: Vec<Expr>,
}

/// The reduction that `variable` is, when `done` iterations have run.
pub(super) fn find(g: &mut Graph, variable: &Recurrence, done: Expr) -> Option<Found> {
    use Opcode::*;
    let integer = g.ty(variable.current).is_int();
    let opcodes = [Iadd, Band, Bor, Bxor, Smin, Smax, Umin, Umax];
    let mut opcodes = opcodes.into_iter().filter(|_| integer);
    (opcodes.find_map(|opcode| integer_reduction(g, variable, opcode, done)))
        .or_else(|| flag(g, variable))
        .or_else(|| float_extremum(g, variable))
}

impl Graph {
    /// The value that leaves any other as it is under an integer [`Combine`].
    pub fn identity(&mut self, opcode: Opcode, ty: Type) -> Expr {
        let signed = Range::of_type(ty.bits(), Sign::Signed);
        let value = match opcode {
            Opcode::Band | Opcode::Umin => -1,
            Opcode::Smin => signed.hi,
            Opcode::Smax => signed.lo,
            _ => 0,
        };
        self.constant(ty, value)
    }

    pub fn fold(&mut self, opcode: Opcode, ty: Type, terms: &[Expr]) -> Expr {
        let folded = terms
            .iter()
            .copied()
            .reduce(|a, b| self.binary(opcode, a, b));
        folded.unwrap_or_else(|| self.identity(opcode, ty))
    }
}

fn integer_reduction(
    g: &mut Graph,
    variable: &Recurrence,
    opcode: Opcode,
    done: Expr,
) -> Option<Found> {
    let mut splitter = Splitter {
        g,
        variable: variable.current,
        opcode,
        known: FxHashMap::default(),
    };
    let mut terms = splitter.terms(variable.next)?;
    let mut last = g.binary(opcode, variable.init, variable.result);
    if opcode == Opcode::Iadd {
        let regular: Vec<_> = terms.extract_if(.., |term| g.is_regular(*term)).collect();
        for term in regular {
            let series = arithmetic_series(g, term, done)?;
            last = g.add(last, series);
        }
    }
    Some(Found {
        reduction: Reduction {
            combine: Combine::Int(opcode),
            terms,
        },
        total: variable.result,
        last,
        tests: Vec::new(),
        bails: Vec::new(),
    })
}

/// The sum of an invariant or affine term over `iterations` iterations.
fn arithmetic_series(g: &mut Graph, term: Expr, iterations: Expr) -> Option<Expr> {
    let (start, step) = g.as_affine(term)?;
    // To compute `n * (n - 1) / 2` without overflow, this halves whichever factor is even.
    let half = g.binary_const(Opcode::Ushr, iterations, 1);
    let previous = g.binary_const(Opcode::Isub, iterations, 1);
    let odd = g.binary_const(Opcode::Bor, previous, 1);
    let pairs = g.mul(half, odd);
    let [iterations, pairs] = [iterations, pairs].map(|e| g.resize(e, g.ty(term), Sign::Unsigned));
    let (starts, steps) = (g.mul(start, iterations), g.mul(step, pairs));
    Some(g.add(starts, steps))
}

/// Writes expressions as `variable`, combined with terms by `opcode`.
struct Splitter<'a> {
    g: &'a mut Graph,
    variable: Expr,
    opcode: Opcode,
    known: FxHashMap<Expr, Option<Vec<Expr>>>,
}

impl Splitter<'_> {
    fn terms(&mut self, e: Expr) -> Option<Vec<Expr>> {
        if let Some(known) = self.known.get(&e) {
            return known.clone();
        }
        let terms = self.split(e).filter(|terms| terms.len() <= MAX_TERMS);
        self.known.insert(e, terms.clone());
        terms
    }

    fn split(&mut self, e: Expr) -> Option<Vec<Expr>> {
        use Opcode::*;
        let ty = self.g.ty(self.variable);
        // The low bits of these depend only on the low bits of their operands.
        let modular = matches!(self.opcode, Iadd | Band | Bor | Bxor);
        match self.g.node(e) {
            _ if e == self.variable => Some(Vec::new()),
            Node::Unary(Uextend | Sextend | Ireduce, a)
                if modular && self.g.bits(a) >= ty.bits() =>
            {
                self.terms(a)
            }
            Node::Binary(opcode, a, b) if opcode == self.opcode => {
                let (spine, other) = if self.is_spine(a) { (a, b) } else { (b, a) };
                let mut terms = self.terms(spine).filter(|_| !self.is_spine(other))?;
                let mut pending = vec![other];
                while let Some(term) = pending.pop().filter(|_| terms.len() <= MAX_TERMS) {
                    match self.g.node(term) {
                        Node::Binary(inner, x, y) if inner == opcode => pending.extend([y, x]),
                        _ => terms.push(self.g.resize(term, ty, Sign::Unsigned)),
                    }
                }
                Some(terms)
            }
            Node::Binary(Isub, a, b) if self.opcode == Iadd && !self.is_spine(b) => {
                let mut terms = self.terms(a)?;
                let subtrahend = self.g.resize(b, ty, Sign::Unsigned);
                terms.push(self.g.neg(subtrahend));
                Some(terms)
            }
            Node::Select(condition, a, b) if !self.is_spine(condition) => {
                let (mut yes, mut no) = (self.terms(a)?, self.terms(b)?);
                let in_both = |term: &mut Expr| {
                    let twin = no.iter().position(|other| other == term);
                    twin.map(|twin| no.remove(twin)).is_some()
                };
                let mut terms: Vec<_> = yes.extract_if(.., in_both).collect();
                if self.opcode == Iadd {
                    terms.extend(self.common_constant([&mut yes, &mut no]));
                }
                let [yes, no] = [yes, no].map(|arm| self.g.fold(self.opcode, ty, &arm));
                terms.push(self.g.select(condition, yes, no));
                Some(terms)
            }
            _ => None,
        }
    }

    /// Takes out of both `arms` of a sum the constant that they add at least. The copies of an
    /// unrolled loop use fuel alike but for that, and can be rolled up only without it.
    fn common_constant(&mut self, arms: [&mut Vec<Expr>; 2]) -> Option<Expr> {
        let (g, variable) = (&mut *self.g, self.variable);
        let constant = |arm: &Vec<Expr>| {
            let constants = arm.iter().filter_map(|&term| g.as_signed(term));
            constants.fold(0, i64::wrapping_add)
        };
        let [yes, no] = [constant(arms[0]), constant(arms[1])];
        let common = yes.min(no);
        (common > 0).then(|| {
            for (arm, own) in arms.into_iter().zip([yes, no]) {
                arm.retain(|&term| g.as_const(term).is_none());
                arm.push(g.constant(g.ty(variable), own - common));
            }
            g.constant(g.ty(variable), common)
        })
    }

    fn is_spine(&self, e: Expr) -> bool {
        depends_on(self.g, e, self.variable)
    }
}

fn depends_on(g: &Graph, e: Expr, variable: Expr) -> bool {
    g.inputs(e).carried & g.inputs(variable).carried != 0
}

/// Matches `if condition { variable = invariant }`, once or several times over.
fn flag(g: &mut Graph, variable: &Recurrence) -> Option<Found> {
    let (mut e, mut raised, mut terms) = (variable.next, None, Vec::new());
    while e != variable.current {
        let Node::Select(condition, a, b) = g.node(e) else {
            return None;
        };
        let (condition, value, rest) = if g.is_invariant(a) {
            (condition, a, b)
        } else {
            (g.not(condition), b, a)
        };
        let plain = g.is_invariant(value) && !depends_on(g, condition, variable.current);
        if !plain || *raised.get_or_insert(value) != value {
            return None;
        }
        terms.push(condition);
        e = rest;
    }
    let total = g.leaf(g.node(variable.result), types::I8);
    let any = g.truth(total);
    Some(Found {
        reduction: Reduction {
            combine: Combine::Int(Opcode::Bor),
            terms,
        },
        total,
        last: g.select(any, raised?, variable.init),
        tests: Vec::new(),
        bails: Vec::new(),
    })
}

/// Matches `if term > variable { variable = term }` and similar forms. Their order matters only
/// where `-0.0` meets `0.0` or a NaN is taken, so such iterations are left to the original loop.
fn float_extremum(g: &mut Graph, variable: &Recurrence) -> Option<Found> {
    let (mut e, mut combine) = (variable.next, None);
    let (mut terms, mut bails) = (Vec::new(), Vec::new());
    while e != variable.current {
        let Node::Select(condition, a, b) = g.node(e) else {
            return None;
        };
        let Node::FloatCompare(FloatCC::LessThan | FloatCC::LessThanOrEqual, small, large) =
            g.node(condition)
        else {
            return None;
        };
        let kind = match (a, b) {
            arms if arms == (small, large) => Combine::FloatMin,
            arms if arms == (large, small) => Combine::FloatMax,
            _ => return None,
        };
        let takes_nan = depends_on(g, a, variable.current);
        let (term, rest) = if takes_nan { (b, a) } else { (a, b) };
        if depends_on(g, term, variable.current) || *combine.get_or_insert(kind) != kind {
            return None;
        }
        if takes_nan {
            bails.push(g.float_compare(FloatCC::Unordered, term, term));
        }
        if !matches!(g.node(term), Node::Unary(Opcode::Fabs, _)) {
            bails.push(is_negative_zero(g, term));
        }
        terms.push(term);
        e = rest;
    }
    let signed_zero = is_negative_zero(g, variable.init);
    let number = g.float_compare(FloatCC::Ordered, variable.init, variable.init);
    Some(Found {
        reduction: Reduction {
            combine: combine?,
            terms,
        },
        total: variable.result,
        last: variable.result,
        tests: vec![g.not(signed_zero), number],
        bails,
    })
}

fn is_negative_zero(g: &mut Graph, e: Expr) -> Expr {
    let bits = g.as_integer(e);
    g.compare_const(IntCC::Equal, bits, 1u64 << (g.bits(e) - 1))
}
