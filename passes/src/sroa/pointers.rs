//! Which values are addresses in slots.
//!
//! The analysis is optimistic, so that an address that only goes round a loop stays exact. It says
//! nothing of escapes: an address that flows into a [`Pointer::Foreign`] is caught at that use.

use super::bounds::Bounds;
use super::operation::memory_routine;
use crate::constant;
use crate::flow::{Edge, Flow};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, StackSlot, Type, Value};
use smallvec::{SmallVec, smallvec};
use std::cell::OnceCell;

/// The most places that one pointer may choose among.
const MAX_CHOICES: usize = 4;

/// After this many sweeps, block parameters are given up.
const MAX_SWEEPS: usize = 16;

/// Larger than any slot, and small enough for sums not to overflow.
const FAR: i64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub slot: StackSlot,
    pub offset: i64,
}

pub(super) type Places = SmallVec<[Place; MAX_CHOICES]>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Pointer {
    /// No path to it has been followed yet.
    Unseen,
    Exact(Place),
    /// At least two places, in order.
    OneOf(Box<Places>),
    /// In a slot, at an offset from the first to the second.
    Indexed(StackSlot, i64, i64),
    /// Not an address in a slot, or one of which we have lost track.
    #[default]
    Foreign,
}

impl Pointer {
    /// Each slot that it may point into, with the least and the greatest offset.
    pub fn targets(&self) -> impl Iterator<Item = (StackSlot, i64, i64)> {
        let indexed = match *self {
            Self::Indexed(slot, least, most) => Some((slot, least, most)),
            _ => None,
        };
        let places = self.places().iter();
        places.map(|p| (p.slot, p.offset, p.offset)).chain(indexed)
    }

    pub fn places(&self) -> &[Place] {
        match self {
            Self::Exact(place) => std::slice::from_ref(place),
            Self::OneOf(places) => places,
            _ => &[],
        }
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Foreign | Self::Unseen)
    }

    fn anywhere_in(slot: StackSlot) -> Self {
        Self::Indexed(slot, -FAR, FAR)
    }

    /// The one slot that it points into, with the least and the greatest offset.
    fn hull(targets: impl Iterator<Item = (StackSlot, i64, i64)>) -> Option<(StackSlot, i64, i64)> {
        let mut targets = targets;
        let first = targets.next()?;
        targets.try_fold(first, |hull, next| {
            (hull.0 == next.0).then(|| (hull.0, hull.1.min(next.1), hull.2.max(next.2)))
        })
    }

    /// Adds a number from `least` to `most`.
    fn add(&self, least: i64, most: i64) -> Self {
        let moved = |offset: i64, by: i64| {
            Some(offset.checked_add(by)?).filter(|o| (1 - FAR..FAR).contains(o))
        };
        let shift = |place: &Place| {
            let offset = moved(place.offset, least)?;
            Some(Place { offset, ..*place })
        };
        match self {
            Self::Unseen | Self::Foreign => self.clone(),
            Self::Exact(place) if least == most => shift(place).map_or(Self::Foreign, Self::Exact),
            Self::OneOf(places) if least == most => {
                let places: Option<Places> = places.iter().map(shift).collect();
                places.map_or(Self::Foreign, |places| Self::OneOf(Box::new(places)))
            }
            _ => match Self::hull(self.targets()) {
                Some((slot, from, to)) => match moved(from, least).zip(moved(to, most)) {
                    Some(range) if -FAR < from && to < FAR => Self::Indexed(slot, range.0, range.1),
                    _ => Self::anywhere_in(slot),
                },
                None => Self::Foreign,
            },
        }
    }

    /// A pointer that covers both. Ranges that differ give up their bounds, so that loops settle.
    fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Unseen, same) | (same, Self::Unseen) => return same.clone(),
            (Self::Foreign, _) | (_, Self::Foreign) => return Self::Foreign,
            _ if self == other => return self.clone(),
            (Self::Indexed(..), _) | (_, Self::Indexed(..)) => {}
            _ => {
                let mut places: Places = smallvec![];
                places.extend(self.places().iter().chain(other.places()).copied());
                places.sort_unstable();
                places.dedup();
                if places.len() <= MAX_CHOICES {
                    return Self::OneOf(Box::new(places));
                }
            }
        }
        let hull = Self::hull(self.targets().chain(other.targets()));
        hull.map_or(Self::Foreign, |(slot, ..)| Self::anywhere_in(slot))
    }
}

