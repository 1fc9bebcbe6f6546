//! How far apart two stored tensors are.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use serde::Serialize;

use crate::tensor::dtype::{DType, Layout};
use crate::tensor::stats::to_f64;

/// Elements `a` and `b` count as equal when `|a - b| <= absolute + relative * |b|`. The default is bit equality.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    /// The absolute part.
    pub absolute: f64,
    /// The relative part.
    pub relative: f64,
}

/// The size of a difference between two tensors' values.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Magnitude {
    /// How many elements differ by more than the tolerance.
    pub differing_count: u64,
    /// The row-major position of the first.
    pub first_index: u64,
    /// Its value in each run. JSON has null for one that is not finite.
    pub first_values: [f64; 2],
    /// The largest absolute difference between finite elements.
    pub max_abs_difference: f64,
}

/// The numbers of a row of `tensor_values`, how many make one element, and whether they are floats.
fn numbers(value: &RecordBatch) -> Option<(Vec<f64>, usize, bool)> {
    let layout = DType::named(value.column_by_name("dtype")?.as_string::<i32>().value(0))?.layout();
    let data = value.column_by_name("data")?.as_binary::<i32>().value(0);
    let is_float = !matches!(layout, Layout::Integer { .. } | Layout::Bool);
    match layout {
        Layout::Complex64 => Some((to_f64(Layout::Float32, data)?, 2, true)),
        Layout::Complex128 => Some((to_f64(Layout::Float64, data)?, 2, true)),
        _ => Some((to_f64(layout, data)?, 1, is_float)),
    }
}

/// Compares values whose hashes differ. Returns whether they are within the tolerance, and their difference if
/// they hold numbers.
pub fn compare(a: &RecordBatch, b: &RecordBatch, tolerance: Tolerance) -> (bool, Option<Magnitude>) {
    let Some(((a, width, is_float), (b, ..))) = numbers(a).zip(numbers(b)).filter(|(a, b)| a.0.len() == b.0.len())
    else {
        return (false, None);
    };
    let is_exact = tolerance == Tolerance::default() || !is_float;
    let differs = |(&a, &b): (&f64, &f64)| match is_exact {
        true => a.to_bits() != b.to_bits(),
        false if a.is_finite() && b.is_finite() => (a - b).abs() > tolerance.absolute + tolerance.relative * b.abs(),
        false => a != b && !(a.is_nan() && b.is_nan()),
    };
    let Some(first) = a.iter().zip(&b).position(differs) else { return (!is_exact, None) };
    let magnitude = Magnitude {
        differing_count: a.chunks(width).zip(b.chunks(width)).filter(|(a, b)| a.iter().zip(*b).any(differs)).count()
            as u64,
        first_index: (first / width) as u64,
        first_values: [a[first], b[first]],
        max_abs_difference: a
            .iter()
            .zip(&b)
            .map(|(a, b)| (a - b).abs())
            .filter(|gap| gap.is_finite())
            .fold(0.0, f64::max),
    };
    (false, Some(magnitude))
}
