//! Hands Arrow batches to the caller.

use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;

use super::Sink;
use crate::error::Result;
use crate::tables::{Batch, Table};

pub type Receiver<'a> = Mutex<Box<dyn FnMut(Table, RecordBatch) -> Result<()> + Send + 'a>>;

pub struct BatchSink<'a, 'b> {
    pub run_id: &'a str,
    pub receiver: &'a Receiver<'b>,
}

impl Sink for BatchSink<'_, '_> {
    const IS_ORDERED: bool = true;
    type Encoded = RecordBatch;
    type Part = Table;

    fn encode(&self, batch: Batch) -> Result<RecordBatch> {
        batch.into_record_batch(self.run_id)
    }

    fn open(&self, table: Table, _name: &str) -> Result<Table> {
        Ok(table)
    }

    fn append(&self, table: &mut Table, rows: RecordBatch) -> Result<()> {
        self.receiver.lock().unwrap_or_else(PoisonError::into_inner)(*table, rows)
    }

    fn close(&self, _table: Table) -> Result<()> {
        Ok(())
    }
}
