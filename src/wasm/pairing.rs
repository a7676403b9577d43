//! Pairs a function's text with the cache look-up that follows it.
//!
//! Serving one function's code for another would break the sandbox, and the look-up's key is an
//! opaque hash. What ties the two together is the order of records on one thread:
//!
//! ```text
//! compiling Wasm function: KEY = SYMBOL     any state    -> Translating
//! Translating Wasm opcode: ...              Translating
//! translated Wasm to CLIF: TEXT             Translating  -> Translated
//! finish compiling SYMBOL                   Translated   -> Armed, if the symbols are equal
//! the look-up                               Armed        -> Idle, and the text is taken
//! ```
//!
//! Any other `compiling` or `finish compiling` record clears the state. So does any record of the
//! compiler while it is armed: that function was for an engine without the plug-in.

use super::message::{head, numbers, whole};
use super::scan::{Scan, Shape};
use super::{Decline, demand};
use std::cell::RefCell;
use std::fmt::Arguments;
use std::mem;
use std::path::PathBuf;

const BEGIN: &str = "compiling Wasm function: ";
const BEGIN_OTHER: &str = "compiling ";
const OPCODE: &str = "Translating Wasm opcode: ";
const TEXT: &str = "translated Wasm to CLIF:\n";
const FINISH: &str = "finish compiling ";
const CACHE_READ: &str = "get_data() for path: ";

/// The most CLIF text that we take for one function.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// The parts of Wasmtime whose records matter.
#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Compiler,
    Opcodes,
    Translator,
    Inliner,
    DiskCache,
}

impl Source {
    pub fn of(target: &str) -> Option<Self> {
        match target {
            "wasmtime_internal_cranelift::translate::code_translator" => Some(Self::Opcodes),
            "wasmtime_internal_cranelift::translate::func_translator" => Some(Self::Translator),
            "wasmtime_internal_cranelift::compiler" => Some(Self::Compiler),
            "wasmtime::compile" => Some(Self::Inliner),
            "wasmtime_internal_cache" => Some(Self::DiskCache),
            _ => None,
        }
    }
}

/// What the log told of one Wasm function.
#[derive(Debug)]
pub(super) struct Captured {
    pub symbol: Symbol,
    pub shape: Shape,
    pub text: Result<String, Decline>,
}

/// A function's symbol as the log quotes it: `"wasm[MODULE]::function[INDEX]::NAME"`.
#[derive(Debug)]
pub(super) struct Symbol(String);

impl Symbol {
    pub fn name(&self) -> &str {
        self.0.trim_matches('"')
    }

    /// The module's index in its component, and the function's in its module.
    pub fn indexes(&self) -> (u32, u32) {
        let mut numbers = numbers(&self.0);
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Translating(Symbol),
    Translated(Captured),
    Armed(Captured),
}

#[derive(Default)]
struct Listener {
    state: State,
    scan: Scan,
    buffer: String,
    cache_entry: Option<PathBuf>,
}

thread_local! {
    static LISTENER: RefCell<Listener> = RefCell::default();
}

/// Takes note of a record that was made on this thread.
pub(super) fn observe(source: Source, message: &Arguments) {
    // An engine that is dropped along with its thread logs after the listener is gone.
    let _ = LISTENER.try_with(|listener| listener.borrow_mut().observe(source, message));
}

/// The function that Wasmtime is about to compile on this thread, if it is a Wasm function.
pub(super) fn take() -> Option<Captured> {
    LISTENER.with_borrow_mut(Listener::take)
}

/// The file that Wasmtime's on-disk cache last tried to read on this thread.
pub(super) fn take_cache_entry() -> Option<PathBuf> {
    LISTENER.with_borrow_mut(|listener| listener.cache_entry.take())
}

impl Listener {
    fn take(&mut self) -> Option<Captured> {
        match mem::take(&mut self.state) {
            State::Armed(captured) => Some(captured),
            _ => None,
        }
    }

    fn observe(&mut self, source: Source, message: &Arguments) {
        if let State::Armed(_) = self.state {
            self.state = State::Idle;
        }
        match source {
            Source::Opcodes => self.opcode(message),
            Source::Translator => self.text(message),
            Source::Compiler => self.compiler(message),
            Source::Inliner => self.state = State::Idle,
            Source::DiskCache => {
                if let Some(path) = whole(message, &mut self.buffer).strip_prefix(CACHE_READ) {
                    self.cache_entry = Some(path.into());
                }
            }
        }
    }

