//! Decides when a write is sure to cover another access.

use super::region::mask;
use super::{Site, Var};

/// An operand, and the conditions under which each of its lanes acts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub site: Site,
    /// Whether the access is indirect: it touches some of its region, and any lane may touch any
    /// unit.
    pub is_indirect: bool,
    /// The channel of its first lane, if the mask may turn lanes off.
    pub channel: Option<u32>,
    /// Its predicate, and the bit for its first lane.
    pub predicate: Option<(Condition, u32)>,
}

/// A flag's contents between two writes, or their complement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Condition {
    pub flag: Var,
    /// The first instruction that these contents predicate.
    pub since: usize,
    pub inverted: bool,
}

impl Access {
    /// The subset of `units` in `word` that this write is sure to write whenever `other` touches
    /// them.
    pub fn covers(&self, other: &Self, word: u64, units: u64) -> u64 {
        if self.is_indirect {
            return 0;
        }
        if self.channel.is_none() && self.predicate.is_none() {
            return units;
        }
        let Some(shift) = self.lane_shift(other) else {
            return 0;
        };
        let (ours, theirs) = (self.site.region, other.site.region);
        let lanes = ours.elements_in(word).filter_map(|lane| {
            let twin = u32::try_from(i64::from(lane) + shift).ok()?;
            (twin < theirs.count)
                .then(|| mask(ours.element(lane), word) & mask(theirs.exclusive(twin), word))
        });
        lanes.fold(0, |all, units| all | units)
    }

    /// The `shift` for which our lane `i` acts whenever lane `i + shift` of `other` does.
    fn lane_shift(&self, other: &Self) -> Option<i64> {
        if other.is_indirect {
            return None;
        }
        let by_mask = match self.channel {
            Some(ours) => Some(i64::from(ours) - i64::from(other.channel?)),
            None => None,
        };
        let Some((condition, ours)) = self.predicate else {
            return by_mask;
        };
        let (_, theirs) = other.predicate.filter(|&(other, _)| other == condition)?;
        let shift = i64::from(ours) - i64::from(theirs);
        by_mask.is_none_or(|other| other == shift).then_some(shift)
    }
}
