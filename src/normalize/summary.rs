//! The summary vector that each debug mode records in place of a tensor.

use crate::tables::tensor_rows::{Tensor, ValueFacts};
use crate::tensor::dtype::DType;
use crate::tensor::mode;
use crate::tensor::value::Misfit;

/// TensorFlow's own limit.
const MAX_RANK: i64 = 254;

/// Whether [`read`] knows this mode's vector.
#[inline]
pub fn is_summary(number: i32) -> bool {
    matches!(number, mode::CURT_HEALTH..=mode::SHAPE | mode::THREE_SLOTS | mode::NUMERIC_SUMMARY | mode::NAN_COUNT)
}

/// Whether the vector starts with the tensor's ID.
#[inline]
pub fn starts_with_id(number: i32) -> bool {
    matches!(number, mode::CURT_HEALTH..=mode::SHAPE)
}

/// Reads a summary: little-endian float64s. `shape` is space for the row to borrow.
#[inline(always)]
pub fn read<'a>(number: i32, vector: &[[u8; 8]], shape: &'a mut Vec<Option<i64>>) -> Result<Tensor<'a>, Misfit> {
    let real = |at: usize| f64::from_le_bytes(vector[at]);
    let count = |at: usize| Some(real(at) as i64);
    let any = |mut at: std::ops::Range<usize>| Some(at.any(|at| real(at) != 0.0));
    let dtype = |at: usize| Some(DType(real(at) as i32)).filter(|dtype| dtype.0 > 0);
    let rank = |at: usize| Some(real(at) as i32);
    // Where a float32 summary of a large tensor has rounded counts, they are stored as the dump gives them.
    Ok(match (number, vector.len()) {
        (mode::FULL_HEALTH, 11..) => Tensor {
            dtype: dtype(2),
            rank: rank(3),
            element_count: count(4),
            neg_inf_count: count(5),
            pos_inf_count: count(6),
            nan_count: count(7),
            negative_count: count(8),
            zero_count: count(9),
            positive_count: count(10),
            has_inf_or_nan: any(5..8),
            ..Tensor::UNMEASURED
        },
        (mode::CURT_HEALTH, 2..) => Tensor { has_inf_or_nan: any(1..2), ..Tensor::UNMEASURED },
        (mode::THREE_SLOTS, 3..) => Tensor { has_inf_or_nan: any(0..3), ..Tensor::UNMEASURED },
        (mode::CONCISE_HEALTH, 5..) => Tensor {
            element_count: count(1),
            neg_inf_count: count(2),
            pos_inf_count: count(3),
            nan_count: count(4),
            has_inf_or_nan: any(2..5),
            ..Tensor::UNMEASURED
        },
        (mode::SHAPE, 10..) if (0..=MAX_RANK).contains(&(real(2) as i64)) => {
            let kept = (real(2) as usize).min(6);
            shape.clear();
            shape.resize(real(2) as usize - kept, None);
            shape.extend((4..4 + kept).map(count));
            Tensor { dtype: dtype(1), rank: rank(2), element_count: count(3), shape: Some(shape), ..Tensor::UNMEASURED }
        }
        // Infinities go uncounted, so no NaN does not mean finite.
        (mode::NAN_COUNT, 1..) => {
            Tensor { nan_count: count(0), has_inf_or_nan: any(0..1).filter(|any| *any), ..Tensor::UNMEASURED }
        }
        (mode::NUMERIC_SUMMARY, 14..) if real(0) == 0.0 => Tensor { dtype: dtype(12), ..Tensor::UNMEASURED },
        (mode::NUMERIC_SUMMARY, 14..) => {
            let finite = |value: f64| value.is_finite().then_some(value);
            shape.clear();
            shape.extend((14..vector.len()).map(count));
            Tensor {
                dtype: dtype(12),
                rank: rank(13),
                shape: Some(shape),
                element_count: count(1),
                nan_count: count(2),
                neg_inf_count: count(3),
                negative_count: count(4),
                zero_count: count(5),
                positive_count: count(6),
                pos_inf_count: count(7),
                has_inf_or_nan: any(2..4).max(any(7..8)),
                values: Some(ValueFacts {
                    value_min: finite(real(8)),
                    value_max: finite(real(9)),
                    value_mean: finite(real(10)),
                    value_std: finite(real(11).sqrt()),
                    first_nonfinite_index: None,
                    value_hash: None,
                    value_id: None,
                }),
            }
        }
        _ => return Err(Misfit),
    })
}
