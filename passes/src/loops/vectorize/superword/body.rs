//! Makes the code for one iteration, with its statements in lanes.

use super::seeds::{Seeds, Width};
use crate::analysis::expr::{Expr, Graph, Sign};
use crate::analysis::machine::Machine;
use crate::loops::Refusal;
use crate::loops::analysis::{Iteration, Recurrence, Spaces, Streams};
use crate::loops::kernel::vector::{Manner, Register, Store, VectorCode};
use crate::loops::kernel::{Extract, Outcome, Shape, VectorBody};
use crate::loops::vectorize::body::{Lowered, Setting};
use crate::loops::vectorize::lanes::Lowering;

/// The code of `iteration` in packs of `width`, and the iteration as that code sees it.
pub(super) fn of(
    g: &mut Graph,
    (iteration, streams, spaces): (&Iteration, &Streams, &Spaces),
    width: Width,
    target: Machine,
) -> Result<(VectorBody, Iteration, Shape), Refusal> {
    let (mut iteration, lanes) = (iteration.clone(), width.lanes as u32);
    iteration.copies = lanes.into();
    if width.statements == width.lanes {
        iteration.find_sums(g, width.lanes.max(4));
    }
    let seeds = Seeds::of(g, streams, &iteration).ok_or(Refusal::NoShuffle)?;
    let shape = Shape {
        lanes,
        period: lanes,
        narrowest: target.vector_bits / lanes,
        backward: false,
    };
    let code = VectorCode::new(target, &g.budget);
    let mut lowering = Lowering::new(g, code, (&iteration, streams, spaces), shape);
    let lowered = lower(&mut lowering, &seeds, width);
    let setting = Setting {
        streams,
        spaces,
        shape,
        target,
        is_search: false,
    };
    let mut body = VectorBody::finish(lowering, lowered, setting)?;
    body.unroll = 1;
    if reads_twice(&body, streams, spaces) {
        return Err(Refusal::VectorsMayRace);
    }
    Ok((body, iteration, shape))
}

fn lower(lowering: &mut Lowering, seeds: &Seeds, width: Width) -> Option<Lowered> {
    let all = &lowering.iteration.recurrences;
    let mut outcomes = vec![None; all.len()];
    let chunks = seeds
        .variables
        .iter()
        .flat_map(|run| run.chunks(width.statements));
    let mut packed = Vec::new();
    for chunk in chunks {
        if width.takes(chunk.len(), lowering.g.ty(all[chunk[0]].current)) {
            let variables = Vec::from_iter(width.fill(chunk).into_iter().map(|at| &all[at]));
            packed.push((chunk, lowering.hold(&variables)?, variables));
        }
    }
    let is_single =
        |at: &usize| all[*at].reduction.is_none() && packed.iter().all(|own| !own.0.contains(at));
    let singles = (0..all.len()).filter(is_single);
    let singles = singles.map(|at| Some((at, lowering.hold_scalar(&all[at])?)));
    let singles: Vec<_> = singles.collect::<Option<_>>()?;

    // Packs come first, so that scalar code can take what it needs from their lanes.
    for (chunk, registers, variables) in &packed {
        for (&at, outcome) in chunk.iter().zip(lowering.advance(variables, registers)?) {
            outcomes[at] = Some(outcome);
        }
    }
    let (mut stores, mut alone) = (Vec::new(), Vec::new());
    for run in &seeds.stores {
        for (values, first) in run
            .values
            .chunks(width.statements)
            .zip((0..).step_by(width.statements))
        {
            let place =
                |index: usize| (run.place).plus((first + index) as i64 * i64::from(run.ty.bytes()));
            if width.takes(values.len(), run.ty) {
                let pack = lowering.packer().pack(&width.fill(values));
                stores.extend(lowering.store_lanes((pack, run.ty), values.len(), place(0))?);
            } else {
                alone.extend(
                    values
                        .iter()
                        .enumerate()
                        .map(|(at, &value)| (place(at), value)),
                );
            }
        }
    }
    for (at, sum) in all
        .iter()
        .enumerate()
        .filter(|own| own.1.reduction.is_some())
    {
        outcomes[at] = Some(sum_in_lanes(lowering, sum, width)?);
    }
    for (place, value) in alone {
        let ty = lowering.g.ty(value);
        stores.push(Store {
            place,
            vector: lowering.scalar(value)?,
            ty,
            stride: ty.bytes().into(),
            manner: Manner::Always,
        });
    }
    for (at, register) in singles {
        outcomes[at] = Some(single(lowering, all[at].next, register)?);
    }
    let bails = lowering
        .iteration
        .bails
        .iter()
        .map(|&bail| lowering.scalar(bail));
    Some(Lowered {
        stores,
        outcomes: outcomes.into_iter().collect::<Option<_>>()?,
        bails: bails.collect::<Option<_>>()?,
        finds: None,
    })
}

fn single(lowering: &mut Lowering, next: Expr, register: Register) -> Option<Outcome> {
    let (vector, scalar) = (
        lowering.scalar(next)?,
        lowering.g.fresh(lowering.g.ty(next)),
    );
    lowering.code.set_next(register, vector);
    Some(Outcome {
        register,
        extract: Extract::Whole,
        scalar,
        value: scalar,
    })
}

fn sum_in_lanes(lowering: &mut Lowering, sum: &Recurrence, width: Width) -> Option<Outcome> {
    let mut sum = sum.clone();
    let (ty, terms) = (
        lowering.g.ty(sum.result),
        &mut sum.reduction.as_mut()?.terms,
    );
    let (mut packs, others) = lowering.packer().pack_terms(std::mem::take(terms));
    if !others.is_empty() {
        let mut lanes = vec![lowering.g.constant(ty, 0); width.lanes];
        let others = Vec::from_iter(
            others
                .into_iter()
                .map(|e| lowering.g.resize(e, ty, Sign::Unsigned)),
        );
        lanes[0] = others.into_iter().reduce(|a, b| lowering.g.add(a, b))?;
        packs.push(lowering.packer().pack(&lanes));
    }
    *terms = packs;
    lowering.outcome(&sum)
}

/// Whether two loads of `body` have a byte in common that another thread may change between them.
fn reads_twice(body: &VectorBody, streams: &Streams, spaces: &Spaces) -> bool {
    let spans = body.vectors.iter().filter_map(|&own| body.code.loaded(own));
    let racing = spans.filter(|own| spaces.is_concurrent(streams.0[own.0.stream].space));
    let mut spans: Vec<(usize, i64, i64)> = racing
        .map(|(place, size)| (place.stream, place.offset, size))
        .collect();
    spans.sort_unstable();
    (spans.windows(2)).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 + pair[0].2 > pair[1].1)
}
