//! The tensor columns of a row, and the values that are stored beside them.

use std::fmt::Write;

use foldhash::HashMap;

use super::facts::Counts;
use super::problems::{Kind, Problems};
use super::summary;
use crate::decode::event;
use crate::ids::assign_id;
use crate::tables::Batch;
use crate::tables::cells::{Blob, Cells};
use crate::tables::tensor_rows::{Tensor, TensorBuilder, TensorValue, TensorValueBuilder, ValueFacts};
use crate::tensor::dtype::{DType, Layout};
use crate::tensor::mode;
use crate::tensor::stats::{self, Stats};
use crate::tensor::value::{Elements, Misfit, element_count};

/// How many bytes one range may make by repeating the last value of a short typed field.
const REPEAT_ALLOWANCE_BYTES: usize = 64 << 20;

const LARGE_ELEMENTS: i64 = 256;

pub struct Tensors {
    keep_values: bool,
    values: TensorValueBuilder<'static>,
    /// Forward and backward passes often record the same tensor, so each hash is stored once.
    by_hash: HashMap<u128, i64>,
    /// By value ID. Small tensors come by the million, and are quicker to measure again than to remember.
    large_stats: HashMap<i64, Option<Stats>>,
    allowance: usize,
    shape: Vec<Option<i64>>,
    hash: String,
}

impl Tensors {
    pub fn new(keep_values: bool) -> Self {
        let (values, by_hash, large_stats, shape, hash) = Default::default();
        Self { keep_values, values, by_hash, large_stats, allowance: REPEAT_ALLOWANCE_BYTES, shape, hash }
    }

    pub fn value_count(&self) -> i64 {
        self.by_hash.len() as i64
    }

