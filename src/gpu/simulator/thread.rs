//! One hardware thread: a register file, and a lane for each of some invocations.

use super::counters::{CYCLES_PER_LINE, Counters, LINE_BYTES};
use super::masks::Masks;
use super::races::{History, Kind, Touch};
use super::store::{Cell, Store};
use super::{Argument, BUFFER_SHIFT, DispatchError, Fault, Trap, alu};
use crate::gpu::isa::{
    Class, FLAG_REGISTERS, Inst, Kernel, MAX_SCRATCH_BYTES, Op, Operand, REGISTER_BYTES, Region,
    Ty, lanes_of,
};
use cranelift_codegen::data_value::DataValue;
use std::ops::Range;

/// Where the slots of lane 0 lie, above every buffer. Those of each further lane lie a step higher.
const SLOTS_BASE: u64 = 1 << 62;
const SLOTS_STEP: u64 = 16 * MAX_SCRATCH_BYTES as u64;

/// What the threads of a dispatch share.
pub(super) struct Shared<'a> {
    pub kernel: &'a Kernel,
    pub partners: Vec<usize>,
    pub arguments: &'a [Argument<'a>],
    pub buffers: &'a mut [Vec<u8>],
    pub step_limit: u64,
    pub counters: Counters,
    pub history: History,
    /// How often the threads of any group have met at a barrier or at their ends.
    pub phase: u64,
}

pub(super) struct Thread {
    invocations: Range<usize>,
    pc: usize,
    steps: u64,
    masks: Masks,
    /// The lanes that were waiting at a barrier. They count as ended, so nothing may show otherwise.
    late: u32,
    registers: Store,
    /// A bit for each lane.
    flags: [Cell; FLAG_REGISTERS as usize],
    lanes: Vec<Lane>,
    /// The cache lines that the current instruction has touched.
    lines: Vec<u64>,
    /// The bytes of buffers that it has touched, and for which lanes.
    touched: Vec<(Range<u64>, u32)>,
}

struct Lane {
    slots: Store,
    spills: Store,
    results: Vec<Option<u64>>,
    trap: Option<Trap>,
}

/// A result whose error is a fault, with its lane.
type LaneResult<T> = Result<T, (u32, Fault)>;

impl Thread {
    pub fn new(kernel: &Kernel, invocations: Range<usize>) -> Self {
        let lane = |_| Lane {
            slots: Store::undefined(kernel.slot_bytes),
            spills: Store::undefined(kernel.spill_bytes),
            results: vec![None; kernel.results.len()],
            trap: None,
        };
        Self {
            pc: 0,
            steps: 0,
            masks: Masks::new(u32::MAX >> (32 - invocations.len())),
            late: 0,
            registers: Store::undefined(kernel.registers * REGISTER_BYTES),
            flags: Default::default(),
            lanes: invocations.clone().map(lane).collect(),
            lines: Vec::new(),
            touched: Vec::new(),
            invocations,
        }
    }

    pub fn is_done(&self, kernel: &Kernel) -> bool {
        self.pc == kernel.code.len()
    }

    /// Runs to the end, or past the next barrier.
    pub fn run(&mut self, shared: &mut Shared) -> Result<(), DispatchError> {
        let code = &shared.kernel.code;
        while let Some(inst) = code.get(self.pc) {
            if self.steps == shared.step_limit {
                return Err(DispatchError::StepLimit(self.steps));
            }
            self.steps += 1;
            shared.counters.add(inst, self.masks.active);
            let next = self.step(inst, shared);
            self.find_races(shared);
            self.pc = next.map_err(|(lane, fault)| {
                // What ignores the mask is done on behalf of the active lanes.
                let lanes = if inst.channels.no_mask {
                    self.masks.active
                } else {
                    1 << lane
                };
                self.error(lanes.trailing_zeros(), &inst.to_string(), fault)
            })?;
            if self.masks.active == 0 {
                self.pc = self.masks.next_join().unwrap_or(code.len());
            }
            if inst.op == Op::Barrier {
                break;
            }
        }
        Ok(())
    }

    /// Adds the accesses of the current instruction to the history.
    fn find_races(&mut self, shared: &mut Shared) {
        let (code, pc, phase) = (&shared.kernel.code, self.pc, shared.phase);
        let kind = match code[pc].op {
            Op::Gather(_) => Kind::READ,
            Op::Scatter(_) => Kind::WRITE,
            Op::AtomicLoad(_) => Kind::READ.atomic(),
            _ => Kind::WRITE.atomic(),
        };
        for (bytes, lanes) in self.touched.drain(..) {
            // Two lanes stand for all on whose behalf one access is made.
            for lane in lanes_of(lanes).take(2) {
                let invocation = self.invocations.start + lane as usize;
                let touch = Touch {
                    invocation,
                    pc,
                    kind,
                    phase,
                };
                shared.history.add(bytes.clone(), touch, code);
            }
        }
    }

