//! Adds counters to functions, and reads them.
//!
//! The counters are in this process, and the code holds their addresses as constants. Nothing that
//! a guest computes reaches such an address. They are never freed, since code may outlive any engine.

use super::sites::{self, Event, FunctionKey, Offset};
use super::{Profile, Record, StoredTrial, sha256};
use crate::wasm::capture::Symbol;
use crate::wasm::lock;
use crate::{Check, Report};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AliasRegionData, Function, InstBuilder, MemFlagsData, Type, Value};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

/// Collects the counts of the code that an engine makes under
/// [`profile_generate`](crate::wasm::EngineBuilder::profile_generate). Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Profiler(Arc<Mutex<BTreeMap<FunctionKey, Counters>>>);

#[derive(Debug)]
struct Counters {
    layout: Layout,
    /// Those of the layout's blocks, and then those of its events.
    blocks: &'static [AtomicU64],
    accesses: &'static [Votes],
}

#[derive(Debug, PartialEq)]
struct Layout {
    /// Each block with its number of instructions.
    blocks: Vec<(Offset, u64)>,
    accesses: Vec<Offset>,
    events: Vec<(Offset, Event)>,
}

/// Boyer and Moore's majority vote on the distances between the addresses of one access.
#[derive(Debug, Default)]
struct Votes {
    address: AtomicU64,
    stride: AtomicU64,
    lead: AtomicU64,
    total: AtomicU64,
}

impl Profiler {
    /// A profiler that has counted nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// What all instances have counted so far. `wasm` is the binary that was compiled.
    pub fn profile(&self, wasm: &[u8]) -> Profile {
        let functions = lock(&self.0);
        let records = functions.iter().map(|(&key, own)| (key, own.record()));
        Profile::new(sha256(wasm), records.collect())
    }

    /// Overwrites every counter, for tests that no profile changes a result.
    #[doc(hidden)]
    pub fn set_all(&self, mut number: impl FnMut() -> u64) {
        for own in lock(&self.0).values() {
            let votes = (own.accesses.iter()).flat_map(|own| [&own.stride, &own.lead, &own.total]);
            let counters = own.blocks.iter().chain(votes);
            counters.for_each(|counter| counter.store(number(), Ordering::Relaxed));
        }
    }

    /// What Wasmtime is to record as its version, so that no other process loads such code.
    pub(in crate::wasm) fn module_version() -> String {
        static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
        format!("a profiling run, {:016x}", *PROCESS)
    }

    /// Has `func` count its sites, and the events of what `rehearse` adds to it. Threads that race may
    /// lose a count.
    pub(in crate::wasm) fn instrument(
        &self,
        symbol: &Symbol,
        func: &mut Function,
        pointer: Type,
        rehearse: impl FnOnce(&mut Function) -> Report,
    ) {
        let (key, blocks, accesses) = (
            sites::key(symbol, func),
            sites::blocks(func),
            sites::accesses(func),
        );
        let size = |block| func.layout.block_insts(block).count() as u64;
        let sizes = Vec::from_iter(blocks.iter().map(|&(offset, block)| (offset, size(block))));
        let events = sites::events(&rehearse(func));
        let layout = Layout {
            blocks: sizes,
            accesses: Vec::from_iter(accesses.iter().map(|site| site.0)),
            events: Vec::from_iter(events.iter().map(|site| site.0)),
        };
        let (counts, votes) = self.counters(key, layout);

        let region = func.dfg.alias_regions.insert(AliasRegionData {
            user_id: u32::MAX,
            description: "profile".into(),
        });
        let mut probe = Probe {
            pos: FuncCursor::new(func),
            flags: MemFlagsData::trusted().with_alias_region(Some(region)),
            pointer,
        };
        // The passes remove what cannot be reached.
        let blocks = blocks
            .iter()
            .map(|site| site.1)
            .chain(events.iter().map(|site| site.1));
        for (block, count) in blocks.zip(counts) {
            if probe.pos.func.layout.is_block_inserted(block) {
                probe.pos.goto_first_inst(block);
                probe.increment(count);
            }
        }
        for (&(_, access), votes) in accesses.iter().zip(votes) {
            if probe.pos.func.layout.inst_block(access).is_some() {
                let address = sites::address(probe.pos.func, access);
                probe.pos.goto_after_inst(access);
                probe.vote(votes, address);
            }
        }
    }

