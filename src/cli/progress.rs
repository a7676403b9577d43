//! A progress bar on stderr: only on a terminal, only once the work has lasted a while, and gone
//! when it ends.
//!
//! Counting draws nothing. The bar is drawn by its own thread or, where time is being measured, at
//! moments that the caller chooses.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::env;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const BAR: &str = "[{bar:20}] {pos}/{len}";
const DEFAULT_DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// There is one terminal, and the logger must find what is on it.
static CURRENT: Mutex<Option<State>> = Mutex::new(None);

struct State {
    bar: ProgressBar,
    due: Instant,
    done: u64,
    note: String,
}

/// The bar of one piece of work, which lasts until this is dropped.
#[must_use]
pub struct Progress {
    /// Whether this bar is shown. It is not if there is no terminal, or if another bar is on it.
    is_current: bool,
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// A bar that keeps itself up to date. `total` is the number of `unit`s, if that is known.
    pub fn start(title: &str, total: Option<u64>, unit: &str) -> Self {
        let count = match total {
            Some(_) => BAR,
            None => "{spinner} {pos}",
        };
        Self::new(title, total, &format!("{count} {unit}, {{elapsed}}")).ticking()
    }

    /// Whether long work gets a bar at all. If not, there is no need to find its total.
    pub fn is_wanted() -> bool {
        delay().is_some()
    }

    /// A sign of life, for work that cannot be counted.
    pub fn spin(title: &str) -> Self {
        Self::new(title, None, "{spinner} {elapsed}").ticking()
    }

    /// A bar with no thread, for work that is timed. Only [`Progress::draw`] updates it.
    pub fn still(title: &str, total: u64, unit: &str) -> Self {
        Self::new(title, Some(total), &format!("{BAR} {unit}"))
    }

    fn ticking(mut self) -> Self {
        if self.is_current {
            let (stop, stopped) = mpsc::channel();
            let ticker = thread::Builder::new().spawn(move || {
                while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    Self::draw();
                }
            });
            self.ticker = ticker.ok().map(|ticker| (stop, ticker));
        }
        self
    }

    fn new(title: &str, total: Option<u64>, figures: &str) -> Self {
        let due = delay().and_then(|delay| Instant::now().checked_add(delay));
        let due = due.filter(|_| current().is_none());
        if let Some(due) = due {
            let template = format!("{{prefix}} {figures}  {{wide_msg}}");
            let style = ProgressStyle::with_template(&template).expect("the template is valid");
            let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
                .with_style(style.progress_chars("=> ").tick_chars(r"|/-\ "))
                .with_prefix(title.to_owned());
            *current() = Some(State {
                bar,
                due,
                done: 0,
                note: String::new(),
            });
            Self::draw();
        }
        Self {
            is_current: due.is_some(),
            ticker: None,
        }
    }

    /// Counts one more unit on the current bar, if there is one.
    pub fn advance() {
        if let Some(state) = &mut *current() {
            state.done += 1;
        }
    }

    /// Sets the words at the end of the current bar.
    pub fn note(note: impl ToString) {
        if let Some(state) = &mut *current() {
            state.note = note.to_string();
        }
    }

    /// Draws the current bar, if it is due.
    pub fn draw() {
        if let Some(state) = current().as_ref().filter(|it| it.due <= Instant::now()) {
            state.update();
            if state.bar.is_hidden() {
                state.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            state.bar.force_draw();
        }
    }

    /// Draws the current bar if it is due and not yet to be seen.
    pub fn appear() {
        if current().as_ref().is_some_and(|it| it.bar.is_hidden()) {
            Self::draw();
        }
    }

    /// Takes the current bar off the terminal while `print` writes whole lines to it.
    pub fn aside<T>(print: impl FnOnce() -> T) -> T {
        match &*current() {
            Some(state) => {
                state.update();
                state.bar.suspend(print)
            }
            None => print(),
        }
    }
}

impl State {
    fn update(&self) {
        // Wasmtime adds functions of its own to a component.
        let most = self.bar.length().unwrap_or(u64::MAX);
        self.bar.set_position(self.done.min(most));
        self.bar.set_message(self.note.clone());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, ticker)) = self.ticker.take() {
            drop(stop);
            // A bar that failed to draw is no reason to fail the work.
            let _ = ticker.join();
        }
        if let Some(state) = current().take_if(|_| self.is_current) {
            state.bar.finish_and_clear();
        }
    }
}

/// How long work lasts before it gets a bar. None if it never does.
fn delay() -> Option<Duration> {
    if !io::stderr().is_terminal() {
        return None;
    }
    let seconds = env::var("FLYJIB_PROGRESS_DELAY").ok();
    match seconds.as_deref().map(str::parse) {
        Some(Ok(seconds)) => Duration::try_from_secs_f64(seconds).ok(),
        _ => Some(DEFAULT_DELAY),
    }
}

fn current() -> MutexGuard<'static, Option<State>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}
