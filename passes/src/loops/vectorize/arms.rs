//! Finds the parts of a vector body that can be skipped when no lane needs them.
//!
//! ```text
//! w3 = fmul w0, w0                        if any lane of w2 is set:
//! w4 = fadd w3, w1              =>            w3 = fmul w0, w0
//! w5 = blend w2, w4, w0                       w4 = fadd w3, w1
//!                                         w5 = blend w2, w4, w0
//! ```
//!
//! An arm is an operand of a selection, with the vectors that it post-dominates. Where it is skipped,
//! the selection ignores every bit of it. The stores together are an arm too, if each would write
//! what memory holds unless some condition is met. Either way the loads that are still made come
//! before the group's stores.
//!
//! Only the original's own branches give arms, so no branch is harder to predict than before.

use crate::budget::Exhausted;
use crate::loops::cost::SKIP;
use crate::loops::kernel::VectorBody;
use crate::loops::kernel::vector::{Arm, Goal, Need, Op, Store, Vector};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::Opcode;

/// The least cost of an arm that is worth its branch.
const MIN_ARM: u32 = SKIP + 2;

/// Gives `body` its arms. A load from one of the streams `rare` is worth an arm by itself.
pub(super) fn add(body: &mut VectorBody, lanes: u32, rare: &[usize]) -> Result<(), Exhausted> {
    let vectors = (body.code).needed_by(body.vectors.iter().copied().chain(body.store_mask));
    body.cost += body.code.cost_of(&vectors) - body.code.cost_of(&body.vectors);
    body.vectors = vectors;
    let carried = body.vectors.iter().filter_map(|&v| match body.code[v].op {
        Op::Read(register) => Some(body.code.registers[register].next),
        _ => None,
    });
    let tested = body.bails.iter().copied().chain(body.store_mask);
    let roots = Vec::from_iter(carried.chain(tested));
    let stored = body.stores.iter().flat_map(Store::operands);
    let users = Users::of(body, stored.chain(roots.iter().copied()))?;

    let mut home = SecondaryMap::<Vector, Option<usize>>::new();
    let mut arms = Vec::from_iter(
        body.store_mask
            .map(|mask| Arm::new((mask, Need::Set), lanes, Goal::Stores)),
    );
    for (arm, result) in operand_arms(body, &users, rare).into_iter().rev() {
        home[result] = Some(arms.len());
        arms.push(arm);
    }
    // Each vector will look for its arm among them all.
    body.code
        .budget
        .spend(arms.len() * body.vectors.len() / 4)?;

    let mut always = EntitySet::new();
    always.extend(body.code.needed_by(roots));
    for &vector in body.vectors.iter().rev().filter(|&&v| is_movable(body, v)) {
        let with_stores = body.store_mask.is_some() && !always.contains(vector);
        let inherited = users.post_dominator[vector].and_then(|user| home[user]);
        home[vector] = home[vector].or(inherited).or(with_stores.then_some(0));
    }
    for &vector in &body.vectors {
        if let Some(index) = home[vector] {
            let args = body.code[vector].args.iter();
            let inputs = args.filter(|&&arg| home[arg] < Some(index) && is_movable(body, arg));
            arms[index].inputs.extend(inputs);
            arms[index].vectors.push(vector);
        }
    }
    for arm in &mut arms {
        arm.inputs.sort_unstable();
        arm.inputs.dedup();
    }
    body.arms = arms;
    Ok(())
}

/// The costlier operand of each selection, if it costs enough, with its arm. Inner arms come first.
fn operand_arms(body: &VectorBody, users: &Users, rare: &[usize]) -> Vec<(Arm, Vector)> {
    // What skipping a vector would save, with all that it post-dominates, beyond the arms among that.
    let mut saving = SecondaryMap::<Vector, u32>::new();
    let mut arms = Vec::new();
    for &vector in body.vectors.iter().filter(|&&v| is_movable(body, v)) {
        let inst = &body.code[vector];
        saving[vector] += match inst.op {
            Op::Load(place) | Op::LoadWide(place, _) if rare.contains(&place.stream) => MIN_ARM,
            _ => body.code.cost_of(&[vector]),
        };
        // The arm of a lone store has made the same test.
        let is_tested = body.store_mask.is_some()
            && users.count[vector] == 1
            && matches!(&body.stores[..], [store] if store.vector == vector);
        if let Some(lanes) = body.code.selects(vector).filter(|_| !is_tested) {
            let choices = match (inst.op, &inst.args[..]) {
                (Op::Blend, &[mask, a, b]) => {
                    vec![(a, (mask, Need::Set)), (b, (mask, Need::Clear))]
                }
                (Op::Apply(Opcode::Band), &[a, mask]) => vec![(a, (mask, Need::Set))],
                (Op::Apply(Opcode::Bor) | Op::AndNot, &[a, mask]) => vec![(a, (mask, Need::Clear))],
                _ => Vec::new(),
            };
            let own = choices.into_iter().filter(|it| users.count[it.0] == 1);
            if let Some((operand, test)) = own.max_by_key(|it| saving[it.0])
                && saving[operand] >= MIN_ARM
            {
                saving[vector] = saving[vector] - saving[operand] + SKIP;
                arms.push((Arm::new(test, lanes, Goal::Operand(vector)), operand));
            }
        }
        if let Some(user) = users.post_dominator[vector] {
            saving[user] += saving[vector];
        }
    }
    arms
}

fn is_movable(body: &VectorBody, vector: Vector) -> bool {
    !matches!(body.code[vector].op, Op::Read(_) | Op::Pool) && !body.code.is_invariant(vector)
}

/// How the vectors of a body are used.
struct Users {
    count: SecondaryMap<Vector, u32>,
    /// The nearest vector through which all uses pass, if there is one.
    post_dominator: SecondaryMap<Vector, Option<Vector>>,
}

impl Users {
    fn of(body: &VectorBody, roots: impl Iterator<Item = Vector>) -> Result<Self, Exhausted> {
        let mut users = Self {
            count: SecondaryMap::new(),
            post_dominator: SecondaryMap::new(),
        };
        roots.for_each(|root| users.count[root] += 1);
        for &user in body.vectors.iter().rev() {
            for &arg in body.code[user]
                .args
                .iter()
                .filter(|&&arg| is_movable(body, arg))
            {
                users.count[arg] += 1;
                let (mut a, mut b) = (Some(user), users.post_dominator[arg]);
                // Users come after their operands, so the earlier of two climbs to meet the other.
                while let Some((x, y)) = a.zip(b).filter(|(x, y)| x != y) {
                    body.code.budget.spend(1)?;
                    (a, b) = (users.post_dominator[x.min(y)], Some(x.max(y)));
                }
                users.post_dominator[arg] = match users.count[arg] {
                    1 => Some(user),
                    _ => a.and(b),
                };
            }
        }
        Ok(users)
    }
}
