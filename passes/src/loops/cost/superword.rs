//! What an iteration saves when its statements run side by side.

use super::{LOOP_CONTROL, Price, Weight};
use crate::analysis::expr::{Expr, Graph};
use crate::loops::Refusal;
use crate::loops::analysis::Iteration;
use crate::loops::kernel::VectorBody;
use crate::loops::kernel::vector::{Op, Vector};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Opcode;
use rustc_hash::FxHashMap;

/// The least estimated speed-up, and how many times over the tests must be earned back. Shuffles and
/// stores that are still on their way cost more than their instructions show.
pub(crate) const MARGIN: f64 = 1.3;
/// The instructions that could run while a vector load waits for the narrower stores that wrote its
/// lanes. Nothing tells whether the code before has just made them.
pub(crate) const FRESH_STORES: u32 = 32;
/// The instructions that a processor is taken to run in a cycle, where no recurrence holds it up.
const THROUGHPUT: f64 = 4.5;
/// The cycles of a product of integer vectors, on the processors that take longest.
const PRODUCT: f64 = 10.0;

/// What `body` and the original's iteration, which weighs `scalar`, cost in instructions. It fails unless
/// `body` is clearly the cheaper.
pub(crate) fn costs(
    g: &Graph,
    body: &VectorBody,
    iteration: &Iteration,
    scalar: Weight,
) -> Result<(f64, f64), Refusal> {
    let code = &body.code;
    let mut chains = SecondaryMap::<Vector, Option<f64>>::new();
    let (mut scalars, mut vectors) = (0.0, body.cost);
    for &vector in body.vectors.iter().filter(|&&own| !code.is_invariant(own)) {
        let inst = &code[vector];
        let price = match inst.op {
            Op::Scalar(e, _) => Price::of_node(g, e),
            _ => None,
        };
        if !inst.ty.is_vector() {
            vectors -= code.cost_of(&[vector]);
            scalars += match inst.op {
                Op::Read(_) => 0.0,
                _ => price.map_or(1.0, |own| own.weight(Some(inst.ty))),
            };
        }
        let latency = match inst.op {
            Op::Apply(Opcode::Imul) | Op::WideMul(..) => PRODUCT,
            Op::Apply(opcode) if inst.ty.lane_type().is_float() => {
                Price::of(g, opcode, &[]).latency
            }
            Op::Broadcast | Op::Insert(_) | Op::Extract(_) => 3.0,
            _ => price.map_or_else(|| code.cost_of(&[vector]).into(), |own| own.latency),
        };
        let before = inst
            .args
            .iter()
            .filter_map(|&arg| chains[arg])
            .reduce(f64::max);
        chains[vector] = match inst.op {
            Op::Read(_) => Some(0.0),
            _ => before.map(|own| own + latency),
        };
    }
    let nexts = code.registers.values().filter_map(|own| chains[own.next]);
    let stepping = f64::from(LOOP_CONTROL) + body.streams().len() as f64;
    let own = code.target.against_scalar(vectors.into()) + scalars + stepping;
    let own = own.max(THROUGHPUT * nexts.fold(0.0, f64::max));
    let original = scalar.least.max(THROUGHPUT * scalar_chain(g, iteration));
    if own * MARGIN > original {
        let [vector, scalar] = [own, original].map(|cost| cost.round() as u32);
        return Err(Refusal::CostlyLanes { vector, scalar });
    }
    Ok((own, original))
}

/// The cycles from the variables' values to their next ones.
fn scalar_chain(g: &Graph, iteration: &Iteration) -> f64 {
    let nexts = iteration.recurrences.iter().map(|own| own.next);
    let mut chains = FxHashMap::<Expr, f64>::default();
    for e in g.reachable_while(nexts.clone(), |e| g.inputs(e).carried != 0) {
        let before = g
            .operands(e)
            .into_iter()
            .filter_map(|own| chains.get(&own).copied());
        let latency = Price::of_node(g, e).map_or(0.0, |own| own.latency);
        let chain = before.fold(0.0, f64::max) + latency;
        chains.extend((g.inputs(e).carried != 0).then_some((e, chain)));
    }
    nexts
        .filter_map(|e| chains.get(&e).copied())
        .fold(0.0, f64::max)
}
