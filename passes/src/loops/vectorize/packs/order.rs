//! Guesses which expressions belong side by side, and in which order.

use super::place_of;
use crate::analysis::expr::{Expr, Graph, Node};
use crate::loops::analysis::Streams;
use cranelift_codegen::ir::Opcode;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// How deep two expressions must look alike.
const DEPTH: u32 = 3;
/// How many loads of an expression decide its place.
const LOADS: usize = 16;

/// `items` in runs whose expressions look alike, each in the order of the memory that they read.
pub(in crate::loops::vectorize) fn similar_runs<T: Copy>(
    g: &Graph,
    streams: &Streams,
    items: Vec<T>,
    expr: impl Fn(&T) -> Expr,
) -> Vec<Vec<T>> {
    let keyed = |item: T| {
        let parts = g.reachable([expr(&item)]).into_iter();
        let places = parts.filter_map(|e| place_of(g, streams, e));
        let mut places = Vec::from_iter(places.map(|own| (own.stream, own.offset)));
        places.sort_unstable();
        places.truncate(LOADS);
        (
            (
                (g.ty(expr(&item)).index(), outline(g, expr(&item), DEPTH)),
                places,
                expr(&item),
            ),
            item,
        )
    };
    let mut keyed = Vec::from_iter(items.into_iter().map(keyed));
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    let runs = keyed.chunk_by(|a, b| a.0.0 == b.0.0);
    runs.map(|run| run.iter().map(|own| own.1).collect())
        .collect()
}

/// A hash of the top operations of `e`, which tells neither its leaves nor its signs apart.
fn outline(g: &Graph, e: Expr, depth: u32) -> u64 {
    g.budget.charge(3);
    let opcode = g.operator(e).map(|own| match own.opcode() {
        Opcode::Isub => Opcode::Iadd,
        Opcode::Fsub => Opcode::Fadd,
        other => other,
    });
    let is_open = depth > 1 && opcode.is_some() && !g.is_invariant(e);
    let parts = g.operands(e).into_iter().filter(|_| is_open);
    let inner = parts.map(|own| outline(g, own, depth - 1));
    let kind = (
        g.ty(e),
        g.is_invariant(e),
        matches!(g.node(e), Node::Carried(_)),
    );
    let opcode = opcode.filter(|_| !kind.1);
    FxBuildHasher.hash_one((opcode, kind, inner.fold(0, u64::wrapping_add)))
}
