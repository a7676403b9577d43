//! Puts the partial results of an integer reduction back into one scalar.
//!
//! ```text
//! v = [x, 0]                           s = x
//! for k: v = v + a[2k..2k + 2]   =>    for k: s = s + a[2k]; s = s + a[2k + 1]
//! v[0] + v[1]                          s
//! ```
//!
//! The scalar is a new parameter of the loop, which equals the lanes' total in every iteration
//! because the operation is associative and commutative. Whatever else uses the lanes keeps them.

use super::lanes::{Lane, Lanes, pair_of};
use crate::analysis::expr::mask;
use crate::ir::flow::{Edge, LoopId, defining_block};
use crate::ir::insts::{constant, definition};
use crate::loops::Refusal;
use crate::loops::nest::region::{Control, Region};
use cranelift_codegen::ir::{Function, Inst, Opcode, Type, Value};

/// The most operations that make the total, and the most that one iteration applies to a lane.
const MAX_OPERATIONS: usize = 64;
const MAX_STEPS: u32 = 4;

/// One lane of a vector that a loop carries.
struct Partial {
    lp: LoopId,
    /// The position of the vector among the parameters of the loop's header.
    position: usize,
    /// The lane at the end of an iteration.
    next: Lane,
    /// What an iteration combines it with, in order.
    terms: Vec<Lane>,
}

/// The scalar for `total`, which `user` extracts. None if it is not the total of a reduction.
pub(super) fn serialize(
    lanes: &mut Lanes,
    user: Inst,
    total: Lane,
) -> Result<Option<Value>, Refusal> {
    let region = lanes.region;
    let Control {
        func, flow, forest, ..
    } = region.control;
    lanes.budget.spend(30 * MAX_OPERATIONS)?;
    let Some((opcode, partials)) = partials(region, user, total) else {
        return Ok(None);
    };
    let (lp, last) = (partials[0].lp, partials[partials.len() - 1].next.vector);
    let (header, back_edge) = (forest.header(lp), region.back_edge(lp)?);
    let param = lanes.new_param(header, total.ty);

    let (mut sum, at) = (param, func.dfg.value_def(last).unwrap_inst());
    for &term in partials.iter().flat_map(|partial| &partial.terms) {
        let term = lanes.get(term)?;
        sum = lanes.binary(at, opcode, [sum, term]);
    }
    for &edge in flow.incoming(header) {
        let arg = match edge == back_edge {
            true => sum,
            false => start(lanes, opcode, edge, &partials)?,
        };
        lanes.pass(edge, param, arg);
    }
    Ok(Some(sum))
}

/// The operation and the lanes of which `total` is made, in the order of their definitions.
fn partials(region: &Region, user: Inst, total: Lane) -> Option<(Opcode, Vec<Partial>)> {
    let Control { func, forest, .. } = region.control;
    let opcode = definition(func, origin(func, total).vector)?.0;
    identity(opcode, total.ty)?;
    let (block, mut open, mut found) = (func.layout.inst_block(user)?, vec![total], Vec::new());
    for _ in 0..MAX_OPERATIONS {
        let Some(lane) = open.pop().map(|lane| origin(func, lane)) else {
            break;
        };
        match forest
            .left_by(defining_block(func, lane.vector)?, block)
            .next()
        {
            Some(lp) => found.push(partial(region, lp, opcode, lane)?),
            None => open.extend(operands(func, opcode, lane)?),
        }
    }
    let home = |partial: &Partial| defining_block(func, partial.next.vector);
    let is_one_loops = found.iter().all(|own| home(own) == home(&found[0]));
    (open.is_empty() && found.len() > 1 && is_one_loops).then_some(())?;
    found.sort_by(|a, b| {
        let [first, second] = [a, b].map(|own| func.dfg.value_def(own.next.vector).unwrap_inst());
        (func.layout.pp_cmp(first, second)).then(a.next.offset.cmp(&b.next.offset))
    });
    Some((opcode, found))
}

