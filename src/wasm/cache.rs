//! Keeps Wasmtime's on-disk cache apart from stock's, and free of code that Flyjib has not seen.
//!
//! Wasmtime's key knows nothing of the plug-in, so everything else that decides the code goes into
//! the name of a folder:
//!
//! ```text
//! flyjib-VERSION-HASH/cache/modules/   Wasmtime's entries
//! flyjib-VERSION-HASH/held/            the same, while the cache is suspended
//! flyjib-VERSION-HASH/lock             locked by each engine that has suspended it
//! ```
//!
//! Wasmtime stores each module that it compiles, and cannot be told not to. So an engine that misses
//! a function puts a plain file in place of `modules`, which fails every write. The first engine
//! that is built once all such engines are gone puts the entries back.

use super::EngineError;
use crate::Options;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use wasmtime::{Cache, CacheConfig};

/// A hash of the sources of both libraries.
const BUILD: &str = env!("FLYJIB_BUILD");
const PREFIX: &str = concat!("flyjib-", env!("CARGO_PKG_VERSION"), "-");
/// How often another process may make `modules` again before we give up on replacing it.
const MAX_TRIES: usize = 8;

/// One engine's use of a folder.
pub(super) struct Folder {
    path: PathBuf,
    suspension: OnceLock<Option<File>>,
}

/// A cache like `config`, in a subfolder for this build and these options.
pub(super) fn set_apart(
    mut config: CacheConfig,
    options: &Options,
) -> Result<(Cache, Folder), EngineError> {
    let open = |config| Cache::new(config).map_err(EngineError::wasmtime);
    let parent = match config.directory() {
        Some(directory) => directory.clone(),
        None => open(config.clone())?.directory().clone(),
    };
    let name = folder_name(BUILD, options);
    // The clone of a plugged `Config` has a cache that is set apart already.
    let is_ours = |name: &OsStr| name.as_encoded_bytes().starts_with(PREFIX.as_bytes());
    let apart = (parent.parent())
        .filter(|folder| parent.ends_with("cache") && folder.file_name().is_some_and(is_ours));
    let parent = apart.and_then(Path::parent).unwrap_or(&parent);
    let folder = Folder {
        path: parent.join(name),
        suspension: OnceLock::new(),
    };
    config.with_directory(folder.path.join("cache"));
    let cache = open(config)?;
    if let Err(error) = folder.resume() {
        log::warn!("cannot use the cache in {}: {error}", folder.path.display());
    }
    Ok((cache, folder))
}

fn folder_name(build: &str, options: &Options) -> String {
    let mut hasher = DefaultHasher::new();
    (build, options).hash(&mut hasher);
    format!("{PREFIX}{:016x}", hasher.finish())
}

impl Folder {
    /// Keeps anything from being stored for as long as this value lives.
    pub fn suspend(&self) {
        let warn = |error: &io::Error| {
            log::warn!(
                "cannot suspend the cache in {}: {error}",
                self.path.display()
            );
        };
        (self.suspension).get_or_init(|| self.block().inspect_err(warn).ok());
    }

    fn block(&self) -> io::Result<File> {
        let (lock, modules) = (self.open_lock()?, self.modules());
        lock.lock_shared()?;
        let mut tries = 0;
        loop {
            // If entries are held already, these are few and new. Any failure shows just below.
            if modules.is_dir() && fs::rename(&modules, self.path.join("held")).is_err() {
                let _ = fs::remove_dir_all(&modules);
            }
            match File::create(&modules) {
                Err(_) if tries < MAX_TRIES => tries += 1,
                created => return created.map(|_| lock),
            }
        }
    }

    /// Ends a suspension that no engine needs any longer.
    fn resume(&self) -> io::Result<()> {
        let (lock, modules, held) = (self.open_lock()?, self.modules(), self.path.join("held"));
        if modules.is_file() && lock.try_lock().is_ok() {
            fs::remove_file(&modules)?;
            if held.is_dir() {
                fs::rename(held, modules)?;
            }
        }
        Ok(())
    }

    fn open_lock(&self) -> io::Result<File> {
        fs::create_dir_all(self.path.join("cache"))?;
        File::create(self.path.join("lock"))
    }

    fn modules(&self) -> PathBuf {
        self.path.join("cache").join("modules")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_builds_share_no_folder() {
        let options = Options::default();
        assert_eq!(folder_name("a", &options), folder_name("a", &options));
        assert_ne!(folder_name("a", &options), folder_name("b", &options));
    }
}
