//! The tables. Each is declared once, and its schema, builder and reference page follow from that.

pub mod cells;
mod declare;
#[cfg(test)]
mod reference;
pub mod rows;
pub mod shared;
pub mod tensor_rows;
pub mod views;

use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use self::cells::{Builder, Cells};
use crate::error::Result;

/// The version of the output's layout and columns.
pub const FORMAT_VERSION: i32 = 1;

/// How a column is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// Values that repeat: a dictionary.
    Repeating,
    /// The same, with statistics so that readers can skip row groups.
    Filtered,
    /// Counters, counts and times: deltas, with statistics.
    Delta,
    /// Values that seldom repeat, and small integers, which are quicker to compress than to look up.
    Plain,
    /// Tensor bytes, which compress too little to be worth the time.
    Raw,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "the reference page is made by a test"))]
    pub doc: &'static str,
    pub data_type: DataType,
    pub nullable: bool,
    pub storage: Storage,
}

/// A row of a table, without the `run_id` that every table starts with.
pub trait Row: Cells {
    const TABLE: Table;
    const DOC: &'static str;
}

macro_rules! tables {
    ($($table:ident $name:literal $row:ty,)*) => {
        /// One of the tables that a conversion fills.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Table {
            $(#[doc = concat!("`", $name, "`")] #[serde(rename = $name)] $table,)*
        }

        impl Table {
            /// Every table, in the order of the reference page.
            pub const ALL: &[Table] = &[$(Table::$table),*];

            /// The name of the table's directory and view.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            fn declaration(self) -> &'static Declaration {
                static DECLARED: LazyLock<Vec<Declaration>> = LazyLock::new(|| vec![$(Declaration::of::<$row>()),*]);
                &DECLARED[self as usize]
            }
        }
    };
}

tables! {
    Runs "runs" rows::Run<'_>,
    FileSets "file_sets" rows::FileSet<'_>,
    SourceFiles "source_files" rows::SourceFile<'_>,
    StackFrames "stack_frames" rows::StackFrame<'_>,
    Stacks "stacks" rows::StackEntry<'_>,
    Graphs "graphs" rows::Graph<'_>,
    Ops "ops" rows::Op<'_>,
    OpInputs "op_inputs" rows::OpInput<'_>,
    Devices "devices" rows::Device<'_>,
    Executions "executions" tensor_rows::Execution<'_>,
    ExecutionOutputs "execution_outputs" tensor_rows::ExecutionOutput<'_>,
    Traces "traces" tensor_rows::Trace<'_>,
    Calls "calls" tensor_rows::Call<'_>,
    TensorValues "tensor_values" tensor_rows::TensorValue<'_>,
    Problems "problems" rows::Problem<'_>,
}

struct Declaration {
    doc: &'static str,
    columns: Vec<Column>,
    schema: SchemaRef,
}

impl Declaration {
    fn of<R: Row>() -> Self {
        let run_id = Column {
            name: "run_id",
            doc: "The run.",
            data_type: DataType::Utf8,
            nullable: false,
            storage: Storage::Filtered,
        };
        let mut columns = vec![run_id.clone()];
        R::describe(run_id, &mut columns);
        let fields = columns.iter().map(|column| Field::new(column.name, column.data_type.clone(), column.nullable));
        Self { doc: R::DOC, schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns }
    }
}

impl Table {
    /// The table's Arrow schema, which is also that of its Parquet files.
    pub fn schema(self) -> SchemaRef {
        self.declaration().schema.clone()
    }

    /// The table with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|table| table.name() == name)
    }

    /// What a row stands for.
    pub fn description(self) -> &'static str {
        self.declaration().doc.trim()
    }

    pub(crate) fn columns(self) -> &'static [Column] {
        &self.declaration().columns
    }
}

/// Some rows of a table, which a worker will build.
pub struct Piece<'a>(Box<dyn FnOnce() -> Batch + Send + 'a>);

impl<'a> Piece<'a> {
    pub fn new(build: impl FnOnce() -> Batch + Send + 'a) -> Self {
        Self(Box::new(build))
    }

    pub fn build(self) -> Batch {
        self.0()
    }
}

/// Rows of one table. Text columns may be dictionaries where the schema says plain text.
pub struct Batch {
    pub table: Table,
    arrays: Vec<ArrayRef>,
}

impl Batch {
    pub fn new<R: Row>(builder: R::Builder) -> Self {
        Self { table: R::TABLE, arrays: builder.into_arrays() }
    }

    pub fn of<R: Row>(rows: impl IntoIterator<Item = R>) -> Self {
        let mut builder = R::Builder::default();
        rows.into_iter().for_each(|row| row.push(&mut builder));
        Self::new::<R>(builder)
    }

    pub fn rows(&self) -> usize {
        self.arrays[0].len()
    }

    /// An array for each column of the table.
    pub fn into_arrays(mut self, run_id: &str) -> Vec<ArrayRef> {
        let keys = Int32Array::from_value(0, self.rows());
        self.arrays.insert(0, shared::spread(Arc::new(StringArray::from(vec![run_id])), &keys));
        self.arrays
    }

    /// The rows under the table's own schema.
    pub fn into_record_batch(self, run_id: &str) -> Result<RecordBatch> {
        let schema = self.table.schema();
        let plain = self.into_arrays(run_id).into_iter().map(|array| match array.as_any_dictionary_opt() {
            Some(dictionary) => arrow_select::take::take(dictionary.values(), dictionary.keys(), None),
            None => Ok(array),
        });
        Ok(RecordBatch::try_new(schema, plain.collect::<Result<_, _>>()?)?)
    }
}
