//! Recovers rows and columns from the addresses of each array that is written.
//!
//! If `address = stride * row + rest`, and all the array's rests lie within one stride, two
//! addresses are equal just when their rows and their rests are. That is proved, or tested before
//! the nest. The rests are then split in the same way.

use super::arrays::{Bound, Span};
use super::guard::Case;
use super::logic::{Definition, Logic, MAX_DEPTH, counter};
use super::tree::{self, Nest};
use crate::analysis::sets::{Poly, gcd};
use crate::loops::Refusal;
use crate::loops::kernel::Cell;
use rustc_hash::FxHashMap;

/// One address of an array, and each place where it is used.
struct Reference {
    address: Poly,
    cases: Vec<Case>,
    subscripts: Vec<Poly>,
    rest: Poly,
}

pub(super) fn recover(nest: &mut Nest, logic: &mut Logic) -> Result<(), Refusal> {
    let mut written: Vec<&Cell> = tree::all_assigns(&nest.body)
        .filter_map(|a| a.place.as_cell())
        .collect();
    written.sort_by_key(|cell| cell.array);
    written.dedup_by_key(|cell| cell.array);
    let mut found = FxHashMap::default();
    for first in written {
        let origin = first
            .address
            .filter(|monomial, _| !monomial.vars().any(|var| logic.moves(var)));
        let (mut references, mut is_even) = (Vec::<Reference>::new(), true);
        tree::visit(&nest.body, &[], &mut |assign, case| {
            for cell in assign.cells().filter(|cell| cell.array == first.array) {
                is_even &= cell.size() == first.size();
                match references
                    .iter_mut()
                    .find(|known| known.address == cell.address)
                {
                    Some(known) if known.cases.last().is_some_and(|last| last == case) => {}
                    Some(known) => known.cases.push(case.to_vec()),
                    None => references.push(Reference {
                        address: cell.address.clone(),
                        cases: vec![case.to_vec()],
                        subscripts: Vec::new(),
                        rest: &cell.address - &origin,
                    }),
                }
            }
        });
        for _ in 0..MAX_DEPTH {
            if !split(&mut references, logic, first.size())? {
                break;
            }
        }
        for mut reference in references {
            let column = reference
                .rest
                .divided_by(first.size())
                .filter(|column| is_even && logic.is_affine(column));
            reference.subscripts.push(column.ok_or(Refusal::Shape)?);
            found.insert((first.array, reference.address), reference.subscripts);
        }
    }
    tree::edit(&mut nest.body, &mut |assign| {
        assign.map_places(&mut |place| {
            let cell = place.as_cell()?;
            let subscripts = found.get(&(cell.array, cell.address.clone()))?.clone();
            Some(
                Cell {
                    subscripts,
                    ..cell.clone()
                }
                .into(),
            )
        });
    });
    Ok(())
}

/// Splits off one more subscript, by the largest stride that fits, and says whether there was one.
fn split(references: &mut [Reference], logic: &mut Logic, size: i64) -> Result<bool, Refusal> {
    logic.budget.spend(150 * references.len())?;
    let strides = references
        .iter()
        .flat_map(|r| (0..MAX_DEPTH).map(|depth| r.rest.per(counter(depth))));
    // A loop that is still unrolled steps over several rows at once.
    let is_unrolled = references
        .iter()
        .flat_map(|r| r.rest.vars())
        .any(|var| matches!(logic.definition(var), Some(Definition::Floor(..))));
    let strides = strides.map(|stride| {
        let rows = stride.terms().iter().map(|term| term.1).fold(0, gcd) / size;
        let single = stride
            .divided_by(rows)
            .filter(|_| is_unrolled && stride.degree() > 0);
        single.unwrap_or(stride)
    });
    let strides = strides.map(|stride| {
        if logic.sample(&stride, &[]) < 0.0 {
            -stride
        } else {
            stride
        }
    });
    let mut strides: Vec<_> = strides
        .map(|stride| (logic.sample(&stride, &[]) as i64, stride))
        .collect();
    strides.retain(|(example, stride)| {
        *example > size && logic.is_fixed(stride) && stride.degree() <= 3
    });
    strides.sort_by(|a, b| b.cmp(a));
    strides.dedup();
    for (_, stride) in strides {
        let Some(rows) = rows(references, logic, &stride, size) else {
            continue;
        };
        let mut span = Span::default();
        for (reference, row) in references.iter_mut().zip(rows) {
            reference.rest = &reference.rest - &(&stride * &row);
            reference.subscripts.push(row);
            for case in &reference.cases {
                span.cover(logic, case, &reference.rest, size)?;
            }
        }
        for Bound { value: start, .. } in &span.starts {
            for Bound { value: end, .. } in &span.ends {
                logic.assume(&stride - end + start)?;
            }
        }
        return Ok(true);
    }
    Ok(false)
}

/// The row of each reference, if in the example all that is left lies within one `stride`.
fn rows(references: &[Reference], logic: &Logic, stride: &Poly, size: i64) -> Option<Vec<Poly>> {
    let &(leading, factor) = stride.terms().last()?;
    logic
        .budget
        .spend(references.len() * (60 + references.len()))
        .ok()?;
    let mut rough = Vec::new();
    for reference in references {
        let row = reference
            .rest
            .per(leading)
            .map_factors(|own| (own as f64 / factor as f64).round() as i64);
        if !logic.is_affine(&row) || row.largest_factor() > 1 << 16 {
            return None;
        }
        let (rest, mut span) = (&reference.rest - &(stride * &row), Span::default());
        reference
            .cases
            .iter()
            .try_for_each(|case| span.cover(logic, case, &rest, size))
            .ok()?;
        let examples = |bounds: &[Bound]| {
            bounds
                .iter()
                .map(|bound| logic.sample(&bound.value, &[]) as i64)
                .collect::<Vec<_>>()
        };
        let (start, end) = (
            examples(&span.starts).into_iter().min(),
            examples(&span.ends).into_iter().max(),
        );
        rough.push((row, start.unwrap_or(0) as f64, end.unwrap_or(0) as f64));
    }
    // A row starts where some reference does. `a[i][n - 1]` looks like `a[i + 1][-1]` until then.
    let length = logic.sample(stride, &[]);
    let carry = |start: f64, origin: f64| ((start - origin) / length).floor();
    let width = |origin: f64| {
        let ends = rough
            .iter()
            .map(|&(_, start, end)| end - carry(start, origin) * length - origin);
        ends.fold(0.0, f64::max)
    };
    let origins = rough.iter().map(|entry| entry.1);
    let origin = origins
        .min_by(|&a, &b| width(a).total_cmp(&width(b)))
        .filter(|&origin| width(origin) <= length)?;
    Some(
        rough
            .iter()
            .map(|(row, start, _)| row + carry(*start, origin) as i64)
            .collect(),
    )
}
