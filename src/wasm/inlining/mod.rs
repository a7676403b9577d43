//! Keeps the functions of an engine that inlines, until each is compiled.
//!
//! Such an engine translates a whole module, inlines bottom-up, and then compiles, each step on any
//! thread. It logs a function only before inlining, but also each decision, which we [`replay`].
//!
//! No record names its compilation, and concurrent ones use the same keys for their functions. So
//! decisions apply to every function under their key that they fit, and the cache key picks among
//! the results. Nothing announces the inliner's records, so the level stays at `Trace` while any
//! function is kept. A compilation that fails leaves its functions here, until they expire.

mod replay;

use super::capture::{Captured, Symbol};
use super::level::Raised;
use super::lock;
use cranelift_codegen::ir::Function;
use replay::{Body, Decisions, Key};
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Arguments;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// How many different functions of one key and size are kept, and how many outcomes of each are tried.
const MAX_RIVALS: usize = 8;
/// How many functions of one key are kept, and how many visits to that key each remembers.
const MAX_COMPILATIONS: usize = 128;
/// How long a function is kept at most.
const PATIENCE: Duration = Duration::from_secs(600);
/// How long one is kept that may belong to a compilation that has failed.
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(60);
/// How long such a one is kept while no compilation makes progress.
const IDLE_PATIENCE: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

static TABLE: Mutex<Table> = Mutex::new(Table::new());
/// Whether the table holds anything. It spares every other record the lock.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
/// How many threads are translating or compiling a function.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// Shows that a compilation makes progress, for as long as it lives.
pub(super) struct Busy(());

impl Busy {
    /// None if there is no function that could expire.
    pub fn new() -> Option<Self> {
        IS_IN_USE.load(Ordering::SeqCst).then(|| {
            BUSY.fetch_add(1, Ordering::SeqCst);
            Self(())
        })
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        // This counts as a use of the table.
        with_table(|_| BUSY.fetch_sub(1, Ordering::SeqCst));
    }
}

/// The address of a function's symbol, which tells it from its namesakes in other compilations.
type Address = usize;

struct Table {
    entries: BTreeMap<Address, Entry>,
    /// The entries under each key, oldest first.
    by_key: BTreeMap<Key, Vec<Address>>,
    failed_at: Option<Instant>,
    used_at: Option<Instant>,
    next_sweep: Option<Instant>,
}

struct Entry {
    symbol: Symbol,
    key: Key,
    original: Body,
    /// The inliner's visits to this key since the function came, the latest first.
    visits: VecDeque<Visit>,
    _level: Raised,
}

struct Visit {
    decisions: Arc<Mutex<Decisions>>,
    /// What they made of the function, and at which revision.
    replayed: Option<(usize, Vec<Arc<Function>>)>,
}

/// Keeps a function that has just been translated.
pub(super) fn keep(address: Address, symbol: Symbol, func: Arc<Function>) {
    with_table(|table| table.insert(address, symbol, func, Instant::now()));
}

/// Gives up a function that is about to be compiled.
pub(super) fn take(address: Address) -> Option<Captured> {
    let mut entry = remove(address)?;
    let is_changed = |visit: &Visit| lock(&visit.decisions).inlines();
    Some(Captured {
        is_inlined: entry.visits.iter().any(is_changed),
        has_intrinsic: entry.has_intrinsic(),
        candidates: entry.candidates().map(|body| body.func).collect(),
        symbol: entry.symbol,
    })
}

/// Drops a function that will not be compiled.
pub(super) fn forget(address: Address) {
    remove(address);
}

fn remove(address: Address) -> Option<Entry> {
    let in_use = IS_IN_USE.load(Ordering::SeqCst);
    in_use.then(|| with_table(|table| table.remove(address)))?
}

/// Notes that some compilation has failed, whose other functions will never be asked for.
pub(super) fn note_failure() {
    with_table(|table| table.failed_at = Some(Instant::now()));
}

