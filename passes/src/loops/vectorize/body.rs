//! The vector code for one group of iterations, and what it costs.

use super::MAX_UNROLL;
use super::lanes::Lowering;
use crate::analysis::expr::{Graph, Node};
use crate::analysis::machine::Machine;
use crate::loops::Refusal;
use crate::loops::analysis::{Iteration, Spaces, Streams};
use crate::loops::kernel::vector::{Manner, Op, Store, Vector, VectorCode};
use crate::loops::kernel::{Extract, Outcome, Shape, VectorBody};
use cranelift_codegen::ir::{Opcode, Type};

/// Registers that a loop's temporaries need, besides those of its invariants.
const TEMPORARIES: u32 = 5;
/// The fewest iterations in a short group.
const MIN_PERIOD: u32 = 4;

/// The streams, memories, shape and target that a vector body is made for.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub streams: &'a Streams,
    pub spaces: &'a Spaces,
    pub shape: Shape,
    pub target: Machine,
    pub is_search: bool,
}

/// The roots of a body's code. [`VectorBody`] describes them.
pub(super) struct Lowered {
    pub stores: Vec<Store>,
    pub outcomes: Vec<Outcome>,
    pub bails: Vec<Vector>,
    pub finds: Option<Type>,
}

impl Shape {
    /// The shape that fills whole vectors with the narrowest data, and does whole iterations of the
    /// original.
    pub(super) fn of(g: &mut Graph, iteration: &Iteration, target: Machine) -> Self {
        let mut roots = iteration.roots();
        roots.extend(iteration.stores.iter().map(|&(cell, _)| cell.contents(g)));
        let carried = iteration
            .recurrences
            .iter()
            .map(|recurrence| g.bits(recurrence.result));
        let (mut narrowest, mut downward) = (carried.min().unwrap_or(64), 0);
        let mut has_stream = false;
        for e in g.reachable(roots).into_iter() {
            let bits = match g.node(e) {
                _ if g.is_invariant(e) => continue,
                Node::Load(_, address) => {
                    downward -= g.as_strided(address).map_or(0, |(_, step)| step.signum());
                    has_stream = true;
                    g.bits(e)
                }
                // Only 32-bit integers convert to and from floats everywhere.
                Node::Unary(_, a) if g.ty(a).is_int() != g.ty(e).is_int() => 32,
                _ if g.ty(e).is_int() => continue,
                _ => g.bits(e),
            };
            narrowest = narrowest.min(bits);
        }
        if !has_stream {
            narrowest = narrowest.min(32);
        }
        let (natural, copies) = (target.lanes(narrowest), iteration.copies as u32);
        let lanes = copies * (natural >> copies.trailing_zeros()).max(1);
        Self {
            lanes,
            period: lanes,
            narrowest,
            backward: downward > 0,
        }
    }

    /// A group for `count` iterations, if those cannot fill this shape. Its narrowest lanes repeat.
    pub(super) fn shortened(
        self,
        g: &Graph,
        iteration: &Iteration,
        count: u64,
        target: Machine,
    ) -> Option<Self> {
        let period = 1
            << count
                .checked_mul(iteration.copies as u64)?
                .checked_ilog2()?
                .min(4);
        (period % iteration.copies as u32 == 0 && (MIN_PERIOD..self.lanes).contains(&period))
            .then_some(())?;
        let stored = iteration.stores.iter().map(|own| own.0.ty.bits());
        let carried = iteration.recurrences.iter().map(|own| g.bits(own.result));
        let narrowest = stored
            .chain(carried)
            .fold(target.vector_bits / period, u32::min);
        let lanes = target.lanes(narrowest);
        // Lanes that repeat would count twice in a reduction.
        (lanes == period || iteration.recurrences.is_empty()).then_some(Self {
            lanes,
            period,
            narrowest,
            ..self
        })
    }
}

