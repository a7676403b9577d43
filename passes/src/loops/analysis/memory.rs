//! Tells which memory an access reaches, and at which index.

use super::streams::MAX_STRIDE;
use crate::analysis::expr::{Expr, Graph, Node, Space, int};
use crate::analysis::heap_address::HeapAddress;
use crate::host::Host;
use crate::ir::insts::{defined_by, operands};
use crate::loops::Refusal;
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{
    AliasRegionData, ArgumentPurpose, Endianness, Function, Inst, MemFlagsData, Opcode, Type,
    Value, types,
};

/// Some bytes of memory. In a heap, the address is an index and includes the static offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    pub space: Space,
    pub address: Expr,
    pub ty: Type,
}

impl Cell {
    /// What the cell holds when an iteration begins.
    pub fn contents(self, graph: &mut Graph) -> Expr {
        graph.leaf(Node::Load(self.space, self.address), self.ty)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    /// Memory that native pointers reach, and that is known not to trap.
    Native,
    Heap {
        base: Expr,
        length: Expr,
        index: Type,
    },
    /// The fast copy's own stack slot, as rows of so many bytes. It wraps around at its end.
    Scratch { row: i64 },
    /// A field of the runtime's own state, which the loop only reads.
    Field {
        offset: i32,
        region: Option<AliasRegionData>,
    },
}

/// What keeps a new access inside the sandbox if the tests before its loop are wrong.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Confinement {
    /// Guard pages catch every index that is out of bounds.
    GuardPages,
    /// Guard pages catch every index but the last few, so the index is masked to the [`LOW_HALF`].
    /// That takes one instruction and no register, where a check takes five and two.
    Mask,
    /// The index is compared with the heap's length.
    Check,
}

/// The bytes that a masked index reaches.
pub(crate) const LOW_HALF: i64 = 1 << 31;

#[derive(Clone)]
pub(crate) struct SpaceData {
    pub kind: Kind,
    /// The flags for new accesses.
    pub flags: MemFlagsData,
    pub confinement: Confinement,
    /// See [`Heap::concurrent`](crate::host::Heap::concurrent).
    concurrent: bool,
}

/// The memories of one loop or nest.
#[derive(Clone, Default)]
pub(crate) struct Spaces(PrimaryMap<Space, SpaceData>);

impl std::ops::Index<Space> for Spaces {
    type Output = SpaceData;

    fn index(&self, space: Space) -> &SpaceData {
        &self.0[space]
    }
}

/// The parts of an access's address.
pub(super) enum Address {
    Native(Value),
    Field(Value),
    Heap {
        /// The load of the heap's base.
        base: Inst,
        index: Value,
        offset: i64,
        guarded: bool,
    },
}

/// New accesses stay this close to their index, so this much guard is enough for them.
pub(crate) const MAX_OFFSET: i64 = 4096;

impl Spaces {
    pub fn is_native(&self, space: Space) -> bool {
        self[space].kind == Kind::Native
    }

    /// Whether no other thread has the memory, so that bytes may be written back in a page that the
    /// original writes.
    pub fn is_private(&self, space: Space) -> bool {
        matches!(self[space].kind, Kind::Heap { .. }) && !self[space].concurrent
    }

    /// Whether accesses may race, and must then give a result that the original could give.
    pub fn is_concurrent(&self, space: Space) -> bool {
        self[space].concurrent
    }

    /// Whether `e` is a load of the runtime's own state.
    pub fn is_field(&self, g: &Graph, e: Expr) -> bool {
        matches!(g.node(e), Node::Load(space, _) if matches!(self[space].kind, Kind::Field { .. }))
    }

    /// The index at which the part of a heap ends that a fast copy can reach, as an `i64`.
    pub fn limit(&self, g: &mut Graph, space: Space) -> Option<Expr> {
        let Kind::Heap { length, index, .. } = self[space].kind else {
            return None;
        };
        // This leaves room for one more stride, so that a count of bytes fits an index too.
        let most = (1 << index.bits().min(60)) - MAX_STRIDE;
        let reach = match self[space].confinement {
            Confinement::Mask => most.min(LOW_HALF),
            _ => most,
        };
        Some(g.binary_const(Opcode::Umin, length, reach))
    }

    pub fn index_type(&self, space: Space) -> Type {
        match self[space].kind {
            Kind::Heap { index, .. } => index,
            _ => types::I64,
        }
    }