/// `next` as a lane that `lp` carries, if each iteration only combines it with other values.
fn partial(region: &Region, lp: LoopId, opcode: Opcode, next: Lane) -> Option<Partial> {
    let Control { func, forest, .. } = region.control;
    let header = Some(forest.header(lp)).filter(|&own| region.blocks.contains(own))?;
    let mut args = region.back_edge(lp).ok()?.args(func);
    let position = args.position(|arg| {
        let vector = arg
            .as_value()
            .filter(|&arg| func.dfg.value_type(arg).is_vector());
        vector.is_some_and(|vector| origin(func, next.within(vector)) == next)
    })?;
    let previous = next.within(func.dfg.block_params(header)[position]);
    let terms = terms(func, opcode, [previous, next], MAX_STEPS).filter(|own| !own.is_empty())?;
    Some(Partial {
        lp,
        position,
        next,
        terms,
    })
}

/// The lanes that `from` is combined with to give `to`.
fn terms(func: &Function, opcode: Opcode, [from, to]: [Lane; 2], steps: u32) -> Option<Vec<Lane>> {
    let to = origin(func, to);
    if to == from {
        return Some(Vec::new());
    }
    let ([a, b], steps) = (operands(func, opcode, to)?, steps.checked_sub(1)?);
    [(a, b), (b, a)].into_iter().find_map(|(rest, term)| {
        let mut all = terms(func, opcode, [from, rest], steps)?;
        let term = origin(func, term);
        // A dot product adds two of the source's iterations to each lane.
        match operands(func, Opcode::IaddPairwise, term).filter(|_| opcode == Opcode::Iadd) {
            Some(pair) => all.extend(pair),
            None => all.push(term),
        }
        Some(all)
    })
}

/// The total of the lanes with which `edge` enters the loop.
fn start(
    lanes: &mut Lanes,
    opcode: Opcode,
    edge: Edge,
    partials: &[Partial],
) -> Result<Value, Refusal> {
    let (func, ty) = (lanes.region.control.func, partials[0].next.ty);
    let (neutral, mut values) = (identity(opcode, ty), Vec::new());
    for partial in partials {
        let arg = edge
            .args(func)
            .nth(partial.position)
            .and_then(|arg| arg.as_value());
        let value = lanes.get(partial.next.within(arg.ok_or(Refusal::Call)?))?;
        let is_repeated = !matches!(opcode, Opcode::Iadd | Opcode::Imul | Opcode::Bxor)
            && values.contains(&value);
        if !is_repeated && constant::bits(&lanes.func, value).map(i64::cast_unsigned) != neutral {
            values.push(value);
        }
    }
    let total = (values.into_iter()).reduce(|a, b| lanes.binary(edge.inst, opcode, [a, b]));
    Ok(total.unwrap_or_else(|| lanes.constant(ty, neutral.unwrap_or(0))))
}

/// The value that changes nothing. None unless `opcode` is associative and commutative on `ty`.
fn identity(opcode: Opcode, ty: Type) -> Option<u64> {
    use Opcode::*;
    let ones = ty.is_int().then(|| mask(ty.bits()))?;
    Some(match opcode {
        Iadd | Bor | Bxor | Umax => 0,
        Imul => 1,
        Band | Umin => ones,
        Smin => ones >> 1,
        Smax => ones ^ ones >> 1,
        _ => return None,
    })
}

/// `lane`, before it was cast and shuffled.
fn origin(func: &Function, lane: Lane) -> Lane {
    let sources = std::iter::successors(Some(lane), |lane| lane.source(func));
    sources.take(8).last().unwrap_or(lane)
}

/// The lanes of which `opcode` makes `lane`.
fn operands(func: &Function, opcode: Opcode, lane: Lane) -> Option<[Lane; 2]> {
    let (_, args) = definition(func, lane.vector).filter(|own| own.0 == opcode)?;
    let is_lanewise = matches!(opcode, Opcode::Band | Opcode::Bor | Opcode::Bxor)
        || func.dfg.value_type(lane.vector).lane_type() == lane.ty;
    is_lanewise.then(|| match opcode {
        Opcode::IaddPairwise => pair_of(args, lane),
        _ => [0, 1].map(|at| lane.within(args[at])),
    })
}