impl VectorBody {
    pub(super) fn of(
        g: &mut Graph,
        iteration: &Iteration,
        setting: Setting,
    ) -> Result<Self, Refusal> {
        let parts = (iteration, setting.streams, setting.spaces);
        let code = VectorCode::new(setting.target, &g.budget);
        let mut lowering = Lowering::new(g, code, parts, setting.shape);
        let lowered = (|| {
            let stores = lowering.stores()?;
            let outcomes = iteration.recurrences.iter().map(|r| lowering.outcome(r));
            let outcomes = outcomes.collect::<Option<Vec<_>>>()?;
            let is_pure_search = setting.is_search && stores.is_empty() && outcomes.is_empty();
            let (bails, finds) = match is_pure_search.then(|| lowering.first_bail()).flatten() {
                Some((mask, ty)) => (vec![mask], Some(ty)),
                None => {
                    let bails = iteration.bails.iter().map(|&own| lowering.any(own));
                    (bails.collect::<Option<_>>()?, None)
                }
            };
            Some(Lowered {
                stores,
                outcomes,
                bails,
                finds,
            })
        })();
        Self::finish(lowering, lowered, setting)
    }

    /// The body that does what is `lowered`, or why `lowering` could not.
    pub(super) fn finish(
        mut lowering: Lowering,
        lowered: Option<Lowered>,
        setting: Setting,
    ) -> Result<Self, Refusal> {
        let Lowered {
            stores,
            outcomes,
            bails,
            finds,
        } = lowered.ok_or_else(|| explain(&lowering))?;
        if lowering.g.is_full() {
            return Err(Refusal::TooLarge("expressions"));
        }
        let is_conditional = stores.iter().any(|store| store.manner != Manner::Always);
        let store_mask = is_conditional.then(|| lowering.store_mask()).flatten();
        let mut code = lowering.code;
        let reads = outcomes.iter().map(|outcome| {
            let ty = code.registers[outcome.register].ty;
            code.push(Op::Read(outcome.register), ty, &[])
        });
        let reads = reads.collect::<Option<Vec<_>>>().ok_or(TOO_MUCH_CODE)?;
        let stored = stores.iter().flat_map(Store::operands);
        let vectors = code.needed_by(stored.chain(reads).chain(bails.iter().copied()));

        let held = |&&v: &&Vector| code.is_invariant(v) || matches!(code[v].op, Op::Read(_));
        let held = (vectors.iter().filter(held)).filter(|&&v| code[v].ty.is_vector());
        let held = held.count() as u32;
        let reloads = (held + TEMPORARIES).saturating_sub(setting.target.vector_registers());
        let store_cost = |store: &Store| {
            let space = setting.streams.0[store.place.stream].space;
            (setting.target).store_cost(store, setting.spaces.is_private(space))
        };
        let storing: u32 = stores.iter().map(store_cost).sum();
        let cost = code.cost_of(&vectors) + storing + 2 * bails.len() as u32 + reloads;
        let built = vectors.iter().filter_map(|&own| match code[own].op {
            Op::Scalars(id, _) if code.is_invariant(own) => Some(3 * code.scalars[id].lanes.len()),
            _ => None,
        });
        let extracting = outcomes.iter().map(|own| match own.extract {
            Extract::All(_) => 12,
            Extract::Position(..) => 28,
            Extract::Lane(_) => 2,
            Extract::Whole => 0,
        });
        Ok(Self {
            condition: None,
            setup: built.sum::<usize>() as u32 + 2 * held + extracting.sum::<u32>(),
            unroll: match cost {
                // Leaving a group to the original loop needs the state at that group's start.
                _ if !bails.is_empty() || setting.streams.have_pitch() => 1,
                ..=10 => MAX_UNROLL,
                11..=28 => 2,
                _ => 1,
            },
            code,
            vectors,
            arms: Vec::new(),
            bails,
            finds,
            stores,
            store_mask,
            outcomes,
            cost,
            store_cost: storing,
        })
    }
}

const TOO_MUCH_CODE: Refusal = Refusal::TooLarge("vector code");

fn explain(lowering: &Lowering) -> Refusal {
    if let Err(exhausted) = lowering.g.budget.check() {
        return exhausted.into();
    } else if lowering.code.is_over_budget() {
        return TOO_MUCH_CODE;
    }
    match lowering.culprit() {
        Some((Node::Unary(opcode, _) | Node::Binary(opcode, ..), ty)) => {
            Refusal::NoLowering(opcode, ty)
        }
        Some((Node::Fma(..), ty)) => Refusal::NoLowering(Opcode::Fma, ty),
        Some((Node::Affine { .. }, ty)) => Refusal::NoLowering(Opcode::Imul, ty),
        _ => Refusal::NoShuffle,
    }
}
