//! Picks the cells that a generated loop keeps in registers.
//!
//! Such a cell does not move with the loop, is touched in its first iteration, and is never reached
//! there by another address or from another lane.

use super::guard::Case;
use super::logic::{Logic, scratch};
use crate::analysis::sets::{Poly, Var};
use crate::loops::kernel::{Assign, Cell, Code, CodeLoop, Lanes, Written};

pub(super) fn keep_cells(body: &mut [Code], logic: &Logic) {
    let scope = Scope {
        logic,
        context: Case::new(),
        lanes: Vec::new(),
        kept: Vec::new(),
    };
    scope.walk(body);
}

#[derive(Clone)]
struct Scope<'a> {
    logic: &'a Logic,
    /// What holds for the first lane.
    context: Case,
    lanes: Vec<(Var, Lanes)>,
    /// The cells that the enclosing loops already keep in registers.
    kept: Vec<Cell>,
}

impl Scope<'_> {
    fn given(&self, conditions: &[Poly]) -> Self {
        Self {
            context: [&self.context, conditions].concat(),
            ..self.clone()
        }
    }

    fn walk(&self, body: &mut [Code]) {
        for code in body {
            match code {
                Code::Assign(..) | Code::Innermost(_) => {}
                Code::If(conditions, body) => self.given(conditions).walk(body),
                Code::Loop(lp) => self.clone().enter(lp),
                Code::Block(block) => {
                    self.walk(&mut block.rest);
                    for (conditions, lp) in &mut block.kernels {
                        let mut scope = self.given(conditions);
                        scope.lanes.extend(&block.lanes);
                        scope.enter(lp);
                    }
                }
            }
        }
    }

    fn enter(mut self, lp: &mut CodeLoop) {
        self.context.extend(lp.range.constraints(lp.var));
        let (mut candidates, mut stored) = (Vec::new(), Vec::new());
        self.certain(&lp.body, &mut vec![lp.var], &mut |assign, moving| {
            let is_fixed = |cell: &&Cell| !moving.iter().any(|&var| cell.address.has(var));
            for cell in assign.cells().filter(is_fixed) {
                if !candidates.contains(&cell) && !self.kept.contains(cell) {
                    candidates.push(cell);
                }
            }
            let target = assign.place.as_cell().filter(is_fixed);
            stored.extend(target.filter(|_| !assign.is_conditional));
        });
        let mut accesses: Vec<(&Cell, bool, Case)> = Vec::new();
        for code in lp.body.iter().filter(|_| !candidates.is_empty()) {
            code.visit(&mut self.context.clone(), &mut |assign, case| {
                let (reads, write) = (
                    assign.value.reads().map(|place| (place, false)),
                    (&assign.place, true),
                );
                let cells = reads
                    .chain([write])
                    .filter_map(|(place, writes)| Some((place.as_cell()?, writes)));
                let cells =
                    cells.filter(|own| candidates.iter().any(|cell| cell.array == own.0.array));
                accesses.extend(cells.map(|(cell, writes)| (cell, writes, case.to_vec())));
            });
        }
        for cell in candidates {
            let is_written = accesses.iter().any(|access| access.1 && access.0 == cell);
            let mut rivals = accesses
                .iter()
                .filter(|access| access.0.array == cell.array && (access.1 || is_written));
            if rivals
                .all(|(other, _, case)| !may_clash(self.logic, &self.lanes, [cell, other], case))
            {
                let written = match is_written {
                    true if stored.contains(&cell) => Written::Always,
                    true => Written::Maybe,
                    false => Written::Never,
                };
                lp.kept.push((cell.clone(), written));
                self.kept.push(cell.clone());
            }
        }
        self.lanes
            .extend((lp.lanes.iterations() > 1).then_some((lp.var, lp.lanes)));
        self.walk(&mut lp.body);
    }

    /// Visits the assignments that `body` is sure to make, with the variables that move around them.
    fn certain<'c>(
        &self,
        body: &'c [Code],
        moving: &mut Vec<Var>,
        visit: &mut impl FnMut(&'c Assign, &[Var]),
    ) {
        for code in body {
            match code {
                Code::Assign(assign, _) => visit(assign, moving),
                Code::Loop(lp)
                    if lp
                        .range
                        .room()
                        .all(|room| self.logic.follows(&self.context, &room)) =>
                {
                    moving.push(lp.var);
                    self.certain(&lp.body, moving, visit);
                    moving.pop();
                }
                _ => {}
            }
        }
    }
}

/// Whether `cell` in one lane may be `other` in any, other than as the same access.
pub(super) fn may_clash(
    logic: &Logic,
    lanes: &[(Var, Lanes)],
    [cell, other]: [&Cell; 2],
    case: &[Poly],
) -> bool {
    if logic.budget.spend(150).is_err() {
        return true;
    }
    let offset = |side: usize, at: usize| Poly::from(scratch(1 + 2 * at + side));
    let in_lane = |side: usize| {
        move |poly: &Poly| {
            poly.substitute(|var| {
                Some(offset(side, lanes.iter().position(|own| own.0 == var)?) + &var.into())
            })
        }
    };
    let mut clash: Case = cell
        .map(&in_lane(0))
        .meeting(&other.map(&in_lane(1)))
        .collect();
    for (at, (_, lanes)) in lanes.iter().enumerate() {
        clash.extend((0..2).flat_map(|side| {
            [
                offset(side, at),
                -offset(side, at) + (lanes.iterations() - 1),
            ]
        }));
    }
    if cell != other {
        return !logic.is_empty(case.iter().chain(&clash));
    }
    let mut moving = (0..lanes.len()).filter(|&at| cell.address.has(lanes[at].0));
    // The test is symmetric, so one order of the two lanes is enough.
    moving.any(|at| !logic.is_empty(clash.iter().chain([&(offset(0, at) - &offset(1, at) - 1)])))
}
