//! Reads chosen columns of stored tables, a row group at a time.

use parking_lot::Mutex;
use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;

use crate::error::{Error, Result};
use crate::store::{Entry, ReadAt};
use crate::tables::Table;

/// An open part. It stays readable when a follower replaces the file.
#[derive(Clone)]
struct OpenPart {
    reader: Arc<Mutex<Box<dyn ReadAt>>>,
    size: u64,
    /// Whole column chunks, so that reading their pages makes no further requests.
    fetched: Vec<(u64, Bytes)>,
}

impl OpenPart {
    fn fetch(&self, bytes: Range<u64>) -> parquet::errors::Result<Bytes> {
        if bytes.start > bytes.end || bytes.end > self.size {
            return Err(ParquetError::EOF("it points past its own end".into()));
        }
        let mut content = vec![0; (bytes.end - bytes.start) as usize];
        self.reader.lock().read_at(bytes.start, &mut content)?;
        Ok(content.into())
    }

    fn fetched_from(&self, offset: u64) -> Option<Bytes> {
        let (start, bytes) =
            self.fetched.iter().find(|(start, bytes)| (*start..start + bytes.len() as u64).contains(&offset))?;
        Some(bytes.slice((offset - start) as usize..))
    }
}

impl Length for OpenPart {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for OpenPart {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        self.fetched_from(start).map_or_else(|| self.fetch(start..self.size), Ok).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self.fetched_from(start).filter(|bytes| bytes.len() >= length) {
            Some(bytes) => Ok(bytes.slice(..length)),
            None => self.fetch(start..start + length as u64),
        }
    }
}

pub struct RowGroup {
    path: Arc<str>,
    source: OpenPart,
    metadata: ArrowReaderMetadata,
    index: usize,
}

fn unreadable(path: &str, cause: impl std::fmt::Display) -> Error {
    Error::BadOutput {
        path: path.into(),
        reason: format!("cannot read this part ({cause}); convert the run again with --replace"),
    }
}

fn open(table: Table, part: &Entry) -> Result<Vec<RowGroup>> {
    let (path, mut size): (Arc<str>, _) = (part.location.to_string().into(), part.size);
    let reader = loop {
        let reader = part.location.open();
        // A follower may have replaced or removed the part since it was listed.
        match part.location.local_path().map_or(Ok(Some(size)), |_| part.location.size())? {
            Some(now) if now == size => break reader?,
            Some(now) => size = now,
            None => return Ok(Vec::new()),
        }
    };
    let source = OpenPart { reader: Arc::new(Mutex::new(reader)), size, fetched: Vec::new() };
    let metadata =
        ArrowReaderMetadata::load(&source, ArrowReaderOptions::new()).map_err(|error| unreadable(&path, error))?;
    if table != Table::Runs && metadata.schema().fields() != table.schema().fields() {
        return Err(unreadable(&path, "its columns are not this release's"));
    }
    let group = |index| RowGroup { path: path.clone(), source: source.clone(), metadata: metadata.clone(), index };
    Ok((0..metadata.metadata().num_row_groups()).map(group).collect())
}

/// The row groups of some parts, which are opened as they are reached.
pub fn row_groups(table: Table, parts: Vec<Entry>) -> impl Iterator<Item = Result<RowGroup>> + Send {
    parts.into_iter().flat_map(move |part| match open(table, &part) {
        Ok(groups) => groups.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })
}

impl RowGroup {
    /// Whether the statistics of a 64-bit column allow this value.
    pub fn may_hold(&self, column: &str, value: i64) -> bool {
        let at = self.metadata.schema().index_of(column).ok();
        match at.and_then(|at| self.metadata.metadata().row_group(self.index).column(at).statistics()) {
            Some(Statistics::Int64(range)) => {
                range.min_opt().zip(range.max_opt()).is_none_or(|(min, max)| (*min..=*max).contains(&value))
            }
            _ => true,
        }
    }