    /// How the invocation in each lane ended.
    pub fn outcomes(
        &self,
        kernel: &Kernel,
    ) -> impl Iterator<Item = Result<super::Outcome, DispatchError>> {
        (0..).zip(&self.lanes).map(|(number, lane)| {
            let results = lane.results.iter().zip(&kernel.results).map(|(bits, &ty)| {
                let bytes = u128::from((*bits)?).to_le_bytes();
                Some(DataValue::read_from_slice_le(&bytes, ty))
            });
            match (lane.trap, results.collect()) {
                (Some(trap), _) => Ok(Err(trap)),
                (None, Some(results)) => Ok(Ok(results)),
                (None, None) => Err(self.error(number, ".end", Fault::MissingResult)),
            }
        })
    }

    fn error(&self, lane: u32, instruction: &str, fault: Fault) -> DispatchError {
        DispatchError::Fault {
            invocation: self.invocations.start + lane as usize,
            instruction: instruction.to_owned(),
            fault,
        }
    }

    /// Runs `inst`, and gives the position of the next instruction.
    fn step(&mut self, inst: &Inst, shared: &mut Shared) -> LaneResult<usize> {
        let channels = inst.channels;
        let enabled = channels.mask()
            & if channels.no_mask {
                !0
            } else {
                self.masks.active
            };
        let mut chosen = enabled;
        if let Some(predicate) = inst.predicate {
            for lane in lanes_of(enabled) {
                let holds = (self.value(inst, predicate.source, lane)? != 0) != predicate.negated;
                chosen ^= u32::from(!holds) << lane;
            }
        }
        match inst.op {
            Op::Halt => self.masks.retire(chosen),
            Op::Trap(_) => self.trap(inst, chosen),
            Op::Barrier => {
                self.refuse_late(chosen)?;
                self.late |= self.masks.alive & !chosen;
            }
            op if op.shape().class == Class::Control => {
                let partner = shared.partners[self.pc];
                return Ok(self.masks.branch(op, self.pc, partner, chosen));
            }
            Op::Sel => self.each_channel(inst, enabled, |thread, lane| {
                let source = inst.srcs[usize::from(chosen >> lane & 1 == 0)];
                let element = (thread.value(inst, source, lane)?, source.ty());
                let ty = inst.dst.unwrap_or(source).ty();
                Ok(Cell::known(alu::compute(Op::Mov, ty, [element; 3])))
            })?,
            _ => {
                self.each_channel(inst, chosen, |thread, lane| thread.work(inst, lane, shared))?;
                shared.counters.cycles += CYCLES_PER_LINE * self.lines.drain(..).len() as u64;
            }
        }
        Ok(self.pc + 1)
    }

    fn refuse_late(&self, lanes: u32) -> LaneResult<()> {
        let late = lanes_of(lanes & self.late).next();
        late.map_or(Ok(()), |lane| Err((lane, Fault::DivergentBarrier)))
    }

    /// Runs `work` for each channel and writes the results. All channels read before any writes.
    fn each_channel(
        &mut self,
        inst: &Inst,
        lanes: u32,
        mut work: impl FnMut(&mut Self, u32) -> LaneResult<Cell>,
    ) -> LaneResult<()> {
        let (mut cells, mut places) = ([Cell::default(); 32], [0; 32]);
        for lane in lanes_of(lanes) {
            cells[lane as usize] = work(self, lane)?;
            if let Some(dst) = inst.dst {
                places[lane as usize] = self.place(inst, dst, lane)?;
            }
        }
        for lane in lanes_of(lanes) {
            let cell = cells[lane as usize];
            match inst.dst {
                Some(Operand::Flag(number)) => {
                    let flag = &mut self.flags[number as usize];
                    let set = |bits: u64, from: u64| bits & !(1 << lane) | (from & 1) << lane;
                    flag.bits = set(flag.bits, cell.bits);
                    flag.defined = set(flag.defined, cell.defined);
                }
                Some(dst) => self.registers.write(places[lane as usize], dst.ty(), cell),
                None => {}
            }
        }
        Ok(())
    }

    /// Does all for one channel but write the destination.
    fn work(&mut self, inst: &Inst, lane: u32, shared: &mut Shared) -> LaneResult<Cell> {
        if inst.op == Op::Copy {
            return self.read(inst, inst.srcs[0], lane);
        }
        let mut sources = [(0, Ty::Ud); 3];
        let inspected = if inst.op == Op::Spill { 1 } else { 3 };
        for (element, &source) in sources.iter_mut().zip(&inst.srcs).take(inspected) {
            *element = (self.value(inst, source, lane)?, source.ty());
        }
        let ty = inst.dst.map_or(sources[1].1, Operand::ty);
        let (first, index) = (sources[0].0, lane as usize);
        Ok(Cell::known(match inst.op {
            Op::Arg => shared.arguments[first as usize].bits(self.invocations.start + index),
            Op::Lane => lane.into(),
            Op::Slot => SLOTS_BASE + u64::from(lane) * SLOTS_STEP + first,
            Op::Result => *self.lanes[index].results[first as usize].insert(sources[1].0),
            Op::Fill => return Ok(self.lanes[index].spills.read(first as u32)),
            Op::Spill => {
                let cell = self.read(inst, inst.srcs[1], lane)?;
                let spills = &mut self.lanes[index].spills;
                spills.write(first as u32, inst.srcs[1].ty(), cell);
                0
            }
            op if op.shape().class == Class::Memory => {
                self.access(inst, lane, ty, sources.map(|source| source.0), shared)?
            }
            op => alu::compute(op, ty, sources),
        }))
    }

