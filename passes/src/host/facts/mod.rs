//! Host facts written as comments in a `.clif` file, so that the file stays valid CLIF.

mod callee;
mod ownership;
mod record;
pub(super) mod syntax;

use super::{CallSite, Callee, CalleeFacts, Extent, Heap, Host, Ownership, Poll, Sandbox};
use cranelift_codegen::ir::{AliasRegionData, Function, Inst, StackSlot};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::fmt;
use syntax::items;

/// A [`Host`] that is a list of facts. It displays as the comments of a `.clif` file, and is read from those.
///
/// ```text
/// ; host: accesses-never-trap
/// ; sandbox: reserved(0x102000000), spectre-guards
/// ; heap "base": length(8), length-region(7)
/// ; poll "fuel used": fuel
/// ; callee %normalize: initializes(0, 24), reads(1, 24)
/// ; slots %main: volatile(ss0), indexed(ss1, 8..72)
/// ```
///
/// A heap is named by the description of the alias region that its base is loaded with, and a
/// poll by that of its counter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    accesses_never_trap: bool,
    allows_scratch: bool,
    sandbox: Option<Sandbox>,
    ownership: Ownership,
    heaps: Vec<(String, Heap)>,
    polls: Vec<(String, Poll)>,
    callees: FxHashMap<Callee, CalleeFacts>,
    volatile_slots: Vec<(Callee, StackSlot)>,
    indexed_slots: Vec<(Callee, StackSlot, Extent)>,
}

/// A comment that starts like a host fact and is not one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FactsError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong with it.
    pub message: String,
}

impl fmt::Display for FactsError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.line, self.message)
    }
}

impl std::error::Error for FactsError {}

impl Facts {
    /// Collects the facts of a whole file. Other comments are passed over.
    pub fn parse(text: &str) -> Result<Self, FactsError> {
        let mut facts = Self::default();
        for (index, line) in text.lines().enumerate() {
            if let Some(comment) = line.trim_start_matches('\u{feff}').trim().strip_prefix(';') {
                let (word, rest) = comment
                    .trim()
                    .split_once(char::is_whitespace)
                    .unwrap_or((comment.trim(), ""));
                facts
                    .read(format!("{word} {}", rest.trim()).trim_end())
                    .map_err(|message| FactsError {
                        line: index + 1,
                        message,
                    })?;
            }
        }
        Ok(facts)
    }

    /// Says what `callee` does, in place of anything that was said of it.
    pub fn describe(&mut self, callee: Callee, facts: CalleeFacts) {
        self.callees.insert(callee, facts);
    }

    fn read(&mut self, comment: &str) -> Result<(), String> {
        if let Some(list) = comment.strip_prefix("host:") {
            self.read_host(list)
        } else if let Some(list) = comment.strip_prefix("sandbox:") {
            self.read_sandbox(list)
        } else if let Some(list) = comment.strip_prefix("ownership:") {
            ownership::read_settings(&mut self.ownership, list)
        } else if let Some(rest) = comment.strip_prefix("heap \"") {
            let (name, list) = rest
                .split_once("\":")
                .ok_or("expected `\":` after the heap's region")?;
            self.read_heap(name, list)
        } else if let Some(rest) = comment.strip_prefix("poll \"") {
            let (name, list) = rest
                .split_once("\":")
                .ok_or("expected `\":` after the counter's region")?;
            self.read_poll(name, list)
        } else if let Some((name, list)) = about("callee ", comment) {
            self.read_callee(syntax::callee(name)?, list)
        } else if let Some((name, list)) = about("slots ", comment) {
            self.read_slots(&syntax::callee(name)?, list)
        } else {
            Ok(())
        }
    }

    /// Reads a line of facts about one callee. Several such lines add up.
    fn read_callee(&mut self, name: Callee, list: &str) -> Result<(), String> {
        let known = self.callees.remove(&name).unwrap_or_default();
        let facts = items(list)?.iter().try_fold(known, callee::read)?;
        self.callees.insert(name, facts);
        Ok(())
    }

    fn read_slots(&mut self, func: &Callee, list: &str) -> Result<(), String> {
        for item in items(list)? {
            let slot = |name: &str| {
                let slot = StackSlot::with_number(item.number(name.trim_start_matches("ss"))?);
                slot.ok_or_else(|| "no slot has so high a number".to_owned())
            };
            match (item.name, item.args.as_slice()) {
                ("volatile", [name]) => self.volatile_slots.push((func.clone(), slot(name)?)),
                ("indexed", [name, bytes @ ..]) => {
                    let bytes = callee::extent(&item, bytes)?;
                    self.indexed_slots.push((func.clone(), slot(name)?, bytes));
                }
                _ => return Err(item.unknown("`volatile(SLOT)` or `indexed(SLOT, BYTES)`")),
            }
        }
        Ok(())
    }

