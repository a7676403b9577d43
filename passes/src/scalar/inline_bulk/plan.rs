//! Finds the fills and copies that may be short, and the ranges that they touch.

use crate::analysis::heap_address::HeapAddress;
use crate::budget::Budget;
use crate::host::{Bulk, CallSite, Host};
use crate::ir::insts::{self, constant};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, Inst, MemFlagsData, Opcode, Value};
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::fmt;

/// The bytes of a move in each arm, for a length that is known only at run time.
pub(super) const WIDTHS: [u32; 3] = [16, 4, 1];
/// The moves of an arm.
pub(super) const MOVES: u32 = 4;
/// The longest constant length that is written out.
const MAX_CONSTANT: u32 = 128;
/// The instructions and the blocks that all arms add.
const ADDED: (usize, usize) = (90, 8);
/// No runtime keeps a heap further from its context than this many loads.
const MAX_CHAIN: usize = 4;

/// One call, taken apart.
pub(super) struct Operation {
    pub call: Inst,
    pub target: Range,
    pub source: Source,
    pub length: Length,
}

/// The start of some bytes in a heap.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub base: Value,
    /// An `i32`.
    pub index: Value,
    /// Those of the guest's own accesses to that heap.
    pub flags: MemFlagsData,
}

#[derive(Clone, Copy)]
pub(super) enum Source {
    Byte(Value),
    Range(Range),
}

#[derive(Clone, Copy)]
pub(super) enum Length {
    Constant(u32),
    /// An `i32`.
    Variable(Value),
}

#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Rare,
    Long,
    NoHeap,
    Wide,
    Unguarded,
    OverBudget,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Rare => "it hardly ever runs",
            Self::Long => "it is long enough to pay for its call",
            Self::NoHeap => "one of its ranges is not in a private heap",
            Self::Wide => "its heap may have more than 4 GiB",
            Self::Unguarded => "no access of the function shows that guard pages cover its range",
            Self::OverBudget => "it would take too long to compile, for the size of its function",
        })
    }
}

impl Operation {
    pub fn summary(&self) -> String {
        let what = match self.source {
            Source::Byte(_) => "fills",
            Source::Range(_) => "copies",
        };
        match self.length {
            Length::Constant(bytes) => format!("{what} its {bytes} bytes without a call"),
            Length::Variable(_) => {
                format!("{what} up to {} bytes without a call", MOVES * WIDTHS[0])
            }
        }
    }
}

/// The first pointer on the way to a heap's base, and the offset of each load from there, last first.
type Path = (Value, SmallVec<[i32; 2]>);

pub(super) struct Planner<'a> {
    func: &'a Function,
    host: &'a dyn Host,
    budget: &'a Budget,
    /// Each heap that the guest accesses, with the flags of such an access.
    heaps: OnceCell<Vec<(Path, MemFlagsData)>>,
}

impl<'a> Planner<'a> {
    pub fn new(func: &'a Function, host: &'a dyn Host, budget: &'a Budget) -> Self {
        Self {
            func,
            host,
            budget,
            heaps: OnceCell::new(),
        }
    }

    /// None if `call` is no fill or copy.
    pub fn plan(&self, call: Inst) -> Option<Result<Operation, Refusal>> {
        let bulk = Bulk::of(self.func, self.host, call)?;
        let &[.., target, source, length] = CallSite::of(self.func, call)?.args else {
            return None;
        };
        Some(self.operation(call, bulk, [target, source, length]))
    }

