//! Guesses that invariants are small.
//!
//! Wasm passes a `uint8_t` as an `i32` and leaves no trace of its range, and an `int` gain is
//! mostly small too. Where such a guess allows much narrower lanes, a second body is made for it,
//! and one more test picks it.

use super::body::Setting;
use crate::analysis::expr::{Expr, Graph, Memo, Node, Range, Sign};
use crate::loops::analysis::Iteration;
use crate::loops::kernel::VectorBody;
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;

/// The most guesses for one loop. Each costs one more trial.
const MAX_GUESSES: usize = 6;

/// An invariant, and the signed range that it is guessed to be in.
type Guess = (Expr, Range);

/// A body that is clearly cheaper than `general`, if some guesses allow one.
pub(super) fn body(
    g: &mut Graph,
    iteration: &Iteration,
    setting: Setting,
    general: &VectorBody,
) -> Option<VectorBody> {
    let pays = |body: &VectorBody| body.cost * 10 <= general.cost * 7;
    let tight = guesses(g, iteration, setting.shape.narrowest)?;
    let shorts = Range::of_type(16, Sign::Signed);
    let loose: Vec<Guess> = tight
        .iter()
        .map(|&(e, range)| (e, range.union(shorts)))
        .collect();

    let trials =
        [loose, tight].map(|guesses| Some((trial(g, iteration, setting, &guesses)?, guesses)));
    let trials = trials.into_iter().flatten().filter(|(body, _)| pays(body));
    let (mut best, mut guesses) = trials.min_by_key(|(body, _)| body.cost)?;

    // A guess that gains nothing is dropped, since its test could only fail.
    for index in (0..guesses.len()).rev() {
        let mut fewer = guesses.clone();
        fewer.remove(index);
        let body = trial(g, iteration, setting, &fewer);
        if let Some(body) = body.filter(|body| body.cost <= best.cost) {
            (best, guesses) = (body, fewer);
        }
    }
    Some(best)
}

fn trial(
    g: &mut Graph,
    iteration: &Iteration,
    setting: Setting,
    guesses: &[Guess],
) -> Option<VectorBody> {
    guesses.first()?;
    g.budget.check().ok()?;
    let (mut condition, mut clamped) = (g.boolean(true), Memo::default());
    for &(e, range) in guesses {
        let raised = g.binary_const(Opcode::Smax, e, range.lo);
        let inside = g.binary_const(Opcode::Smin, raised, range.hi);
        let unchanged = g.compare(IntCC::Equal, inside, e);
        condition = g.and(condition, unchanged);
        clamped.insert(e, inside);
    }
    // Addresses and counters keep their form, or the streams would not be found again.
    let mut keep =
        |g: &mut Graph, e| (g.is_regular(e) || matches!(g.node(e), Node::Load(..))).then_some(e);
    let mut iteration = iteration.clone();
    iteration.map_roots(|e| g.rebuild(e, &mut clamped, &mut keep));
    let body = VectorBody::of(g, &iteration, setting).ok()?;
    Some(VectorBody {
        condition: Some(condition),
        ..body
    })
}

/// For each wide invariant that meets data of `data_bits`, the range that would suit that use.
fn guesses(g: &Graph, iteration: &Iteration, data_bits: u32) -> Option<Vec<Guess>> {
    let mut guesses: Vec<Guess> = Vec::new();
    for user in g.reachable(iteration.roots()) {
        let (opcode, a, b) = match g.node(user) {
            _ if g.is_invariant(user) || data_bits > 16 => continue,
            Node::Binary(Opcode::Ishl | Opcode::Ushr | Opcode::Sshr, ..) => continue,
            Node::Binary(opcode, a, b) => (opcode, a, b),
            Node::Compare(_, a, b) | Node::Select(_, a, b) => (Opcode::Select, a, b),
            _ => continue,
        };
        for (e, other) in [(a, b), (b, a)] {
            if !g.ty(e).is_int() || g.bits(e) < 32 || !g.is_invariant(e) {
                continue;
            }
            let signed = g.fits(other, data_bits, Sign::Signed) && !g.is_invariant(other);
            let signed = signed && g.bounds(other, Sign::Signed).lo < 0;
            let data = Range::of_type(
                data_bits,
                if signed { Sign::Signed } else { Sign::Unsigned },
            );
            let range = match opcode {
                Opcode::Iadd if !signed => Range::new(-data.hi, data.hi),
                // A fixed-point weight may be 1.0, which is 256.
                Opcode::Imul if data_bits == 8 && !signed => Range::new(0, 256),
                _ => data,
            };
            let known = g.as_const(e).is_some() || g.bounds(e, Sign::Signed).within(range);
            if !known && guesses.iter().all(|&(guessed, _)| guessed != e) {
                guesses.push((e, range));
            }
        }
    }
    (1..=MAX_GUESSES)
        .contains(&guesses.len())
        .then_some(guesses)
}
