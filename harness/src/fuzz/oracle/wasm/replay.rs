//! Looks for a run of the original that explains what another build showed at its epoch polls.
//!
//! The original's deadline is always due. At each poll it looks whether it is in the state of the
//! leader's next event, and if so, takes that event over and does what the host did there. Several
//! polls may have the same memory, as in a loop that only reads. The first of them will do if the
//! host only looked. If it changed something, the choice matters, and each is tried in turn.

use super::interrupts::perform;
use super::{Watcher, for_each_page, state, undefined};
use crate::fuzz::image::Image;
use crate::fuzz::oracle::trace::{self, Action, Aspect, Deed, Event, Trace};
use anyhow::Result;
use std::sync::Arc;
use wasmtime::StoreContextMut;

/// A search gives up after this many polls in all.
const BUDGET: u64 = 500_000;
/// What starting a run costs, in polls.
const START: u64 = 500;
/// What a new instance costs besides.
const INSTANCE: u64 = 6000;
/// A build makes no progress if it polls more often than this for each poll of the original.
const MAX_REPEATS: u64 = 4;

/// The epoch callback of the original.
#[derive(Clone)]
pub struct Follower {
    lead: Arc<Trace>,
    /// For each change, the first poll at which it may be made.
    earliest: Vec<u64>,
    /// The polls at which the changes so far were made.
    made: Vec<u64>,
    polls: u64,
    polls_left: u64,
    /// The memory and the address that last told the states apart, and most likely still do.
    witness: Option<(usize, usize)>,
}

/// The run that agrees with `lead`, or else the one that does so for longest. `run` makes one
/// with the given callback, and returns that too.
pub fn search(
    lead: &Trace,
    image: Image,
    mut run: impl FnMut(Follower) -> Result<(Trace, Follower)>,
) -> Result<Trace> {
    let shared = Arc::new(lead.clone());
    let changes = lead.iter().filter_map(|event| match &event.action {
        Action::Poll(number, deed) if is_change(deed) => Some(*number),
        _ => None,
    });
    // Most builds poll just where the original does, so that is tried first.
    let mut earliest = Vec::from_iter(changes);
    let mut is_guess = !earliest.is_empty();
    let (mut best, mut polls_left) = ((None, Trace::new()), BUDGET);
    loop {
        let (trace, follower) = run(Follower {
            lead: shared.clone(),
            earliest,
            made: Vec::new(),
            polls: 0,
            polls_left,
            witness: None,
        })?;
        let Some((aspect, _)) = trace::compare(&trace, lead, image) else {
            return Ok(trace);
        };
        polls_left = follower.polls_left.saturating_sub(START);
        if polls_left == 0 {
            return Ok(undefined("too many polls look alike".to_owned()));
        }
        let agreed = trace.iter().zip(lead).take_while(|(a, b)| a == b).count();
        let merit = Some((agreed, aspect == Aspect::Location));
        if merit > best.0 {
            best = (merit, trace);
        }
        earliest = follower.made;
        match earliest.last_mut() {
            _ if std::mem::take(&mut is_guess) => earliest.clear(),
            Some(last) => *last += 1,
            None => return Ok(best.1),
        }
    }
}

fn is_change(deed: &Deed) -> bool {
    !matches!(deed, Deed::Look | Deed::Collect)
}

impl Follower {
    pub fn charge_for_instance(&mut self) {
        self.polls_left = self.polls_left.saturating_sub(INSTANCE);
    }

    pub fn poll(&mut self, store: &mut StoreContextMut<Watcher>) -> wasmtime::Result<()> {
        wasmtime::ensure!(self.polls_left > 0, "too many polls");
        self.polls += 1;
        self.polls_left -= 1;
        let lead = self.lead.clone();
        // The leader may have polled twice with no work between.
        while let Some(event) = lead.get(store.data().trace.len())
            && let Action::Poll(number, deed) = &event.action
            && *number <= MAX_REPEATS * self.polls
            && (!is_change(deed) || self.earliest.get(self.made.len()) <= Some(&self.polls))
            && self.is_at(event, store)
        {
            self.made.extend(is_change(deed).then_some(self.polls));
            store.data_mut().trace.push(event.clone());
            perform(deed, store)?;
        }
        Ok(())
    }

    /// Whether the store is as `event` saw it.
    fn is_at(&mut self, event: &Event, store: &mut StoreContextMut<Watcher>) -> bool {
        let image = store.data().image;
        let mut is_apart = store.get_fuel().ok() != event.fuel;
        if let Some((memory, at)) = self.witness {
            for_each_page(store, |index, address, page| {
                is_apart |= index == memory
                    && (address..address + page.len()).contains(&at)
                    && !event.has_piece(memory, at, &page[at - address..], image);
            });
        }
        if is_apart || state(store) != event.state {
            return false;
        }
        self.witness = None;
        for_each_page(store, |memory, address, page| {
            let mut pieces = (address..address + page.len()).step_by(trace::CHUNK);
            let differs = |&at: &usize| !event.has_piece(memory, at, &page[at - address..], image);
            self.witness = (self.witness).or_else(|| Some((memory, pieces.find(differs)?)));
        });
        self.witness.is_none()
    }
}
