//! Follows Wasmtime's log on one thread, to have a function at hand when its code is asked for.
//!
//! ```text
//! Debug  timing: Starting Translate WASM function    the level goes up to `Trace`
//! Trace  translated Wasm to CLIF: FUNCTION           we copy it, and the level goes down
//! Debug  `SYMBOL` translated to CLIF in TIME         the copy gets its name
//! Trace  finish compiling "SYMBOL"                   with inlining, the copy comes to this thread
//!        the look-up in the cache                    the plug-in takes the copy
//! Debug  `SYMBOL` compiled in TIME                   the plug-in learns what it missed, if it did
//! ```
//!
//! Nothing here is trusted: a wrong copy does not have the key that is asked for.

use super::borrow::Layout;
use super::demand::{self, Need};
use super::inlining;
use super::level::Raised;
use super::message::{address_of, starts_with};
use cranelift_codegen::ir::Function;
use log::{Level, Metadata};
use std::cell::RefCell;
use std::fmt::Arguments;
use std::path::PathBuf;
use std::sync::Arc;

/// How the symbol of a Wasm function starts.
const SYMBOL: &str = "wasm[";

/// The parts of Wasmtime whose records matter.
#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Timing,
    Translator,
    Progress,
    Compiler,
    Inliner,
    DiskCache,
}

impl Source {
    pub fn of(metadata: &Metadata) -> Option<Self> {
        let is_trace = metadata.level() == Level::Trace;
        match metadata.target() {
            "cranelift_codegen::timing::enabled" => Some(Self::Timing),
            "wasmtime_internal_cranelift::translate::func_translator" => Some(Self::Translator),
            "wasmtime_internal_cranelift::compiler" if is_trace => Some(Self::Compiler),
            "wasmtime_internal_cranelift::compiler" => Some(Self::Progress),
            "wasmtime::compile" => Some(Self::Inliner),
            "wasmtime_internal_cache" => Some(Self::DiskCache),
            _ => None,
        }
    }
}

/// A Wasm function's symbol, `wasm[MODULE]::function[INDEX]::NAME`, and the numbers in it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Symbol {
    pub name: String,
    pub module: u32,
    pub index: u32,
}

impl Symbol {
    /// None for a trampoline's.
    pub fn parse(name: &str) -> Option<Self> {
        let (module, rest) = name.strip_prefix(SYMBOL)?.split_once("]::function[")?;
        Some(Self {
            module: module.parse().ok()?,
            index: rest.split_once(']')?.0.parse().ok()?,
            name: name.to_owned(),
        })
    }
}

/// What the log told of one Wasm function.
pub(super) struct Captured {
    pub symbol: Symbol,
    /// The function. Only inlining can leave several candidates for it, the likeliest first.
    pub candidates: Vec<Arc<Function>>,
    /// Whether the inliner may have changed it.
    pub is_inlined: bool,
    /// Whether it may have inlined an intrinsic, whose body no record shows.
    pub has_intrinsic: bool,
}

type OnMiss = Box<dyn FnOnce(Symbol)>;