    /// Makes one lane's access to memory, and gives what was there before.
    fn access(
        &mut self,
        inst: &Inst,
        lane: u32,
        ty: Ty,
        [address, operand, replacement]: [u64; 3],
        shared: &mut Shared,
    ) -> LaneResult<u64> {
        let update = |old: Option<u64>| match (inst.op, old) {
            (Op::Scatter(_) | Op::AtomicStore(_), _) => Ok((0, operand)),
            (_, None) => Err((lane, Fault::Undefined)),
            (Op::Atomic((op, _)), Some(old)) => Ok((old, alu::update(op, ty, old, operand))),
            (Op::Cas(_), Some(old)) if old == operand => Ok((old, replacement)),
            (_, Some(old)) => Ok((old, old)),
        };
        if !self.lines.contains(&(address / LINE_BYTES)) {
            self.lines.push(address / LINE_BYTES);
        }
        let on_behalf = self.masks.active & if inst.channels.no_mask { !0 } else { 1 << lane };
        let size = ty.bytes() as usize;
        let buffer = ((address >> BUFFER_SHIFT) as usize).wrapping_sub(1);
        let offset = (address & ((1 << BUFFER_SHIFT) - 1)) as usize;
        let buffer = shared.buffers.get_mut(buffer);
        if let Some(bytes) = buffer.and_then(|buffer| buffer.get_mut(offset..)?.get_mut(..size)) {
            self.refuse_late(on_behalf)?;
            self.touched
                .push((address..address + size as u64, on_behalf));
            let mut word = [0; 8];
            word[..size].copy_from_slice(bytes);
            let (old, new) = update(Some(u64::from_le_bytes(word)))?;
            bytes.copy_from_slice(&new.to_le_bytes()[..size]);
            return Ok(old);
        }
        let offset = address.wrapping_sub(SLOTS_BASE + u64::from(lane) * SLOTS_STEP);
        if !inst.channels.no_mask && self.lanes[lane as usize].slots.holds(offset, ty) {
            let slots = &mut self.lanes[lane as usize].slots;
            let (old, new) = update(slots.read(offset as u32).value(ty))?;
            slots.write(offset as u32, ty, Cell::known(new));
            return Ok(old);
        }
        if inst.op.trap_code().is_none() {
            return Err((lane, Fault::BadAddress(address)));
        }
        self.trap(inst, on_behalf);
        Ok(0)
    }

    fn trap(&mut self, inst: &Inst, lanes: u32) {
        for lane in lanes_of(lanes) {
            self.lanes[lane as usize].trap = inst.op.trap_code().map(|code| Trap {
                invocation: self.invocations.start + lane as usize,
                lane,
                code,
                srcloc: inst.srcloc,
            });
        }
        self.masks.retire(lanes);
    }

    /// Where in the register file the element of `lane` is, if it is there.
    fn place(&self, inst: &Inst, operand: Operand, lane: u32) -> LaneResult<u32> {
        let channel = lane - u32::from(inst.channels.first);
        let direct = |r: Region| r.register * REGISTER_BYTES + r.element(channel);
        match operand {
            Operand::Region(region) => Ok(direct(region)),
            Operand::Indirect(region, ty) => {
                let address = self.value(inst, Operand::Region(region), lane)?;
                let inside = self.registers.holds(address, ty);
                inside
                    .then_some(address as u32)
                    .ok_or((lane, Fault::BadRegister))
            }
            Operand::Flag(_) | Operand::Imm(..) => Ok(0),
        }
    }

    fn read(&self, inst: &Inst, operand: Operand, lane: u32) -> LaneResult<Cell> {
        Ok(match operand {
            Operand::Imm(bits, _) => Cell::known(bits),
            Operand::Flag(number) => {
                let flag = self.flags[number as usize];
                Cell {
                    bits: flag.bits >> lane & 1,
                    defined: (flag.defined >> lane & 1).wrapping_neg(),
                }
            }
            _ => self.registers.read(self.place(inst, operand, lane)?),
        })
    }

    fn value(&self, inst: &Inst, operand: Operand, lane: u32) -> LaneResult<u64> {
        let cell = self.read(inst, operand, lane)?;
        cell.value(operand.ty()).ok_or((lane, Fault::Undefined))
    }
}
