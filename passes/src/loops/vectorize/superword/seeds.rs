//! Finds where packs may start: neighbouring stores, similar variables, and long sums.

use crate::analysis::expr::{Expr, Graph, Node};
use crate::loops::analysis::{Iteration, Streams};
use crate::loops::kernel::vector::Place;
use crate::loops::vectorize::packs::{self, similar_runs};
use cranelift_codegen::ir::{Opcode, Type, types};

/// Stores of one type that follow each other in memory.
pub(super) struct Run {
    pub place: Place,
    pub ty: Type,
    pub values: Vec<Expr>,
}

pub(super) struct Seeds {
    /// All the stores.
    pub stores: Vec<Run>,
    /// The recurrences that are read, by their positions.
    pub variables: Vec<Vec<usize>>,
}

/// How many statements a pack stands for, and how many lanes it has. The further lanes repeat the
/// first, so that narrow data fill a vector. Vectors that are equal cost nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Width {
    pub statements: usize,
    pub lanes: usize,
}

impl Seeds {
    pub fn of(g: &Graph, streams: &Streams, iteration: &Iteration) -> Option<Self> {
        let placed = iteration
            .stores
            .iter()
            .map(|&(cell, value)| Some((streams.place_of(cell)?, cell.ty, value)));
        let mut placed: Vec<_> = placed.collect::<Option<_>>()?;
        placed.sort_unstable_by_key(|own| own.0);
        let runs = placed.chunk_by(|&(a, ty, _), &(b, other, _)| {
            ty == other && b == (a.0, a.1 + i64::from(ty.bytes()))
        });
        let run = |run: &[((usize, i64), Type, Expr)]| Run {
            place: Place::new(run[0].0.0, run[0].0.1),
            ty: run[0].1,
            values: run.iter().map(|own| own.2).collect(),
        };
        let all = &iteration.recurrences;
        let is_read = |&at: &usize| {
            let own = &all[at];
            own.reduction.is_none()
                && g.inputs(own.next).carried & g.inputs(own.current).carried != 0
        };
        let read = (0..all.len()).filter(is_read).collect();
        Some(Self {
            stores: runs.map(run).collect(),
            variables: similar_runs(g, streams, read, |&at| all[at].next),
        })
    }

    /// The widths that are worth a try, the most promising first.
    pub fn widths(&self, g: &Graph, streams: &Streams, iteration: &Iteration) -> Vec<Width> {
        let stores = self.stores.iter().map(|run| (run.values.len(), run.ty));
        let variables = (self.variables.iter())
            .map(|run| (run.len(), g.ty(iteration.recurrences[run[0]].current)));
        let seeds = Vec::from_iter(stores.chain(variables).filter(|own| own.0 > 1));
        let parts = g.reachable(iteration.roots());
        let data = parts.iter().filter(|&&e| !g.is_invariant(e));
        let loaded = data
            .clone()
            .filter(|&&e| matches!(g.node(e), Node::Load(..)));
        let narrowest = (loaded
            .map(|&e| g.bits(e))
            .chain(seeds.iter().map(|own| own.1.bits())))
        .min();
        let most = 128 / narrowest.unwrap_or(32) as usize;
        // Floats have no wider lanes than their own.
        let least = if data.clone().any(|&e| g.ty(e) == types::F32) {
            4
        } else {
            2
        };

        let packed = seeds
            .iter()
            .map(|own| own.0 + usize::from(own.0 == 3))
            .max();
        let lanes = (seeds.iter().map(|own| 128 / own.1.bits() as usize)).fold(least, usize::max);
        let of_seeds = packed.map(|count| (1 << count.ilog2()).min(most));
        let of_seeds = of_seeds.map(|statements| Width {
            statements,
            lanes: lanes.max(statements),
        });
        let terms = longest_sum(g, streams, &parts).filter(|&count| count >= 4);
        let of_sums = terms.map(|count| (1 << count.ilog2()).min(most).max(least));
        let of_sums = of_sums.into_iter().flat_map(|count| [count, count / 2]);
        let of_sums = of_sums
            .filter(|&count| count >= least.max(4).min(most))
            .map(|lanes| Width {
                statements: lanes,
                lanes,
            });
        let mut widths = Vec::from_iter(of_seeds.into_iter().chain(of_sums));
        widths.dedup();
        widths
    }
}

/// The most similar terms that one of the integer sums among `parts` has.
fn longest_sum(g: &Graph, streams: &Streams, parts: &[Expr]) -> Option<usize> {
    let is_sum = |e: &&Expr| matches!(g.node(**e), Node::Binary(Opcode::Iadd, ..));
    let sums = parts
        .iter()
        .filter(is_sum)
        .map(|&e| packs::terms(g, e, &|_| false));
    let terms = sums.max_by_key(Vec::len).filter(|terms| terms.len() >= 4)?;
    let runs = similar_runs(g, streams, terms, |&term| term);
    runs.iter().map(Vec::len).max()
}

impl Width {
    /// `items`, of which there are at most as many as statements, with one for each lane.
    pub fn fill<T: Copy>(self, items: &[T]) -> Vec<T> {
        let period = items.len().next_power_of_two();
        let item = |lane: usize| items[(lane % period).min(items.len() - 1)];
        (0..self.lanes).map(item).collect()
    }

    /// Whether `count` values of type `ty` are worth a pack.
    pub fn takes(self, count: usize, ty: Type) -> bool {
        count > 1 && ty.bits() as usize * self.lanes >= 128
    }
}
