//! Guesses the strides that are known only at run time.
//!
//! A library's stride is mostly one element, and its pixels have three or four channels. Each guess
//! gets a fast copy of its own, behind a test of that value. A stride that a profile has measured is
//! the only guess.

use crate::analysis::expr::{Expr, Graph, Memo, Node};
use crate::host::FunctionProfile;
use crate::loops::analysis::{Access, Body};
use cranelift_codegen::ir::condcodes::IntCC;

/// With more elements than this in an iteration, a stride is probably the pitch of some rows.
const MAX_CHANNELS: i64 = 4;
/// The most invariants that are guessed together.
const MAX_UNKNOWNS: usize = 4;

/// Some invariants, each with the value that it is guessed to have.
pub(super) struct Guess(Vec<(Expr, i64)>);

impl Guess {
    /// The guesses under which the accesses of `body` have constant steps, the likeliest first.
    pub fn all_for(g: &mut Graph, body: &Body, profile: Option<&FunctionProfile>) -> Vec<Self> {
        let mut unknowns: Vec<(Expr, Vec<Access>)> = Vec::new();
        for &access in &body.effects.accesses {
            let step = g.as_affine(access.cell.address).map(|own| own.1);
            let Some(step) = step.filter(|&step| g.as_const(step).is_none()) else {
                continue;
            };
            let Some(unknown) = unknown_of(g, step) else {
                return Vec::new();
            };
            match unknowns.iter_mut().find(|own| own.0 == unknown) {
                Some(known) => known.1.push(access),
                None => unknowns.push((unknown, vec![access])),
            }
        }
        // The test reads a loaded stride from an address that must not rest on another guess.
        let is_nested = |a: Expr| {
            unknowns
                .iter()
                .any(|b| a != b.0 && g.reachable([a]).contains(&b.0))
        };
        if unknowns.len() > MAX_UNKNOWNS || unknowns.iter().any(|own| is_nested(own.0)) {
            return Vec::new();
        }
        let values = unknowns.iter().map(|(unknown, accesses)| {
            let seen = profile.and_then(|profile| measured(g, *unknown, accesses, profile));
            seen.unwrap_or_else(|| likely(g, *unknown, accesses))
        });
        let values = Vec::from_iter(values);
        let guess = |rank: usize| {
            let each = (unknowns.iter().zip(&values))
                .map(|(own, values)| Some((own.0, *values.get(rank).or(values.last())?)));
            each.collect::<Option<_>>().map(Self)
        };
        let ranks = values.iter().map(Vec::len).max().unwrap_or(0);
        (0..ranks).filter_map(guess).collect()
    }

    pub fn memo(&self, g: &mut Graph) -> Memo {
        (self
            .0
            .iter()
            .map(|&(e, value)| (e, g.constant(g.ty(e), value))))
        .collect()
    }

    /// The conditions that it is right.
    pub fn tests(&self, g: &mut Graph) -> Vec<Expr> {
        let each = self.0.iter();
        each.map(|&(e, value)| g.compare_const(IntCC::Equal, e, value))
            .collect()
    }

    pub fn values(&self) -> impl Iterator<Item = i64> {
        self.0.iter().map(|own| own.1)
    }
}

/// The one invariant of which `step` is a multiple.
fn unknown_of(g: &Graph, step: Expr) -> Option<Expr> {
    let atom = match (g.node(step), &g.operands(step)[..]) {
        (Node::Sum(_), &[atom]) => atom,
        (Node::Sum(_), _) => return None,
        _ => step,
    };
    let narrow = g.as_extension(atom).map_or(atom, |own| own.0);
    Some(narrow).filter(|_| g.range(narrow).width() > 1)
}

/// The value that `unknown` had in `profile`, or no value if that is a pitch. None if it is not known.
fn measured(
    g: &mut Graph,
    unknown: Expr,
    accesses: &[Access],
    profile: &FunctionProfile,
) -> Option<Vec<i64>> {
    let mut known = accesses.iter();
    let (access, bytes) = known.find_map(|own| Some((own, profile.stride(own.pointer?)?)))?;
    let mut memo = Memo::from_iter([(unknown, g.constant(g.ty(unknown), 1))]);
    let address = g.substitute(access.cell.address, &mut memo);
    let value = bytes.checked_div(g.as_strided(address)?.1)?;
    let is_near = value.unsigned_abs() <= most_channels(accesses).unsigned_abs();
    Some(Vec::from_iter(
        (is_near && is_apart(g, (unknown, value), accesses)).then_some(value),
    ))
}

/// The greatest value that is worth a guess. A stride may count bytes or elements.
fn most_channels(accesses: &[Access]) -> i64 {
    let sizes = accesses.iter().map(|own| i64::from(own.cell.ty.bytes()));
    MAX_CHANNELS * sizes.max().unwrap_or(1).min(MAX_CHANNELS)
}

/// The least value of `unknown` at which `accesses` of different iterations never meet. Where an
/// iteration then spans three elements, the value that leaves room for a fourth comes next.
fn likely(g: &mut Graph, unknown: Expr, accesses: &[Access]) -> Vec<i64> {
    let fits = |&value: &i64| is_apart(g, (unknown, value), accesses);
    match (1..=most_channels(accesses)).find(fits) {
        Some(least) if least % 3 == 0 => vec![least, least / 3 * 4],
        least => least.into_iter().collect(),
    }
}

/// Whether, with this value, each two `accesses` from one pointer are the same cell or never meet.
fn is_apart(g: &mut Graph, (unknown, value): (Expr, i64), accesses: &[Access]) -> bool {
    let mut memo = Memo::from_iter([(unknown, g.constant(g.ty(unknown), value))]);
    let mut placed: Vec<(&Access, Expr, i64)> = Vec::new();
    for access in accesses {
        let address = g.substitute(access.cell.address, &mut memo);
        let size = i64::from(access.cell.ty.bytes());
        let strided = g.as_strided(address).filter(|_| g.budget.check().is_ok());
        let Some((start, step)) = strided.filter(|own| own.1.unsigned_abs() >= size as u64) else {
            return false;
        };
        for &(other, from, _) in placed.iter().filter(|own| own.2 == step) {
            let gap = (g.ty(from) == g.ty(start)).then(|| g.sub(start, from));
            let phase = gap.and_then(|gap| g.as_signed(gap)?.checked_rem_euclid(step));
            let meets = |phase: i64| {
                phase < other.cell.ty.bytes().into() || step.saturating_abs() - phase < size
            };
            if other.cell != access.cell && phase.is_some_and(meets) {
                return false;
            }
        }
        placed.push((access, start, step));
    }
    true
}
