//! Finds the pairs of statement instances whose order matters.

use super::guard::Case;
use super::logic::{Logic, counter, depth_of, primed};
use super::model::{Model, Statement};
use crate::analysis::sets::Poly;
use crate::budget::Exhausted;
use crate::loops::kernel::Place;
use cranelift_codegen::ir::Block;

/// Instances of two statements that touch one place, at least one of them to write it.
#[derive(Clone, Debug)]
pub(super) struct Dependence {
    /// The statement that comes first, whose instance uses the plain counters.
    pub source: usize,
    /// The statement that comes later, whose instance uses the primed counters.
    pub target: usize,
    pub pairs: Case,
    /// The depth of the outermost loop whose counter differs. None if no shared one does.
    pub carrier: Option<usize>,
    /// The place that the target reads, if this is a flow dependence.
    pub flows_into: Option<Place>,
}

/// `poly` for the later instance.
pub(super) fn later(poly: &Poly) -> Poly {
    poly.substitute(|var| Some(primed(depth_of(var)?).into()))
}

/// How far the counter at `depth` goes from source to target.
pub(super) fn distance(depth: usize) -> Poly {
    Poly::from(primed(depth)) - &counter(depth).into()
}

pub(super) fn find(model: &Model, logic: &Logic) -> Result<Vec<Dependence>, Exhausted> {
    let mut found = Vec::new();
    for (source, first) in model.statements.iter().enumerate() {
        for (target, second) in model.statements.iter().enumerate() {
            let places = first.assign.places().count() + second.assign.places().count();
            logic.budget.spend(places * (25 + places / 2))?;
            for (meeting, flows_into) in conflicts(model, first, second) {
                logic.budget.spend(20 * second.domain.len())?;
                let mut pairs = first.domain.clone();
                pairs.extend(second.domain.iter().map(later).chain(meeting));
                // In an unrolled body most accesses never meet, at any depth.
                if logic.is_empty(&pairs) {
                    continue;
                }
                let common = first.common_depth(second);
                // Each depth in turn carries some pairs, and leaves the others to those inside.
                for carrier in (0..common)
                    .map(Some)
                    .chain((source < target).then_some(None))
                {
                    logic.budget.spend(30 + 2 * pairs.len())?;
                    let step = carrier.map(distance);
                    let mut own = pairs.clone();
                    own.extend(step.iter().map(|step| step - 1));
                    if !step
                        .as_ref()
                        .is_some_and(|step| logic.follows(&pairs, &-step))
                        && !logic.is_empty(&own)
                    {
                        found.push(Dependence {
                            source,
                            target,
                            pairs: own,
                            carrier,
                            flows_into: flows_into.clone(),
                        });
                    }
                    pairs.extend(step.into_iter().flat_map(|step| [-&step, step]));
                }
            }
        }
    }
    Ok(found)
}

/// The conditions under which an access of `first` conflicts with one of `second`, for each such
/// pair.
fn conflicts(model: &Model, first: &Statement, second: &Statement) -> Vec<(Case, Option<Place>)> {
    let (a, b) = (&first.assign, &second.assign);
    let flows = b
        .value
        .reads()
        .map(|read| (&a.place, read, Some(read.clone())));
    let others = a.places().map(|place| (place, &b.place, None));
    let mut found: Vec<(Case, Option<Place>)> = Vec::new();
    for (early, late, flows_into) in flows.chain(others) {
        let meeting: Case = match (early, late) {
            (Place::Cell(x), Place::Cell(y)) if x.array == y.array => {
                x.meeting(&y.map(&later)).collect()
            }
            (Place::Scalar(x), Place::Scalar(y)) if x == y => (0..model.scalars[x.0].1)
                .map(distance)
                .flat_map(|step| [-&step, step])
                .collect(),
            _ => continue,
        };
        if found.iter().all(|known| known.0 != meeting) {
            found.push((meeting, flows_into));
        }
    }
    found
}

/// The headers of the loops whose iterations could run in any order.
pub(super) fn parallel_loops(model: &Model, dependences: &[Dependence]) -> Vec<Block> {
    // The model may have several loops for one of the function's.
    let header = |statement: usize, depth: usize| {
        model.loops[*model.statements[statement].loops.get(depth)?].header
    };
    let carries = |lp: Block, dependence: &Dependence| {
        let Dependence {
            source,
            target,
            carrier,
            ..
        } = *dependence;
        let depth =
            carrier.unwrap_or(model.statements[source].common_depth(&model.statements[target]));
        header(source, depth) == Some(lp) && header(target, depth) == Some(lp)
    };
    let mut headers: Vec<_> = model.loops.iter().filter_map(|lp| lp.header).collect();
    headers.retain(|&lp| !dependences.iter().any(|dependence| carries(lp, dependence)));
    headers.sort_unstable();
    headers.dedup();
    headers
}
