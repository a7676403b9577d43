//! Works out how many iterations of a nest's outermost loop the fuel pays for, and what they cost.
//!
//! A loop whose iterations all cost the same is a product. Any other is summed at run time, which
//! takes a step for each row of the nest. The arithmetic saturates at [`TOO_MUCH`], and an iteration
//! that costs as much is left to the original, so every cost that is charged is exact.

use super::chunks::Charge;
use super::entry::Builder;
use super::guard::Guard;
use super::logic::counter;
use crate::analysis::expr::{Expr, Graph};
use crate::analysis::sets::Poly;
use crate::loops::Refusal;
use crate::loops::analysis::Polls;
use crate::loops::kernel::{Meter, Range, Sum};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;

const TOO_MUCH: i64 = 1 << 31;
/// The most steps of a sum, and the most iterations of a chunk that has sums. Nothing polls while the
/// meter runs, and it also sums loops that the fast copy has dropped.
const MAX_SUMMED: i64 = 4096;
const MAX_METERED: i64 = 48;

pub(super) struct Paid {
    /// The first iteration that is not paid for.
    pub end: Expr,
    pub spent: Expr,
    /// What gives those two their values, unless a division does.
    pub meter: Option<Meter>,
}

/// The iterations from `from` up to `limit` that leave `fuel` negative, when each has these `charges`.
pub(super) fn paid_for(
    builder: &mut Builder,
    charges: &[(Guard, Charge)],
    fuel: Expr,
    [from, limit]: [Expr; 2],
) -> Result<Paid, Refusal> {
    let iteration = builder.counter(0);
    let mut sums = Vec::new();
    let cost = cost_of(builder, charges, &mut sums)?;
    let g = &mut *builder.g;
    let is_exact = g.compare_const(IntCC::UnsignedLessThan, cost, TOO_MUCH);
    let room = Polls::room(g, fuel);
    if sums.is_empty() && !mentions(g, cost, iteration) {
        let each = g.binary_const(Opcode::Umax, cost, 1);
        let (wanted, paid) = (g.sub(limit, from), g.binary(Opcode::Udiv, room, each));
        let (count, none) = (g.binary(Opcode::Smin, wanted, paid), g.constant(I64, 0));
        let count = g.select(is_exact, count, none);
        return Ok(Paid {
            end: g.add(from, count),
            spent: g.mul(count, cost),
            meter: None,
        });
    }
    let (spent, beyond_any_room) = (g.fresh(I64), g.constant(I64, i64::MIN));
    let has_fuel = g.compare_const(IntCC::SignedLessThan, fuel, 0);
    let most = g.binary_const(Opcode::Iadd, from, MAX_METERED);
    let limit = if sums.is_empty() {
        limit
    } else {
        g.binary(Opcode::Smin, limit, most)
    };
    let meter = Meter {
        iteration,
        limit: g.select(has_fuel, limit, from),
        spent,
        room,
        sums,
        cost: g.select(is_exact, cost, beyond_any_room),
    };
    Ok(Paid {
        end: iteration,
        spent,
        meter: Some(meter),
    })
}

/// `amount` for each of `count` iterations, if there are any.
pub(super) fn times(g: &mut Graph, amount: Expr, count: Expr) -> Expr {
    let count = g.binary_const(Opcode::Smax, count, 0);
    let [amount, count] = [amount, count].map(|e| g.binary_const(Opcode::Umin, e, TOO_MUCH));
    let product = g.mul(amount, count);
    g.binary_const(Opcode::Umin, product, TOO_MUCH)
}

fn mentions(g: &Graph, e: Expr, leaf: Expr) -> bool {
    g.reachable([e]).contains(&leaf)
}

fn cost_of(
    builder: &mut Builder,
    charges: &[(Guard, Charge)],
    sums: &mut Vec<Sum>,
) -> Result<Expr, Refusal> {
    let mut total = builder.g.constant(I64, 0);
    for (guard, charge) in charges {
        let cost = match charge {
            Charge::Amount(amount) => {
                let amount = builder.value(amount)?;
                let amount = builder.g.binary_const(Opcode::Umin, amount, TOO_MUCH);
                builder.select(guard, amount, 0)?
            }
            Charge::Loop { depth, count, body } => {
                let whole = builder.value(count)?;
                let runs = builder.select(guard, whole, 0)?;
                loop_cost(builder, (*depth, runs), body, sums)?
            }
        };
        total = builder.g.add(total, cost);
    }
    Ok(total)
}

fn loop_cost(
    builder: &mut Builder,
    (depth, count): (usize, Expr),
    body: &[(Guard, Charge)],
    sums: &mut Vec<Sum>,
) -> Result<Expr, Refusal> {
    let (own, earlier) = (builder.counter(depth), sums.len());
    let [mut total, mut varying] = [builder.g.constant(I64, 0); 2];
    for charge in body {
        if let Some(cost) = in_ranges(builder, (depth, count), charge)? {
            total = builder.g.add(total, cost);
            continue;
        }
        let each = cost_of(builder, std::slice::from_ref(charge), sums)?;
        varying = builder.g.add(varying, each);
    }
    let g = &mut *builder.g;
    // A sum within a loop would take as long as the nest's own work, or have to be made again for each row.
    if sums.len() > earlier {
        return Err(Refusal::FuelByData);
    } else if !mentions(g, varying, own) {
        let product = times(g, varying, count);
        return Ok(g.add(total, product));
    }
    let count = g.binary_const(Opcode::Smax, count, 0);
    let sum = Sum {
        counter: own,
        count: g.binary_const(Opcode::Smin, count, MAX_SUMMED),
        term: g.binary_const(Opcode::Umin, varying, TOO_MUCH),
        total: g.fresh(I64),
    };
    let (is_whole, too_much) = (
        g.compare(IntCC::Equal, count, sum.count),
        g.constant(I64, TOO_MUCH),
    );
    let summed = g.select(is_whole, sum.total, too_much);
    sums.push(sum);
    Ok(g.add(total, summed))
}

/// The cost of a constant amount in all the iterations of a loop, if its guard only bounds the counter.
fn in_ranges(
    builder: &mut Builder,
    (depth, count): (usize, Expr),
    (guard, charge): &(Guard, Charge),
) -> Result<Option<Expr>, Refusal> {
    let (var, logic) = (counter(depth), builder.logic);
    let is_bound = |poly: &Poly| poly.factor(var).abs() <= 1 && !logic.hides(poly, var);
    let amount = match charge {
        Charge::Amount(amount) if guard.0.iter().flatten().all(is_bound) => amount.as_constant(),
        _ => None,
    };
    let Some(amount) = amount.filter(|_| guard.0.iter().flatten().any(|poly| poly.has(var))) else {
        return Ok(None);
    };
    let (amount, mut total) = (builder.g.constant(I64, amount), builder.g.constant(I64, 0));
    for case in &guard.0 {
        let (range, mut first, mut end) = (Range::of(var, case), builder.g.constant(I64, 0), count);
        for lower in &range.lower {
            let lower = builder.value(lower)?;
            first = builder.g.binary(Opcode::Smax, first, lower);
        }
        for upper in &range.upper {
            let beyond = builder.value(&(upper + 1))?;
            end = builder.g.binary(Opcode::Smin, end, beyond);
        }
        let others = Guard(vec![
            case.iter().filter(|poly| !poly.has(var)).cloned().collect(),
        ]);
        let length = builder.g.sub(end, first);
        let length = builder.select(&others, length, 0)?;
        let cost = times(builder.g, amount, length);
        total = builder.g.add(total, cost);
    }
    Ok(Some(total))
}
