//! How a Rust value becomes Arrow columns. A leaf type fills one column; a struct fills one per field.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, BooleanBufferBuilder, GenericByteBuilder, StringBuilder};
use arrow_array::types::{ByteArrayType, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BooleanArray, ListArray, PrimitiveArray, new_null_array};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};

use super::Column;

/// A value that fills one or more columns of a row.
pub trait Cells {
    type Builder: Builder;
    /// Adds this type's columns. `column` holds what the declaration says about the field.
    fn describe(column: Column, columns: &mut Vec<Column>) {
        columns.push(Column { data_type: Self::data_type(), ..column });
    }
    /// The type of a leaf.
    fn data_type() -> DataType {
        DataType::Null
    }
    fn push(self, builder: &mut Self::Builder);
}

pub trait Builder: Default {
    fn push_nulls(&mut self, count: usize);
    fn finish(self, arrays: &mut Vec<ArrayRef>);

    fn into_arrays(self) -> Vec<ArrayRef> {
        let mut arrays = Vec::new();
        self.finish(&mut arrays);
        arrays
    }
}

/// Counts nulls instead of writing them until a value follows, since most modes leave most columns null.
#[derive(Default)]
pub struct Nullable<B> {
    pub values: B,
    pending_nulls: usize,
}

impl<T: Cells> Cells for Option<T> {
    type Builder = Nullable<T::Builder>;

    fn describe(column: Column, columns: &mut Vec<Column>) {
        T::describe(Column { nullable: true, ..column }, columns);
    }

    fn data_type() -> DataType {
        T::data_type()
    }

    #[inline(always)]
    fn push(self, builder: &mut Self::Builder) {
        let Some(value) = self else { return builder.pending_nulls += 1 };
        if builder.pending_nulls > 0 {
            builder.values.push_nulls(std::mem::take(&mut builder.pending_nulls));
        }
        value.push(&mut builder.values);
    }
}

impl<B: Builder> Builder for Nullable<B> {
    fn push_nulls(&mut self, count: usize) {
        self.pending_nulls += count;
    }

    fn finish(mut self, arrays: &mut Vec<ArrayRef>) {
        self.values.push_nulls(self.pending_nulls);
        self.values.finish(arrays);
    }
}

/// Where a column's nulls are, as runs, so that pushing a value does not touch it.
#[derive(Default)]
pub struct NullRuns(Vec<(usize, usize)>);

impl NullRuns {
    pub fn add(&mut self, row: usize, count: usize) {
        if count > 0 {
            self.0.push((row, count));
        }
    }

    pub fn finish(self, rows: usize) -> Option<arrow_buffer::NullBuffer> {
        let mut nulls = NullBufferBuilder::new(rows);
        for (row, count) in self.0 {
            nulls.append_n_non_nulls(row - nulls.len());
            nulls.append_n_nulls(count);
        }
        nulls.append_n_non_nulls(rows - nulls.len());
        nulls.finish()
    }
}

pub struct Numbers<T: ArrowPrimitiveType> {
    values: Vec<T::Native>,
    nulls: NullRuns,
}

impl<T: ArrowPrimitiveType> Default for Numbers<T> {
    fn default() -> Self {
        Self { values: Vec::new(), nulls: NullRuns::default() }
    }
}

impl Numbers<Int64Type> {
    /// Turns numbers that count from the start of a byte range into numbers that count from the file's.
    pub fn shift(&mut self, by: i64) {
        self.values.iter_mut().for_each(|value| *value += by);
    }
}

impl<T: ArrowPrimitiveType> Builder for Numbers<T> {
    fn push_nulls(&mut self, count: usize) {
        self.nulls.add(self.values.len(), count);
        self.values.resize(self.values.len() + count, T::Native::default());
    }

    fn finish(self, arrays: &mut Vec<ArrayRef>) {
        let nulls = self.nulls.finish(self.values.len());
        let array = PrimitiveArray::<T>::new(self.values.into(), nulls);
        let is_time = matches!(T::DATA_TYPE, DataType::Timestamp(..));
        arrays.push(Arc::new(if is_time { array.with_data_type(Time::data_type()) } else { array }));
    }
}

