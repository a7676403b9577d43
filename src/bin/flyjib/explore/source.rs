//! The lines of a program's source that a function was made from.
//!
//! A binary may name any file, and a page is passed on. So only files that look like source are read,
//! from folders that the user has chosen, and only the lines around the code go into the page.

use crate::dwarf::SourcePlace;
use anyhow::{Context, Result};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

const EXTENSIONS: [&str; 16] = [
    "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx", "inc", "inl", "rs", "zig", "go", "swift",
    "d", "f90",
];
const MAX_BYTES: u64 = 20 << 20;
/// The lines that are shown before and after one that has code.
const CONTEXT: u32 = 4;

pub struct Sources {
    folders: Vec<PathBuf>,
    /// The lines of each file that has been asked for, if it could be had.
    files: HashMap<String, Option<Vec<String>>>,
}

/// One function's source. `page/data.js` has the same type.
#[derive(Serialize)]
pub struct Excerpt {
    /// Each file with some of its lines, by their numbers. One that was not found has none.
    files: BTreeMap<String, BTreeMap<u32, String>>,
    /// The file and the line of each offset.
    places: BTreeMap<usize, (String, u32)>,
}

impl Sources {
    /// Those in the current folder, in that of `input`, and in `others`.
    pub fn within(input: &Path, others: &[PathBuf]) -> Result<Self> {
        let resolve = |folder: &PathBuf| {
            folder
                .canonicalize()
                .with_context(|| format!("--source-dir {}", folder.display()))
        };
        let mut folders = others.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        let usual = [Some(Path::new(".")), input.parent()].into_iter().flatten();
        folders.extend(usual.filter_map(|folder| folder.canonicalize().ok()));
        Ok(Self {
            folders,
            files: HashMap::new(),
        })
    }

    /// None if there are no `places`.
    pub fn excerpt(
        &mut self,
        places: impl Iterator<Item = (usize, SourcePlace)>,
    ) -> Option<Excerpt> {
        let places =
            BTreeMap::from_iter(places.map(|(offset, place)| (offset, (place.file, place.line))));
        let mut files = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (file, line) in BTreeSet::from_iter(places.values()) {
            let shown = files.entry(file.clone()).or_default();
            let lines = (self.files.entry(file.clone())).or_insert_with(|| {
                let mut paths = self.folders.iter().map(|folder| folder.join(file));
                paths.find_map(|path| read(&path, &self.folders))
            });
            let numbers = line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT);
            shown.extend(numbers.filter_map(|number| {
                Some((number, lines.as_ref()?.get(number as usize - 1)?.clone()))
            }));
        }
        (!places.is_empty()).then_some(Excerpt { files, places })
    }
}

fn read(path: &Path, folders: &[PathBuf]) -> Option<Vec<String>> {
    let path = path.canonicalize().ok()?;
    let is_source = EXTENSIONS.contains(&path.extension()?.to_str()?)
        && folders.iter().any(|folder| path.starts_with(folder))
        && path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
    let bytes = is_source.then(|| fs::read(path).ok())??;
    Some(
        encoding_rs::UTF_8
            .decode(&bytes)
            .0
            .lines()
            .map(str::to_owned)
            .collect(),
    )
}
