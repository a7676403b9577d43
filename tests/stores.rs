//! Fast copies write nothing that the original leaves alone, as other threads and the kernel see it.

use flyjib::wasm::{EngineBuilder, FunctionOutcome, Tap};
use flyjib::wasmtime::{Config, Engine, Instance, MemoryType, Module, SharedMemory, Store};
use flyjib::{Options, RemarkKind};
use std::sync::{Barrier, mpsc};
use std::thread;

const THREADS: usize = 3;
const RECORDS: usize = 1024;

/// Compiles with default settings, under which `pass` must make a fast copy.
fn compile(pass: &'static str, wat: &str) -> Vec<u8> {
    let _ = Tap::new().install();
    let (sender, remarks) = mpsc::channel();
    let builder =
        EngineBuilder::new(Config::new(), Options::default()).on_report(move |function| {
            if let FunctionOutcome::Optimized(report) = &function.outcome {
                let own = report.remarks().filter(|remark| remark.pass == pass);
                own.for_each(|remark| sender.send(remark.clone()).unwrap());
            }
        });
    let artifact = builder.build().unwrap().precompile_module(wat.as_bytes());
    let remarks = Vec::from_iter(remarks.try_iter());
    let is_applied = remarks.iter().any(|it| it.kind == RemarkKind::Applied);
    assert!(is_applied, "{remarks:?}\n{wat}");
    artifact.unwrap()
}

fn load(config: &Config, artifact: &[u8]) -> Module {
    // SAFETY: the bytes are what `precompile_module` returned.
    unsafe { Module::deserialize(&Engine::new(config).unwrap(), artifact) }.unwrap()
}

/// `body` for each `$at` from 0 to `end`.
fn each(step: usize, end: usize, body: &str) -> String {
    format!(
        "(local.set $at (i32.const 0))
         (loop $next
           {body}
           (local.set $at (i32.add (local.get $at) (i32.const {step})))
           (br_if $next (i32.ne (local.get $at) (i32.const {end}))))"
    )
}

/// Has each thread call `body` with its number as `$me`, and requires that each of the first
/// `counters` words of the memory is incremented `times` a call. From byte 32768 on, words name the
/// threads in turn.
fn race(pass: &'static str, body: &str, counters: usize, calls: u32, times: u32) {
    let wat = format!(
        r#"(module
          (memory (import "host" "memory") 1 1 shared)
          (func (export "update") (param $me i32) (local $at i32) (local $to i32) (local $k i32)
            {body})
          (func (export "assign") (param i32 i32) (i32.store offset=32768 (local.get 0) (local.get 1)))
          (func (export "read") (param i32) (result i32) (i32.load (local.get 0))))"#
    );
    let module = load(Config::new().shared_memory(true), &compile(pass, &wat));
    let memory = SharedMemory::new(module.engine(), MemoryType::shared(1, 1)).unwrap();
    let instantiate = || {
        let mut store = Store::new(module.engine(), ());
        let instance = Instance::new(&mut store, &module, &[memory.clone().into()]);
        (store, instance.unwrap())
    };
    let (mut store, instance) = instantiate();
    let assign = instance.get_typed_func::<(u32, u32), ()>(&mut store, "assign");
    let assign = assign.unwrap();
    for word in 0..(THREADS * RECORDS) as u32 {
        let owner = word % THREADS as u32;
        assign.call(&mut store, (4 * word, owner)).unwrap();
    }

    let start = Barrier::new(THREADS);
    thread::scope(|scope| {
        for me in 0..THREADS as u32 {
            let ((mut store, instance), start) = (instantiate(), &start);
            let update = instance.get_typed_func::<u32, ()>(&mut store, "update");
            let update = update.unwrap();
            scope.spawn(move || {
                start.wait();
                (0..calls).for_each(|_| update.call(&mut store, me).unwrap());
            });
        }
    });

    let read = instance.get_typed_func::<u32, u32>(&mut store, "read");
    let read = read.unwrap();
    for word in 0..counters as u32 {
        let count = read.call(&mut store, 4 * word).unwrap();
        assert_eq!(count, calls * times, "word {word}");
    }
}

const INCREMENT: &str =
    "(i32.store (local.get $to) (i32.add (i32.load (local.get $to)) (i32.const 1)))";

/// The same, with enough arithmetic that vector code pays even if it must store lane by lane.
fn costly_increment() -> String {
    let round = "(local.tee $k) (i32.shr_u (local.get $k) (i32.const 7)) (i32.xor) (i32.add (i32.const 91))";
    format!(
        "(local.get $to) (i32.load (local.get $to)) {}
         (i32.and (i32.shr_u (local.get $me) (i32.const 8)))
         (i32.add (i32.load (local.get $to))) (i32.add (i32.const 1)) (i32.store)",
        round.repeat(6)
    )
}

