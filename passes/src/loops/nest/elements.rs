//! Gives the stores that only move bits the type of their array's elements.
//!
//! LLVM stores a float constant as an integer, and a row that is filled or copied is lifted byte by
//! byte. Either would hide a store from the loads of its elements.

use super::logic::counter;
use super::tree::{self, Item, Kind, Loop, Nest};
use crate::analysis::expr::Graph;
use crate::analysis::sets::Poly;
use crate::loops::Refusal;
use crate::loops::kernel::{Assign, Cell, Place, Term};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::I8;
use rustc_hash::FxHashMap;

pub(super) fn unify(nest: &mut Nest, g: &mut Graph) -> Result<(), Refusal> {
    let mut types = FxHashMap::default();
    for cell in tree::all_assigns(&nest.body).flat_map(Assign::cells) {
        let known: &mut Type = types.entry(cell.array).or_insert(cell.ty);
        if (cell.ty.bits(), cell.ty.is_float()) > (known.bits(), known.is_float()) {
            *known = cell.ty;
        }
    }
    widen_rows(&mut nest.body, &types, g)?;
    tree::edit(&mut nest.body, &mut |assign| {
        if let (Some(cell), Some(bits)) = (assign.place.as_cell(), assign.value.as_const(g))
            && let Some(&ty) = types
                .get(&cell.array)
                .filter(|ty| ty.bits() == cell.ty.bits())
        {
            assign.value = constant(g, ty, bits);
            assign.place = Cell { ty, ..cell.clone() }.into();
        }
    });
    Ok(())
}

fn widen_rows(
    body: &mut [Item],
    types: &FxHashMap<usize, Type>,
    g: &mut Graph,
) -> Result<(), Refusal> {
    for item in body {
        match &mut item.kind {
            Kind::Loop(lp) if lp.header.is_none() => widen(lp, types, g)?,
            Kind::Loop(lp) => widen_rows(&mut lp.body, types, g)?,
            Kind::Assign(_) => {}
        }
    }
    Ok(())
}

fn widen(lp: &mut Loop, types: &FxHashMap<usize, Type>, g: &mut Graph) -> Result<(), Refusal> {
    let [
        Item {
            kind: Kind::Assign(assign),
            ..
        },
    ] = &mut lp.body[..]
    else {
        return Err(Refusal::Shape);
    };
    let target = assign.place.as_cell().ok_or(Refusal::Shape)?;
    let source = assign.value.as_read().and_then(Place::as_cell);
    // A loop copies upwards, which is a move only if the two do not overlap.
    if source.is_some_and(|source| source.array == target.array) {
        return Err(Refusal::Shape);
    }
    let known = [Some(target), source]
        .into_iter()
        .flatten()
        .map(|cell| types[&cell.array]);
    let ty = known.into_iter().find(|&ty| ty != I8).unwrap_or(I8);
    let (size, iteration) = (i64::from(ty.bytes()), counter(lp.depth));
    let wide = |cell: &Cell| Cell {
        ty,
        ..cell.map(&|poly| poly.replace(iteration, &(Poly::from(iteration) * size)))
    };
    let value = match (source, assign.value.as_const(g)) {
        (Some(source), _) => Term::read(wide(source).into(), ty),
        (None, Some(byte)) => constant(g, ty, byte * (u64::MAX / 255)),
        _ => return Ok(()),
    };
    if let Some(count) = lp.count.divided_by(size) {
        *assign = Assign::new(wide(target).into(), value);
        lp.count = count;
    }
    Ok(())
}

fn constant(g: &mut Graph, ty: Type, bits: u64) -> Term {
    let e = g.constant(ty, bits);
    Term::invariant(g, e)
}
