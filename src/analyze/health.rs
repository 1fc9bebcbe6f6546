//! The tensor columns of a row, in memory.

use std::fmt;

use serde::ser::SerializeMap;

use super::scan::Rows;
use crate::tensor::dtype::DType;

const COUNTS: [&str; 7] =
    ["element_count", "nan_count", "neg_inf_count", "pos_inf_count", "negative_count", "zero_count", "positive_count"];

/// What was measured of a tensor. It is serialized under the names of the tables' columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Health {
    /// As in [`COUNTS`]. Millions pass through, so null is -1 here rather than an `Option`.
    counts: [i64; 7],
    dtype: i32,
    is_bad: Option<bool>,
}

impl Health {
    pub(crate) const UNMEASURED: Self = Self { counts: [-1; 7], dtype: 0, is_bad: None };

    pub(crate) fn columns() -> impl Iterator<Item = &'static str> {
        COUNTS.into_iter().chain(["dtype", "has_inf_or_nan"])
    }

    /// Reads the rows of `traces` or `execution_outputs`.
    pub(crate) fn reader(rows: &Rows) -> impl FnMut(usize) -> Self {
        let (counts, names, flags) =
            (COUNTS.map(|name| rows.ints(name)), rows.texts("dtype"), rows.flags("has_inf_or_nan"));
        let mut known: Vec<(&str, i32)> = Vec::new();
        move |row| {
            let dtype = names(row).map_or(0, |name| {
                known.iter().find(|(seen, _)| *seen == name).map(|(_, dtype)| *dtype).unwrap_or_else(|| {
                    known.push((name, DType::named(name).map_or(0, |dtype| dtype.0)));
                    known[known.len() - 1].1
                })
            });
            Self { counts: std::array::from_fn(|at| counts[at](row).unwrap_or(-1)), dtype, is_bad: flags(row) }
        }
    }

    fn count(&self, at: usize) -> Option<i64> {
        Some(self.counts[at]).filter(|count| *count >= 0)
    }

    /// TensorFlow's name for the element type.
    pub fn dtype(&self) -> Option<String> {
        (self.dtype != 0).then(|| DType(self.dtype).name().into())
    }

    /// The number of elements.
    pub fn element_count(&self) -> Option<i64> {
        self.count(0)
    }

    /// How many are NaN.
    pub fn nan_count(&self) -> Option<i64> {
        self.count(1)
    }

    /// How many are negative infinity.
    pub fn neg_inf_count(&self) -> Option<i64> {
        self.count(2)
    }

    /// How many are positive infinity.
    pub fn pos_inf_count(&self) -> Option<i64> {
        self.count(3)
    }

    /// How many are zero.
    pub fn zero_count(&self) -> Option<i64> {
        self.count(5)
    }

    /// Whether any is not finite.
    pub fn has_inf_or_nan(&self) -> Option<bool> {
        self.is_bad
    }

    /// Whether it was checked for NaN and infinity.
    pub(crate) fn is_measured(&self) -> bool {
        self.is_bad.is_some()
    }

    pub(crate) fn is_bad(&self) -> bool {
        self.is_bad == Some(true)
    }

    /// False also where the mode does not tell NaN from infinity.
    pub(crate) fn has_nan(&self) -> bool {
        self.counts[1] > 0
    }

    pub(crate) fn has_inf(&self) -> bool {
        self.counts[2] > 0 || self.counts[3] > 0
    }

    /// Where signs are not counted, a positive infinity among finite elements stands in, since masks are negative.
    pub(crate) fn has_nonzero_finite(&self) -> bool {
        let is_mixed = self.counts[3] > 0 && self.counts[0] > self.nonfinite_count();
        self.count(4).zip(self.count(6)).map_or(is_mixed, |(negative, positive)| negative.max(positive) > 0)
    }

    pub(crate) fn nonfinite_count(&self) -> i64 {
        self.counts[1..4].iter().fold(0, |sum, &count| sum.saturating_add(count.max(0)))
    }

    /// Whether it has a type that overflows in ordinary use.
    pub(crate) fn is_narrow(&self) -> bool {
        use crate::tensor::dtype::Layout::{Float16, Minifloat};
        matches!(DType(self.dtype).layout(), Float16 | Minifloat(_))
    }

    /// Whether the element count, the dtype, the non-finite counts and the other counts differ, where both are known.
    pub(crate) fn differences(&self, other: &Self) -> [bool; 4] {
        let differs = |at: usize| self.count(at).zip(other.count(at)).is_some_and(|(a, b)| a != b);
        let flags_differ = self.is_bad.zip(other.is_bad).is_some_and(|(a, b)| a != b);
        let types_differ = self.dtype != other.dtype && self.dtype != 0 && other.dtype != 0;
        [differs(0), types_differ, flags_differ || (1..4).any(differs), (4..7).any(differs)]
    }
}

impl serde::Serialize for Health {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("dtype", &self.dtype())?;
        COUNTS.iter().enumerate().try_for_each(|(at, name)| map.serialize_entry(name, &self.count(at)))?;
        map.serialize_entry("has_inf_or_nan", &self.is_bad)?;
        map.end()
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = ["", "NaN", "-inf", "+inf", "negative", "zero", "positive"];
        let mut facts: Vec<String> =
            (1..7).filter(|&at| self.counts[at] > 0).map(|at| format!("{} {}", self.counts[at], words[at])).collect();
        if self.nonfinite_count() == 0 {
            facts.insert(
                0,
                self.is_bad.map_or("not measured", |is_bad| if is_bad { "NaN or infinite" } else { "finite" }).into(),
            );
        }
        let size = self.element_count().map(|count| format!("size {count}"));
        let outline: Vec<String> = self.dtype().into_iter().chain(size).collect();
        if outline.is_empty() {
            f.write_str(&facts.join(", "))
        } else {
            write!(f, "{} ({})", facts.join(", "), outline.join(", "))
        }
    }
}