    /// No names stand for every column.
    pub fn read(&self, columns: &[&str]) -> Result<Rows> {
        self.try_read(columns).map(Rows).map_err(|error| unreadable(&self.path, error))
    }

    fn try_read(&self, columns: &[&str]) -> Result<RecordBatch> {
        let (fields, group) = (self.metadata.schema().fields(), self.metadata.metadata().row_group(self.index));
        let is_wanted = |at: &usize| columns.is_empty() || columns.contains(&&**fields[*at].name());
        let wanted: Vec<usize> = (0..fields.len()).filter(is_wanted).collect();
        let mut spans: Vec<Range<u64>> = Vec::new();
        for (start, length) in wanted.iter().map(|&at| group.column(at).byte_range()) {
            match spans.last_mut() {
                Some(span) if (span.end..span.end + (64 << 10)).contains(&start) => span.end = start + length,
                _ => spans.push(start..start + length),
            }
        }
        let fetched =
            spans.into_iter().map(|span| Ok((span.start, self.source.fetch(span)?))).collect::<Result<_>>()?;
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
            OpenPart { fetched, ..self.source.clone() },
            self.metadata.clone(),
        )
        .with_row_groups(vec![self.index])
        .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), wanted))
        .with_batch_size(group.num_rows().max(1) as usize)
        .build()?;
        let schema = arrow_array::RecordBatchReader::schema(&reader);
        Ok(reader.next().transpose()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
    }
}

/// Rows whose columns have the declared names and types.
pub struct Rows(pub RecordBatch);

impl Rows {
    pub fn len(&self) -> usize {
        self.0.num_rows()
    }

    fn column(&self, name: &str) -> &ArrayRef {
        self.0.column_by_name(name).expect("the column is declared, and was asked for")
    }

    /// Reads integers of either width, and times as microseconds.
    pub fn ints(&self, name: &str) -> impl Fn(usize) -> Option<i64> + use<> {
        let column = self.column(name);
        let values =
            match (column.as_primitive_opt::<Int32Type>(), column.as_primitive_opt::<TimestampMicrosecondType>()) {
                (Some(narrow), _) => narrow.values().iter().map(|&value| i64::from(value)).collect(),
                (_, Some(times)) => times.values().clone(),
                _ => column.as_primitive::<Int64Type>().values().clone(),
            };
        let nulls = column.nulls().cloned();
        move |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| values[row])
    }

    pub fn floats(&self, name: &str) -> impl Fn(usize) -> Option<f64> + use<'_> {
        let column = self.column(name).as_primitive::<Float64Type>();
        move |row| column.is_valid(row).then(|| column.value(row))
    }

    pub fn flags(&self, name: &str) -> impl Fn(usize) -> Option<bool> + use<'_> {
        let column = self.column(name).as_boolean();
        move |row| column.is_valid(row).then(|| column.value(row))
    }

    pub fn texts<'a>(&'a self, name: &str) -> impl Fn(usize) -> Option<&'a str> + use<'a> {
        let column = self.column(name).as_string::<i32>();
        move |row| column.is_valid(row).then(|| column.value(row))
    }

    /// Reads lists of 64-bit integers. A null list is empty.
    pub fn int_lists<'a>(&'a self, name: &str) -> impl Fn(usize) -> &'a [i64] + use<'a> {
        let column = self.column(name).as_list::<i32>();
        let (ends, values) = (column.value_offsets(), column.values().as_primitive::<Int64Type>().values());
        move |row| &values[ends[row] as usize..ends[row + 1] as usize]
    }

    pub fn text(&self, name: &str, row: usize) -> Option<String> {
        self.texts(name)(row).map(Into::into)
    }

    pub fn text_list(&self, name: &str, row: usize) -> Vec<String> {
        self.column(name).as_list::<i32>().value(row).as_string::<i32>().iter().flatten().map(Into::into).collect()
    }
}