    /// The `i64` `index` of `space` as a pointer, which can be compared with one into another space.
    pub fn pointer(&self, g: &mut Graph, space: Space, index: Expr) -> Expr {
        match self[space].kind {
            Kind::Heap { base, .. } => g.add(base, index),
            _ => index,
        }
    }

    pub fn may_alias(&self, a: Space, b: Space) -> bool {
        match (self[a].flags.alias_region(), self[b].flags.alias_region()) {
            (Some(a), Some(b)) => a == b,
            _ => true,
        }
    }

    pub(super) fn native(&mut self, flags: MemFlagsData) -> Space {
        self.find(Kind::Native, plain(flags))
    }

    pub fn scratch(&mut self, row: i64) -> Space {
        self.find(Kind::Scratch { row }, plain(MemFlagsData::trusted()))
    }

    pub fn all(&self) -> impl Iterator<Item = Space> {
        self.0.keys()
    }

    /// The load `inst` of a field of the context, or of what such a field points to.
    pub(super) fn field(&mut self, g: &mut Graph, func: &Function, inst: Inst) -> Expr {
        let (flags, at) = (flags_of(func, inst), self.record(g, func, inst));
        let kind = Kind::Field {
            offset: offset_of(func, inst),
            region: flags
                .alias_region()
                .map(|r| func.dfg.alias_regions[r].clone()),
        };
        let space = self.find(kind, flags.with_alias_region(None));
        g.leaf(Node::Load(space, at), func.dfg.ctrl_typevar(inst))
    }

    /// The pointer that the load `inst` of a field goes through.
    fn record(&mut self, g: &mut Graph, func: &Function, inst: Inst) -> Expr {
        let pointer = func.dfg.resolve_aliases(func.dfg.inst_args(inst)[0]);
        match defined_by(func, pointer, Opcode::Load) {
            Some(outer) if is_runtime_pointer(func, pointer) => self.field(g, func, outer),
            _ => g.leaf(Node::Value(pointer), types::I64),
        }
    }

    /// What `inst` loads, if that is a field of the runtime's state.
    pub fn runtime_field(
        &mut self,
        g: &mut Graph,
        func: &Function,
        host: &dyn Host,
        inst: Inst,
    ) -> Option<Expr> {
        let is_load = func.dfg.insts[inst].opcode() == Opcode::Load;
        let is_field = is_load && matches!(address(func, host, inst), Ok(Address::Field(_)));
        is_field.then(|| self.field(g, func, inst))
    }

    /// The heap that `access` reaches from the load `base`, by an index of this type that may be guarded.
    pub(super) fn heap(
        &mut self,
        g: &mut Graph,
        (func, host): (&Function, &dyn Host),
        (access, base): (Inst, Inst),
        (index, guarded): (Type, bool),
    ) -> Result<Space, Refusal> {
        let heap = host.heap(func, base).filter(|heap| !heap.shared);
        let heap = heap.ok_or(Refusal::SharedMemory)?;
        if !is_runtime_pointer(func, func.dfg.inst_args(base)[0]) {
            return Err(Refusal::RuntimeState(Opcode::Load));
        }
        let length = Kind::Field {
            offset: offset_of(func, base).wrapping_add(heap.length_offset),
            region: heap.length_region,
        };
        let length = Node::Load(
            self.find(length, MemFlagsData::trusted()),
            self.record(g, func, base),
        );
        let kind = Kind::Heap {
            base: self.field(g, func, base),
            length: g.leaf(length, types::I64),
            index,
        };
        let flags = flags_of(func, access);
        let reserved = host.sandbox().map_or(0, |sandbox| sandbox.reserved_bytes);
        let confinement = match reserved.checked_sub(1 << 32) {
            _ if guarded || index != types::I32 || flags.notrap() => Confinement::Check,
            Some(spare) if spare >= MAX_OFFSET as u64 => Confinement::GuardPages,
            Some(_) => Confinement::Mask,
            None => Confinement::Check,
        };
        let space = self.find(kind, plain(flags));
        self.0[space].confinement = confinement.max(self[space].confinement);
        self.0[space].concurrent |= heap.concurrent;
        Ok(space)
    }

    /// The memory that `inst` reaches, its index or pointer, and the offset that is added to that.
    /// None for a field of the runtime's state.
    pub fn locate(
        &mut self,
        g: &mut Graph,
        func: &Function,
        host: &dyn Host,
        inst: Inst,
    ) -> Result<Option<(Space, Value, i64)>, Refusal> {
        match address(func, host, inst)? {
            Address::Field(_) => Ok(None),
            address => self.place(g, (func, host), inst, address).map(Some),
        }
    }

