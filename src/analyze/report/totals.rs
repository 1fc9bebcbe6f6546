//! Sums a run's tensors by call, by layer and by line.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use super::MAX_LISTED;
use super::plot::{Plot, percent};
use crate::analyze::dataset::RunTables;
use crate::analyze::health::Health;
use crate::analyze::program::{Program, UserLines};
use crate::analyze::scan::RowGroup;
use crate::analyze::site::UserLine;
use crate::error::Result;
use crate::tables::Table;

/// Neighbouring calls are merged so that a plot has no more points than this.
const MAX_POINTS: i64 = 400;

#[derive(Clone, Copy, Default)]
struct Sums {
    tensors: u64,
    checked: u64,
    bad_tensors: u64,
    /// Elements, of the tensors whose mode counts them.
    nonfinite: (f64, f64),
    zeros: (f64, f64),
    range: Option<(f64, f64)>,
}

impl Sums {
    fn of(health: &Health, range: Option<(f64, f64)>) -> Self {
        let share = |count: Option<i64>| {
            count.zip(health.element_count()).map_or((0.0, 0.0), |(count, all)| (count as f64, all as f64))
        };
        let (nonfinite, zeros) =
            (share(health.nan_count().map(|_| health.nonfinite_count())), share(health.zero_count()));
        Self {
            tensors: 1,
            checked: health.is_measured().into(),
            bad_tensors: health.is_bad().into(),
            nonfinite,
            zeros,
            range,
        }
    }

    fn add(&mut self, other: &Self) {
        let add = |a: (f64, f64), b: (f64, f64)| (a.0 + b.0, a.1 + b.1);
        (self.tensors, self.checked, self.bad_tensors) =
            (self.tensors + other.tensors, self.checked + other.checked, self.bad_tensors + other.bad_tensors);
        (self.nonfinite, self.zeros) = (add(self.nonfinite, other.nonfinite), add(self.zeros, other.zeros));
        self.range = self.range.into_iter().chain(other.range).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    /// Of elements, or of tensors where the mode counts no elements.
    fn nonfinite_share(&self) -> Option<f64> {
        ratio(self.nonfinite).or(ratio((self.bad_tensors as f64, self.checked as f64)))
    }
}

fn ratio((part, whole): (f64, f64)) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// Sums by point of a plot, and by op.
#[derive(Default)]
struct Tally {
    points: BTreeMap<i64, Sums>,
    ops: HashMap<usize, Sums>,
}

impl Tally {
    /// `place` turns the `by` column into a position on the plot's axis.
    fn gather(
        tables: &RunTables,
        program: &Program,
        table: Table,
        by: &'static str,
        place: impl Fn(i64, i64) -> Option<i64> + Sync,
    ) -> Result<Self> {
        let columns: Vec<&str> =
            [by, "file_set", "op_id", "value_min", "value_max"].into_iter().chain(Health::columns()).collect();
        let of_group = |group: Result<RowGroup>| {
            let (rows, mut tally) = (&group?.read(&columns)?, Self::default());
            let (keys, sets, op_ids) =
                (rows.ints(by), rows.ints("file_set"), (table == Table::Traces).then(|| rows.ints("op_id")));
            let (lows, highs, mut health) = (rows.floats("value_min"), rows.floats("value_max"), Health::reader(rows));
            for row in 0..rows.len() {
                let sums = Sums::of(&health(row), lows(row).zip(highs(row)));
                if let Some(point) = sets(row).zip(keys(row)).and_then(|(set, key)| place(set, key)) {
                    tally.points.entry(point).or_default().add(&sums);
                }
                if let Some(op) = op_ids.as_ref().and_then(|ids| program.find(ids(row))) {
                    tally.ops.entry(op).or_default().add(&sums);
                }
            }
            Ok(tally)
        };
        tables.groups(table)?.par_bridge().map(of_group).try_reduce(Self::default, |mut all, part| {
            part.points.iter().for_each(|(point, sums)| all.points.entry(*point).or_default().add(sums));
            part.ops.iter().for_each(|(op, sums)| all.ops.entry(*op).or_default().add(sums));
            Ok(all)
        })
    }

