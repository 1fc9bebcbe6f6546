//! Where rows go: Parquet files, or the caller's function.

pub mod batches;
pub mod output;
pub mod parquet;

use std::collections::BTreeMap;

use crate::error::Result;
use crate::tables::{Batch, Table};

/// Takes the rows of one run. Workers encode in any order, and then append in turn.
pub trait Sink: Sync {
    /// Whether a part must wait for the one before it.
    const IS_ORDERED: bool;
    type Encoded: Send;
    type Part: Send;

    fn encode(&self, batch: Batch) -> Result<Self::Encoded>;
    fn open(&self, table: Table, name: &str) -> Result<Self::Part>;
    fn append(&self, part: &mut Self::Part, rows: Self::Encoded) -> Result<()>;
    /// Makes the part visible, in place of any part of that name.
    fn close(&self, part: Self::Part) -> Result<()>;
}

/// How many rows each table has.
pub type RowCounts = BTreeMap<Table, u64>;

/// Encoded rows on their way to a part.
pub struct Chunk<S: Sink>(Table, u64, S::Encoded);

impl<S: Sink> Chunk<S> {
    /// Leaves out batches with no rows.
    pub fn encode_all(sink: &S, batches: impl IntoIterator<Item = Batch>) -> Result<Vec<Self>> {
        let filled = batches.into_iter().filter(|batch| batch.rows() > 0);
        filled.map(|batch| Ok(Self(batch.table, batch.rows() as u64, sink.encode(batch)?))).collect()
    }
}

/// The parts of one name, each opened with its first row.
pub struct OpenParts<S: Sink>(BTreeMap<Table, (u64, S::Part)>);

impl<S: Sink> Default for OpenParts<S> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<S: Sink> OpenParts<S> {
    /// Opens a part even if no row follows.
    pub fn open(&mut self, sink: &S, table: Table, name: &str) -> Result<&mut (u64, S::Part)> {
        Ok(match self.0.entry(table) {
            std::collections::btree_map::Entry::Occupied(open) => open.into_mut(),
            std::collections::btree_map::Entry::Vacant(new) => new.insert((0, sink.open(table, name)?)),
        })
    }

    pub fn append(&mut self, sink: &S, name: &str, chunks: Vec<Chunk<S>>) -> Result<()> {
        for Chunk(table, rows, encoded) in chunks {
            let (total, part) = self.open(sink, table, name)?;
            *total += rows;
            sink.append(part, encoded)?;
        }
        Ok(())
    }

    pub fn close(self, sink: &S) -> Result<RowCounts> {
        self.0.into_iter().map(|(table, (rows, part))| sink.close(part).map(|()| (table, rows))).collect()
    }
}
