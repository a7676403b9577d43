//! Computes single lanes of vectors with scalar instructions, as they are asked for.
//!
//! A lane is named by its bytes, and may be asked for at another width than its vector was made at.

use super::{VECTOR_BYTES, precheck};
use crate::analysis::expr::{Sign, int};
use crate::budget::Budget;
use crate::ir::flow::{Edge, defining_block};
use crate::ir::insts;
use crate::loops::Refusal;
use crate::loops::nest::region::Region;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value,
    ValueDef, types,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The longest chain of operations that is followed. The walk recurses.
const MAX_DEPTH: u32 = 96;
const MAX_LANES: usize = 4000;
const LANE_STEPS: usize = 40;

/// The bytes of `vector` from `offset`, as a `ty`. The offset is a multiple of their number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Lane {
    pub vector: Value,
    pub offset: u32,
    pub ty: Type,
}

impl Lane {
    pub fn of(vector: Value, ty: Type, index: u32) -> Self {
        let offset = index * ty.bytes();
        Self { vector, offset, ty }
    }

    pub fn all(vector: Value, ty: Type) -> impl Iterator<Item = Self> {
        (0..VECTOR_BYTES / ty.bytes()).map(move |index| Self::of(vector, ty, index))
    }

    /// The same bytes of another vector.
    pub fn within(self, vector: Value) -> Self {
        Self { vector, ..self }
    }

    pub fn index(self) -> u32 {
        self.offset / self.ty.bytes()
    }

    /// Where it comes from, if its vector is a cast, or a shuffle that moves it whole.
    pub fn source(self, func: &Function) -> Option<Self> {
        let inst = func.dfg.value_def(self.vector).inst()?;
        precheck(func, inst).ok()?;
        match (insts::opcode(func, inst), func.dfg.inst_args(inst)) {
            (Opcode::Bitcast, &[vector]) => Some(self.within(vector)),
            (Opcode::Shuffle, vectors) => {
                let mask = shuffle_mask(func, inst);
                let bytes = &mask[self.offset as usize..][..self.ty.bytes() as usize];
                let first = is_one_lane(bytes).then_some(u32::from(bytes[0]))?;
                Some(Self {
                    vector: *vectors.get((first / VECTOR_BYTES) as usize)?,
                    offset: first % VECTOR_BYTES,
                    ty: self.ty,
                })
            }
            _ => None,
        }
    }
}

pub(super) fn shuffle_mask(func: &Function, shuffle: Inst) -> [u8; VECTOR_BYTES as usize] {
    let mask = match func.dfg.insts[shuffle] {
        InstructionData::Shuffle { imm, .. } => func.dfg.immediates[imm].as_slice(),
        _ => &[],
    };
    mask.try_into().unwrap_or([u8::MAX; _])
}

/// Whether a shuffle's `bytes` name one aligned lane.
pub(super) fn is_one_lane(bytes: &[u8]) -> bool {
    let first = usize::from(bytes[0]);
    first % bytes.len() == 0 && (first..).zip(bytes).all(|(at, &own)| at == own.into())
}

/// The scratch function, and the lanes that it has scalars for.
pub(super) struct Lanes<'a> {
    pub func: Function,
    pub region: &'a Region<'a>,
    pub budget: &'a Budget,
    known: FxHashMap<Lane, Value>,
    pub constants: FxHashMap<(Type, u64), Value>,
    /// The loads that have been split, and the type of their lanes.
    loaded: FxHashSet<(Inst, Type)>,
    /// The new block parameters that have no arguments yet, and their lanes.
    open: Vec<(Value, Lane)>,
    /// The instruction before which constants go, and the lanes of vectors from before the nest.
    pub top: Inst,
    depth: u32,
}

impl<'a> Lanes<'a> {
    pub fn new(region: &'a Region<'a>, budget: &'a Budget) -> Self {
        let func = region.control.func;
        Self {
            func: func.clone(),
            region,
            budget,
            known: FxHashMap::default(),
            constants: FxHashMap::default(),
            loaded: FxHashSet::default(),
            open: Vec::new(),
            top: (func.layout.first_inst(region.header())).expect("a terminator"),
            depth: 0,
        }
    }