fn increment_if_mine(increment: &str) -> String {
    format!(
        "(local.set $to (local.get $at))
         (if (i32.eq (i32.load offset=32768 (local.get $at)) (local.get $me)) (then {increment}))"
    )
}

#[test]
fn threads_keep_their_own_fields_of_records() {
    let field = "(i32.add (local.get $at) (i32.shl (local.get $me) (i32.const 2)))";
    let body = format!("(local.set $to {field}) {}", costly_increment());
    let body = each(12, 12 * RECORDS, &body);
    race("vectorize", &body, THREADS * RECORDS, 100_000, 1);
}

#[test]
fn threads_keep_the_elements_that_a_condition_gives_them() {
    let body = each(4, 4 * RECORDS, &increment_if_mine(&costly_increment()));
    race("vectorize", &body, RECORDS, 100_000, 1);
}

#[test]
fn threads_keep_a_cell_that_only_one_of_them_stores_to() {
    let body = "(if (i32.eq (i32.load offset=32768 (local.get $at)) (i32.mul (local.get $me) (i32.const 7)))
        (then (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))))";
    race(
        "vectorize",
        &each(4, 12 * RECORDS, body),
        1,
        100_000,
        RECORDS as u32,
    );
}

/// `body` 100 times for each word, which `loop-nest` puts in lanes.
fn nest(end: usize, body: &str) -> String {
    let inner = format!(
        "(local.set $k (i32.const 0))
         (loop $again
           {body}
           (local.set $k (i32.add (local.get $k) (i32.const 1)))
           (br_if $again (i32.ne (local.get $k) (i32.const 100))))"
    );
    each(4, end, &inner)
}

#[test]
fn threads_keep_their_elements_in_a_nest() {
    let body = increment_if_mine(INCREMENT);
    race("loop-nest", &nest(4 * RECORDS, &body), RECORDS, 3000, 100);
}

#[cfg(target_os = "linux")]
mod pages {
    use super::*;

    const BYTES: usize = 4 << 20;

    /// The kibibytes that `body` commits in a fresh memory, with Flyjib and with stock code.
    fn committed(pass: &'static str, body: &str) -> [u64; 2] {
        let wat = format!(
            r#"(module
              (memory (export "memory") 64)
              (func (export "run") (param $owner i32) (local $at i32) (local $k i32) {body}))"#
        );
        let stock = Engine::default().precompile_module(wat.as_bytes());
        [compile(pass, &wat), stock.unwrap()].map(|artifact| {
            let module = load(&Config::new(), &artifact);
            let mut store = Store::new(module.engine(), ());
            let instance = Instance::new(&mut store, &module, &[]).unwrap();
            let memory = instance.get_memory(&mut store, "memory").unwrap();
            // The last word of a page, and the first of another.
            for at in [5 * 4096 - 4, 9 * 4096] {
                memory.write(&mut store, at, &[77]).unwrap();
            }
            let run = instance.get_typed_func::<u32, ()>(&mut store, "run");
            run.unwrap().call(&mut store, 77).unwrap();
            anonymous_kibibytes(memory.data_ptr(&store).addr())
        })
    }

    /// Of the mapping that starts at `address`. A page that was only read does not count.
    fn anonymous_kibibytes(address: usize) -> u64 {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let start = format!("{address:x}-");
        let mut lines = maps.lines().skip_while(|line| !line.starts_with(&start));
        let size = lines.find_map(|line| line.strip_prefix("Anonymous:"));
        size.unwrap().trim_end_matches("kB").trim().parse().unwrap()
    }

    /// With an `offset` of 4, one vector in each page straddles into the next.
    fn retire(offset: usize) -> String {
        format!(
            "(if (i32.eq (i32.load offset={offset} (local.get $at)) (local.get $owner))
               (then (i32.store offset={offset} (local.get $at) (i32.const -1))))"
        )
    }

    #[test]
    fn a_sparse_store_commits_what_stock_does() {
        for offset in [0, 4] {
            let [ours, stock] = committed("vectorize", &each(4, BYTES - 16, &retire(offset)));
            assert_eq!(ours, stock, "at offset {offset}");
        }
    }

    #[test]
    fn a_sparse_store_in_a_nest_commits_what_stock_does() {
        for offset in [0, 4] {
            let [ours, stock] = committed("loop-nest", &nest(BYTES / 16, &retire(offset)));
            assert_eq!(ours, stock, "at offset {offset}");
        }
    }
}
