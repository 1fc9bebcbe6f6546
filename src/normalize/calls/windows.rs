//! The time windows of calls.

use foldhash::HashMap;

use super::{CallRecord, Tally};
use crate::ids::{assign_id, key};
use crate::normalize::facts::Span;

/// The end time and ID of each call, by time. A window runs from just after the end of the one before.
pub struct Windows(Vec<(i64, i64)>);

impl Windows {
    pub fn new(records: impl Iterator<Item = (usize, CallRecord)>) -> Self {
        let window = |(file_set, CallRecord(index, end, _))| Some((end?, assign_id(file_set, index as usize)));
        let mut windows: Vec<_> = records.filter_map(window).collect();
        windows.sort_unstable();
        Self(windows)
    }

    fn holding(&self, time: i64) -> usize {
        self.0.partition_point(|(end, _)| *end < time)
    }

    /// Changes when a trace in this span could get another call.
    pub fn digest(&self, times: Span) -> u64 {
        let Some((first, last)) = times.bounds() else { return 0 };
        let windows = self.0.iter().take(self.holding(last) + 1).skip(self.holding(first));
        key(&windows.flat_map(|(_, id)| id.to_le_bytes()).collect::<Vec<u8>>())
    }
}

/// Counts the traces of one range by window and graph.
pub struct Tallier<'a> {
    windows: &'a Windows,
    tallies: Vec<Tally>,
    places: HashMap<(i64, u64), usize>,
    /// The last trace's window: the times that it runs between, and its call.
    window: (i64, i64, Option<i64>),
    /// The last trace's place in `tallies`.
    place: usize,
}

impl<'a> Tallier<'a> {
    pub fn new(windows: &'a Windows) -> Self {
        Self { windows, tallies: Vec::new(), places: HashMap::default(), window: (0, 0, None), place: 0 }
    }

    /// Returns the call whose window holds `time`.
    #[inline(always)]
    pub fn count(&mut self, graph: u64, time: i64) -> Option<i64> {
        if time <= self.window.0 || time > self.window.1 {
            self.enter_window(time);
        }
        let call_id = self.window.2?;
        if self.tallies.get(self.place).is_none_or(|tally| (tally.0, tally.1) != (call_id, graph)) {
            self.switch_tally(call_id, graph, time);
        }
        let Tally(_, _, count, first_time) = &mut self.tallies[self.place];
        (*count, *first_time) = (*count + 1, time.min(*first_time));
        Some(call_id)
    }

    fn enter_window(&mut self, time: i64) {
        let (windows, at) = (&self.windows.0, self.windows.holding(time));
        let start = at.checked_sub(1).map_or(i64::MIN, |before| windows[before].0);
        self.window = windows.get(at).map_or((start, i64::MAX, None), |&(end, id)| (start, end, Some(id)));
    }

    fn switch_tally(&mut self, call_id: i64, graph: u64, time: i64) {
        self.place = *self.places.entry((call_id, graph)).or_insert_with(|| {
            self.tallies.push(Tally(call_id, graph, 0, time));
            self.tallies.len() - 1
        });
    }

    pub fn finish(self) -> Vec<Tally> {
        self.tallies
    }
}