/// Drops the functions that have expired. This is cheap enough for every record.
pub(super) fn sweep() {
    if IS_IN_USE.load(Ordering::Relaxed)
        && let Ok(mut table) = TABLE.try_lock()
    {
        table.sweep(Instant::now(), BUSY.load(Ordering::SeqCst) > 0);
        IS_IN_USE.store(!table.entries.is_empty(), Ordering::SeqCst);
    }
}

fn with_table<T>(work: impl FnOnce(&mut Table) -> T) -> T {
    let mut table = lock(&TABLE);
    let result = work(&mut table);
    table.used_at = Some(Instant::now());
    IS_IN_USE.store(!table.entries.is_empty(), Ordering::SeqCst);
    result
}

/// Writes down the decisions that the inliner makes on one thread.
#[derive(Default)]
pub(super) struct Recorder(Weak<Mutex<Decisions>>);

impl Recorder {
    pub fn observe(&mut self, message: &Arguments) {
        if IS_IN_USE.load(Ordering::SeqCst) {
            let text = message.to_string();
            with_table(|table| self.record(table, &text));
        }
    }

    fn record(&mut self, table: &mut Table, text: &str) -> Option<()> {
        if let Some(caller) = text.strip_prefix("processing inlining for ") {
            self.0 = Arc::downgrade(&table.start_visit(caller));
            return Some(());
        }
        let decisions = self.0.upgrade()?;
        if let Some(callee) = text.strip_prefix("  --> considering call to ") {
            lock(&decisions).call(callee.to_owned());
        } else if text.starts_with("considering inlining:") {
            let size = |line: &str| line.trim().strip_prefix("size = ")?.parse().ok();
            let mut sizes = text.lines().filter_map(size);
            lock(&decisions).measure(sizes.next()?, sizes.next()?);
        } else if text.starts_with("  --> inlining") {
            // The callee is looked up now, since it may be compiled and gone before its caller is.
            let callee = lock(&decisions).inline()?;
            let (mut bodies, mut has_intrinsic) = (Vec::new(), false);
            table.for_each_under(&callee, |entry| {
                has_intrinsic |= entry.has_intrinsic();
                entry
                    .candidates()
                    .for_each(|body| add_new(&mut bodies, body));
            });
            let mut decisions = lock(&decisions);
            decisions.has_intrinsic |= has_intrinsic;
            decisions.offer(callee, bodies);
        }
        Some(())
    }
}