/// What each value of a function points to.
pub(super) type Pointers = SecondaryMap<Value, Pointer>;

pub(super) fn follow(func: &Function, flow: &Flow, pointer_type: Type) -> Pointers {
    let mut tracker = Tracker {
        func,
        flow,
        pointer_type,
        pointers: Pointers::new(),
        bounds: OnceCell::new(),
    };
    tracker.pointers.resize(func.dfg.num_values());
    tracker.set_params(&Pointer::Unseen);
    if !(0..MAX_SWEEPS).any(|_| tracker.sweep()) {
        tracker.set_params(&Pointer::Foreign);
        tracker.sweep();
    }
    tracker.pointers
}

struct Tracker<'a> {
    func: &'a Function,
    flow: &'a Flow,
    pointer_type: Type,
    pointers: Pointers,
    bounds: OnceCell<Bounds<'a>>,
}

impl Tracker<'_> {
    fn set_params(&mut self, pointer: &Pointer) {
        for &block in self.flow.domtree.cfg_rpo().skip(1) {
            for &param in self.func.dfg.block_params(block) {
                self.pointers[param] = pointer.clone();
            }
        }
    }

    /// Visits every instruction, and tells whether the answers are now final.
    fn sweep(&mut self) -> bool {
        let (func, mut settled) = (self.func, true);
        for &block in self.flow.domtree.cfg_rpo() {
            for inst in func.layout.block_insts(block) {
                if let Some(pointer) = self.result_of(inst) {
                    self.pointers[func.dfg.first_result(inst)] = pointer;
                }
            }
            for edge in Edge::leaving(func, block) {
                let target = edge.target(func);
                for (&param, arg) in func.dfg.block_params(target).iter().zip(edge.args(func)) {
                    let arg = arg.as_value();
                    let incoming = arg.map_or(&Pointer::Foreign, |arg| &self.pointers[arg]);
                    let joined = self.pointers[param].join(incoming);
                    if joined != self.pointers[param] {
                        self.pointers[param] = joined;
                        settled &= self.flow.rank(target) > self.flow.rank(block);
                    }
                }
            }
        }
        settled
    }

    /// None for an instruction that never passes an address on.
    fn result_of(&self, inst: Inst) -> Option<Pointer> {
        let (func, pointers) = (self.func, &self.pointers);
        Some(match func.dfg.insts[inst] {
            InstructionData::StackAddr {
                stack_slot: slot,
                offset,
                ..
            } if func.dfg.ctrl_typevar(inst) == self.pointer_type => Pointer::Exact(Place {
                slot,
                offset: offset.into(),
            }),
            InstructionData::Binary {
                opcode: opcode @ (Opcode::Iadd | Opcode::Isub | Opcode::Band),
                args: [a, b],
            } => match (pointers[a].is_foreign(), pointers[b].is_foreign()) {
                (false, true) => self.arithmetic(inst, opcode, &pointers[a], b),
                (true, false) if opcode != Opcode::Isub => {
                    self.arithmetic(inst, opcode, &pointers[b], a)
                }
                _ => Pointer::Foreign,
            },
            InstructionData::Ternary {
                opcode: Opcode::Select,
                args: [_, a, b],
            } => pointers[a].join(&pointers[b]),
            InstructionData::Call { .. } if func.dfg.has_results(inst) => {
                memory_routine(func, inst)?;
                pointers[func.dfg.inst_args(inst)[0]].clone()
            }
            _ => return None,
        })
    }

    fn arithmetic(&self, inst: Inst, opcode: Opcode, pointer: &Pointer, operand: Value) -> Pointer {
        match (opcode, constant::signed(self.func, operand)) {
            (Opcode::Iadd, Some(by)) => pointer.add(by, by),
            (Opcode::Isub, Some(by)) => pointer.add(by.wrapping_neg(), by.wrapping_neg()),
            // Rounding down, as for a slot that wants more alignment than the frame has.
            (Opcode::Band, Some(mask @ -4096..0)) => pointer.add(mask + 1, 0),
            (Opcode::Band, _) => Pointer::Foreign,
            _ => {
                let bounds = self.bounds.get_or_init(|| Bounds::of(self.func, self.flow));
                let (least, most) = bounds.range(operand, inst);
                match i32::try_from(least).ok().zip(i32::try_from(most).ok()) {
                    Some((least, most)) if opcode == Opcode::Iadd => {
                        pointer.add(least.into(), most.into())
                    }
                    _ => pointer.add(-FAR, FAR),
                }
            }
        }
    }
}
