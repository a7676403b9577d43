//! A host that interrupts its guest, as a seed decides.
//!
//! Fuel is exact, so every build gets the same amount and the same interval between yields, and each
//! yield is an event like any call. Under epochs a build may poll less often than the original. So
//! one build leads: its deadline is mostly due, and some of its polls become events. The reference
//! then [follows](super::replay) it.

use super::replay::Follower;
use super::{Watcher, for_each_page, record};
use crate::fuzz::case::Input;
use crate::fuzz::dice::Dice;
use crate::fuzz::image::{self, Image};
use crate::fuzz::oracle::trace::{Action, Deed};
use cranelift_codegen::ir::types::I32;
use std::task::{Context, Poll, Waker};
use wasmtime::{AsContextMut, Extern, Func, Store, StoreContextMut, Trap, UpdateDeadline, Val};

/// The host drops a call that has yielded for fuel this often.
const MAX_YIELDS: u64 = 64;
/// A count of polls ends here.
const MAX_POLLS: u64 = 100_000;
/// About this many polls of a run become events.
const WATCHED_POLLS: u64 = 24;
/// Each change multiplies the ways in which the reference may have to follow.
const MAX_CHANGES: u32 = 2;

/// How the host behaves in one call. The default never interferes.
#[derive(Clone, Default)]
pub struct Script {
    pub fuel: Option<u64>,
    pub yields: Option<Yields>,
    pub epochs: Epochs,
    /// Whether the pending yield is the epoch callback's.
    is_epoch_yield: bool,
}

/// What the host does when fuel yields.
#[derive(Clone)]
pub struct Yields {
    pub interval: u64,
    count: u64,
    expected: u64,
    meddler: Meddler,
}

/// What the epoch callback does.
#[derive(Clone, Default)]
pub enum Epochs {
    /// It lets the guest go on.
    #[default]
    Ignore,
    /// It counts every poll.
    Count(u64),
    Lead(Leader),
    Follow(Follower),
}

impl Script {
    /// For an input with no `interrupts`.
    pub fn quiet(fuel: Option<u64>) -> Self {
        Self {
            fuel,
            ..Self::default()
        }
    }

    /// Ends fuel and yields somewhere in a call that uses `used` if it is left alone.
    pub fn for_fuel(seed: u64, input: &Input, used: u64, is_async: bool) -> Self {
        let mut dice = Dice::new(seed);
        // A trap does not write the fuel back, so `used` may be far too low.
        let any_size = |dice: &mut Dice| {
            let bits = dice.below(16);
            1 + dice.below(2 << bits) as u64
        };
        let fuel = match dice.below(10) {
            0..=3 => dice.below(used as usize + 1) as u64,
            4 => used.saturating_add_signed(dice.between(-12, 2)),
            5 => any_size(&mut dice),
            // A change to memory may have made a loop endless.
            _ => 2 * used + 5000,
        };
        let interval = match dice.below(10) {
            0..=1 => dice.between(1, 40) as u64,
            2..=5 => used / dice.between(1, 12) as u64 + dice.between(1, 9) as u64,
            6 => used / dice.between(12, 60) as u64 + 1,
            _ => any_size(&mut dice),
        };
        let yields = (is_async && dice.percent(85)).then(|| Yields {
            interval,
            count: 0,
            expected: (used / interval).clamp(1, MAX_YIELDS),
            meddler: Meddler::new(dice, input),
        });
        Self {
            yields,
            ..Self::quiet(Some(fuel))
        }
    }

    pub fn with(&self, epochs: Epochs) -> Self {
        Self {
            epochs,
            ..self.clone()
        }
    }
}

/// Chooses what the host does to the store.
#[derive(Clone)]
struct Meddler {
    dice: Dice,
    /// The input's arguments, as places in a page. Some of them are addresses.
    places: Vec<usize>,
    changes: u32,
}

impl Meddler {
    fn new(dice: Dice, input: &Input) -> Self {
        let bits = input.bits(0).take(input.arguments.len() + 1);
        Self {
            dice,
            places: bits.map(|bits| bits as usize % image::SIZE).collect(),
            changes: 0,
        }
    }

    /// Of `occasions` calls, about one gives a change.
    fn next(&mut self, occasions: u64) -> Deed {
        let dice = &mut self.dice;
        if dice.below(occasions as usize + 1) > 0 || self.changes == MAX_CHANGES {
            return dice.weighted(&[(15, Deed::Look), (1, Deed::Collect)]);
        }
        self.changes += 1;
        let (start, length) = match dice.below(10) {
            0 | 1 => return Deed::Stop,
            2 | 3 => return Deed::Grow(dice.between(1, 3) as u64),
            4..=6 => (0, image::SIZE),
            7 | 8 => (dice.pick(&self.places), 1 << dice.below(12)),
            _ => (dice.below(image::SIZE), 1 << dice.below(16)),
        };
        Deed::Write(
            Image::choose(dice, I32),
            start..image::SIZE.min(start + length),
        )
    }
}

