//! Values of `TensorDebugMode`.

use std::borrow::Cow;

pub const UNSPECIFIED: i32 = 0;
pub const NO_TENSOR: i32 = 1;
pub const CURT_HEALTH: i32 = 2;
pub const CONCISE_HEALTH: i32 = 3;
pub const FULL_HEALTH: i32 = 4;
pub const SHAPE: i32 = 5;
pub const FULL_NUMERICS: i32 = 6;
pub const FULL_TENSOR: i32 = 7;
pub const THREE_SLOTS: i32 = 8;
/// Imported from tfdbg v1's `DebugNumericSummary`.
pub const NUMERIC_SUMMARY: i32 = 1000;
/// Imported from tfdbg v1's `DebugNanCount`, as a float64.
pub const NAN_COUNT: i32 = 1001;

pub fn mode_name(number: i32) -> Option<Cow<'static, str>> {
    Some(Cow::Borrowed(match number {
        UNSPECIFIED => return None,
        NO_TENSOR => "NO_TENSOR",
        CURT_HEALTH => "CURT_HEALTH",
        CONCISE_HEALTH => "CONCISE_HEALTH",
        FULL_HEALTH => "FULL_HEALTH",
        SHAPE => "SHAPE",
        FULL_NUMERICS => "FULL_NUMERICS",
        FULL_TENSOR => "FULL_TENSOR",
        THREE_SLOTS => "REDUCE_INF_NAN_THREE_SLOTS",
        NUMERIC_SUMMARY => "NUMERIC_SUMMARY",
        NAN_COUNT => "NAN_COUNT",
        _ => return Some(format!("UNKNOWN_{number}").into()),
    }))
}