    /// What the record at `offset` says of its tensor.
    #[inline(always)]
    pub fn describe(
        &mut self,
        number: i32,
        tensor: &event::Tensor,
        offset: u64,
        problems: &mut Problems,
    ) -> Tensor<'_> {
        let is_plain = summary::is_summary(number) && tensor.dtype == DType::FLOAT64.0 && !tensor.content.is_empty();
        let described = if is_plain {
            summary::read(number, tensor.content.as_chunks().0, &mut self.shape)
        } else {
            self.describe_other(number, tensor, offset, problems)
        };
        described.unwrap_or_else(|Misfit| {
            problems.at(Kind::BadTensor, offset);
            Tensor::UNMEASURED
        })
    }

    #[inline(never)]
    fn describe_other(
        &mut self,
        number: i32,
        tensor: &event::Tensor,
        offset: u64,
        problems: &mut Problems,
    ) -> Result<Tensor<'_>, Misfit> {
        let dtype = DType(tensor.dtype);
        if number == mode::NO_TENSOR || tensor.dtype == 0 {
            return Ok(Tensor::UNMEASURED);
        }
        let is_known_mode = number == mode::FULL_TENSOR || summary::is_summary(number);
        if !is_known_mode || !dtype.is_known() {
            problems.at(Kind::Unknown, offset);
        }
        if !is_known_mode {
            return Ok(Tensor::UNMEASURED);
        }
        let shape = tensor.dimensions().map_err(|_| Misfit)?;
        let count = element_count(&shape)?;
        if tensor.uninitialized || (dtype.layout() == Layout::Opaque && tensor.content.is_empty()) {
            return Ok(outline(dtype, &shape, count, &mut self.shape));
        }
        let elements = Elements::decode(tensor, count, &mut self.allowance)?;
        match (number, &elements) {
            (mode::FULL_TENSOR, _) => Ok(self.describe_value(dtype, &shape, count, &elements)),
            (_, Elements::Data(data)) => {
                let vector: Vec<_> =
                    stats::to_f64(dtype.layout(), data).ok_or(Misfit)?.into_iter().map(f64::to_le_bytes).collect();
                summary::read(number, &vector, &mut self.shape)
            }
            _ => Err(Misfit),
        }
    }

    fn describe_value(&mut self, dtype: DType, shape: &[i64], count: i64, elements: &Elements) -> Tensor<'_> {
        let (layout, outline) = (dtype.layout(), outline(dtype, shape, count, &mut self.shape));
        let hash = elements.hash(dtype, shape);
        let next_id = 2 * self.by_hash.len() as i64;
        let value_id = *self.by_hash.entry(hash).or_insert(next_id);
        if value_id == next_id && self.keep_values {
            store(&mut self.values, value_id, dtype, shape, elements);
        }
        let stats = match count {
            ..LARGE_ELEMENTS => measure(layout, elements),
            _ => *self.large_stats.entry(value_id).or_insert_with(|| measure(layout, elements)),
        };
        self.hash.clear();
        let _ = write!(self.hash, "{hash:032x}");
        let moments = stats.and_then(|stats| stats.moments);
        let values = Some(ValueFacts {
            value_min: moments.map(|moments| moments.min),
            value_max: moments.map(|moments| moments.max),
            value_mean: moments.map(|moments| moments.mean),
            value_std: moments.map(|moments| moments.std),
            first_nonfinite_index: stats.and_then(|stats| stats.first_nonfinite),
            value_hash: Some(&self.hash),
            value_id: self.keep_values.then_some(value_id),
        });
        let Some(stats) = stats else { return Tensor { values, ..outline } };
        let is_complex = matches!(layout, Layout::Complex64 | Layout::Complex128);
        let is_whole = matches!(layout, Layout::Integer { .. } | Layout::Bool);
        let is_real_float = !is_complex && !is_whole;
        Tensor {
            nan_count: (!is_whole).then_some(stats.nan),
            neg_inf_count: is_real_float.then_some(stats.neg_inf),
            pos_inf_count: is_real_float.then_some(stats.pos_inf),
            negative_count: (!is_complex).then_some(stats.negative),
            zero_count: Some(stats.zero),
            positive_count: (!is_complex).then_some(stats.positive),
            has_inf_or_nan: Some(stats.first_nonfinite.is_some()),
            values,
            ..outline
        }
    }

    /// Gives the values their IDs, here and in `rows`. Executions take the even numbers and traces the odd ones.
    pub fn finish(mut self, rows: &mut TensorBuilder, file_set: usize, are_traces: bool, before: Counts) -> Batch {
        let first_id = assign_id(file_set, 2 * before.values as usize + usize::from(are_traces));
        rows.values.values.value_id.values.shift(first_id);
        self.values.value_id.shift(first_id);
        Batch::new::<TensorValue>(self.values)
    }
}

fn outline<'a>(dtype: DType, shape: &[i64], count: i64, space: &'a mut Vec<Option<i64>>) -> Tensor<'a> {
    space.clear();
    space.extend(shape.iter().copied().map(Some));
    let rank = Some(shape.len() as i32);
    Tensor { dtype: Some(dtype), rank, element_count: Some(count), shape: Some(space), ..Tensor::UNMEASURED }
}

fn measure(layout: Layout, elements: &Elements) -> Option<Stats> {
    let Elements::Data(data) = elements else { return None };
    match layout {
        Layout::Complex64 => Some(stats::measure_complex(Layout::Float32, data)),
        Layout::Complex128 => Some(stats::measure_complex(Layout::Float64, data)),
        _ => stats::measure(layout, data),
    }
}

fn store(values: &mut TensorValueBuilder<'static>, value_id: i64, dtype: DType, shape: &[i64], elements: &Elements) {
    let (data, strings): (_, Option<Vec<Blob>>) = match elements {
        Elements::Data(data) => (Some(Blob(data)), None),
        Elements::Strings(strings) => (None, Some(strings.iter().map(|string| Blob(string)).collect())),
    };
    TensorValue { value_id, dtype, shape, data, strings: strings.as_deref() }.push(values);
}
