//! Splits an innermost loop at the one iteration that writes a cell which all its iterations read.
//!
//! ```text
//!                                              for j < k: ...
//! for j < n:                            =>     for j = k: ...
//!     d[i][j] = min(d[i][j], d[i][k] + ...)    for k < j < n: ...
//! ```
//!
//! The parts run in the same order as before, but two of them carry no dependence.

use super::logic::{Logic, counter};
use super::model::{MAX_STATEMENTS, Model, ModelLoop, Statement};
use crate::analysis::sets::Poly;

pub(super) fn at_pivots(model: &mut Model, logic: &Logic) {
    let whole = std::mem::take(&mut model.statements);
    let mut room = MAX_STATEMENTS - whole.len();
    for body in whole.chunk_by(|a, b| a.loops == b.loops) {
        let is_alone = whole
            .iter()
            .filter(|other| other.loops.starts_with(&body[0].loops))
            .count()
            == body.len();
        let pivot = pivot(body, logic).filter(|_| is_alone && 2 * body.len() <= room);
        let (Some(pivot), Some(&lp)) = (pivot, body[0].loops.last()) else {
            model.statements.extend_from_slice(body);
            continue;
        };
        room -= 2 * body.len();
        let (
            ModelLoop {
                header,
                first,
                count,
            },
            depth,
        ) = (model.loops[lp].clone(), body[0].depth() - 1);
        let (past, end) = (Poly::from(counter(depth)) - &pivot, &first + &count);
        let parts = [
            (vec![past.complement()], &pivot - &first, first),
            (vec![-&past, past.clone()], 1.into(), pivot.clone()),
            (vec![past - 1], end - &pivot - 1, pivot + 1),
        ];
        for (limits, count, first) in parts {
            for mut statement in body.iter().cloned() {
                statement.domain =
                    super::guard::trim(logic, &[], [statement.domain, limits.clone()].concat());
                statement.loops[depth] = model.loops.len();
                model.statements.push(statement);
            }
            model.loops.push(ModelLoop {
                header,
                first,
                count,
            });
        }
    }
}

/// The counter of the iteration to split at, if there are iterations on both sides of it.
fn pivot(body: &[Statement], logic: &Logic) -> Option<Poly> {
    // A body with scalars is not split: the parts' loops could share a scalar that must be private
    // to each iteration.
    let iteration = counter(body[0].depth().checked_sub(1)?);
    body.iter()
        .all(|statement| statement.scalars().next().is_none())
        .then_some(())?;
    let reads = body
        .iter()
        .flat_map(|statement| statement.assign.cells())
        .filter(|cell| !cell.address.has(iteration));
    reads
        .flat_map(|read| body.iter().map(move |writer| (read, writer)))
        .find_map(|(read, writer)| {
            logic.budget.spend(20).ok()?;
            let meeting: Vec<_> = writer
                .assign
                .place
                .as_cell()
                .filter(|cell| cell.array == read.array)?
                .meeting(read)
                .collect();
            let past = meeting.iter().find(|poly| poly.factor(iteration) == 1)?;
            let happens = |more: &[Poly]| !logic.is_empty(writer.domain.iter().chain(more));
            (happens(&meeting) && happens(&[past - 1]) && happens(&[past.complement()]))
                .then(|| Poly::from(iteration) - past)
        })
}
