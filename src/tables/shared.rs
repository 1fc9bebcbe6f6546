//! Groups of columns whose values repeat together, such as everything that follows from a trace's op.
//!
//! A row stores one key. Text stays a dictionary all the way to Parquet, which hashes each distinct value once.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, DictionaryArray, Int32Array, new_null_array};
use arrow_schema::DataType;
use arrow_select::take::take;

use super::Column;
use super::cells::{Builder, Cells, NullRuns};

/// Stands for a `T` that was given to [`SharedBuilder::add`].
pub struct Shared<T>(pub i32, PhantomData<T>);

impl<T> Shared<T> {
    #[inline(always)]
    pub fn new(key: i32) -> Self {
        Self(key, PhantomData)
    }
}

#[derive(Default)]
pub struct SharedBuilder<B> {
    distinct: B,
    distinct_count: i32,
    keys: Vec<i32>,
    nulls: NullRuns,
}

impl<B> SharedBuilder<B> {
    /// Stores values for rows to share, and returns their key. Keys count from 0.
    pub fn add<T: Cells<Builder = B>>(&mut self, values: T) -> i32 {
        values.push(&mut self.distinct);
        self.distinct_count += 1;
        self.distinct_count - 1
    }
}

impl<T: Cells> Cells for Shared<T> {
    type Builder = SharedBuilder<T::Builder>;

    fn describe(column: Column, columns: &mut Vec<Column>) {
        T::describe(column, columns);
    }

    #[inline(always)]
    fn push(self, builder: &mut Self::Builder) {
        builder.keys.push(self.0);
    }
}

impl<B: Builder> Builder for SharedBuilder<B> {
    fn push_nulls(&mut self, count: usize) {
        self.nulls.add(self.keys.len(), count);
        self.keys.resize(self.keys.len() + count, 0);
    }

    fn finish(self, arrays: &mut Vec<ArrayRef>) {
        let nulls = self.nulls.finish(self.keys.len());
        let keys = Int32Array::new(self.keys.into(), nulls);
        arrays.extend(self.distinct.into_arrays().into_iter().map(|values| spread(values, &keys)));
    }
}

/// One row for each key.
pub fn spread(values: ArrayRef, keys: &Int32Array) -> ArrayRef {
    if values.null_count() == values.len() {
        new_null_array(values.data_type(), keys.len())
    } else if values.data_type() == &DataType::Utf8 {
        Arc::new(DictionaryArray::new(keys.clone(), values))
    } else {
        take(&values, keys, None).expect("keys come from `add`")
    }
}