    fn read_host(&mut self, list: &str) -> Result<(), String> {
        for item in items(list)? {
            match (item.name, item.args.as_slice()) {
                ("accesses-never-trap", []) => self.accesses_never_trap = true,
                ("allows-scratch", []) => self.allows_scratch = true,
                _ => return Err(item.unknown("`accesses-never-trap` or `allows-scratch`")),
            }
        }
        Ok(())
    }

    fn read_sandbox(&mut self, list: &str) -> Result<(), String> {
        let sandbox = self.sandbox.insert(Sandbox::new(0));
        sandbox.spectre_guards = false;
        for item in items(list)? {
            match (item.name, item.args.as_slice()) {
                ("reserved", [bytes]) => sandbox.reserved_bytes = item.number(bytes)?,
                ("spectre-guards", []) => sandbox.spectre_guards = true,
                _ => return Err(item.unknown("`reserved(BYTES)` or `spectre-guards`")),
            }
        }
        Ok(())
    }

    fn read_poll(&mut self, region: &str, kind: &str) -> Result<(), String> {
        let kind = match kind.trim() {
            "epoch" => Poll::Epoch,
            "fuel" => Poll::Fuel,
            other => return Err(format!("expected `epoch` or `fuel`, not `{other}`")),
        };
        self.polls.push((region.to_owned(), kind));
        Ok(())
    }

    fn read_heap(&mut self, region: &str, list: &str) -> Result<(), String> {
        let (mut heap, mut length_offset) = (Heap::new(0), None);
        for item in items(list)? {
            match (item.name, item.args.as_slice()) {
                ("length", [offset]) => length_offset = Some(item.number(offset)?),
                ("length-region", [id]) => {
                    heap.length_region = Some(AliasRegionData {
                        user_id: item.number(id)?,
                        description: "heap length".into(),
                    });
                }
                ("shared", []) => heap.shared = true,
                ("concurrent", []) => heap.concurrent = true,
                _ => {
                    let known = "`length(OFFSET)`, `length-region(ID)`, `shared` or `concurrent`";
                    return Err(item.unknown(known));
                }
            }
        }
        heap.length_offset = length_offset.ok_or("a heap needs `length(OFFSET)`")?;
        self.heaps.push((region.to_owned(), heap));
        Ok(())
    }
}

/// Splits `KEYWORD NAME: LIST`. Prose that starts with the keyword has no colon after one word.
fn about<'a>(keyword: &str, comment: &'a str) -> Option<(&'a str, &'a str)> {
    let rest = comment.strip_prefix(keyword)?.trim_start();
    let (name, list) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    if let Some(name) = name.strip_suffix(':') {
        return Some((name, list));
    }
    // With the colon or the space after it forgotten, the name is reported as bad.
    (name.starts_with('%') || name.starts_with("0x") || name.contains(':')).then_some((rest, ""))
}

impl Host for Facts {
    fn sandbox(&self) -> Option<Sandbox> {
        self.sandbox
    }

    fn heap(&self, func: &Function, load: Inst) -> Option<Heap> {
        let flags = func.dfg.insts[load].memflags_data(&func.dfg)?;
        let region = &func.dfg.alias_regions[flags.alias_region()?];
        let mut heaps = self.heaps.iter();
        let (_, heap) = heaps.find(|(name, _)| *name == region.description)?;
        Some(heap.clone())
    }

    fn poll(&self, func: &Function, branch: Inst) -> Option<Poll> {
        Poll::by_shape(func, branch, |region| {
            Some(self.polls.iter().find(|(name, _)| name == region)?.1)
        })
    }

    fn accesses_never_trap(&self) -> bool {
        self.accesses_never_trap
    }

    fn allows_scratch(&self) -> bool {
        self.allows_scratch
    }