    /// As [`locate`](Self::locate), for the known `address` of `inst`. A field counts as native memory.
    pub(super) fn place(
        &mut self,
        g: &mut Graph,
        (func, host): (&Function, &dyn Host),
        inst: Inst,
        address: Address,
    ) -> Result<(Space, Value, i64), Refusal> {
        match address {
            Address::Native(pointer) | Address::Field(pointer) => {
                let space = self.native(flags_of(func, inst));
                Ok((space, pointer, offset_of(func, inst).into()))
            }
            Address::Heap {
                base,
                index,
                offset,
                guarded,
            } => {
                let ty = int(func.dfg.value_type(index).bits().max(32));
                let space = self.heap(g, (func, host), (inst, base), (ty, guarded))?;
                Ok((space, index, offset))
            }
        }
    }

    fn find(&mut self, kind: Kind, flags: MemFlagsData) -> Space {
        let mut spaces = self.0.iter();
        let known = spaces.find(|(_, data)| data.kind == kind && data.flags == flags);
        known.map(|(space, _)| space).unwrap_or_else(|| {
            self.0.push(SpaceData {
                kind,
                flags,
                confinement: Confinement::GuardPages,
                concurrent: false,
            })
        })
    }
}

/// `flags` without the promises that hold for one address only.
fn plain(flags: MemFlagsData) -> MemFlagsData {
    MemFlagsData::new()
        .with_endianness(Endianness::Little)
        .with_trap_code(flags.trap_code())
        .with_alias_region(flags.alias_region())
}

pub(super) fn flags_of(func: &Function, inst: Inst) -> MemFlagsData {
    let flags = func.dfg.insts[inst].memflags_data(&func.dfg);
    flags.expect("a load or a store")
}

pub(super) fn offset_of(func: &Function, inst: Inst) -> i32 {
    func.dfg.insts[inst].load_store_offset().unwrap_or(0)
}

/// Takes apart the address of the load or store `inst`.
pub(super) fn address(func: &Function, host: &dyn Host, inst: Inst) -> Result<Address, Refusal> {
    let (flags, opcode) = (flags_of(func, inst), func.dfg.insts[inst].opcode());
    let pointer = func.dfg.inst_args(inst)[usize::from(opcode.can_store())];
    if flags.explicit_endianness() == Some(Endianness::Big) {
        return Err(Refusal::ByteOrder);
    }
    if func.dfg.value_type(pointer) != types::I64 {
        return Err(Refusal::Type(func.dfg.value_type(pointer)));
    }
    if host.sandbox().is_none() {
        let safe = flags.notrap() || host.accesses_never_trap();
        return safe
            .then_some(Address::Native(pointer))
            .ok_or(Refusal::MayTrap);
    }
    if opcode == Opcode::Load && flags.notrap() && is_runtime_pointer(func, pointer) {
        return Ok(Address::Field(pointer));
    }
    heap_address(func, host, pointer, offset_of(func, inst).into())
        .ok_or(Refusal::RuntimeState(opcode))
}

/// Whether the load or store `inst` reaches a heap or native memory, and not the runtime's state.
pub(crate) fn is_in_memory(func: &Function, host: &dyn Host, inst: Inst) -> Result<bool, Refusal> {
    address(func, host, inst).map(|own| !matches!(own, Address::Field(_)))
}

/// Whether `pointer` is the context, or a constant pointer kept in it.
fn is_runtime_pointer(func: &Function, pointer: Value) -> bool {
    let is_context = |value| {
        func.special_param(ArgumentPurpose::VMContext) == Some(func.dfg.resolve_aliases(value))
    };
    is_context(pointer)
        || defined_by(func, pointer, Opcode::Load).is_some_and(|inst| {
            let flags = flags_of(func, inst);
            flags.readonly() && flags.can_move() && is_context(func.dfg.inst_args(inst)[0])
        })
}

fn heap_address(func: &Function, host: &dyn Host, pointer: Value, offset: i64) -> Option<Address> {
    let address = HeapAddress::of(func, host, pointer)?;
    let (index, offset) = (address.index?, offset.checked_add(address.offset)?);
    u32::try_from(offset).is_ok().then(|| Address::Heap {
        base: address.base,
        index: operands(func, index, Opcode::Uextend).map_or(index, |[narrow]| narrow),
        offset,
        guarded: address.guard.is_some(),
    })
}
