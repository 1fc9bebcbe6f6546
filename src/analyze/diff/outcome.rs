//! What `diff` answers, and how that reads.

use std::fmt;

use serde::Serialize;

use super::magnitude::Magnitude;
use crate::analyze::health::Health;
use crate::analyze::site::Site;

/// Where two runs part.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct DiffReport {
    /// The ID of the first run.
    pub run_a: String,
    /// The ID of the second.
    pub run_b: String,
    /// Whether they agree in everything that both recorded.
    pub identical: bool,
    /// The earliest difference.
    pub first: Option<Difference>,
    /// The earliest of each kind, earliest first.
    pub first_by_kind: Vec<Difference>,
    /// How many tensors of each run were looked at.
    pub tensor_counts: [u64; 2],
    /// Whether both runs recorded values. Equal counts do not prove equal values.
    pub values_compared: bool,
}

/// The ways in which two tensors differ. A pair counts under the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DifferenceKind {
    /// An op ran in one run only, or gave another shape.
    Structure,
    /// The element type.
    Dtype,
    /// The counts of NaN and infinities.
    Nonfinite,
    /// The counts of negative, zero and positive elements.
    Counts,
    /// The values.
    Values,
}

/// One difference.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// What differs.
    pub kind: DifferenceKind,
    /// The op, as the second run has it, unless only the first does.
    #[serde(flatten)]
    pub site: Site,
    /// Which output.
    pub output_slot: Option<i32>,
    /// `a` or `b`, when only that run has it.
    pub only_in: Option<&'static str>,
    /// The tensor in the first run.
    pub a: Option<Health>,
    /// The tensor in the second.
    pub b: Option<Health>,
    /// How far apart the values are, when both are stored.
    pub magnitude: Option<Magnitude>,
}

impl fmt::Display for DiffReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run_a, run_b, tensor_counts: [count, _], .. } = self;
        if self.identical {
            writeln!(f, "runs {run_a} and {run_b} agree in all {count} recorded tensors")?;
        } else {
            writeln!(f, "runs a = {run_a} and b = {run_b} differ. The first difference of each kind, earliest first:")?;
        }
        self.first_by_kind.iter().try_for_each(|difference| write!(f, "\n{difference}"))?;
        let caveat =
            "Values were not compared, and can part before counts do. Record both runs as FULL_TENSOR for that.";
        if self.values_compared { Ok(()) } else { writeln!(f, "\n{caveat}") }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", format!("{:?}", self.kind).to_lowercase(), self.site)?;
        self.site.user.place().iter().try_for_each(|place| writeln!(f, "  {place}"))?;
        self.site.user.user_code.iter().try_for_each(|code| writeln!(f, "    {}", code.trim()))?;
        match (self.only_in, self.a.zip(self.b)) {
            (Some(run), _) => writeln!(f, "  only in {run}")?,
            (None, Some((a, b))) if a == b && self.kind == DifferenceKind::Structure => {
                writeln!(f, "  the shapes differ")?
            }
            (None, Some((a, b))) => writeln!(f, "  a: {a}\n  b: {b}")?,
            (None, None) => {}
        }
        self.magnitude.iter().try_for_each(
            |Magnitude { differing_count, first_index, first_values: [a, b], max_abs_difference }| {
                writeln!(f, "  element {first_index} is {a:?} in a and {b:?} in b")?;
                writeln!(f, "  differing elements: {differing_count}, by up to {max_abs_difference:.3e}")
            },
        )
    }
}