    /// Passes the new parameters their arguments, and splits the loads among `vectors` that no lane
    /// was asked of, since they can still trap.
    pub fn finish(mut self, vectors: &[Inst]) -> Result<Function, Refusal> {
        let original = self.region.control.func;
        while let Some((param, lane)) = self.open.pop() {
            let ValueDef::Param(block, position) = original.dfg.value_def(lane.vector) else {
                continue;
            };
            for &edge in self.region.control.flow.incoming(block) {
                let arg = edge.args(original).nth(position);
                let arg = arg.and_then(|arg| arg.as_value()).ok_or(Refusal::Call)?;
                let arg = self.get(lane.within(arg))?;
                self.pass(edge, param, arg);
            }
        }
        let split: FxHashSet<_> = self.loaded.iter().map(|own| own.0).collect();
        for &inst in vectors {
            if insts::opcode(original, inst).can_load() && !split.contains(&inst) {
                let vector = original.dfg.first_result(inst);
                self.get(Lane::of(vector, types::I64, 0))?;
            }
        }
        Ok(self.func)
    }

    /// A new parameter of `block`. It passes itself along each edge, until [`pass`](Self::pass).
    pub fn new_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.func.dfg.append_block_param(block, ty);
        for edge in self.region.control.flow.incoming(block) {
            self.budget.charge(LANE_STEPS);
            edge.edit(&mut self.func, |call, pool| {
                call.append_argument(param, pool)
            });
        }
        param
    }

    pub fn pass(&mut self, edge: Edge, param: Value, arg: Value) {
        let mut args: Vec<_> = edge.args(&self.func).collect();
        self.budget.charge(args.len());
        args[self.func.dfg.value_def(param).num()] = arg.into();
        edge.set_args(&mut self.func, args);
    }

    /// The scalar that holds `lane`.
    pub fn get(&mut self, lane: Lane) -> Result<Value, Refusal> {
        if let Some(&known) = self.known.get(&lane) {
            return Ok(known);
        }
        self.budget.spend(LANE_STEPS)?;
        if self.depth == MAX_DEPTH || self.known.len() >= MAX_LANES {
            return Err(Refusal::TooLarge("expressions"));
        }
        self.depth += 1;
        let scalar = self.make(lane);
        self.depth -= 1;
        self.known.insert(lane, scalar?);
        scalar
    }

    fn make(&mut self, lane: Lane) -> Result<Value, Refusal> {
        use Opcode::*;
        let original = self.region.control.func;
        if let Some(source) = lane.source(original) {
            return self.get(source);
        }
        let is_inner = self.is_inner(lane.vector);
        let inst = match original.dfg.value_def(lane.vector) {
            ValueDef::Param(block, _) if is_inner => {
                let param = self.new_param(block, lane.ty);
                self.open.push((param, lane));
                return Ok(param);
            }
            ValueDef::Result(inst, _) if is_inner || insts::is_pure(original, inst) => inst,
            _ => return Err(Refusal::VectorEscapes(lane.vector)),
        };
        precheck(original, inst)?;
        let (at, data) = (
            if is_inner { inst } else { self.top },
            original.dfg.insts[inst],
        );
        let own = original.dfg.value_type(lane.vector).lane_type();
        let whole = Lane::of(lane.vector, own, lane.offset / own.bytes());
        let integer = Lane {
            ty: int(lane.ty.bits()),
            ..lane
        };

        Ok(match (data.opcode(), original.dfg.inst_args(inst)) {
            _ if let InstructionData::UnaryConst {
                constant_handle, ..
            } = data =>
            {
                let bytes = original.dfg.constants.get(constant_handle).iter();
                let bytes = bytes
                    .skip(lane.offset as usize)
                    .take(lane.ty.bytes() as usize);
                let bits = (bytes.rev()).fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                self.constant(lane.ty, bits)
            }
            (Load, _) => {
                self.split_load(
                    inst,
                    Lane::all(lane.vector, lane.ty),
                    lane.ty,
                    Sign::Unsigned,
                )?;
                self.known[&lane]
            }
            (Select, &[condition, a, b]) => {
                let (a, b) = (self.get(lane.within(a))?, self.get(lane.within(b))?);
                self.before(at).ins().select(condition, a, b)
            }
            (Bitselect, &[mask, ..]) => {
                let mask = self.get(integer.within(mask))?;
                self.blend(
                    at,
                    mask,
                    [1, 2].map(|n| lane.within(original.dfg.inst_args(inst)[n])),
                )?
            }
            (Band | Bor | Bxor | Bnot, _) if lane != integer => self.cast(at, integer, lane.ty)?,
            (Bnot, &[a]) => {
                let (a, ones) = (self.get(lane.within(a))?, self.constant(lane.ty, u64::MAX));
                self.bitwise(at, Bxor, [a, ones])
            }
            (opcode @ (Band | Bor | Bxor), &[a, b]) => {
                let pair = [self.get(lane.within(a))?, self.get(lane.within(b))?];
                self.bitwise(at, opcode, pair)
            }
            (Shuffle, _) if lane.ty == types::I8 => return Err(Refusal::Instruction(Shuffle)),
            (Insertlane, &[rest, _]) if !overlaps_inserted(data, own, lane) => {
                self.get(lane.within(rest))?
            }
            (ScalarToVector, _) if lane.offset >= own.bytes() => self.constant(lane.ty, 0),
            _ if lane.ty.bytes() > own.bytes() => self.concatenate(at, lane)?,
            (Splat | ScalarToVector | Insertlane, &[.., scalar]) => {
                self.part(at, scalar, lane.offset - whole.offset, lane.ty)?
            }
            _ if lane != whole => {
                let scalar = self.get(whole)?;
                self.part(at, scalar, lane.offset - whole.offset, lane.ty)?
            }
            _ => self.operation((inst, at), lane)?,
        })
    }

    /// A lane of the result of `inst`, of that result's own lane type. It is computed before `at`.
    fn operation(&mut self, (inst, at): (Inst, Inst), lane: Lane) -> Result<Value, Refusal> {
        use Opcode::*;
        let original = self.region.control.func;
        let (data, args) = (original.dfg.insts[inst], original.dfg.inst_args(inst));
        let (opcode, ty, index) = (data.opcode(), lane.ty, lane.index());
        let count = VECTOR_BYTES / ty.bytes();
        let operand =
            |vector, index| Lane::of(vector, original.dfg.value_type(vector).lane_type(), index);
        Ok(match (opcode, args) {
            (Uload8x8 | Uload16x4 | Uload32x2 | Sload8x8 | Sload16x4 | Sload32x2, _) => {
                let is_signed = matches!(opcode, Sload8x8 | Sload16x4 | Sload32x2);
                let sign = if is_signed {
                    Sign::Signed
                } else {
                    Sign::Unsigned
                };
                self.split_load(inst, Lane::all(lane.vector, ty), int(ty.bits() / 2), sign)?;
                self.known[&lane]
            }
            (SwidenLow | SwidenHigh | UwidenLow | UwidenHigh, &[a]) => {
                let first = count * u32::from(matches!(opcode, SwidenHigh | UwidenHigh));
                let is_signed = matches!(opcode, SwidenLow | SwidenHigh);
                let narrow = self.get(operand(a, first + index))?;
                self.resize(
                    at,
                    narrow,
                    ty,
                    if is_signed {
                        Sign::Signed
                    } else {
                        Sign::Unsigned
                    },
                )
            }
            (Snarrow | Unarrow | Uunarrow, _) => {
                let half = count / 2;
                let wide = self.get(operand(args[(index / half) as usize], index % half))?;
                self.saturate(at, opcode, wide, ty)
            }
            (IaddPairwise, _) => {
                let [a, b] = pair_of(args, lane).map(|own| self.get(own));
                self.binary(at, Iadd, [a?, b?])
            }
            (FvpromoteLow, &[a]) => {
                let narrow = self.get(operand(a, index))?;
                self.before(at).ins().fpromote(ty, narrow)
            }
            (Fvdemote, _) if index >= 2 => self.constant(ty, 0),
            (Fvdemote, &[a]) => {
                let wide = self.get(operand(a, index))?;
                self.before(at).ins().fdemote(ty, wide)
            }
            _ => {
                // The amount of a shift is a scalar already.
                let scalars = args.iter().map(|&arg| match original.dfg.value_type(arg) {
                    own if own.lane_count() == count => self.get(operand(arg, index)),
                    own if own.is_vector() => Err(Refusal::Instruction(opcode)),
                    _ => Ok(arg),
                });
                let scalars = scalars.collect::<Result<Vec<_>, _>>()?;
                self.lanewise(at, data, &scalars, ty)?
            }
        })
    }

    fn lanewise(
        &mut self,
        at: Inst,
        data: InstructionData,
        args: &[Value],
        ty: Type,
    ) -> Result<Value, Refusal> {
        let (pos, opcode) = (&mut self.before(at), data.opcode());
        let inst = match (data, args) {
            (InstructionData::IntCompare { cond, .. }, &[a, b]) => {
                let holds = pos.ins().icmp(cond, a, b);
                return Ok(pos.ins().bmask(ty, holds));
            }
            (InstructionData::FloatCompare { cond, .. }, &[a, b]) => {
                let holds = pos.ins().fcmp(cond, a, b);
                return Ok(pos.ins().bmask(ty, holds));
            }
            (InstructionData::Unary { .. }, &[a]) => pos.ins().Unary(opcode, ty, a).0,
            (InstructionData::Binary { .. }, &[a, b]) => pos.ins().Binary(opcode, ty, a, b).0,
            (_, &[a, b, c]) if opcode == Opcode::Fma => return Ok(pos.ins().fma(a, b, c)),
            _ => return Err(Refusal::Instruction(opcode)),
        };
        Ok(self.func.dfg.first_result(inst))
    }

    /// Loads each of `lanes`, which follow each other in memory as values of type `stored`.
    fn split_load(
        &mut self,
        load: Inst,
        lanes: impl Iterator<Item = Lane>,
        stored: Type,
        sign: Sign,
    ) -> Result<(), Refusal> {
        self.loaded.insert((load, stored));
        for lane in lanes {
            self.budget.spend(LANE_STEPS)?;
            let value = self.load(load, lane.index() * stored.bytes(), stored)?;
            let value = self.resize(load, value, lane.ty, sign);
            self.known.insert(lane, value);
        }
        Ok(())
    }

    /// Loads a `ty` from `offset` bytes into what `load` reads.
    pub fn load(&mut self, load: Inst, offset: u32, ty: Type) -> Result<Value, Refusal> {
        let (flags, offset) = self.access(load, offset)?;
        let address = self.func.dfg.inst_args(load)[0];
        Ok(self.before(load).ins().load(ty, flags, address, offset))
    }

    /// The flags and the offset of an access that starts `offset` bytes after that of `inst`.
    pub fn access(&self, inst: Inst, offset: u32) -> Result<(MemFlagsData, i32), Refusal> {
        let data = self.func.dfg.insts[inst];
        let offset = (data.load_store_offset()).and_then(|own| own.checked_add_unsigned(offset));
        (data.memflags_data(&self.func.dfg).zip(offset)).ok_or(Refusal::Overflow)
    }

    pub fn is_new(&self, value: Value) -> bool {
        !self.region.control.func.dfg.value_is_valid(value)
    }

    pub fn is_inner(&self, value: Value) -> bool {
        defining_block(&self.func, value).is_some_and(|home| self.region.blocks.contains(home))
    }

    pub fn before(&mut self, inst: Inst) -> FuncCursor<'_> {
        insts::before(&mut self.func, inst)
    }
}

/// The two lanes that `iadd_pairwise` of `vectors` adds up to give `lane`.
pub(super) fn pair_of(vectors: &[Value], lane: Lane) -> [Lane; 2] {
    let first = 2 * lane.offset;
    [0, lane.ty.bytes()].map(|second| Lane {
        vector: vectors[(first / VECTOR_BYTES) as usize],
        offset: first % VECTOR_BYTES + second,
        ty: lane.ty,
    })
}

/// Whether `lane` shares a byte with the one of type `own` that `insertlane` sets.
fn overlaps_inserted(insertlane: InstructionData, own: Type, lane: Lane) -> bool {
    let InstructionData::TernaryImm8 { imm, .. } = insertlane else {
        return true;
    };
    let start = u32::from(imm) * own.bytes();
    start < lane.offset + lane.ty.bytes() && lane.offset < start + own.bytes()
}
