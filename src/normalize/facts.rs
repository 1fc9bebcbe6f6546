//! What a stretch of executions or traces leaves behind once its rows are written.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::calls::{CallRecord, Callee, Tally};
use super::problems::Problems;
use super::stacks::Stack;
use crate::read::scan::Records;
use crate::tables::Batch;

/// The earliest and the latest of some times.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span(i64, i64);

impl Default for Span {
    fn default() -> Self {
        Self(i64::MAX, i64::MIN)
    }
}

impl Span {
    #[inline]
    pub fn include(&mut self, time: Option<i64>) {
        if let Some(time) = time {
            self.merge(Self(time, time));
        }
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        *self = Self(self.0.min(other.0), self.1.max(other.1));
    }

    pub fn bounds(self) -> Option<(i64, i64)> {
        (self.0 <= self.1).then_some((self.0, self.1))
    }
}

/// What belongs to one stretch, and is dropped when that is read again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    pub problems: Problems,
    pub times: Span,
    /// Whether a row would change if the catalog grew.
    pub waits_for_catalog: bool,
    pub calls: Vec<CallRecord>,
    pub tallies: Vec<Tally>,
}

impl Facts {
    pub fn append(&mut self, mut later: Self) {
        self.problems.append(&later.problems);
        self.times.merge(later.times);
        self.waits_for_catalog |= later.waits_for_catalog;
        self.calls.append(&mut later.calls);
        self.tallies.append(&mut later.tallies);
    }
}

/// What repeats from stretch to stretch, and so is kept once for the run. It only grows.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    pub modes: BTreeSet<i32>,
    /// The stacks of executions, each with the set and offset of its first use.
    pub stacks: BTreeMap<i64, ((usize, u64), Stack)>,
    pub callees: BTreeMap<u64, Callee>,
    /// The tensors that have traces, by the key of their graph.
    pub traced: BTreeMap<u64, HashSet<u64>>,
}

impl Seen {
    pub fn merge(&mut self, other: Self) {
        self.modes.extend(other.modes);
        for (id, (first_use, stack)) in other.stacks {
            let kept = self.stacks.entry(id).or_insert((first_use, stack));
            kept.0 = kept.0.min(first_use);
        }
        self.callees.extend(other.callees);
        for (graph, tensors) in other.traced {
            self.traced.entry(graph).or_default().extend(tensors);
        }
    }
}

/// How many records and stored values some bytes of a file hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub records: i64,
    pub values: i64,
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { records: self.records + other.records, values: self.values + other.values }
    }
}

/// Turns a byte range of executions or traces into rows.
pub trait Normalizer: Records {
    fn counts(&self) -> Counts;
    /// `before` is what the file holds before this range.
    fn finish(self, before: Counts) -> (Vec<Batch>, Facts, Seen);
}
