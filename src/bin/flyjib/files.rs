//! Reading inputs and writing results. `-` stands for stdin or stdout.

use anyhow::{Context, Result, anyhow, ensure};
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// A file's contents, and what errors call it.
pub struct Input {
    pub name: String,
    pub bytes: Vec<u8>,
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
        ensure!(!bytes.is_empty(), "{name}: the file is empty");
        Ok(Self { name, bytes })
    }

    /// The contents as text, without byte-order marks or carriage returns.
    pub fn text(&self) -> Result<String> {
        let text = flyjib::cli::decode_text(&self.bytes);
        text.map_err(|error| anyhow!("{}:{}: {error}", self.name, error.line))
    }

    /// What its first word says that it is. A file's name may say anything, and stdin has none.
    pub fn language(&self) -> Option<Language> {
        if self.bytes.starts_with(b"\0asm") {
            return Some(Language::Wasm);
        }
        let text = self.text().ok()?;
        let mut lines = text.lines().map(str::trim);
        let first = lines.find(|line| !line.is_empty() && !line.starts_with(';'))?;
        match first.split_whitespace().next()? {
            "function" | "test" | "set" | "target" => Some(Language::Clif),
            word => word.starts_with('(').then_some(Language::Wasm),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Wasm,
    Clif,
}

/// `text` with its control characters escaped, so that a name cannot steer the terminal.
pub fn printable(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character.is_control() {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    escaped
}

/// The output that was `named`, or else the input's name with `extension`, in the current folder.
pub fn output_for(input: &Path, named: Option<PathBuf>, extension: &str) -> Result<PathBuf> {
    let name = input.file_name().filter(|&name| name != "-");
    let output = named.or_else(|| Some(Path::new(name?).with_extension(extension)));
    let output = output.context("name the output file with `-o`")?;
    ensure_apart(input, &output)?;
    Ok(output)
}

/// Refuses an `output` that is the file `input`.
pub fn ensure_apart(input: &Path, output: &Path) -> Result<()> {
    let real = |path| fs::canonicalize(path).ok().filter(|path| path.is_file());
    ensure!(
        real(input).is_none_or(|input| real(output) != Some(input)),
        "{}: the output would replace the input",
        input.display()
    );
    Ok(())
}

/// Writes to stdout. A reader that has gone, such as `head`, is no error.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

/// Writes all of `bytes` to `path`, or leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    if path == "-" {
        return print(bytes);
    }
    replace(path, bytes).with_context(|| format!("{}: cannot write", path.display()))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|file| !file.is_file()) {
        // A device or a pipe must not be renamed over.
        return fs::write(path, bytes);
    }
    // Write through a symbolic link, not over it.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    // Our own `open` gives the usual permissions; a temporary file's are private.
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    file.write_all(bytes)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.persist(&path)?;
    Ok(())
}
