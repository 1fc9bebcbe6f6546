//! Where two runs first part.
//!
//! Executions are aligned as two sequences. The traces of each pair of calls are then matched by `op_key`.

pub mod magnitude;
mod matcher;
pub mod outcome;

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};

use self::magnitude::{Magnitude, Tolerance};
use self::matcher::{Bucket, Pair};
use self::outcome::{DiffReport, Difference, DifferenceKind};
use super::dataset::{Dataset, RunTables};
use super::program::Program;
use super::site::Site;
use super::timeline::{Detail, Execution, Executions, MAX_WINDOW, Measured, Traces};
use super::values::Values;
use crate::error::{Error, Result};

/// How many executions one run may have in a row that the other lacks, and still be realigned.
const LOOKAHEAD: usize = 64;

impl Dataset {
    /// Finds the first difference of each kind between two runs.
    pub fn diff(&self, run_a: &str, run_b: &str, tolerance: Tolerance) -> Result<DiffReport> {
        if !(tolerance.absolute >= 0.0 && tolerance.relative >= 0.0) {
            return Err(Error::InvalidOption("a tolerance cannot be negative".into()));
        }
        let tables = [self.tables(&self.run(Some(run_a))?), self.tables(&self.run(Some(run_b))?)];
        let (a, b) = rayon::join(|| Program::load(&tables[0]), || Program::load(&tables[1]));
        let programs = [&a?, &b?];
        let mut sides = [Side::open(&tables[0], programs[0])?, Side::open(&tables[1], programs[1])?];
        let values = [Values::open(&tables[0])?, Values::open(&tables[1])?];
        let (firsts, step, tensor_counts, pool, pipelines) = Default::default();
        let modes_differ = tables[0].run.modes != tables[1].run.modes;
        let untraced = programs.map(|program| program.ops.iter().filter(|_| modes_differ).map(|op| op.key).collect());
        let mut comparison =
            Comparison { untraced, programs, values, tolerance, firsts, step, tensor_counts, pool, pipelines };
        comparison.run(&mut sides)?;

        let mut firsts: Vec<_> = comparison.firsts.into_values().collect();
        firsts.sort_by_key(|(order, _)| *order);
        let first_by_kind: Vec<Difference> = firsts.into_iter().map(|(_, difference)| difference).collect();
        Ok(DiffReport {
            identical: first_by_kind.is_empty(),
            first: first_by_kind.first().cloned(),
            first_by_kind,
            tensor_counts: comparison.tensor_counts,
            values_compared: tables.iter().all(|tables| tables.run.modes.iter().any(|mode| mode == "FULL_TENSOR")),
            run_a: tables[0].run.run_id.clone(),
            run_b: tables[1].run.run_id.clone(),
        })
    }
}

struct Side<'a> {
    executions: Executions,
    ahead: VecDeque<Execution>,
    traces: Traces<'a>,
}

impl<'a> Side<'a> {
    fn open(tables: &RunTables, program: &'a Program) -> Result<Self> {
        let (executions, traces) =
            (Executions::open(tables, program, Detail::Identity)?, Traces::open(tables, program, Detail::Identity)?);
        Ok(Self { executions, ahead: VecDeque::new(), traces })
    }

    fn look_ahead(&mut self) -> Result<()> {
        while self.ahead.len() < LOOKAHEAD + 3
            && let Some(execution) = self.executions.next()?
        {
            self.ahead.push_back(execution);
        }
        Ok(())
    }

    fn name(&self, at: usize) -> Option<&str> {
        self.ahead.get(at).map(|execution| &**execution.call.as_ref().map_or(&execution.op_type, |call| &call.function))
    }
}

/// Which execution it belongs to, then its place within.
type Order = (i64, usize);

struct Comparison<'a> {
    programs: [&'a Program; 2],
    values: [Values; 2],
    tolerance: Tolerance,
    firsts: BTreeMap<DifferenceKind, (Order, Difference)>,
    step: i64,
    tensor_counts: [u64; 2],
    /// Traces whose call is in doubt, which are matched across the whole run.
    pool: Bucket,
    /// Likewise those of input pipelines, which prefetch more in one run than in another.
    pipelines: Bucket,
    /// The keys of each run's ops, when the modes differ. A mode then decides which of them have traces.
    untraced: [HashSet<u64>; 2],
}

