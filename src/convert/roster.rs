//! Matches the sets that were found with those that are stored.

use super::manifest::{Manifest, StoredSet, damage_digest};
use crate::discover::sets::FileSet;
use crate::error::{Error, Result};

/// A run's sets as they are now, the stored ones first.
pub struct Roster {
    pub sets: Vec<FileSet>,
    pub marks: Vec<StoredSet>,
    /// Stored sets that can no longer be read.
    pub unreadable: Vec<String>,
    /// Whether any set has bytes that are not stored.
    pub has_news: bool,
}

impl Roster {
    /// Refuses a set that lacks what was stored from it, unless the run is to be replaced.
    pub fn new(found: &[FileSet], stored: Option<&Manifest>, replace: bool) -> Result<Self> {
        let mut roster = Self { sets: Vec::new(), marks: Vec::new(), unreadable: Vec::new(), has_news: false };
        let stored = stored.map_or(&[][..], |stored| &stored.sets);
        for old in stored {
            let given = found.iter().find(|set| set.fingerprint == old.fingerprint);
            let reopened = given
                .is_none_or(|given| given.path != old.path && !replace)
                .then(|| FileSet::reopen(&old.path))
                .flatten();
            let copies = reopened.filter(|set| set.fingerprint == old.fingerprint).into_iter().chain(given.cloned());
            let Some(set) = copies.max_by_key(|set| set.files.bytes()) else {
                roster.unreadable.push(old.path.clone());
                continue;
            };
            let now = StoredSet::of(&set)?;
            if let Some(loss) = old.loss_in(&set, &now)?.filter(|_| !replace) {
                return Err(Error::Conflict(loss));
            }
            roster.has_news |= now.marks != old.marks;
            roster.marks.push(now);
            roster.sets.push(set);
        }
        for set in found.iter().filter(|set| stored.iter().all(|old| old.fingerprint != set.fingerprint)) {
            roster.has_news = true;
            roster.marks.push(StoredSet::of(set)?);
            roster.sets.push(set.clone());
        }
        Ok(roster)
    }

    /// Whether bytes that were skipped as damage are now others.
    pub fn is_repaired(&self, stored: Option<&Manifest>) -> Result<bool> {
        let finished = stored.and_then(|stored| stored.finished.as_ref()).filter(|_| self.unreadable.is_empty());
        finished.map_or(Ok(false), |done| Ok(damage_digest(&self.sets, &done.record)? != done.damage_digest))
    }
}