    fn operation(&self, call: Inst, bulk: Bulk, args: [Value; 3]) -> Result<Operation, Refusal> {
        let (func, [target, source, length]) = (self.func, args);
        let block = func.layout.inst_block(call).expect("a call in the layout");
        if func.is_effectively_cold(block)
            || (self.host.profile()).is_some_and(|profile| profile.are_rare(&[block]))
        {
            return Err(Refusal::Rare);
        }
        let (_, length) = narrow(func, unguarded(func, length)).ok_or(Refusal::Wide)?;
        let length = match constant::bits(func, length).map(|bits| bits as u32) {
            Some(bytes) if bytes > MAX_CONSTANT => return Err(Refusal::Long),
            Some(bytes) => Length::Constant(bytes),
            None => Length::Variable(length),
        };
        let operation = Operation {
            call,
            target: self.range(call, target)?,
            source: match bulk {
                Bulk::Fill => Source::Byte(source),
                Bulk::Copy => Source::Range(self.range(call, source)?),
            },
            length,
        };
        if let Length::Variable(_) = length {
            let paid = self.budget.for_loops().afford_code(ADDED.0, ADDED.1);
            paid.map_err(|_| Refusal::OverBudget)?;
        }
        Ok(operation)
    }

    fn range(&self, call: Inst, address: Value) -> Result<Range, Refusal> {
        let func = self.func;
        let address = HeapAddress::of(func, self.host, unguarded(func, address))
            .filter(|address| address.offset == 0 && !address.heap.shared)
            .ok_or(Refusal::NoHeap)?;
        // An index that the guest extended may start a range that goes on beyond 4 GiB.
        let (_, index) = (address.index.and_then(|index| narrow(func, index)))
            .filter(|&(extension, _)| func.srcloc(extension) == func.srcloc(call))
            .ok_or(Refusal::Wide)?;
        let reserved = self.host.sandbox().map_or(0, |own| own.reserved_bytes);
        let path = path_to(func, address.base);
        let &(_, flags) = (self.heaps().iter().find(|heap| heap.0 == path))
            .filter(|_| reserved >= (1 << 32) + u64::from(MAX_CONSTANT))
            .ok_or(Refusal::Unguarded)?;
        Ok(Range {
            base: func.dfg.first_result(address.base),
            index,
            flags,
        })
    }

    fn heaps(&self) -> &[(Path, MemFlagsData)] {
        let func = self.func;
        let heap = |inst| {
            let address = func.dfg.inst_args(inst)[insts::address_position(func, inst)?];
            let flags = func.dfg.insts[inst].memflags_data(&func.dfg)?;
            (!flags.notrap() && !flags.aligned()).then_some(())?;
            Some((
                path_to(func, HeapAddress::of(func, self.host, address)?.base),
                flags,
            ))
        };
        self.heaps.get_or_init(|| {
            let mut heaps = Vec::<(Path, MemFlagsData)>::new();
            for found in insts::all(func).filter_map(heap) {
                if heaps.iter().all(|known| known.0 != found.0) {
                    heaps.push(found);
                }
            }
            heaps
        })
    }
}

fn path_to(func: &Function, base: Inst) -> Path {
    let pointer = |load| func.dfg.resolve_aliases(func.dfg.inst_args(load)[0]);
    let loads = std::iter::successors(Some(base), |&load| {
        insts::defined_by(func, pointer(load), Opcode::Load)
    });
    let loads = SmallVec::<[Inst; MAX_CHAIN]>::from_iter(loads.take(MAX_CHAIN));
    let offsets = loads
        .iter()
        .filter_map(|&load| func.dfg.insts[load].load_store_offset());
    (pointer(loads[loads.len() - 1]), offsets.collect())
}

/// `value` without the guards that make it zero if the runtime's check has failed.
fn unguarded(func: &Function, mut value: Value) -> Value {
    while let Some([_, zero, inner]) = insts::operands(func, value, Opcode::SelectSpectreGuard)
        && constant::bits(func, zero) == Some(0)
    {
        value = inner;
    }
    value
}

/// The extension that gives `value`, perhaps scaled by an element of one byte, and its `i32`.
fn narrow(func: &Function, value: Value) -> Option<(Inst, Value)> {
    let scaled = insts::operands(func, value, Opcode::Imul);
    let scaled = scaled.filter(|&[_, size]| constant::bits(func, size) == Some(1));
    let wide = scaled.map_or(value, |[count, _]| count);
    let [narrow] = insts::operands(func, wide, Opcode::Uextend)?;
    let extension = func.dfg.value_def(wide).inst()?;
    (func.dfg.value_type(narrow) == I32).then_some((extension, narrow))
}