/// Does `deed`. The error ends the call.
pub fn perform(deed: &Deed, store: &mut StoreContextMut<Watcher>) -> wasmtime::Result<()> {
    match deed {
        Deed::Look => {}
        Deed::Stop => return Err(Trap::Interrupt.into()),
        Deed::Collect if store.data().is_async => {}
        Deed::Collect => store.gc(None)?,
        Deed::Grow(pages) => {
            for item in store.data().externs.clone() {
                // A memory that cannot grow fails alike in every build.
                match item {
                    Extern::Memory(memory) => _ = memory.grow(&mut *store, *pages),
                    Extern::SharedMemory(memory) => _ = memory.grow(*pages),
                    _ => {}
                }
            }
        }
        Deed::Write(image, bytes) => {
            for_each_page(store, |_, _, page| {
                page[bytes.clone()].copy_from_slice(&image.bytes()[bytes.clone()]);
            });
            let externs = store.data().externs.clone();
            for global in externs.into_iter().filter_map(Extern::into_global) {
                if let Val::I32(value) = global.get(&mut *store) {
                    // This fails for a constant.
                    _ = global.set(&mut *store, Val::I32(value ^ 1));
                }
            }
        }
    }
    Ok(())
}

/// The epoch callback of the build that the reference will follow.
#[derive(Clone)]
pub struct Leader {
    meddler: Meddler,
    polls: u64,
    /// How often the build polls if its deadline is always due.
    expected: u64,
    /// One poll in this many moves the deadline ahead, if any does.
    moves: Option<u64>,
}

impl Leader {
    pub fn new(seed: u64, input: &Input, expected: u64) -> Self {
        let mut dice = Dice::new(!seed);
        Self {
            moves: dice.pick(&[None, None, Some(3), Some(expected / 2 + 1)]),
            meddler: Meddler::new(dice, input),
            polls: 0,
            expected,
        }
    }

    /// Returns the distance to the next deadline.
    fn poll(&mut self, store: &mut StoreContextMut<Watcher>) -> wasmtime::Result<u64> {
        self.polls += 1;
        let deed = if self.polls > 2 * self.expected + 16 {
            Some(Deed::Stop)
        } else {
            let roll = self.meddler.dice.below(self.expected as usize + 1) as u64;
            (roll <= WATCHED_POLLS).then(|| self.meddler.next(self.expected.min(WATCHED_POLLS)))
        };
        if let Some(deed) = deed {
            record(
                store.as_context_mut(),
                Action::Poll(self.polls, deed.clone()),
            );
            perform(&deed, store)?;
        }
        // A change may have made a loop endless, which only fuel or a due deadline would end.
        let script = &store.data().script;
        let is_bounded = script.fuel.is_some() || self.meddler.changes == 0;
        let dice = &mut self.meddler.dice;
        Ok(match self.moves {
            Some(gap) if is_bounded && dice.below(gap as usize) == 0 => {
                dice.between(1, gap as i64 + 1) as u64
            }
            _ => 0,
        })
    }
}

/// The store's epoch callback.
pub fn on_epoch(mut store: StoreContextMut<Watcher>) -> wasmtime::Result<UpdateDeadline> {
    let events = store.data().trace.len();
    let mut epochs = std::mem::take(&mut store.data_mut().script.epochs);
    let delta = match &mut epochs {
        Epochs::Ignore => Ok(1),
        Epochs::Count(MAX_POLLS) => Err(Trap::Interrupt.into()),
        Epochs::Count(polls) => {
            *polls += 1;
            Ok(0)
        }
        Epochs::Lead(leader) => leader.poll(&mut store),
        Epochs::Follow(follower) => follower.poll(&mut store).map(|()| 0),
    };
    let watcher = store.data_mut();
    watcher.script.epochs = epochs;
    let delta = delta?;
    watcher.script.is_epoch_yield = watcher.is_async && watcher.trace.len() > events;
    Ok(match watcher.script.is_epoch_yield {
        true => UpdateDeadline::Yield(delta),
        false => UpdateDeadline::Continue(delta),
    })
}

/// Calls `function` on a fiber, and acts on the store each time that fuel yields.
pub fn call_async(
    store: &mut Store<Watcher>,
    function: &Func,
    arguments: &[Val],
    results: &mut [Val],
) -> wasmtime::Result<()> {
    let store = std::ptr::from_mut(store);
    // SAFETY: the pointer was a reference, and is used again only while the call is suspended.
    let mut call = Box::pin(function.call_async(unsafe { &mut *store }, arguments, results));
    loop {
        let mut context = Context::from_waker(Waker::noop());
        if let Poll::Ready(result) = call.as_mut().poll(&mut context) {
            return result;
        }
        // SAFETY: the guest waits in a builtin, where Wasmtime itself lends the store to a call hook
        // and so relies on nothing in it. Real hooks need a feature that slows every call.
        on_yield(unsafe { &mut *store }.as_context_mut())?;
    }
}

fn on_yield(mut store: StoreContextMut<Watcher>) -> wasmtime::Result<()> {
    let script = &mut store.data_mut().script;
    let is_epoch_yield = std::mem::take(&mut script.is_epoch_yield);
    let Some(yields) = script.yields.as_mut().filter(|_| !is_epoch_yield) else {
        return Ok(());
    };
    yields.count += 1;
    let deed = match yields.count {
        MAX_YIELDS => Deed::Stop,
        _ => yields.meddler.next(yields.expected),
    };
    record(store.as_context_mut(), Action::Yield);
    perform(&deed, &mut store)
}