#[derive(Default)]
struct Thread {
    translating: Option<Raised>,
    busy: Option<inlining::Busy>,
    unnamed: Option<Function>,
    next: Option<Captured>,
    on_miss: Option<OnMiss>,
    inliner: inlining::Recorder,
    cache_entry: Option<PathBuf>,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

/// Takes note of a record that was made on this thread.
pub(super) fn observe(source: Source, message: &Arguments) {
    // An engine that is dropped along with its thread logs after the state is gone. And a record
    // that is made while we handle another is our own.
    let observe = |thread: &RefCell<Thread>| thread.try_borrow_mut().ok()?.observe(source, message);
    if let Ok(Some((on_miss, symbol))) = THREAD.try_with(observe) {
        on_miss(symbol);
    }
}

/// The function that Wasmtime is about to compile on this thread, as far as the log has told.
pub(super) fn take() -> Option<Captured> {
    THREAD.with_borrow_mut(|thread| {
        // Records go missing when the host lowers the level.
        (thread.translating, thread.on_miss) = (None, None);
        thread.next.take()
    })
}

/// Has `on_miss` called if what Wasmtime is about to compile on this thread turns out to be a Wasm
/// function, and no trampoline.
pub(super) fn unless_trampoline(on_miss: impl FnOnce(Symbol) + 'static) {
    THREAD.with_borrow_mut(|thread| thread.on_miss = Some(Box::new(on_miss)));
}

/// The file that Wasmtime's on-disk cache last tried to read on this thread.
pub(super) fn take_cache_entry() -> Option<PathBuf> {
    THREAD.with_borrow_mut(|thread| thread.cache_entry.take())
}

impl Thread {
    /// Returns the call to make for a function that was missed.
    fn observe(&mut self, source: Source, message: &Arguments) -> Option<(OnMiss, Symbol)> {
        match source {
            Source::Timing => self.timing(message),
            Source::Translator if demand::greatest().is_none() => {}
            Source::Translator => {
                let func = Layout::get().ok()?.function(message)?;
                (self.translating, self.unnamed) = (None, Some(func.clone()));
            }
            Source::Progress => return self.progress(message),
            Source::Compiler if starts_with(message, "finish compiling ") => {
                self.busy = inlining::Busy::new();
                self.next = Some(inlining::take(address_of(message, SYMBOL)?)?);
            }
            Source::Compiler => {}
            Source::Inliner => self.inliner.observe(message),
            Source::DiskCache => {
                let text = message.to_string();
                self.cache_entry = Some(text.strip_prefix("get_data() for path: ")?.into());
            }
        }
        None
    }

    fn timing(&mut self, message: &Arguments) {
        if starts_with(message, "timing: Starting Translate WASM function") {
            (self.unnamed, self.next, self.on_miss) = (None, None, None);
            self.busy = inlining::Busy::new();
            self.translating = demand::greatest().map(|_| Raised::new());
        } else if self.translating.is_some()
            && starts_with(message, "timing: Ending Translate WASM function")
        {
            (self.translating, self.busy) = (None, None);
            inlining::note_failure();
        }
    }

    /// Takes a record that says how far a symbol has come.
    fn progress(&mut self, message: &Arguments) -> Option<(OnMiss, Symbol)> {
        let (func, on_miss) = (self.unnamed.take(), self.on_miss.take());
        (self.next, self.busy) = (None, None);
        if func.is_none() && on_miss.is_none() {
            return None;
        }
        let text = message.to_string();
        // A name may hold any word, but no space.
        let (name, event) = text.strip_prefix('`')?.split_once("` ")?;
        if event.starts_with("compiled in ") {
            return on_miss.zip(Symbol::parse(name));
        }
        let (symbol, func) = (Symbol::parse(name)?, Arc::new(func?));
        let address = address_of(message, SYMBOL)?;
        // An address comes again only after its symbol was freed, with a compilation that failed.
        inlining::forget(address);
        match demand::greatest()? {
            Need::Inlining => inlining::keep(address, symbol, func),
            Need::Functions => {
                self.next = Some(Captured {
                    symbol,
                    candidates: vec![func],
                    is_inlined: false,
                    has_intrinsic: false,
                });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wasm_function_has_a_symbol() {
        let numbers = |name| Symbol::parse(name).map(|symbol| (symbol.module, symbol.index));
        assert_eq!(numbers("wasm[1]::function[23]"), Some((1, 23)));
        assert_eq!(numbers("wasm[0]::function[4]::function[5]"), Some((0, 4)));
        assert_eq!(numbers("wasm[0]::array_to_wasm_trampoline[4]"), None);
        assert_eq!(numbers("signatures[0]::wasm_to_array_trampoline"), None);
    }
}