    fn compiler(&mut self, message: &Arguments) {
        let start = head(message, BEGIN.len().max(FINISH.len()), &mut self.buffer);
        if !start.starts_with(BEGIN_OTHER) && !start.starts_with(FINISH) {
            return;
        }
        let line = whole(message, &mut self.buffer);
        let begun = line.strip_prefix(BEGIN).and_then(|s| s.split_once(" = "));
        self.state = match (begun, mem::take(&mut self.state)) {
            (Some((_key, symbol)), _) => {
                self.scan.clear();
                State::Translating(Symbol(symbol.to_owned()))
            }
            (None, State::Translated(captured))
                if line.strip_prefix(FINISH) == Some(&captured.symbol.0) =>
            {
                State::Armed(captured)
            }
            _ => State::Idle,
        };
    }

    fn opcode(&mut self, message: &Arguments) {
        let State::Translating(_) = self.state else {
            return;
        };
        // An opcode's name is one piece, so its operands are never formatted here.
        let start = head(message, OPCODE.len() + 1, &mut self.buffer);
        let Some(name) = start.strip_prefix(OPCODE) else {
            return;
        };
        if let Some(asking) = self.scan.step(name) {
            let text = whole(message, &mut self.buffer);
            self.scan.operands(asking, numbers(text));
        }
    }

    fn text(&mut self, message: &Arguments) {
        if !head(message, 1, &mut self.buffer).starts_with(TEXT) {
            return;
        }
        let State::Translating(symbol) = mem::take(&mut self.state) else {
            return;
        };
        let shape = self.scan.shape();
        let text = if !demand::wanted(shape) {
            Err(Decline::NothingToGain)
        } else if self.scan.base_srcloc_is_hidden() {
            Err(Decline::HiddenSourceLocation)
        } else {
            format_clif(message)
        };
        self.state = State::Translated(Captured {
            symbol,
            shape,
            text,
        });
    }
}

fn format_clif(message: &Arguments) -> Result<String, Decline> {
    let mut text = String::new();
    if head(message, MAX_TEXT_BYTES + 1, &mut text).len() > MAX_TEXT_BYTES {
        return Err(Decline::TooLarge {
            unit: "bytes of CLIF",
            limit: MAX_TEXT_BYTES,
        });
    }
    text.drain(..TEXT.len());
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::Source::{Compiler, Inliner, Translator};
    use super::*;

    type Record = (Source, &'static str);

    const BEGIN_F: Record = (Compiler, "compiling Wasm function: Key(0) = \"f\"");
    const BEGIN_G: Record = (Compiler, "compiling Wasm function: Key(1) = \"g\"");
    const BODY: Record = (Translator, "translated Wasm to CLIF:\nbody");
    const FINISH_F: Record = (Compiler, "finish compiling \"f\"");
    const FINISH_G: Record = (Compiler, "finish compiling \"g\"");
    const CHATTER: Record = (Compiler, "`f` timing info");
    const TRAMPOLINE: Record = (Compiler, "compiling array-to-wasm trampoline: K = \"f\"");
    const INLINING: Record = (Inliner, "processing inlining for Key(0)");

    fn after(records: &[Record]) -> Listener {
        let mut listener = Listener::default();
        for (source, text) in records {
            listener.observe(*source, &format_args!("{text}"));
        }
        listener
    }

    #[test]
    fn a_text_is_served_once() {
        let _demand = demand::Demand::new(Some(Shape::Straight));
        let mut listener = after(&[BEGIN_G, BODY, BEGIN_F, BODY, CHATTER, FINISH_F]);
        let captured = listener.take().unwrap();
        assert_eq!(captured.symbol.name(), "f");
        assert_eq!(captured.text.unwrap(), "body");
        assert!(listener.take().is_none());
    }

    #[test]
    fn any_other_order_serves_nothing() {
        for records in [
            &[BODY, FINISH_F][..],
            &[BEGIN_F, FINISH_F],
            &[BEGIN_F, BODY],
            &[BEGIN_F, BODY, BODY, FINISH_F],
            &[BEGIN_F, BODY, FINISH_G],
            &[BEGIN_F, BODY, FINISH_G, FINISH_F],
            &[BEGIN_F, BODY, BEGIN_G, FINISH_F],
            &[BEGIN_F, BODY, TRAMPOLINE, FINISH_F],
            &[BEGIN_F, BODY, INLINING, FINISH_F],
            &[BEGIN_F, BODY, FINISH_F, CHATTER],
            &[BEGIN_F, BODY, FINISH_F, FINISH_F],
        ] {
            assert!(after(records).take().is_none(), "{records:?}");
        }
    }
}
