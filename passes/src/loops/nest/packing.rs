//! Packs the operands that a tile reads again and again into scratch memory.
//!
//! ```text
//! for j, in lanes:                     for j, in lanes:
//!                                          for k: panel[k] = b[k][j]
//!     for i:                   =>          for i:
//!         for k in a tile:                     for k in a tile:
//!             ... b[k][j] ...                      ... panel[k] ...
//! ```
//!
//! The panel is contiguous, so it fills no set of the cache and few entries of the TLB, and lanes that
//! lay apart are gathered only once. The copy reads just the cells that some `i` reads, and it is
//! made only if nothing writes those before `j` moves on.

use super::guard::{Case, trim};
use super::logic::{Logic, scratch};
use super::registers::may_clash;
use crate::analysis::sets::{Poly, Var};
use crate::ir::stack::MAX_SCRATCH;
use crate::loops::analysis::Spaces;
use crate::loops::kernel::{Assign, Cell, Code, CodeLoop, Lanes, Packing, Range, Term};

/// The fewest reuses of a panel, and the fewest lanes in all, that pay for the copy and for clearing
/// the slot. A panel whose lanes lie apart gains more.
const LEAST_CONTIGUOUS: [i64; 2] = [48, 128];
pub(super) const LEAST_SCATTERED: [i64; 2] = [8, 24];

/// Gives the loops of `body` their [`Packing`]s. Returns the bytes of scratch memory that they need.
/// With `is_eager`, they pack however little that pays.
pub(super) fn pack(body: &mut [Code], logic: &Logic, spaces: &mut Spaces, is_eager: bool) -> u32 {
    let mut packer = Packer {
        logic,
        spaces,
        is_eager,
        context: Case::new(),
        lanes: Vec::new(),
        bytes: 0,
    };
    packer.walk(body);
    packer.bytes
}

struct Packer<'a> {
    logic: &'a Logic,
    spaces: &'a mut Spaces,
    is_eager: bool,
    /// What holds for the first lane.
    context: Case,
    lanes: Vec<(Var, Lanes)>,
    bytes: u32,
}

/// An innermost loop in vector lanes, two loops below the one that would pack for it.
struct Reader<'a> {
    lp: &'a mut CodeLoop,
    vectors: (Var, Lanes),
    /// The variables of all the loops with lanes around it.
    laned: Vec<Var>,
    /// The loop between the two, and its range.
    reuse: (Var, Range),
    /// Where it runs, its own range included.
    domain: Case,
}

/// A part of an array that the iterations of a [`Reader`] read, for all values of its reuse.
struct Panel {
    cells: Vec<Cell>,
    var: Var,
    range: Range,
    /// Whether any are read.
    conditions: Case,
}

