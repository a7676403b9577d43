//! Host facts written as comments in a `.clif` file, so that the file stays valid CLIF.

use super::{Heap, Host, Sandbox};
use cranelift_codegen::ir::{AliasRegionData, Function, Inst};
use std::fmt;

/// A [`Host`] read from the comments of a `.clif` file. Displaying it gives those comments back.
///
/// ```text
/// ; host: accesses-never-trap
/// ; sandbox: reserved(0x102000000), spectre-guards
/// ; heap "base": length(8), length-region(7)
/// ```
///
/// A heap is named by the description of the alias region that its base is loaded with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    accesses_never_trap: bool,
    sandbox: Option<Sandbox>,
    heaps: Vec<(String, Heap)>,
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
            if let Some(comment) = line.trim().strip_prefix(';') {
                facts.read(comment.trim()).map_err(|message| FactsError {
                    line: index + 1,
                    message,
                })?;
            }
        }
        Ok(facts)
    }

    fn read(&mut self, comment: &str) -> Result<(), String> {
        if let Some(list) = comment.strip_prefix("host:") {
            self.read_host(list)
        } else if let Some(list) = comment.strip_prefix("sandbox:") {
            self.read_sandbox(list)
        } else if let Some(rest) = comment.strip_prefix("heap \"") {
            let (name, list) = rest
                .split_once("\":")
                .ok_or("expected `\":` after the heap's region")?;
            self.read_heap(name, list)
        } else {
            Ok(())
        }
    }

    fn read_host(&mut self, list: &str) -> Result<(), String> {
        for item in items(list) {
            match item? {
                ("accesses-never-trap", None) => self.accesses_never_trap = true,
                (name, _) => return Err(unknown(name, "`accesses-never-trap`")),
            }
        }
        Ok(())
    }

    fn read_sandbox(&mut self, list: &str) -> Result<(), String> {
        let sandbox = self.sandbox.insert(Sandbox::new(0));
        sandbox.spectre_guards = false;
        for item in items(list) {
            match item? {
                ("reserved", Some(bytes)) => sandbox.reserved_bytes = bytes,
                ("spectre-guards", None) => sandbox.spectre_guards = true,
                (name, _) => return Err(unknown(name, "`reserved(BYTES)` or `spectre-guards`")),
            }
        }
        Ok(())
    }

    fn read_heap(&mut self, region: &str, list: &str) -> Result<(), String> {
        let (mut heap, mut length_offset) = (Heap::new(0), None);
        for item in items(list) {
            match item? {
                ("length", Some(offset)) => length_offset = Some(narrow(offset)?),
                ("length-region", Some(id)) => {
                    heap.length_region = Some(AliasRegionData {
                        user_id: narrow(id)?,
                        description: "heap length".into(),
                    });
                }
                ("shared", None) => heap.shared = true,
                (name, _) => {
                    let known = "`length(OFFSET)`, `length-region(ID)` or `shared`";
                    return Err(unknown(name, known));
                }
            }
        }
        heap.length_offset = length_offset.ok_or("a heap needs `length(OFFSET)`")?;
        self.heaps.push((region.to_owned(), heap));
        Ok(())
    }
}

/// Splits `a, b(1)` into names with an optional number.
fn items(list: &str) -> impl Iterator<Item = Result<(&str, Option<u64>), String>> {
    list.split(',').map(str::trim).map(|item| {
        let Some((name, digits)) = item.strip_suffix(')').and_then(|s| s.split_once('(')) else {
            return Ok((item, None));
        };
        let digits = digits.trim().replace('_', "");
        let number = match digits.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => digits.parse(),
        };
        let number = number.map_err(|error| format!("bad number in `{item}`: {error}"))?;
        Ok((name.trim(), Some(number)))
    })
}

fn narrow<T: TryFrom<u64>>(number: u64) -> Result<T, String> {
    T::try_from(number).map_err(|_| format!("{number} is too large"))
}

fn unknown(name: &str, known: &str) -> String {
    format!("unknown host fact `{name}`: expected {known}")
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

    fn accesses_never_trap(&self) -> bool {
        self.accesses_never_trap
    }
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.accesses_never_trap {
            writeln!(f, "; host: accesses-never-trap")?;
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
            writeln!(f)?;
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
                    ; sandbox: reserved(0x102000000), spectre-guards\n\
                    ; heap \"a: b\": length(8), length-region(7), shared\n";
        let commented = format!(";; heap of trouble\r\n{text}; run: %f() == 1");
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
            ("; heap \"h: length(8)", "expected `\":`"),
        ] {
            let error = Facts::parse(&format!("\n{text}")).unwrap_err();
            assert_eq!(error.line, 2);
            assert!(error.message.contains(cause), "{error}");
        }
    }
}
