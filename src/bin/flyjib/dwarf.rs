//! The places in a program's source that a Wasm binary's DWARF gives for its offsets.
//!
//! DWARF that cannot be read gives no place, and costs nothing else.

use crate::names;
use addr2line::gimli::{self, EndianSlice, LittleEndian};
use flyjib::cli::contain_panic;
use std::collections::HashMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use wasmparser::{Encoding, Parser, Payload};

/// How many bytes from a loop's end or start a line is looked for. Compilers leave some code without one.
const REACH: usize = 96;
/// Parts of the paths of the standard libraries of Rust and C++, whose loops users do not write.
const LIBRARIES: [&str; 3] = ["/rustc/", "/rustlib/src/", "/include/c++/"];

type Context<'a> = addr2line::Context<EndianSlice<'a, LittleEndian>>;

#[derive(Default)]
pub struct Dwarf<'a> {
    /// For each module, its DWARF and the offset from which that counts.
    modules: Vec<Option<(Context<'a>, usize)>>,
    folder: PathBuf,
}

#[derive(Clone, Debug)]
pub struct SourcePlace {
    /// Relative to the current folder, if it is in that.
    pub file: String,
    pub line: u32,
    /// From 1.
    pub column: u32,
    /// The function that it is in, if that was inlined.
    pub inlined: Option<String>,
}

impl<'a> Dwarf<'a> {
    pub fn of(binary: &'a [u8]) -> Self {
        let (mut modules, mut open) = (Vec::new(), None);
        for payload in Parser::new(0).parse_all(binary).map_while(Result::ok) {
            match (payload, &mut open) {
                (Payload::Version { encoding, .. }, _) => {
                    open = (encoding == Encoding::Module).then(|| (HashMap::new(), 0))
                }
                (Payload::CustomSection(section), Some((sections, _))) => {
                    sections.insert(section.name(), section.data());
                }
                (Payload::CodeSectionStart { range, .. }, Some((_, code))) => *code = range.start,
                (Payload::End(_), _) => modules.extend(
                    open.take()
                        .map(|(sections, code)| Some((read(&sections)?, code))),
                ),
                _ => {}
            }
        }
        let folder = std::env::current_dir().unwrap_or_default();
        Self { modules, folder }
    }

    /// The place of the instruction at `offset`. For code that was inlined from a standard library,
    /// that is the place of the call.
    pub fn place(&self, module: u32, offset: usize) -> Option<SourcePlace> {
        let (context, code) = self.modules.get(module as usize)?.as_ref()?;
        let find = || {
            let address = offset.checked_sub(*code)? as u64;
            let mut frames = context.find_frames(address).skip_all_loads().ok()?;
            let frames = Vec::from_iter(std::iter::from_fn(|| frames.next().ok()?));
            let is_users = |file: &str| !LIBRARIES.iter().any(|library| file.contains(library));
            let users = frames.iter().position(|frame| {
                frame
                    .location
                    .as_ref()
                    .and_then(|at| at.file)
                    .is_some_and(is_users)
            });
            let depth = users.unwrap_or(0);
            let (location, function) = (
                frames.get(depth)?.location.as_ref()?,
                &frames[depth].function,
            );
            let (file, inlined) = (
                Path::new(location.file?),
                function.as_ref().filter(|_| depth + 1 < frames.len()),
            );
            let parts = file.strip_prefix(&self.folder).unwrap_or(file).components();
            Some(SourcePlace {
                file: PathBuf::from_iter(parts.filter(|&part| part != Component::CurDir))
                    .display()
                    .to_string(),
                line: location.line.filter(|&line| line > 0)?,
                column: location.column.unwrap_or(0).max(1),
                inlined: inlined
                    .and_then(|function| Some(names::demangle(&function.raw_name().ok()?))),
            })
        };
        contain_panic(find).ok()?
    }

    /// The place of the code from `start` on, or that of the loop from there to the branch at `end`.
    pub fn place_from(&self, module: u32, start: usize, end: Option<usize>) -> Option<SourcePlace> {
        let mut backward = end
            .into_iter()
            .flat_map(|end| (start..=end).rev().take(REACH));
        let first = (start..start + REACH).find_map(|offset| self.place(module, offset));
        match (
            first,
            backward.find_map(|offset| self.place(module, offset)),
        ) {
            // Clang gives a loop's last branch the line of the loop, and rustc may give it that of the body's end.
            (Some(first), Some(last))
                if (&first.file, &first.inlined) == (&last.file, &last.inlined)
                    && first.line < last.line
                    && last.file.ends_with(".rs") =>
            {
                Some(first)
            }
            (first, last) => last.or(first),
        }
    }
}

fn read<'a>(sections: &HashMap<&str, &'a [u8]>) -> Option<Context<'a>> {
    sections.get(".debug_info")?;
    let section = |id: gimli::SectionId| {
        let bytes = sections.get(id.name()).copied().unwrap_or_default();
        Ok::<_, gimli::Error>(EndianSlice::new(bytes, LittleEndian))
    };
    contain_panic(|| Context::from_dwarf(gimli::Dwarf::load(section)?))
        .ok()?
        .ok()
}

impl fmt::Display for SourcePlace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}