impl Table {
    const fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            by_key: BTreeMap::new(),
            failed_at: None,
            used_at: None,
            next_sweep: None,
        }
    }

    fn insert(&mut self, address: Address, symbol: Symbol, func: Arc<Function>, now: Instant) {
        let Some(key) = func.name.get_user().and_then(replay::key_of) else {
            return;
        };
        let namesakes = self.by_key.get(&key).map_or(&[][..], Vec::as_slice);
        let is_rival = |other: &&Address| {
            let other = &self.entries[other].original.func;
            replay::size(other) == replay::size(&func) && *other != func
        };
        let newest_first = || namesakes.iter().rev();
        let surplus = newest_first().filter(is_rival).nth(MAX_RIVALS - 1);
        if let Some(&oldest) = surplus.or(newest_first().nth(MAX_COMPILATIONS - 1)) {
            self.remove(oldest);
        }
        let entry = Entry {
            symbol,
            key: key.clone(),
            original: Body { func, kept_at: now },
            visits: VecDeque::new(),
            _level: Raised::new(),
        };
        self.by_key.entry(key).or_default().push(address);
        self.entries.insert(address, entry);
    }

    fn remove(&mut self, address: Address) -> Option<Entry> {
        let entry = self.entries.remove(&address)?;
        let namesakes = self.by_key.get_mut(&entry.key)?;
        namesakes.retain(|&other| other != address);
        if namesakes.is_empty() {
            self.by_key.remove(&entry.key);
        }
        Some(entry)
    }

    fn for_each_under(&mut self, key: &str, mut work: impl FnMut(&mut Entry)) {
        for address in self.by_key.get(key).into_iter().flatten() {
            self.entries.get_mut(address).map(&mut work);
        }
    }

    fn start_visit(&mut self, caller: &str) -> Arc<Mutex<Decisions>> {
        let decisions = Arc::default();
        self.for_each_under(caller, |entry| {
            entry.visits.truncate(MAX_COMPILATIONS - 1);
            entry.visits.push_front(Visit {
                decisions: Arc::clone(&decisions),
                replayed: None,
            });
        });
        decisions
    }

    fn sweep(&mut self, now: Instant, is_busy: bool) {
        if self.next_sweep.is_some_and(|next| now < next) {
            return;
        }
        self.next_sweep = Some(now + SWEEP_INTERVAL);
        let is_idle = !is_busy && self.used_at.is_some_and(|at| now > at + IDLE_PATIENCE);
        let has_expired = |entry: &Entry| {
            // The other threads of a compilation go on translating after one has failed.
            let is_suspect = |failure| entry.original.kept_at <= failure + PATIENCE_AFTER_FAILURE;
            match self.failed_at.is_some_and(is_suspect) {
                true => is_idle || now > entry.original.kept_at + PATIENCE_AFTER_FAILURE,
                false => now > entry.original.kept_at + PATIENCE,
            }
        };
        let expired = self.entries.iter().filter(|(_, entry)| has_expired(entry));
        for address in expired.map(|(&address, _)| address).collect::<Vec<_>>() {
            self.remove(address);
        }
    }
}

impl Entry {
    /// What the function may have become, the likeliest first. The last is what it was.
    fn candidates(&mut self) -> impl Iterator<Item = Body> + use<> {
        let (original, mut all) = (self.original.clone(), Vec::new());
        for visit in &mut self.visits {
            if all.len() >= MAX_RIVALS {
                break;
            }
            let decisions = lock(&visit.decisions);
            let revision = decisions.revision();
            visit.replayed.take_if(|(at, _)| *at != revision);
            let replay = || (revision, decisions.replay(&original));
            for func in visit.replayed.get_or_insert_with(replay).1.iter().cloned() {
                add_new(&mut all, Body { func, ..original });
            }
        }
        all.into_iter().chain([original])
    }

    fn has_intrinsic(&self) -> bool {
        (self.visits.iter()).any(|visit| lock(&visit.decisions).has_intrinsic)
    }
}

fn add_new(all: &mut Vec<Body>, body: Body) {
    match all.iter_mut().find(|known| known.func == body.func) {
        Some(known) => known.kept_at = known.kept_at.max(body.kept_at),
        None => all.push(body),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift_codegen::ir::{Signature, UserFuncName};
    use cranelift_codegen::isa::CallConv;

    /// How many seconds a function stays in a table that is in use for `busy` seconds.
    fn lifetime(has_failed: bool, busy: u64) -> u64 {
        let (mut table, start) = (Table::new(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let signature = Signature::new(CallConv::Tail);
        let func = Function::with_name_signature(UserFuncName::user(0, 0), signature);
        let symbol = Symbol::parse("wasm[0]::function[0]").unwrap();
        table.insert(1, symbol, Arc::new(func), start);
        table.failed_at = has_failed.then_some(start);
        let is_gone = |&seconds: &u64| {
            table.used_at = Some(at(seconds.min(busy)));
            table.sweep(at(seconds), false);
            table.entries.is_empty() && table.by_key.is_empty()
        };
        (0..10_000).find(is_gone).unwrap()
    }

    #[test]
    fn what_a_failed_compilation_leaves_expires() {
        assert_eq!(lifetime(true, 0), 3);
        assert_eq!(lifetime(true, 20), 23);
        assert_eq!(lifetime(true, 1000), 61);
        assert_eq!(lifetime(false, 0), 601);
    }
}