impl Comparison<'_> {
    fn run(&mut self, sides: &mut [Side; 2]) -> Result<()> {
        loop {
            sides.iter_mut().try_for_each(Side::look_ahead)?;
            self.step += 1;
            let skipped = realign(sides);
            let takes = if skipped == [0, 0] { [true; 2] } else { [skipped[0] > 0, skipped[0] == 0] };
            let executions = [0, 1].map(|side| takes[side].then(|| sides[side].ahead.pop_front()).flatten());
            if executions.iter().all(Option::is_none) {
                break;
            }
            self.executions(executions.each_ref().map(Option::as_ref), sides)?;
        }
        self.traces([Some(i64::MAX); 2], [None; 2], sides)?;
        let pairs = self.pool.settle(self.programs, true);
        self.judge(pairs, [None; 2])?;
        let mut pairs = self.pipelines.settle(self.programs, true);
        pairs.retain(|pair| pair.iter().all(Option::is_some));
        self.judge(pairs, [None; 2])?;
        if self.tensor_counts == [0, 0] {
            self.ops();
        }
        Ok(())
    }

    fn executions(&mut self, executions: [Option<&Execution>; 2], sides: &mut [Side; 2]) -> Result<()> {
        self.traces(
            executions.map(|execution| execution.filter(|execution| execution.call.is_some()).map(|call| call.time)),
            executions,
            sides,
        )?;
        let [Some(a), Some(b)] = executions else {
            let side = usize::from(executions[0].is_none());
            executions[side].iter().for_each(|execution| self.only_in(side, (self.step, 0), execution.site()));
            return Ok(());
        };
        for side in 0..2 {
            self.tensor_counts[side] += [a, b][side].outputs.len() as u64;
        }
        for at in 0..a.outputs.len().max(b.outputs.len()) {
            let pair = [a, b].map(|execution| execution.outputs.get(at).copied());
            // A mode or filter that measures less is no difference between the programs.
            if pair.iter().all(Option::is_some) || a.output_ids.len() != b.output_ids.len() {
                let kind = self.kind_of(&pair, (self.step, usize::MAX))?;
                kind.iter().try_for_each(|&kind| self.record(kind, (self.step, usize::MAX), &pair, b.site()))?;
            }
        }
        Ok(())
    }

    /// Compares the traces of each side up to its time.
    fn traces(
        &mut self,
        times: [Option<i64>; 2],
        executions: [Option<&Execution>; 2],
        sides: &mut [Side; 2],
    ) -> Result<()> {
        let is_sure =
            executions.iter().flatten().all(|execution| execution.call.as_ref().is_some_and(|call| call.is_alone));
        let is_sure = is_sure && executions.iter().any(Option::is_some);
        let (mut own, mut rows, mut has_more) = (Bucket::default(), Vec::new(), times.iter().any(Option::is_some));
        while std::mem::take(&mut has_more) {
            for (side, time) in times.into_iter().enumerate().filter_map(|(side, time)| Some((side, time?))) {
                has_more |= sides[side].traces.until(time, &mut rows)?;
                self.tensor_counts[side] += rows.len() as u64;
                for row in rows.drain(..) {
                    let bucket = match () {
                        () if row.is_in_dataset(self.programs[side]) => &mut self.pipelines,
                        () if is_sure => &mut own,
                        () => &mut self.pool,
                    };
                    // The two runs' clocks differ, so a trace's time becomes the step that it belongs to.
                    bucket.0[side].push(Measured { time: self.step, ..row });
                }
            }
            let pairs = own.settle(self.programs, !has_more);
            if executions.iter().all(Option::is_some) {
                self.judge(pairs, executions)?;
            }
            for is_pool in [true, false] {
                let bucket = if is_pool { &mut self.pool } else { &mut self.pipelines };
                if bucket.len() > 3 * MAX_WINDOW {
                    let pairs = bucket.settle(self.programs, false);
                    self.judge(pairs, [None; 2])?;
                }
            }
        }
        Ok(())
    }

    /// Records the earliest of some pairs of traces that is of each kind.
    fn judge(&mut self, mut pairs: Vec<Pair>, executions: [Option<&Execution>; 2]) -> Result<()> {
        let programs = self.programs;
        let shown =
            |pair: &Pair| pair[1].map(|row| (1, row)).or(pair[0].map(|row| (0, row))).expect("a pair has a side");
        let step_of = |pair: &Pair| pair.iter().flatten().map(|row| row.time).min().unwrap_or_default();
        // A constant that only one run has matters less than the op that reads it.
        let is_stray = |pair: &Pair| {
            pair.iter().any(Option::is_none)
                && shown(pair).1.op.is_some_and(|op| &*programs[shown(pair).0].ops[op as usize].op_type == "Const")
        };
        let earliest_step = pairs.iter().map(step_of).min().unwrap_or_default();
        pairs.retain(|pair| self.could_be_first(pair, earliest_step));
        let starts = [0, 1].map(|side| pairs.iter().filter_map(|pair| Some(pair[side]?.index)).min().unwrap_or(0));
        pairs.sort_by_cached_key(|pair| (step_of(pair), is_stray(pair), shown(pair).1.index - starts[shown(pair).0]));
        for (place, at) in causes_first(&pairs, programs).into_iter().enumerate() {
            let (pair, (side, row)) = (&pairs[at], shown(&pairs[at]));
            let order = (step_of(pair), place);
            if let Some(kind) = self.kind_of(pair, order)? {
                self.record(
                    kind,
                    order,
                    pair,
                    row.site(programs[side], executions[side].and_then(|execution| execution.call.as_deref())),
                )?;
            }
        }
        Ok(())
    }

    fn could_be_first(&self, pair: &Pair, step: i64) -> bool {
        self.apparent_kind(pair).is_some_and(|kind| self.firsts.get(&kind).is_none_or(|(order, _)| order.0 >= step))
    }

    fn apparent_kind(&self, pair: &Pair) -> Option<DifferenceKind> {
        use DifferenceKind::{Counts, Dtype, Nonfinite, Structure, Values};
        let [Some(a), Some(b)] = pair else {
            let side = usize::from(pair[0].is_none());
            let key = pair[side].and_then(|row| row.op).map(|op| self.programs[side].ops[op as usize].key);
            return key.is_none_or(|key| !self.untraced[1 - side].contains(&key)).then_some(Structure);
        };
        // The health modes give a constant that holds no floats the summary of an empty tensor.
        if self.untraced.iter().any(|keys| !keys.is_empty())
            && [a, b].iter().any(|row| row.health.element_count() == Some(0))
        {
            return None;
        }
        let differ = |a: u64, b: u64| a != b && a != 0 && b != 0;
        let [size, dtype, nonfinite, counts] = a.health.differences(&b.health);
        // Within a tolerance, an element may cross zero.
        let counts = counts && (self.tolerance == Tolerance::default() || a.value_id.zip(b.value_id).is_none());
        let kinds = [
            (size || differ(a.shape, b.shape), Structure),
            (dtype, Dtype),
            (nonfinite, Nonfinite),
            (counts, Counts),
            (differ(a.value, b.value), Values),
        ];
        kinds.into_iter().find_map(|(applies, kind)| applies.then_some(kind))
    }

    /// The pair's kind, if it differs and no earlier pair of that kind is known.
    fn kind_of(&mut self, pair: &Pair, order: Order) -> Result<Option<DifferenceKind>> {
        let kind =
            self.apparent_kind(pair).filter(|kind| self.firsts.get(kind).is_none_or(|(first, _)| order < *first));
        let is_excusable = kind == Some(DifferenceKind::Values) && self.tolerance != Tolerance::default();
        Ok(if is_excusable && self.compare_values(pair)?.0 { None } else { kind })
    }

    fn compare_values(&mut self, pair: &Pair) -> Result<(bool, Option<Magnitude>)> {
        let [Some(a), Some(b)] = pair.map(|row| row?.value_id) else { return Ok((false, None)) };
        let [of_a, of_b] = &mut self.values;
        let (a, b) = (of_a.get(a)?, of_b.get(b)?);
        Ok(a.zip(b).map_or((false, None), |(a, b)| magnitude::compare(&a, &b, self.tolerance)))
    }

    fn record(&mut self, kind: DifferenceKind, order: Order, pair: &Pair, site: Site) -> Result<()> {
        let [a, b] = pair.map(|row| row.map(|row| row.health));
        let only_in = a.is_none().then_some("b").or(b.is_none().then_some("a"));
        let output_slot = pair.iter().flatten().find_map(|row| row.slot);
        let magnitude = if kind == DifferenceKind::Structure { None } else { self.compare_values(pair)?.1 };
        self.firsts.insert(kind, (order, Difference { kind, site, output_slot, only_in, a, b, magnitude }));
        Ok(())
    }

    fn only_in(&mut self, side: usize, order: Order, site: Site) {
        let (kind, only_in) = (DifferenceKind::Structure, Some(["a", "b"][side]));
        self.firsts.entry(kind).or_insert((
            order,
            Difference { kind, site, output_slot: None, only_in, a: None, b: None, magnitude: None },
        ));
    }

    /// Programs that never ran, such as saved models, can differ only in their ops.
    fn ops(&mut self) {
        for side in [1, 0] {
            let others: HashSet<u64> = self.programs[1 - side].ops.iter().map(|op| op.key).collect();
            if let Some(op) = self.programs[side].ops.iter().position(|op| !others.contains(&op.key)) {
                self.only_in(side, (0, op), self.programs[side].site(op));
            }
        }
    }
}