    /// A module that is compiled again goes on with the same counters.
    fn counters(
        &self,
        key: FunctionKey,
        layout: Layout,
    ) -> (&'static [AtomicU64], &'static [Votes]) {
        fn leak<T: Default>(count: usize) -> &'static [T] {
            Box::leak(std::iter::repeat_with(T::default).take(count).collect())
        }
        let mut functions = lock(&self.0);
        if functions.get(&key).is_none_or(|own| own.layout != layout) {
            let counters = Counters {
                blocks: leak(layout.blocks.len() + layout.events.len()),
                accesses: leak(layout.accesses.len()),
                layout,
            };
            functions.insert(key, counters);
        }
        (functions[&key].blocks, functions[&key].accesses)
    }
}

impl Counters {
    fn record(&self) -> Record {
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        let blocks = (self.layout.blocks.iter()).zip(self.blocks.iter().map(read));
        let works = (blocks.clone()).map(|(&(_, size), count)| size.saturating_mul(count));
        let work = works.fold(0, u64::saturating_add);
        let counts = blocks.map(|(&(offset, _), count)| (offset, count));
        // With such a lead, at least half of the distances were this one.
        let strides = (self.layout.accesses.iter().zip(self.accesses))
            .filter(|(_, votes)| read(&votes.lead) > read(&votes.total) / 2)
            .map(|(&offset, votes)| (offset, read(&votes.stride).cast_signed()));
        let events = self.blocks[self.layout.blocks.len()..].iter().map(read);
        let events = Vec::from_iter(self.layout.events.iter().copied().zip(events));
        let trials = events.chunk_by(|a, b| a.0.0 == b.0.0).map(trial);
        (
            work,
            counts.filter(|_| work > 0).collect(),
            strides.collect(),
            trials.filter(|trial| trial.1 > 0).collect(),
        )
    }
}

/// Sums up the counted events of one loop.
fn trial(events: &[((Offset, Event), u64)]) -> StoredTrial {
    let count = |event| {
        let alike = events.iter().filter(|own| own.0.1 == event);
        alike.fold(0, |sum: u64, own| sum.saturating_add(own.1))
    };
    let (entered, passed) = (count(Event::Entered), count(Event::Passed));
    // Of several copies each may fail at another part, and the later parts tell more. A short loop may
    // be turned away before any.
    let is_usual =
        |&check: &Check| count(Event::Failed(check)) > entered.saturating_sub(passed) / 2;
    let failure = Check::ALL.iter().rposition(is_usual).unwrap_or(0);
    (events[0].0.0, entered, passed, failure as u8)
}

/// Writes code that updates counters.
struct Probe<'a> {
    pos: FuncCursor<'a>,
    flags: MemFlagsData,
    pointer: Type,
}

impl Probe<'_> {
    fn increment(&mut self, counter: &'static AtomicU64) {
        let count = self.load(counter);
        let count = self.pos.ins().iadd_imm_u(count, 1);
        self.store(counter, count);
    }

    fn vote(&mut self, votes: &'static Votes, mut address: Value) {
        if self.pointer != I64 {
            address = self.pos.ins().uextend(I64, address);
        }
        let [last, stride, lead] =
            [&votes.address, &votes.stride, &votes.lead].map(|own| self.load(own));
        let pos = &mut self.pos;
        let distance = pos.ins().isub(address, last);
        let stride = pos.ins().select(lead, stride, distance);
        let agrees = pos.ins().icmp(IntCC::Equal, distance, stride);
        let [more, less] = [1, -1].map(|step| pos.ins().iadd_imm_s(lead, step));
        let lead = pos.ins().select(agrees, more, less);
        self.store(&votes.address, address);
        self.store(&votes.stride, stride);
        self.store(&votes.lead, lead);
        self.increment(&votes.total);
    }

    fn load(&mut self, counter: &'static AtomicU64) -> Value {
        let address = self.address(counter);
        self.pos.ins().load(I64, self.flags, address, 0)
    }

    fn store(&mut self, counter: &'static AtomicU64, value: Value) {
        let address = self.address(counter);
        self.pos.ins().store(self.flags, value, address, 0);
    }

    fn address(&mut self, counter: &'static AtomicU64) -> Value {
        let address = counter.as_ptr().expose_provenance() as i64;
        self.pos.ins().iconst(self.pointer, address)
    }
}