impl Packer<'_> {
    fn walk(&mut self, body: &mut [Code]) {
        for code in body {
            let outside = (self.context.len(), self.lanes.len());
            match code {
                Code::If(conditions, body) => {
                    self.context.extend_from_slice(conditions);
                    self.walk(body);
                }
                Code::Loop(lp) => {
                    self.context.extend(lp.range.constraints(lp.var));
                    (self.lanes).extend((lp.lanes.iterations() > 1).then_some((lp.var, lp.lanes)));
                    lp.packing = self.packing(lp).map(Box::new);
                    if lp.packing.is_none() {
                        self.walk(&mut lp.body);
                    }
                }
                Code::Assign(..) | Code::Block(_) | Code::Innermost(_) => {}
            }
            self.context.truncate(outside.0);
            self.lanes.truncate(outside.1);
        }
    }

    fn packing(&mut self, outer: &mut CodeLoop) -> Option<Packing> {
        let mut writes = Vec::new();
        readers(&mut outer.body, outer.var, &self.lanes).first()?;
        for code in &outer.body {
            code.visit(&mut self.context.clone(), &mut |assign, case| {
                let cell = assign.place.as_cell();
                writes.extend(cell.map(|cell| (cell.clone(), case.to_vec())));
            });
        }
        let mut readers = readers(&mut outer.body, outer.var, &self.lanes).into_iter();
        readers.find_map(|reader| self.pack_for(reader, &outer.range, &writes))
    }

    fn pack_for(
        &mut self,
        reader: Reader,
        columns: &Range,
        writes: &[(Cell, Case)],
    ) -> Option<Packing> {
        self.logic.budget.spend(200 + 20 * writes.len()).ok()?;
        let panel = self.panel(&reader)?;
        let (var, lanes) = reader.vectors;
        let width = |cell: &Cell| cell.size() * lanes.iterations();
        let row = panel.cells.iter().map(width).sum::<i64>();
        let row = row.cast_unsigned().next_power_of_two().cast_signed();
        let rows = (panel.range.room().filter_map(|room| room.as_constant())).min()? + 1;
        let bytes = u32::try_from(row.checked_mul(rows)?).ok();
        let bytes = bytes.filter(|&bytes| bytes <= MAX_SCRATCH)?;

        let mut conditions = self.unwritten(&panel, &reader, writes)?;
        if !self.is_eager {
            let is_contiguous = |cell: &Cell| cell.address.per(var) == cell.size().into();
            let [reuses, width] = match panel.cells.iter().all(is_contiguous) {
                true => LEAST_CONTIGUOUS,
                false => LEAST_SCATTERED,
            };
            let rooms = (reader.reuse.1.room().map(|room| room - (reuses - 1)))
                .chain(columns.room().map(|room| room - (width - 1)));
            conditions.extend(rooms.filter(|room| !room.has(var)));
        }
        let is_possible = |poly: &Poly| poly.as_constant().is_none_or(|value| value >= 0);
        conditions.iter().all(is_possible).then_some(())?;
        conditions.retain(|poly| poly.as_constant().is_none());

        let (space, mut start) = (self.spaces.scratch(row), Poly::from(panel.var) * row);
        let mut copies = Vec::new();
        for cell in panel.cells {
            let place = Cell {
                space,
                array: Cell::SCRATCH,
                address: start.plus(&var.into(), cell.size()),
                subscripts: Vec::new(),
                ty: cell.ty,
            };
            start = start + width(&cell);
            let value = Term::read(cell.clone().into(), cell.ty);
            copies.push(Code::Assign(Assign::new(place.clone().into(), value), None));
            reader.lp.packed.push((cell, place));
        }
        // The slot is cleared a line at a time.
        self.bytes = self.bytes.max(bytes.next_power_of_two().max(64));
        let copy = CodeLoop::new(panel.var, panel.range, copies);
        Some(Packing {
            conditions,
            lanes: reader.vectors,
            copy: Code::If(panel.conditions, vec![Code::Loop(Box::new(copy))]),
        })
    }

    /// The cells that `reader` reads alike in each iteration of the loop around it.
    fn panel(&self, reader: &Reader) -> Option<Panel> {
        let (var, across, reuse) = (reader.lp.var, reader.vectors.0, reader.reuse.0);
        let is_reused = |cell: &&Cell| {
            let mut others = reader
                .laned
                .iter()
                .filter(|&&own| own != across && own != var);
            cell.address.has(var)
                && cell.address.has(across)
                && !cell.address.has(reuse)
                && !others.any(|&other| cell.address.has(other))
        };
        let mut cells = Vec::new();
        for code in &reader.lp.body {
            let reads = code.as_assign()?.value.reads();
            for cell in reads.filter_map(|place| place.as_cell()).filter(is_reused) {
                cells.extend((!cells.contains(cell)).then(|| cell.clone()));
            }
        }
        cells.first()?;

        let shadow = trim(self.logic, &self.context, eliminate(&reader.domain, reuse)?);
        let (bounds, conditions): (Case, Case) = shadow.into_iter().partition(|own| own.has(var));
        let range = Range::of(var, &bounds);
        let is_exact = range.lower.len() + range.upper.len() == bounds.len()
            && (bounds.iter().chain(&conditions)).all(|poly| self.logic.fits_a_word(poly));
        is_exact.then_some(Panel {
            cells,
            var,
            range,
            conditions,
        })
    }

    /// The conditions under which none of `writes` reaches `panel`. In a factorization that is so
    /// for the tiles on one side of the diagonal.
    fn unwritten(&self, panel: &Panel, reader: &Reader, writes: &[(Cell, Case)]) -> Option<Case> {
        let rename = |poly: &Poly| poly.replace(panel.var, &scratch(0).into());
        let inside = panel.range.constraints(panel.var).map(|poly| rename(&poly));
        let inside = Vec::from_iter(inside.chain(panel.conditions.iter().cloned()));
        let mut lanes = self.lanes.clone();
        lanes.extend((!lanes.contains(&reader.vectors)).then_some(reader.vectors));
        let is_safe = |given: &Case| {
            panel.cells.iter().all(|cell| {
                let mut rivals = writes.iter().filter(|own| own.0.array == cell.array);
                rivals.all(|(other, case)| {
                    let case = [&case[..], &inside, given].concat();
                    !may_clash(self.logic, &lanes, [&cell.map(&rename), other], &case)
                })
            })
        };
        let gaps = |first: &Range, second: &Range| {
            let pairs = (first.upper.iter()).flat_map(|a| second.lower.iter().map(move |b| (a, b)));
            Vec::from_iter(pairs.map(|(end, start)| start - end - 1))
        };
        let (own, reuse) = (&panel.range, &reader.reuse.1);
        let apart = gaps(own, reuse).into_iter().chain(gaps(reuse, own));
        let apart = apart.filter(|gap| !gap.has(reader.vectors.0) && self.logic.fits_a_word(gap));
        let may_hold = |given: &Case| !self.logic.is_empty(self.context.iter().chain(given));
        let candidates = apart.map(|gap| vec![gap]).filter(may_hold);
        [Case::new()].into_iter().chain(candidates).find(is_safe)
    }
}

