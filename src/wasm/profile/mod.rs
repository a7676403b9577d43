//! Profiles: what a run of a module showed, for its next compilation.
//!
//! A [`Profiler`] has counters added to each function's [sites](sites), and makes a [`Profile`] of
//! them. Sites are named by their offsets in the binary, so a profile serves under any settings.

mod counters;
mod error;
mod sites;

pub use counters::Profiler;
pub use error::ProfileError;

use super::capture::Symbol;
use crate::{Check, FunctionProfile, Trial};
use cranelift_codegen::ir::{Function, SourceLoc};
use sha2::{Digest, Sha256};
use sites::{FunctionKey, Offset};
use std::collections::BTreeMap;

const MAGIC: &[u8] = b"flyjib profile\0";
const VERSION: u8 = 1;

/// The functions that did the least work are cold, as long as they did this part of it together.
const COLD_PART: u128 = 200;

type Sha = [u8; 32];

/// How often each part of one module or component ran. No profile can change a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Profile {
    wasm: Sha,
    functions: BTreeMap<FunctionKey, Record>,
    /// The work from which on a function is hot.
    least_hot: u64,
}

/// The CLIF instructions that a function ran, the count of each block, the stride of each access that
/// had one, and the trial of each loop. The first two lists ascend.
type Record = (
    u64,
    Vec<(Offset, u64)>,
    Vec<(Offset, i64)>,
    Vec<StoredTrial>,
);

/// A loop's end, how often it was entered, how often its test passed, and a position in [`Check::ALL`].
type StoredTrial = (Offset, u64, u64, u8);

/// What a profile says of one function.
pub(super) enum Heat {
    /// It is of another module.
    Unknown,
    Cold,
    Hot(FunctionProfile),
}

impl Profile {
    fn new(wasm: Sha, functions: BTreeMap<FunctionKey, Record>) -> Self {
        let mut works = Vec::from_iter(functions.values().map(|record| record.0));
        works.sort_unstable();
        let total: u128 = works.iter().copied().map(u128::from).sum();
        let mut cold = 0;
        let least_hot = works.into_iter().find(|&work| {
            cold += u128::from(work);
            cold > total / COLD_PART
        });
        Self {
            wasm,
            functions,
            least_hot: least_hot.unwrap_or(u64::MAX),
        }
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. It must have been made from `wasm`, the binary
    /// that is to be compiled.
    pub fn from_bytes(bytes: &[u8], wasm: &[u8]) -> Result<Self, ProfileError> {
        match bytes.strip_prefix(MAGIC) {
            None if !MAGIC.starts_with(bytes) => return Err(ProfileError::NotAProfile),
            Some(&[version, ..]) if version != VERSION => {
                return Err(ProfileError::Version(version));
            }
            _ => {}
        }
        let (subject, functions) = (bytes.split_last_chunk())
            .filter(|&(contents, checksum)| sha256(contents) == *checksum)
            .and_then(|(contents, _)| postcard::from_bytes(contents.get(MAGIC.len() + 1..)?).ok())
            .ok_or(ProfileError::Damaged)?;
        match sha256(wasm) == subject {
            true => Ok(Self::new(subject, BTreeMap::from_iter::<Vec<_>>(functions))),
            false => Err(ProfileError::OtherModule),
        }
    }

    /// The contents of a profile's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let contents = (self.wasm, Vec::from_iter(&self.functions));
        let bytes = postcard::to_extend(&contents, [MAGIC, &[VERSION]].concat());
        let mut bytes = bytes.expect("numbers and lists can be written to memory");
        bytes.extend(sha256(&bytes));
        bytes
    }

    /// The instructions that all functions ran, of which a [`Remark::work`](crate::Remark::work) is a part.
    pub fn work(&self) -> u64 {
        self.functions
            .values()
            .fold(0, |sum, record| sum.saturating_add(record.0))
    }

    pub(super) fn heat(&self, symbol: &Symbol, func: &Function) -> Heat {
        let (counts, strides, trials) = match self.functions.get(&sites::key(symbol, func)) {
            None => return Heat::Unknown,
            Some((work, ..)) if *work < self.least_hot => return Heat::Cold,
            Some((_, counts, strides, trials)) => (counts, strides, trials),
        };
        let mut profile = FunctionProfile::default();
        for (offset, block) in sites::blocks(func) {
            find(counts, offset).inspect(|&count| profile.set_count(block, count));
        }
        sites::complete(func, &mut profile);
        for (offset, access) in sites::accesses(func) {
            let address = sites::address(func, access);
            find(strides, offset).inspect(|&stride| profile.set_stride(address, stride));
        }
        for &(end, entered, passed, failure) in trials {
            if let Some(&failure) = Check::ALL.get(usize::from(failure)) {
                profile.set_trial(SourceLoc::new(end), Trial::new(entered, passed, failure));
            }
        }
        Heat::Hot(profile)
    }
}

fn find<T: Copy>(sites: &[(Offset, T)], offset: Offset) -> Option<T> {
    let position = sites.binary_search_by_key(&offset, |site| site.0);
    position.ok().map(|position| sites[position].1)
}

fn sha256(bytes: &[u8]) -> Sha {
    Sha256::digest(bytes).into()
}
