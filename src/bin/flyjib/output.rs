//! Writes results, and keeps them off the command's other files. `-` stands for stdout.

use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// As many symbolic links in a row as Linux follows.
const MAX_LINKS: usize = 40;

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
pub fn path_for(input: &Path, named: Option<PathBuf>, extension: &str) -> Result<PathBuf> {
    let name = input.file_name().filter(|&name| name != "-");
    let output = named.or_else(|| Some(Path::new(name?).with_extension(extension)));
    output.context("name the output file with `-o`")
}

/// Refuses an output that would replace one of `inputs` or another of `outputs`, whatever they are
/// called. For `-`, that is the file to which the shell has tied the stream.
pub fn ensure_apart(inputs: &[&Path], outputs: &[&Path]) -> Result<()> {
    let inputs = inputs.iter().map(|path| ("the input", path, "/dev/stdin"));
    let others = outputs
        .iter()
        .map(|path| ("the output", path, "/dev/stdout"));
    let mut files = Vec::new();
    for (role, &path, stream) in others.chain(inputs) {
        let path = if path == "-" { stream.as_ref() } else { path };
        files.push((role, path, FileId::of(path)));
    }
    // Writing to stdout replaces nothing.
    for (index, output) in outputs.iter().enumerate().filter(|(_, path)| **path != "-") {
        let id = &files[index].2;
        let mut rest = files[..index].iter().chain(&files[index + 1..]);
        if let Some((role, path, _)) = rest.find(|file| id.is_some() && file.2 == *id) {
            let (output, path) = (output.display(), path.display());
            bail!("{output}: writing it would replace {role} {path}");
        }
    }
    Ok(())
}

/// What is the same for all names of a file.
#[derive(PartialEq)]
enum FileId {
    #[cfg(unix)]
    Inode {
        device: u64,
        inode: u64,
    },
    Path(PathBuf),
}

impl FileId {
    /// The identity of the file at `path`. None for a device or a pipe, which writing does not
    /// replace.
    fn of(path: &Path) -> Option<Self> {
        match fs::metadata(path) {
            Ok(metadata) if !metadata.is_file() => None,
            #[cfg(unix)]
            Ok(metadata) => {
                use std::os::unix::fs::MetadataExt;
                let (device, inode) = (metadata.dev(), metadata.ino());
                Some(Self::Inode { device, inode })
            }
            _ => resolve(path).ok().map(Self::Path),
        }
    }
}

/// Like `fs::canonicalize`, but the file that `path` leads to need not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), path.exists())
        else {
            break;
        };
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            // A slash after the name asks for a folder, and there is none.
            Err(_) if !path.to_string_lossy().ends_with(&*name.to_string_lossy()) => break,
            Err(_) => return Ok(fs::canonicalize(folder)?.join(name)),
        }
    }
    fs::canonicalize(path)
}

/// Refuses a `path` at which [`write()`] is sure to find no place for a file.
pub fn ensure_writable(path: &Path) -> Result<()> {
    let name = path.display();
    ensure!(path != "-", "the guest has stdout; name a file");
    ensure!(!path.is_dir(), "{name}: cannot write: it is a folder");
    resolve(path)
        .map(drop)
        .with_context(|| format!("{name}: cannot write"))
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
    let path = resolve(path)?;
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
