//! The accesses that a sweep has passed, and that writes have not yet covered.

use super::Var;
use super::access::Access;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What is left of each pending access, by variable and word. The callbacks take an access's
/// number, once for each of its words, in no set order.
#[derive(Debug, Default)]
pub(super) struct Pending {
    words: Vec<Word>,
    positions: FxHashMap<(Var, u64), usize>,
    /// Each variable's words that have been used since it was last drained.
    used: FxHashMap<Var, SmallVec<[usize; 2]>>,
}

#[derive(Debug)]
struct Word {
    key: (Var, u64),
    /// The union of the masks, which lets most writes pass by at once.
    wanted: u64,
    masks: SmallVec<[(usize, u64); 2]>,
}

impl Pending {
    pub fn insert(&mut self, number: usize, access: &Access) {
        let region = access.site.region;
        for (word, mask) in region.words() {
            let key = (region.var, word);
            let position = *self.positions.entry(key).or_insert_with(|| {
                self.used.entry(key.0).or_default().push(self.words.len());
                self.words.push(Word {
                    key,
                    wanted: 0,
                    masks: SmallVec::new(),
                });
                self.words.len() - 1
            });
            let word = &mut self.words[position];
            word.wanted |= mask;
            word.masks.push((number, mask));
        }
    }

    /// Reports those of `accesses` that `write` meets, and clears what it covers of them.
    pub fn overwrite(&mut self, write: &Access, accesses: &[Access], mut meet: impl FnMut(usize)) {
        let region = write.site.region;
        for (word, units) in region.words() {
            let Some(&position) = self.positions.get(&(region.var, word)) else {
                continue;
            };
            let Word { wanted, masks, .. } = &mut self.words[position];
            if *wanted & units == 0 {
                continue;
            }
            *wanted = 0;
            masks.retain(|(number, mask)| {
                if *mask & units != 0 {
                    meet(*number);
                    *mask &= !write.covers(&accesses[*number], word, units);
                }
                *wanted |= *mask;
                *mask != 0
            });
        }
    }

    /// Reports and forgets the accesses to `var`.
    pub fn drain_var(&mut self, var: Var, mut report: impl FnMut(usize)) {
        for position in self.used.remove(&var).unwrap_or_default() {
            let word = &mut self.words[position];
            self.positions.remove(&word.key);
            word.masks.drain(..).for_each(|(number, _)| report(number));
        }
    }

    /// Reports and forgets all accesses.
    pub fn drain(&mut self, mut report: impl FnMut(usize)) {
        // Clearing the maps would cost as much as the largest block so far, at every barrier.
        for word in self.words.drain(..) {
            self.positions.remove(&word.key);
            self.used.remove(&word.key.0);
            word.masks.iter().for_each(|&(number, _)| report(number));
        }
    }
}