/// How many executions each side must skip for the two to go on alike.
fn realign(sides: &[Side; 2]) -> [usize; 2] {
    let agree =
        |[a, b]: [usize; 2], length: usize| (0..length).all(|at| sides[0].name(a + at) == sides[1].name(b + at));
    if agree([0, 0], 1) {
        return [0, 0];
    }
    let mut skips = (1..=LOOKAHEAD).flat_map(|total| (0..=total).map(move |a| [a, total - a]));
    let is_inside = |skip: &[usize; 2]| skip[0] <= sides[0].ahead.len() && skip[1] <= sides[1].ahead.len();
    // Failing that, the side that is behind gives way, so that both reach their end together.
    let behind =
        usize::from(sides[0].ahead.front().is_none_or(|a| sides[1].ahead.front().is_some_and(|b| b.index < a.index)));
    skips
        .find(|skip| sides.iter().all(|side| !side.ahead.is_empty()) && is_inside(skip) && agree(*skip, 3))
        .unwrap_or([1 - behind, behind])
}

/// Reorders pairs so that an op comes after its inputs, whose traces can be written later than its own.
fn causes_first(pairs: &[Pair], programs: [&Program; 2]) -> Vec<usize> {
    let mut first_of_op: HashMap<(usize, usize), usize> = HashMap::default();
    let ops_of = |pair: &Pair| [0, 1].map(|side| Some((side, pair[side]?.op? as usize))).into_iter().flatten();
    for (at, pair) in pairs.iter().enumerate() {
        ops_of(pair).for_each(|op| _ = first_of_op.entry(op).or_insert(at));
    }
    let (mut order, mut is_reached) = (Vec::with_capacity(pairs.len()), vec![false; pairs.len()]);
    for start in 0..pairs.len() {
        let mut path = if std::mem::replace(&mut is_reached[start], true) { continue } else { vec![start] };
        while let Some(&at) = path.last() {
            let inputs = ops_of(&pairs[at]).flat_map(|(side, op)| {
                programs[side].ops[op].inputs.iter().filter_map(move |edge| Some((side, edge.op?)))
            });
            let is_constant = |&(side, op): &(usize, usize)| {
                programs[side].ops[op].inputs.is_empty()
                    && first_of_op.get(&(side, op)).is_some_and(|&at| pairs[at].iter().any(Option::is_none))
            };
            match inputs
                .filter(|op| !is_constant(op))
                .filter_map(|op| first_of_op.get(&op).copied())
                .find(|&input| !is_reached[input])
            {
                Some(input) => {
                    is_reached[input] = true;
                    path.push(input);
                }
                None => order.extend(path.pop()),
            }
        }
    }
    order
}
