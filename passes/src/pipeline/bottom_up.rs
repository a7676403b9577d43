//! Optimizes the functions of a module together, each after those that it calls.
//!
//! A function sees the summaries of the levels below its own and no others, so the threads that
//! share a level have no effect on the output.

use super::{Error, Options, Pipeline, Report};
use crate::host::{
    Bulk, CallSite, Callee, CalleeFacts, Extent, Heap, Host, Ownership, Poll, Sandbox, Summary,
};
use crate::ir::insts;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, StackSlot};
use cranelift_codegen::isa::TargetIsa;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::Mutex;
use std::thread;

/// The instructions that are worth a thread.
const INSTS_PER_THREAD: usize = 2000;

/// One function of a module. Its name is the one by which the others call it.
#[derive(Debug)]
pub struct Unit<'a> {
    /// The function, which is left as it was if there is an error.
    pub func: &'a mut Function,
    /// Whether every call of its name reaches this very function.
    pub is_final: bool,
}

/// The early passes, and what they have learned of a module's functions so far.
#[derive(Debug)]
pub struct BottomUp {
    /// The only one under bisection, as it counts the steps.
    pipeline: Pipeline,
    threads: usize,
    summaries: FxHashMap<Callee, Summary>,
}

type Outcome = (Result<Report, Error>, Option<Summary>);

impl BottomUp {
    /// Uses at most `threads` threads.
    pub fn new(options: Options, threads: usize) -> Self {
        Self {
            threads: options.get_bisect_limit().map_or(threads, |_| 1),
            pipeline: Pipeline::new(options),
            summaries: FxHashMap::default(),
        }
    }

    /// The pipeline that counts the steps, for the late passes.
    pub fn pipeline(&mut self) -> &mut Pipeline {
        &mut self.pipeline
    }

    /// Runs the early passes on `units`, which may also call those of earlier runs. Returns a result
    /// for each, in their order.
    pub fn run(
        &mut self,
        units: &mut [Unit],
        isa: &dyn TargetIsa,
        host: &(dyn Host + Sync),
    ) -> Vec<Result<Report, Error>> {
        let levels = levels(units);
        let mut jobs = Vec::from_iter(units.iter_mut().enumerate());
        jobs.sort_by_key(|&(position, _)| levels[position]);
        let mut results = Vec::new();
        for level in jobs.chunk_by_mut(|a, b| levels[a.0] == levels[b.0]) {
            let mut outcomes = self.run_level(level, isa, host);
            outcomes.sort_by_key(|outcome| outcome.0);
            for ((position, unit), (_, (result, summary))) in level.iter().zip(outcomes) {
                let name = Callee::of_definition(unit.func);
                self.summaries
                    .extend(summary.map(|summary| (name, summary)));
                results.push((*position, result));
            }
        }
        results.sort_by_key(|result| result.0);
        results.into_iter().map(|result| result.1).collect()
    }

    fn run_level(
        &mut self,
        level: &mut [(usize, &mut Unit)],
        isa: &dyn TargetIsa,
        host: &(dyn Host + Sync),
    ) -> Vec<(usize, Outcome)> {
        let size: usize = level.iter().map(|job| job.1.func.dfg.num_insts()).sum();
        let threads = self.threads.min(level.len()).min(size / INSTS_PER_THREAD);
        let (queue, summaries) = (Mutex::new(level.iter_mut()), &self.summaries);
        let next = || queue.lock().ok()?.next();
        let work = |pipeline: &mut Pipeline| {
            let jobs = std::iter::from_fn(next);
            Vec::from_iter(
                jobs.map(|(at, unit)| (*at, optimize(pipeline, unit, isa, host, summaries))),
            )
        };
        let options = self.pipeline.options.clone();
        thread::scope(|scope| {
            let help = || work(&mut Pipeline::new(options.clone()));
            // What a thread that cannot start would have done is left to the others.
            let helpers =
                (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, help).ok());
            let helpers = Vec::from_iter(helpers);
            let mut outcomes = work(&mut self.pipeline);
            for helper in helpers {
                outcomes.extend(
                    helper
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                );
            }
            outcomes
        })
    }
}

