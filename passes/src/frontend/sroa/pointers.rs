//! Which values are addresses in slots.
//!
//! The analysis is optimistic, so that an address that only goes around a loop stays exact. It says
//! nothing of escapes: an address that flows into a [`Pointer::Foreign`] is caught at that use.

use super::bounds::Bounds;
use super::operation::memory_routine;
use crate::ir::flow::{Edge, Flow};
use crate::ir::insts::constant;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstructionData, Opcode, StackSlot, Type, Value,
};
use smallvec::{SmallVec, smallvec};
use std::cell::OnceCell;
use std::ops::Index;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Pointer {
    /// No path to it has been followed yet.
    Unseen,
    Exact(Place),
    /// At least two places, in order.
    OneOf(Box<Places>),
    /// In a slot, at an offset from the first to the second.
    Indexed(StackSlot, i64, i64),
    /// Not an address in a slot, or one of which we have lost track.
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
#[derive(Default)]
pub(super) struct Pointers {
    /// For each value, its position in `known`. Most share the first.
    positions: Vec<u32>,
    known: Vec<Pointer>,
}

impl Pointers {
    const FOREIGN: u32 = 0;
    const UNSEEN: u32 = 1;

    fn new(func: &Function) -> Self {
        let mut known = Vec::with_capacity(func.dfg.num_values() / 2 + 2);
        known.extend([Pointer::Foreign, Pointer::Unseen]);
        let positions = vec![Self::FOREIGN; func.dfg.num_values()];
        Self { positions, known }
    }

    fn position(&self, value: Value) -> u32 {
        *self.positions.get(value.index()).unwrap_or(&Self::FOREIGN)
    }

    pub fn is_address(&self, value: Value) -> bool {
        self.position(value) > Self::UNSEEN
    }

    /// The places of each pointer that chooses among some.
    pub fn choices(&self) -> impl Iterator<Item = &[Place]> {
        let all = self.known.iter().map(Pointer::places);
        all.filter(|places| places.len() > 1)
    }

    fn set(&mut self, value: Value, pointer: Pointer) {
        let position = &mut self.positions[value.index()];
        if *position > Self::UNSEEN {
            self.known[*position as usize] = Pointer::Foreign;
        }
        match pointer {
            Pointer::Foreign => *position = Self::FOREIGN,
            Pointer::Unseen => *position = Self::UNSEEN,
            _ if *position > Self::UNSEEN => self.known[*position as usize] = pointer,
            _ => {
                *position = self.known.len() as u32;
                self.known.push(pointer);
            }
        }
    }
}

impl Index<Value> for Pointers {
    type Output = Pointer;

    fn index(&self, value: Value) -> &Pointer {
        &self.known[self.position(value) as usize]
    }
}

/// Follows addresses through the blocks that it is shown, which must come in reverse postorder.
pub(super) struct Tracker<'a> {
    func: &'a Function,
    flow: &'a Flow,
    pointer_type: Type,
    pub pointers: Pointers,
    /// Whether no back edge has brought news, so that the answers so far were final.
    pub is_settled: bool,
    bounds: OnceCell<Bounds<'a>>,
}

impl<'a> Tracker<'a> {
    pub fn new(func: &'a Function, flow: &'a Flow, pointer_type: Type) -> Self {
        let mut tracker = Self {
            func,
            flow,
            pointer_type,
            pointers: Pointers::new(func),
            is_settled: true,
            bounds: OnceCell::new(),
        };
        tracker.set_params(&Pointer::Unseen);
        tracker
    }

    fn set_params(&mut self, pointer: &Pointer) {
        for &block in self.flow.domtree.cfg_rpo().skip(1) {
            for &param in self.func.dfg.block_params(block) {
                self.pointers.set(param, pointer.clone());
            }
        }
    }

    /// Makes the answers for block parameters final.
    pub fn settle(&mut self) {
        for _ in 0..MAX_SWEEPS {
            self.is_settled = true;
            for &block in self.flow.domtree.cfg_rpo() {
                for inst in self.func.layout.block_insts(block) {
                    self.step(inst, &self.func.dfg.insts[inst]);
                }
                self.leave(block);
            }
            if self.is_settled {
                return;
            }
        }
        self.set_params(&Pointer::Foreign);
    }

    #[inline(always)]
    pub fn step(&mut self, inst: Inst, data: &InstructionData) {
        if let Some(pointer) = self.result_of(inst, data) {
            self.pointers.set(self.func.dfg.first_result(inst), pointer);
        }
    }

    /// Passes the arguments of the edges from `block` to their parameters.
    pub fn leave(&mut self, block: Block) {
        let func = self.func;
        for edge in Edge::leaving(func, block) {
            let target = edge.target(func);
            for (&param, arg) in func.dfg.block_params(target).iter().zip(edge.args(func)) {
                let incoming = arg.as_value().map(|arg| &self.pointers[arg]);
                let (old, incoming) =
                    (&self.pointers[param], incoming.unwrap_or(&Pointer::Foreign));
                if old != incoming
                    && let joined = old.join(incoming)
                    && joined != *old
                {
                    self.pointers.set(param, joined);
                    self.is_settled &= self.flow.rank(target) > self.flow.rank(block);
                }
            }
        }
    }

    /// None for an instruction that never passes an address on.
    #[inline(always)]
    fn result_of(&self, inst: Inst, data: &InstructionData) -> Option<Pointer> {
        let (func, pointers) = (self.func, &self.pointers);
        Some(match *data {
            InstructionData::StackAddr {
                stack_slot: slot,
                offset,
                ..
            } if func.dfg.value_type(func.dfg.first_result(inst)) == self.pointer_type => {
                Pointer::Exact(Place {
                    slot,
                    offset: offset.into(),
                })
            }
            InstructionData::Binary {
                opcode: opcode @ (Opcode::Iadd | Opcode::Isub | Opcode::Band),
                args: [a, b],
            } => match (pointers.is_address(a), pointers.is_address(b)) {
                (true, false) => self.arithmetic(inst, opcode, &pointers[a], b),
                (false, true) if opcode != Opcode::Isub => {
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