macro_rules! numbers {
    ($($native:ty => $arrow:ty),*) => {$(
        impl Cells for $native {
            type Builder = Numbers<$arrow>;

            fn data_type() -> DataType {
                <$arrow>::DATA_TYPE
            }

            #[inline(always)]
            fn push(self, builder: &mut Self::Builder) {
                builder.values.push(self);
            }
        }
    )*};
}
numbers!(i32 => Int32Type, i64 => Int64Type, f64 => Float64Type);

/// Unix microseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time(pub i64);

impl Cells for Time {
    type Builder = Numbers<TimestampMicrosecondType>;

    fn data_type() -> DataType {
        DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
    }

    #[inline(always)]
    fn push(self, builder: &mut Self::Builder) {
        builder.values.push(self.0);
    }
}

pub struct Flags {
    values: BooleanBufferBuilder,
    nulls: NullRuns,
}

impl Default for Flags {
    fn default() -> Self {
        Self { values: BooleanBufferBuilder::new(0), nulls: NullRuns::default() }
    }
}

impl Cells for bool {
    type Builder = Flags;

    fn data_type() -> DataType {
        DataType::Boolean
    }

    #[inline(always)]
    fn push(self, builder: &mut Flags) {
        builder.values.append(self);
    }
}

impl Builder for Flags {
    fn push_nulls(&mut self, count: usize) {
        self.nulls.add(self.values.len(), count);
        self.values.append_n(count, false);
    }

    fn finish(mut self, arrays: &mut Vec<ArrayRef>) {
        let nulls = self.nulls.finish(self.values.len());
        arrays.push(Arc::new(BooleanArray::new(self.values.finish(), nulls)));
    }
}

impl Cells for &str {
    type Builder = StringBuilder;

    fn data_type() -> DataType {
        DataType::Utf8
    }

    #[inline]
    fn push(self, builder: &mut StringBuilder) {
        builder.append_value(self);
    }
}

/// Bytes that are not text.
#[derive(Clone, Copy)]
pub struct Blob<'a>(pub &'a [u8]);

impl Cells for Blob<'_> {
    type Builder = BinaryBuilder;

    fn data_type() -> DataType {
        DataType::Binary
    }

    fn push(self, builder: &mut BinaryBuilder) {
        builder.append_value(self.0);
    }
}

impl<T: ByteArrayType> Builder for GenericByteBuilder<T> {
    fn push_nulls(&mut self, count: usize) {
        if count > 0 {
            self.append_nulls(count);
        }
    }

    fn finish(mut self, arrays: &mut Vec<ArrayRef>) {
        arrays.push(Arc::new(GenericByteBuilder::finish(&mut self)));
    }
}

#[derive(Default)]
pub struct Lists<B> {
    items: B,
    lengths: Vec<usize>,
    nulls: NullRuns,
}

fn list_item(data_type: DataType) -> FieldRef {
    Arc::new(Field::new("element", data_type, true))
}

impl<T: Cells + Copy> Cells for &[T] {
    type Builder = Lists<T::Builder>;

    fn data_type() -> DataType {
        DataType::List(list_item(T::data_type()))
    }

    #[inline]
    fn push(self, builder: &mut Self::Builder) {
        builder.lengths.push(self.len());
        self.iter().for_each(|item| item.push(&mut builder.items));
    }
}

impl<B: Builder> Builder for Lists<B> {
    fn push_nulls(&mut self, count: usize) {
        self.nulls.add(self.lengths.len(), count);
        self.lengths.resize(self.lengths.len() + count, 0);
    }

    fn finish(self, arrays: &mut Vec<ArrayRef>) {
        let (items, rows) = (self.items.into_arrays().remove(0), self.lengths.len());
        let (item, nulls) = (list_item(items.data_type().clone()), self.nulls.finish(rows));
        arrays.push(match &nulls {
            Some(nulls) if nulls.null_count() == rows => new_null_array(&DataType::List(item), rows),
            _ => Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(self.lengths), items, nulls)),
        });
    }
}
