//! Reads an input, and tells from its contents what kind of file it is. `-` stands for stdin.

use anyhow::{Context, Result, anyhow, bail, ensure};
use flyjib::cli;
use std::borrow::Cow;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use wasmtime::{Engine, Precompiled};
use wasmtime_environ::obj::ELFOSABI_WASMTIME;

/// The first bytes of the formats in which modules are often shipped.
const PACKED: [(&[u8], &str); 5] = [
    (b"\x1f\x8b", "gzip"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ\0", "xz"),
    (b"BZh", "bzip2"),
    (b"PK\x03\x04", "zip"),
];

/// A file that was read.
pub struct Input {
    /// What messages call it.
    pub name: String,
    /// None for stdin.
    pub path: Option<PathBuf>,
    pub contents: Contents,
}

/// What a file holds. Its name may say anything, and stdin has none.
pub enum Contents {
    /// A module or a component in the binary format.
    Binary(Vec<u8>),
    /// The output of `compile`.
    Artifact(Precompiled, Vec<u8>),
    Text(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Wasm,
    Clif,
}

impl Input {
    pub fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = if path == "-" {
            let mut bytes = Vec::new();
            let result = io::stdin().read_to_end(&mut bytes);
            ("<stdin>".to_owned(), result.map(|_| bytes))
        } else {
            (path.display().to_string(), fs::read(path))
        };
        let bytes = bytes.with_context(|| format!("{name}: cannot read"))?;
        Ok(Self {
            contents: Contents::of(&name, bytes)?,
            path: (path != "-").then(|| path.to_owned()),
            name,
        })
    }

    /// For text, this is what its first word suggests.
    pub fn language(&self) -> Option<Language> {
        let text = match &self.contents {
            Contents::Binary(_) => return Some(Language::Wasm),
            Contents::Artifact(..) => return None,
            Contents::Text(text) => text,
        };
        let mut lines = text.lines().map(str::trim);
        let first = lines.find(|line| !line.is_empty() && !line.starts_with(';'))?;
        match first.split_whitespace().next()? {
            "function" | "test" | "set" | "target" => Some(Language::Clif),
            word => word.starts_with('(').then_some(Language::Wasm),
        }
    }

    /// The contents as a module or a component in the binary format.
    pub fn wasm(&self) -> Result<Cow<'_, [u8]>> {
        let name = &self.name;
        match &self.contents {
            Contents::Binary(binary) => Ok(binary.into()),
            Contents::Artifact(..) => bail!(
                "{name}: this is precompiled machine code, not WebAssembly; \
                 `flyjib run --allow-precompiled` runs it"
            ),
            Contents::Text(_) if self.language() == Some(Language::Clif) => bail!(
                "{name}: this is CLIF, not WebAssembly; `flyjib opt` optimizes it, \
                 and `flyjib-harness test` runs its `; run:` lines"
            ),
            Contents::Text(text) => match cli::assemble(Some(Path::new(name)), text) {
                Err(error) if name.ends_with(".wast") => {
                    bail!("{error}\na script of tests is for `flyjib-harness wast`")
                }
                binary => Ok(binary?.into()),
            },
        }
    }

    /// The contents as the text of a CLIF file.
    pub fn clif(&self) -> Result<&str> {
        let name = &self.name;
        match &self.contents {
            Contents::Text(text) if self.language() != Some(Language::Wasm) => Ok(text),
            Contents::Artifact(..) => bail!("{name}: this is precompiled machine code, not CLIF"),
            _ => bail!(
                "{name}: this is WebAssembly, not CLIF; `flyjib compile` compiles it, \
                 and `flyjib explore` shows its CLIF after each pass"
            ),
        }
    }
}

impl Contents {
    fn of(name: &str, bytes: Vec<u8>) -> Result<Self> {
        ensure!(!bytes.is_empty(), "{name}: the file is empty");
        if let Some(kind) = Engine::detect_precompiled(&bytes) {
            return Ok(Self::Artifact(kind, bytes));
        }
        if let Some((_, format)) = PACKED.iter().find(|(magic, _)| bytes.starts_with(magic)) {
            bail!("{name}: the file is compressed with {format}; unpack it first");
        }
        match bytes[..] {
            [0, b'a', b's', b'm', ..] => Ok(Self::Binary(bytes)),
            [0] | [0, b'a'] | [0, b'a', b's'] => {
                bail!("{name}: the WebAssembly header is cut short (at offset 0x0)")
            }
            [0x7f, b'E', b'L', b'F', _, _, _, ELFOSABI_WASMTIME, ..] => {
                bail!("{name}: this precompiled file is cut short or damaged; compile it again")
            }
            [0x7f, b'E', b'L', b'F', ..] => {
                bail!("{name}: this is native machine code, not WebAssembly or CLIF")
            }
            _ => (cli::decode_text(&bytes).map(Self::Text))
                .map_err(|error| anyhow!("{name}:{}: {error}", error.line)),
        }
    }
}
