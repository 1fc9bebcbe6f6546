//! Stored tensors.

use arrow_array::RecordBatch;

use super::dataset::{Dataset, RunTables};
use super::scan::{RowGroup, Rows, row_groups};
use crate::error::{Error, Result};
use crate::store::Entry;
use crate::tables::Table;

/// Finds values by ID. It keeps the last row groups, because neighbours are asked for together.
pub struct Values {
    parts: Vec<Entry>,
    /// The row groups of the part that held the last value.
    open: Vec<RowGroup>,
    /// One for executions and one for traces, whose IDs are even and odd.
    recent: [Option<Rows>; 2],
}

fn row_in(rows: &Rows, value_id: i64) -> Option<usize> {
    let ids = rows.ints("value_id");
    (0..rows.len()).find(|&row| ids(row) == Some(value_id))
}

fn read_if_there(groups: &[RowGroup], value_id: i64) -> Result<Option<Rows>> {
    for group in groups.iter().filter(|group| group.may_hold("value_id", value_id)) {
        if row_in(&group.read(&["value_id"])?, value_id).is_some() {
            return group.read(&[]).map(Some);
        }
    }
    Ok(None)
}

impl Values {
    pub fn open(tables: &RunTables) -> Result<Self> {
        Ok(Self { parts: tables.parts(Table::TensorValues)?, open: Vec::new(), recent: [None, None] })
    }

    /// The one row of `tensor_values` with this ID.
    pub fn get(&mut self, value_id: i64) -> Result<Option<RecordBatch>> {
        let recent = &mut self.recent[(value_id & 1) as usize];
        if recent.as_ref().is_none_or(|rows| row_in(rows, value_id).is_none()) {
            *recent = read_if_there(&self.open, value_id)?;
            // Values are mostly asked for in order, so the search goes on from the last part.
            for _ in 0..self.parts.len() {
                if recent.is_none() {
                    self.open = row_groups(Table::TensorValues, vec![self.parts[0].clone()]).collect::<Result<_>>()?;
                    self.parts.rotate_left(1);
                    *recent = read_if_there(&self.open, value_id)?;
                }
            }
        }
        Ok(recent.as_ref().and_then(|rows| Some(rows.0.slice(row_in(rows, value_id)?, 1))))
    }
}

impl Dataset {
    /// The one row of [`Table::TensorValues`] with this ID.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] when the run has no such value.
    pub fn tensor(&self, run: Option<&str>, value_id: i64) -> Result<RecordBatch> {
        let tables = self.tables(&self.run(run)?);
        let missing = || Error::NotFound(format!("run {} has no stored value {value_id}", tables.run.run_id));
        Values::open(&tables)?.get(value_id)?.ok_or_else(missing)
    }
}
