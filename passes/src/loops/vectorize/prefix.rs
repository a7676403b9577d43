//! Describes an innermost loop of a nest as one iteration's expressions, and vectorizes that.

use super::entry::Bounds;
use super::plan::Length;
use crate::analysis::expr::{Expr, Graph, Sign};
use crate::analysis::machine::Machine;
use crate::analysis::sets::{Poly, Var};
use crate::loops::Refusal;
use crate::loops::analysis::{self, Access, Body, Effects, Exit, Group, Home, Spaces, Variable};
use crate::loops::cost::{LOOP_CONTROL, Price};
use crate::loops::kernel::{Assign, Cell, CodeLoop, Innermost, Operand, Place, Prefix, Term};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Opcode, Type};

/// The vector code for `lp`, around which the cells `kept` are in registers.
pub(super) fn of(
    g: &mut Graph,
    (spaces, target): (&Spaces, Machine),
    lp: &CodeLoop,
    kept: &[Cell],
) -> Result<Prefix, Refusal> {
    let assigns: Option<Vec<_>> = lp.body.iter().map(|code| code.as_assign()).collect();
    let assigns = assigns.ok_or(Refusal::ConditionalAccess)?;
    let mut walk = Walk {
        spaces,
        var: lp.var,
        kept,
        inputs: Vec::new(),
        values: Vec::new(),
        effects: Effects::default(),
    };
    let (mut homes, mut variables) = (Vec::new(), Vec::new());
    for Assign { place, value, .. } in &assigns {
        let is_fresh = place.as_scalar().is_some_and(|own| lp.fresh.contains(&own));
        if walk.is_register(place) && !is_fresh && !homes.contains(place) {
            let init = walk.input(g, Term::read(place.clone(), value.ty));
            let variable = Variable::new(g, variables.len(), Home::Nest, init)?;
            walk.values.push((place.clone(), variable.current));
            homes.push(place.clone());
            variables.push(variable);
        }
    }
    for assign in assigns {
        walk.assign(g, assign)?;
    }
    for (variable, home) in variables.iter_mut().zip(&homes) {
        variable.next = walk.value(home).expect("each variable has a value");
    }

    let remaining = g.fresh(I64);
    let last = (lp.length()).map_or(remaining, |length| g.constant(I64, length.max(1) - 1));
    let Walk {
        inputs,
        mut effects,
        ..
    } = walk;
    effects.weight += f64::from(LOOP_CONTROL);
    effects.exits.push(exit_after(g, last));
    let mut innermost = Innermost::of(
        g,
        spaces,
        Body {
            variables,
            effects,
            done: None,
            is_warm: false,
        },
        Group::Iterations,
    )?;
    if innermost.streams.have_pitch() {
        return Err(Refusal::Address(None));
    }
    innermost.iteration = innermost.iteration.rerolled(g, spaces);
    innermost.choose_lanes(g, (spaces, Bounds::Known), (target, Length::Any))?;
    Ok(Prefix {
        innermost: Box::new(innermost),
        inputs,
        remaining,
        homes,
    })
}

/// The exit that is taken at the start of the iteration after `last`.
fn exit_after(g: &mut Graph, last: Expr) -> Exit {
    let [zero, one] = [0, 1].map(|value| g.constant(I64, value));
    let counter = g.affine(zero, one);
    Exit {
        stay: g.compare(IntCC::UnsignedLessThanOrEqual, counter, last),
        reached: g.boolean(true),
        branch: None,
        is_rare: false,
        position: 0,
    }
}

struct Walk<'a> {
    spaces: &'a Spaces,
    var: Var,
    kept: &'a [Cell],
    inputs: Vec<(Expr, Term)>,
    /// What the places hold that the iteration has assigned so far.
    values: Vec<(Place, Expr)>,
    effects: Effects,
}

impl Walk<'_> {
    fn is_register(&self, place: &Place) -> bool {
        place.as_cell().is_none_or(|cell| self.kept.contains(cell))
    }

    fn value(&self, place: &Place) -> Option<Expr> {
        Some(self.values.iter().rfind(|own| own.0 == *place)?.1)
    }

    fn input(&mut self, g: &mut Graph, term: Term) -> Expr {
        let known = self.inputs.iter().find(|own| own.1 == term);
        known.map(|own| own.0).unwrap_or_else(|| {
            let leaf = g.fresh(term.ty);
            self.inputs.push((leaf, term));
            leaf
        })
    }

    fn assign(&mut self, g: &mut Graph, assign: &Assign) -> Result<(), Refusal> {
        let mut operands = Vec::new();
        for (operand, ty) in &assign.value.operands {
            operands.push(match operand {
                Operand::Index(poly) => self.affine(g, poly, *ty),
                Operand::Read(place) => {
                    let cell = self.access(g, place, None)?;
                    self.value(place).unwrap_or_else(|| match cell {
                        Some(cell) => cell.contents(g),
                        None => self.input(g, Term::read(place.clone(), *ty)),
                    })
                }
            });
        }
        let nodes = assign.value.nodes(g).into_iter();
        let weights = nodes.filter_map(|e| Some(Price::of_node(g, e)?.weight(Some(g.ty(e)))));
        self.effects.weight += weights.sum::<f64>();
        let value = assign.value.instantiate(g, &operands);
        if let Some(cell) = self.access(g, &assign.place, Some(assign))? {
            self.effects.stores.retain(|store| store.0 != cell);
            self.effects.stores.push((cell, value));
        }
        self.values.push((assign.place.clone(), value));
        Ok(())
    }

    /// Records a load of `place`, or the store of `store`, and returns its cell. None for a
    /// register.
    fn access(
        &mut self,
        g: &mut Graph,
        place: &Place,
        store: Option<&Assign>,
    ) -> Result<Option<analysis::Cell>, Refusal> {
        let Some(cell) = place.as_cell().filter(|_| !self.is_register(place)) else {
            return Ok(None);
        };
        // A cell that does not move would be in a register, if nothing else could reach it.
        if !cell.address.has(self.var) {
            return Err(Refusal::Dependence);
        }
        let located = analysis::Cell {
            space: cell.space,
            address: self.affine(g, &cell.address, self.spaces.index_type(cell.space)),
            ty: cell.ty,
        };
        self.effects.weight += 2.0;
        self.effects.accesses.push(Access {
            cell: located,
            array: cell.array,
            offset: 0,
            is_store: store.is_some(),
            is_certain: store.is_none_or(|store| !store.is_conditional),
            pointer: None,
        });
        Ok(Some(located))
    }

    /// `poly` as an affine expression. Polynomials at a constant distance share a leaf, so that
    /// they can be seen to form a stream.
    fn affine(&mut self, g: &mut Graph, poly: &Poly, ty: Type) -> Expr {
        let [start, step] = [poly.clone(), poly.per(self.var)].map(|poly| {
            let rest = match poly.without_constant() {
                rest if rest.is_zero() => g.constant(I64, 0),
                rest => self.input(g, Term::operand(Operand::Index(rest.into()), I64)),
            };
            let rest = g.resize(rest, ty, Sign::Unsigned);
            g.binary_const(Opcode::Iadd, rest, poly.constant())
        });
        g.affine(start, step)
    }
}