fn optimize(
    pipeline: &mut Pipeline,
    unit: &mut Unit,
    isa: &dyn TargetIsa,
    host: &dyn Host,
    summaries: &FxHashMap<Callee, Summary>,
) -> Outcome {
    // The sandbox checker follows no code into another function.
    pipeline.summarizes = unit.is_final && host.sandbox().is_none();
    let host = InModule {
        host,
        summaries,
        own_slots: unit.func.sized_stack_slots.len(),
    };
    let result = pipeline.run(unit.func, isa, &host);
    pipeline.summarizes = false;
    let summary = pipeline.summary.take().filter(|_| result.is_ok());
    (result, summary)
}

/// For each unit, a number above those of its callees. In a cycle, one call is not counted.
fn levels(units: &[Unit]) -> Vec<usize> {
    let names = units.iter().map(|unit| Callee::of_definition(unit.func));
    let positions = FxHashMap::from_iter(names.zip(0..));
    let callees = |position: usize| {
        let func = &*units[position].func;
        let sites = insts::all(func).filter_map(|inst| CallSite::of(func, inst));
        Vec::<usize>::from_iter(sites.filter_map(|site| positions.get(&site.callee?).copied()))
    };
    // Zero until a unit is reached, and then one until its callees are done.
    let mut levels = vec![0; units.len()];
    for root in 0..units.len() {
        let mut path = Vec::new();
        let mut next = Some(root).filter(|&root| levels[root] == 0);
        loop {
            if let Some(unit) = next.take() {
                levels[unit] = 1;
                path.push((unit, callees(unit), 0));
            }
            let Some((unit, callees, visited)) = path.last_mut() else {
                break;
            };
            if let Some(&callee) = callees.get(*visited) {
                *visited += 1;
                next = Some(callee).filter(|&callee| levels[callee] == 0);
            } else {
                levels[*unit] += callees
                    .iter()
                    .map(|&callee| levels[callee])
                    .max()
                    .unwrap_or(0);
                path.pop();
            }
        }
    }
    levels
}

/// The user's host, with the summaries. A profile would be of no function in particular.
struct InModule<'a> {
    host: &'a dyn Host,
    summaries: &'a FxHashMap<Callee, Summary>,
    /// The slots from this number on came with inlined code, and the user knows nothing of them.
    own_slots: usize,
}

impl Host for InModule<'_> {
    fn summary(&self, call: &CallSite) -> Option<&Summary> {
        self.summaries.get(call.callee.as_ref()?)
    }

    fn slot_is_volatile(&self, func: &Function, slot: StackSlot) -> bool {
        slot.index() < self.own_slots && self.host.slot_is_volatile(func, slot)
    }

    fn indexed_bytes(&self, func: &Function, slot: StackSlot) -> Option<Extent> {
        (slot.index() < self.own_slots).then(|| self.host.indexed_bytes(func, slot))?
    }

    fn sandbox(&self) -> Option<Sandbox> {
        self.host.sandbox()
    }

    fn heap(&self, func: &Function, load: Inst) -> Option<Heap> {
        self.host.heap(func, load)
    }

    fn accesses_never_trap(&self) -> bool {
        self.host.accesses_never_trap()
    }

    fn allows_scratch(&self) -> bool {
        self.host.allows_scratch()
    }

    fn callee(&self, call: &CallSite) -> Option<Cow<'_, CalleeFacts>> {
        self.host.callee(call)
    }

    fn bulk(&self, call: &CallSite) -> Option<Bulk> {
        self.host.bulk(call)
    }

    fn poll(&self, func: &Function, branch: Inst) -> Option<Poll> {
        self.host.poll(func, branch)
    }

    fn definition(&self, func: &Function) -> Option<Cow<'_, CalleeFacts>> {
        self.host.definition(func)
    }

    fn ownership(&self, func: &Function) -> Ownership {
        self.host.ownership(func)
    }
}