    fn callee(&self, call: &CallSite) -> Option<Cow<'_, CalleeFacts>> {
        self.callees.get(call.callee.as_ref()?).map(Cow::Borrowed)
    }

    fn definition(&self, func: &Function) -> Option<Cow<'_, CalleeFacts>> {
        let facts = self.callees.get(&Callee::of_definition(func));
        facts.map(Cow::Borrowed)
    }

    fn ownership(&self, _: &Function) -> Ownership {
        self.ownership.clone()
    }

    fn slot_is_volatile(&self, func: &Function, slot: StackSlot) -> bool {
        let mut slots = self.volatile_slots.iter();
        slots.any(|(name, marked)| *marked == slot && *name == Callee::of_definition(func))
    }

    fn indexed_bytes(&self, func: &Function, slot: StackSlot) -> Option<Extent> {
        let mut slots = self.indexed_slots.iter();
        Some(
            slots
                .find(|(name, marked, _)| *marked == slot && *name == Callee::of_definition(func))?
                .2,
        )
    }
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.accesses_never_trap {
            writeln!(f, "; host: accesses-never-trap")?;
        }
        if self.allows_scratch {
            writeln!(f, "; host: allows-scratch")?;
        }
        if let Some(sandbox) = self.sandbox {
            write!(f, "; sandbox: reserved({:#x})", sandbox.reserved_bytes)?;
            if sandbox.spectre_guards {
                write!(f, ", spectre-guards")?;
            }
            writeln!(f)?;
        }
        for (region, heap) in &self.heaps {
            write!(f, "; heap \"{region}\": length({})", heap.length_offset)?;
            if let Some(region) = &heap.length_region {
                write!(f, ", length-region({})", region.user_id)?;
            }
            if heap.shared {
                write!(f, ", shared")?;
            }
            if heap.concurrent {
                write!(f, ", concurrent")?;
            }
            writeln!(f)?;
        }
        for (region, kind) in &self.polls {
            let kind = match kind {
                Poll::Epoch => "epoch",
                Poll::Fuel => "fuel",
            };
            writeln!(f, "; poll \"{region}\": {kind}")?;
        }
        let settings = ownership::print_settings(&self.ownership);
        if !settings.is_empty() {
            writeln!(f, "; ownership: {}", settings.join(", "))?;
        }
        let mut callees: Vec<_> = self.callees.iter().collect();
        callees.sort_by_cached_key(|(name, _)| name.to_string());
        for (name, facts) in callees {
            let line = format!("; callee {name}: {}", callee::print(facts).join(", "));
            writeln!(f, "{}", line.trim_end())?;
        }
        for (func, slot) in &self.volatile_slots {
            writeln!(f, "; slots {func}: volatile({slot})")?;
        }
        for (func, slot, Extent { start, end }) in &self.indexed_slots {
            let end = end.map(|end| end.to_string()).unwrap_or_default();
            writeln!(f, "; slots {func}: indexed({slot}, {start}..{end})")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_print_as_they_were_read() {
        let text = "; host: accesses-never-trap\n\
                    ; host: allows-scratch\n\
                    ; sandbox: reserved(0x102000000), spectre-guards\n\
                    ; heap \"a: b\": length(8), length-region(7), shared\n\
                    ; heap \"c\": length(8), concurrent\n\
                    ; poll \"d\": epoch\n\
                    ; poll \"e\": fuel\n\
                    ; callee %Memcmp: reads(0), reads(1, 8..)\n\
                    ; callee %f: initializes(0, 24), reads(1, 8..16), captures(1), ignores(2)\n\
                    ; callee 0x55fe372189e0: writes(0, 16), initializes(0, 8)\n\
                    ; callee u0:7:\n\
                    ; slots %f: volatile(ss3)\n\
                    ; slots %f: indexed(ss4, 8..72)\n";
        let commented = format!(";; heap of trouble\r\n; callee saves it\n{text}; run: %f() == 1");
        assert_eq!(Facts::parse(&commented).unwrap().to_string(), text);
    }

    #[test]
    fn a_bad_fact_names_its_line_and_cause() {
        for (text, cause) in [
            ("; host: fast", "unknown host fact `fast`"),
            (
                "; sandbox: reserved(lots)",
                "bad number in `reserved(lots)`",
            ),
            ("; heap \"h\": shared", "needs `length(OFFSET)`"),
            ("; heap \"h\": length(0x80000000)", "too large"),
            ("; poll \"p\": often", "expected `epoch` or `fuel`"),
            ("; callee f: reads(0)", "bad callee `f`"),
            ("; callee %f reads(0)", "bad callee `%f reads(0)`"),
            ("; callee %f: reads", "unknown host fact `reads`"),
            ("; callee %f: reads(0, 8..4)", "ends before it starts"),
            ("; callee %f: reads(0", "expected `)`"),
            ("; callee %f: reads(0) writes(0)", "expected `,`"),
            ("; slots %f: fast", "expected `volatile(SLOT)`"),
            ("; heap \"h: length(8)", "expected `\":`"),
        ] {
            let error = Facts::parse(&format!("\n{text}")).unwrap_err();
            assert_eq!(error.line, 2);
            assert!(error.message.contains(cause), "{error}");
        }
    }
}
