//! Hands Arrow batches to the caller.

use std::sync::mpsc::SyncSender;

use arrow_array::RecordBatch;

use super::Sink;
use crate::error::{Error, Result};
use crate::tables::{Batch, Table};

pub struct BatchSink<'a> {
    pub run_id: &'a str,
    pub sender: &'a SyncSender<(Table, RecordBatch)>,
}

impl Sink for BatchSink<'_> {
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
        self.sender.send((*table, rows)).map_err(|_| Error::Interrupted)
    }

    fn close(&self, _table: Table) -> Result<()> {
        Ok(())
    }
}