/// The innermost loops two below the loop over `outer`, whose `body` this is, that have its values
/// in their vector lanes.
fn readers<'a>(body: &'a mut [Code], outer: Var, lanes: &[(Var, Lanes)]) -> Vec<Reader<'a>> {
    let mut readers = Vec::new();
    for (case, code) in unguarded(body, Case::new()) {
        let Code::Loop(reuse) = code else { continue };
        let (var, range) = (reuse.var, reuse.range.clone());
        let mut lanes = lanes.to_vec();
        lanes.extend((reuse.lanes.iterations() > 1).then_some((var, reuse.lanes)));
        let case = case.into_iter().chain(range.constraints(var)).collect();
        let is_tile = reuse.step > 1;
        for (case, code) in unguarded(&mut reuse.body, case) {
            let (more, loops): (&[_], Vec<(&[Poly], _)>) = match code {
                Code::Loop(lp) if !is_tile => (&[], vec![(&[], &mut **lp)]),
                Code::Block(block) => {
                    let kernels = block.kernels.iter_mut();
                    (
                        &block.lanes,
                        kernels.map(|own| (&own.0[..], &mut own.1)).collect(),
                    )
                }
                _ => continue,
            };
            let all = || lanes.iter().chain(more);
            let Some(&vectors) = all().find(|own| own.0 == outer && own.1.is_vector()) else {
                continue;
            };
            for (conditions, lp) in loops.into_iter().filter(|own| own.1.step == 1) {
                let own = case.iter().chain(conditions).cloned();
                readers.push(Reader {
                    vectors,
                    laned: all().map(|own| own.0).collect(),
                    reuse: (var, range.clone()),
                    domain: own.chain(lp.range.constraints(lp.var)).collect(),
                    lp,
                });
            }
        }
    }
    readers
}

/// What `body` holds other than branches, each with `case` and the conditions around it.
fn unguarded(body: &mut [Code], case: Case) -> Vec<(Case, &mut Code)> {
    let parts = body.iter_mut().flat_map(|code| match code {
        Code::If(conditions, body) => unguarded(body, [&case[..], conditions].concat()),
        _ => vec![(case.clone(), code)],
    });
    parts.collect()
}

/// The points of `case` for any value of `var`. That is exact, as it needs every factor of `var` to
/// be 1 or -1.
fn eliminate(case: &[Poly], var: Var) -> Option<Case> {
    let (bounds, mut others): (Case, Case) = case.iter().cloned().partition(|own| own.has(var));
    let is_unit = |poly: &Poly| matches!(poly.per(var).as_constant(), Some(1 | -1));
    bounds.iter().all(is_unit).then_some(())?;
    others.extend(Range::of(var, &bounds).room());
    Some(others)
}