    fn plots(&self, axis: &'static str) -> Vec<Plot> {
        let series = |value: &dyn Fn(&Sums) -> Option<f64>| {
            self.points.iter().filter_map(|(x, sums)| Some((*x, value(sums)?))).collect::<Vec<_>>()
        };
        let ranges = [series(&|sums| Some(sums.range?.0)), series(&|sums| Some(sums.range?.1))];
        let plots = [
            Plot::of_shares("Share that is NaN or infinite", axis, series(&Sums::nonfinite_share)),
            Plot::of_shares("Share that is zero", axis, series(&|sums| ratio(sums.zeros))),
            Plot::of_range("Least and greatest finite value", axis, ranges),
        ];
        plots.into_iter().flatten().collect()
    }
}

pub struct Totals {
    plots: Vec<Plot>,
    layers: BTreeMap<String, Sums>,
    lines: BTreeMap<String, (Option<String>, u64)>,
}

#[derive(Serialize)]
pub struct Layer<'a> {
    name: &'a str,
    tensors: u64,
    /// Each as a width out of 100, and as text.
    nonfinite: Option<(f64, String)>,
    zeros: Option<(f64, String)>,
    range: Option<String>,
}

impl Totals {
    pub fn gather(tables: &RunTables, program: &Program) -> Result<Self> {
        let mut call_ids = Vec::new();
        tables.each(Table::Calls, &["call_id"], |rows| {
            call_ids.extend((0..rows.len()).filter_map(rows.ints("call_id")))
        })?;
        let merged = |position: i64, count: i64| position - position % (count / MAX_POINTS + 1);
        let of_call = |_, id| Some(merged(call_ids.binary_search(&id).ok()? as i64, tables.run.call_count));
        let traces = Tally::gather(tables, program, Table::Traces, "call_id", of_call)?;
        let mut plots = traces.plots("call");
        if plots.is_empty() || tables.run.execution_count > 4 * tables.run.trace_count {
            let of_execution = |set, index| (set == 0).then(|| merged(index, tables.run.execution_count));
            plots.extend(
                Tally::gather(tables, program, Table::ExecutionOutputs, "execution_index", of_execution)?
                    .plots("eager execution"),
            );
        }

        let mut totals = Self { plots, layers: BTreeMap::new(), lines: BTreeMap::new() };
        for (&op, sums) in &traces.ops {
            let op = &program.ops[op];
            let forward = op.forward.map_or(op, |forward| &program.ops[forward]);
            // An op's constants and variable reads are named inside it, as in `dense/MatMul/ReadVariableOp`.
            let mut consumers = forward.consumers.iter().map(|&consumer| &program.ops[consumer]);
            let owner = consumers
                .find(|consumer| crate::names::scope(&forward.name) == Some(&consumer.name))
                .unwrap_or(forward);
            let scope = crate::names::scope(&owner.name).unwrap_or(&program.graphs[forward.graph].name);
            let layer: Vec<&str> = scope.split('/').filter(|name| *name != "gradient_tape").take(2).collect();
            totals.layers.entry(layer.join("/")).or_default().add(sums);
            totals.count_line(&op.user, sums.tensors);
        }
        let (mut user_lines, mut counts) = (UserLines::default(), HashMap::default());
        tables.each(Table::Executions, &UserLines::COLUMNS, |rows| {
            user_lines.of(rows).into_iter().for_each(|user| counts.entry(user.stack_id).or_insert((user, 0)).1 += 1);
        })?;
        counts.into_values().for_each(|(user, count)| totals.count_line(&user, count));
        Ok(totals)
    }

    fn count_line(&mut self, user: &UserLine, count: u64) {
        if let Some(place) = user.place() {
            self.lines.entry(place).or_insert((user.user_code.clone(), 0)).1 += count;
        }
    }

    /// The plots, the layers that have most to show, and the busiest lines.
    pub fn view(&self) -> impl Serialize {
        let mut layers: Vec<_> = self.layers.iter().collect();
        layers.sort_by(|(_, a), (_, b)| {
            (b.nonfinite_share(), b.tensors)
                .partial_cmp(&(a.nonfinite_share(), a.tensors))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        let bar = |share: Option<f64>| share.map(|share| ((share * 100.0).ceil(), percent(share)));
        let layers = layers.into_iter().take(2 * MAX_LISTED).map(|(name, sums)| Layer {
            name,
            tensors: sums.tensors,
            nonfinite: bar(sums.nonfinite_share()),
            zeros: bar(ratio(sums.zeros)),
            range: sums.range.map(|(low, high)| format!("{low:.2e} to {high:.2e}")),
        });
        let mut lines: Vec<_> = self.lines.iter().map(|(place, (code, count))| (place, code, *count)).collect();
        lines.sort_by_key(|(.., count)| std::cmp::Reverse(*count));
        lines.truncate(MAX_LISTED);
        (&self.plots, layers.collect::<Vec<_>>(), lines)
    }
}
