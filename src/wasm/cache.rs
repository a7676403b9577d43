//! Keeps Wasmtime's on-disk cache apart from stock's, and free of code that Flyjib has not seen.
//!
//! Wasmtime's key knows nothing of the plug-in, so everything else that decides the code goes into
//! the name of a folder:
//!
//! ```text
//! flyjib-VERSION-HASH/cache/   Wasmtime's folder
//! flyjib-VERSION-HASH/held/    the same, while the cache is suspended
//! flyjib-VERSION-HASH/lock     locked by each engine that has suspended it
//! ```
//!
//! Wasmtime stores each module that it compiles, and cannot be told not to. So an engine that misses
//! a function puts a plain file in place of `cache`, which fails every write. The first engine
//! that is built once all such engines are gone puts the entries back.

use super::EngineError;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use wasmtime::{Cache, CacheConfig};

/// Hashes of the sources of both libraries.
const BUILD: [&str; 2] = [env!("FLYJIB_SOURCES"), flyjib_passes::SOURCES];
const PREFIX: &str = concat!("flyjib-", env!("CARGO_PKG_VERSION"), "-");
/// How often another process may make `cache` again before we give up on replacing it.
const MAX_TRIES: usize = 8;

/// One engine's use of a folder.
pub(super) struct Folder {
    path: PathBuf,
    suspension: OnceLock<Option<File>>,
}

/// A cache like `config`, in a subfolder for this build and these options. None while that is suspended.
pub(super) fn set_apart(
    mut config: CacheConfig,
    options: &impl Hash,
) -> Result<Option<(Cache, Folder)>, EngineError> {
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
    if let Err(error) = folder.resume() {
        log::warn!(
            "cannot resume the cache in {}: {error}",
            folder.path.display()
        );
    }
    config.with_directory(folder.cache());
    match open(config) {
        Err(_) if folder.cache().is_file() => Ok(None),
        opened => Ok(Some((opened?, folder))),
    }
}

fn folder_name(build: [&str; 2], options: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    (build, options).hash(&mut hasher);
    format!("{PREFIX}{:016x}", hasher.finish())
}

impl Folder {
    /// Keeps anything from being stored for as long as this value lives.
    pub fn suspend(&self) {
        let lock = || {
            let lock = self.open_lock().ok()?;
            lock.lock_shared().ok().map(|()| lock)
        };
        self.suspension.get_or_init(lock);
        // A stock Wasmtime that cleans the parent folder deletes the file, so it is checked each time.
        if let Err(error) = self.block() {
            log::warn!(
                "cannot suspend the cache in {}: {error}",
                self.path.display()
            );
        }
    }

    fn block(&self) -> io::Result<()> {
        let (cache, mut tries) = (self.cache(), 0);
        while !cache.is_file() {
            // If entries are held already, these are few and new. Any failure shows just below.
            if cache.is_dir() && fs::rename(&cache, self.path.join("held")).is_err() {
                let _ = fs::remove_dir_all(&cache);
            }
            tries += 1;
            match File::create(&cache) {
                Err(error) if tries == MAX_TRIES => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Ends a suspension that no engine needs any longer.
    fn resume(&self) -> io::Result<()> {
        let (cache, held) = (self.cache(), self.path.join("held"));
        if !cache.is_file() {
            return Ok(());
        }
        let lock = self.open_lock()?;
        if lock.try_lock().is_ok() {
            fs::remove_file(&cache)?;
            if held.is_dir() {
                fs::rename(held, cache)?;
            }
        }
        Ok(())
    }

    fn open_lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.path)?;
        File::create(self.path.join("lock"))
    }

    fn cache(&self) -> PathBuf {
        self.path.join("cache")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[test]
    fn two_builds_share_no_folder() {
        let options = Options::default();
        assert_eq!(
            folder_name(["a", "a"], &options),
            folder_name(["a", "a"], &options)
        );
        assert_ne!(
            folder_name(["a", "a"], &options),
            folder_name(["a", "b"], &options)
        );
    }
}
