//! Gives a statement's loops their lengths, and its accesses their strides, for some sizes.

use crate::analysis::sets::{Poly, Var};
use crate::loops::nest::logic::{Logic, MAX_DEPTH, counter};
use crate::loops::nest::model::{Model, Statement};
use crate::loops::nest::schedule::traffic::{Extents, Stream};
use smallvec::SmallVec;

/// The length assumed for a loop that slides a filter over an array. No other estimate has this
/// fraction, so it also marks such loops.
pub(super) const FILTER_LENGTH: f64 = 9.1;

/// The usual value of a size, and the sizes that have others.
type Sizes<'a> = (f64, &'a [(Var, f64)]);

/// The length of each loop around `statement`, in the middle of the loops around that.
pub(super) fn extents(
    model: &Model,
    statement: &Statement,
    logic: &Logic,
    sizes: Sizes,
) -> Extents {
    let (mut extents, mut middles) = ([1.0; MAX_DEPTH], Vec::new());
    for (depth, &lp) in statement.loops.iter().enumerate() {
        let lp = &model.loops[lp];
        let example = |poly| logic.example_given(poly, sizes, &middles);
        let slides = |address: &Poly| {
            let stride = address.per(counter(depth));
            let is_alike = |other: Poly| other == stride || other == -&stride;
            !stride.is_zero()
                && (0..statement.depth())
                    .any(|other| other != depth && is_alike(address.per(counter(other))))
        };
        let is_summed = statement
            .assign
            .place
            .as_cell()
            .is_none_or(|cell| !cell.address.has(counter(depth)))
            && statement
                .assign
                .place
                .as_scalar()
                .is_none_or(|scalar| model.scalars[scalar.0].1 <= depth);
        let is_filter = lp.count.degree() > 0
            && logic.is_fixed(&lp.count)
            && !sizes.1.iter().any(|own| logic.depends_on(&lp.count, own.0))
            && is_summed
            && statement.assign.value.polys().any(slides);
        extents[depth] = if is_filter {
            FILTER_LENGTH
        } else {
            example(&lp.count).clamp(1.0, 1e9)
        };
        middles.push(example(&lp.first) + extents[depth] / 2.0);
    }
    extents
}

pub(super) fn streams(statement: &Statement, logic: &Logic, sizes: Sizes) -> Vec<Stream> {
    // A stride that bounds no loop is taken to be as large as those that do.
    let value = |poly: &Poly| {
        poly.estimate(|var| logic.example_given(&var.into(), sizes, &[]).min(sizes.0))
            .abs()
    };
    let mut streams: Vec<(Stream, &Poly)> = Vec::new();
    for cell in statement.assign.cells() {
        let strides =
            (0..statement.depth()).map(|depth| (depth, value(&cell.address.per(counter(depth)))));
        let mut strides: SmallVec<[_; 4]> = strides.filter(|entry| entry.1 > 0.0).collect();
        strides.sort_by(|a, b| a.1.total_cmp(&b.1));
        let Some((stream, origin)) = streams
            .iter_mut()
            .find(|(known, _)| (known.array, &known.strides) == (cell.array, &strides))
        else {
            let stream = Stream {
                array: cell.array,
                size: cell.size() as f64,
                strides,
                halo: [0.0; MAX_DEPTH],
            };
            streams.push((stream, &cell.address));
            continue;
        };
        let gap = value(&(&cell.address - *origin));
        if let Some(&(depth, stride)) = strides.iter().rfind(|entry| entry.1 <= 1.5 * gap) {
            stream.halo[depth] = stream.halo[depth].max((gap / stride).round().clamp(2.0, 8.0));
        }
    }
    streams.into_iter().map(|entry| entry.0).collect()
}
