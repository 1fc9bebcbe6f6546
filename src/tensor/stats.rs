//! Counts and moments of a tensor's elements.
//!
//! Elements are widened a block at a time, and one kernel measures the block while it is in the first-level
//! cache. The kernel keeps a fixed number of lanes, so its result is the same for every instruction set.

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use multiversion::multiversion;

use super::dtype::Layout;

const BLOCK: usize = 2048;
const LANES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stats {
    pub nan: i64,
    pub neg_inf: i64,
    pub pos_inf: i64,
    pub negative: i64,
    pub zero: i64,
    pub positive: i64,
    pub first_nonfinite: Option<i64>,
    /// Over the finite elements, if there are any.
    pub moments: Option<Moments>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub std: f64,
}

/// Measures little-endian elements. `None` for a layout that holds no real numbers.
pub fn measure(layout: Layout, data: &[u8]) -> Option<Stats> {
    let mut tally = Tally::default();
    widen(layout, data, &mut tally)?;
    let mut stats = tally.finish();
    // Squares of a float64 can overflow or vanish, and then the same elements fit once scaled.
    if let Some(moments) = &mut stats.moments {
        let largest = moments.min.abs().max(moments.max.abs());
        if largest > 1e140 || (largest < 1e-140 && largest > 0.0) {
            let scale = 2f64.powi(if largest > 1.0 { -600 } else { 600 });
            let mut scaled = Tally::default();
            blocks(data, &mut scaled, |bytes| f64::from_le_bytes(bytes) * scale);
            let scaled = scaled.finish().moments?;
            (moments.mean, moments.std) = (scaled.mean / scale, scaled.std / scale);
        }
    }
    Some(stats)
}

/// Takes a tensor's elements, a block at a time.
pub trait Blocks {
    fn take<F: Float>(&mut self, block: &[F]);
}

/// Passes real elements to `to` as floats. `None` for a layout that holds no real numbers.
pub fn widen(layout: Layout, data: &[u8], to: &mut impl Blocks) -> Option<()> {
    match layout {
        Layout::Float32 => blocks(data, to, f32::from_le_bytes),
        Layout::Float64 => blocks(data, to, f64::from_le_bytes),
        Layout::BFloat16 => blocks(data, to, |bytes| f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16)),
        Layout::Float16 => {
            let mut floats = vec![0.0; BLOCK.min(data.len() / 2)];
            for block in data.as_chunks().0.chunks(BLOCK) {
                let bits: Vec<u16> = block.iter().copied().map(u16::from_le_bytes).collect();
                bits.reinterpret_cast::<half::f16>().convert_to_f32_slice(&mut floats[..bits.len()]);
                to.take(&floats[..bits.len()]);
            }
        }
        Layout::Minifloat(format) => {
            let values: [f32; 256] = std::array::from_fn(|bits| format.value(bits as u8));
            blocks(data, to, |[bits]| values[usize::from(bits)]);
        }
        Layout::Bool => blocks(data, to, |[byte]| f32::from(byte != 0)),
        Layout::Integer { bits, signed } => match (bits, signed) {
            (..=8, true) => blocks(data, to, |[byte]| f32::from((byte << (8 - bits)) as i8 >> (8 - bits))),
            (..=8, false) => blocks(data, to, |[byte]| f32::from(byte << (8 - bits) >> (8 - bits))),
            (16, true) => blocks(data, to, |bytes| f32::from(i16::from_le_bytes(bytes))),
            (16, false) => blocks(data, to, |bytes| f32::from(u16::from_le_bytes(bytes))),
            (32, true) => blocks(data, to, |bytes| f64::from(i32::from_le_bytes(bytes))),
            (32, false) => blocks(data, to, |bytes| f64::from(u32::from_le_bytes(bytes))),
            (_, true) => blocks(data, to, |bytes| i64::from_le_bytes(bytes) as f64),
            (_, false) => blocks(data, to, |bytes| u64::from_le_bytes(bytes) as f64),
        },
        Layout::Complex64 | Layout::Complex128 | Layout::String | Layout::Opaque => return None,
    }
    Some(())
}

impl Blocks for Vec<f64> {
    fn take<F: Float>(&mut self, block: &[F]) {
        self.extend(block.iter().map(|&x| x.into()));
    }
}

/// Every element as a float64. `None` for a layout that holds no real numbers.
pub fn to_f64(layout: Layout, data: &[u8]) -> Option<Vec<f64>> {
    let mut floats = Vec::new();
    widen(layout, data, &mut floats).map(|()| floats)
}

fn blocks<const N: usize, F: Float>(data: &[u8], to: &mut impl Blocks, read: impl Fn([u8; N]) -> F) {
    let mut floats = Vec::new();
    for block in data.as_chunks().0.chunks(BLOCK) {
        floats.clear();
        floats.extend(block.iter().copied().map(&read));
        to.take(&floats);
    }
}

/// Measures complex elements, which can be NaN, zero or not finite, but have no sign or order.
pub fn measure_complex(part: Layout, data: &[u8]) -> Stats {
    #[derive(Default)]
    struct Pairs(Stats, i64);
    impl Blocks for Pairs {
        fn take<F: Float>(&mut self, block: &[F]) {
            for pair in block.as_chunks::<2>().0 {
                let [real, imaginary]: [f64; 2] = pair.map(Into::into);
                self.0.nan += i64::from(real.is_nan() || imaginary.is_nan());
                self.0.zero += i64::from(real == 0.0 && imaginary == 0.0);
                if !(real.is_finite() && imaginary.is_finite()) {
                    self.0.first_nonfinite.get_or_insert(self.1);
                }
                self.1 += 1;
            }
        }
    }
    let mut pairs = Pairs::default();
    widen(part, data, &mut pairs);
    pairs.0
}

pub trait Float: Copy + PartialOrd + From<f32> + Into<f64> {
    fn is_finite(self) -> bool;
}

impl Float for f32 {
    #[inline(always)]
    fn is_finite(self) -> bool {
        self.is_finite()
    }
}

impl Float for f64 {
    #[inline(always)]
    fn is_finite(self) -> bool {
        self.is_finite()
    }
}

/// Running totals. Blocks are merged by Chan's formula, which keeps the variance exact when the mean is large.
#[derive(Default)]
struct Tally {
    stats: Stats,
    seen: i64,
    finite: f64,
    range: Option<(f64, f64)>,
    mean: f64,
    squared_deviations: f64,
}

impl Blocks for Tally {
    fn take<F: Float>(&mut self, block: &[F]) {
        let [negative, zero, positive] = count_signs(block).map(i64::from);
        let stats = &mut self.stats;
        (stats.negative, stats.zero, stats.positive) =
            (stats.negative + negative, stats.zero + zero, stats.positive + positive);
        let finite = (negative + zero + positive) as usize;
        if finite == block.len() {
            self.merge(block);
        } else {
            let [neg_inf, pos_inf] = count_infinities(block).map(i64::from);
            (stats.neg_inf, stats.pos_inf) = (stats.neg_inf + neg_inf, stats.pos_inf + pos_inf);
            stats.nan += (block.len() - finite) as i64 - neg_inf - pos_inf;
            let first = || block.iter().position(|x| !x.is_finite()).map(|at| self.seen + at as i64);
            stats.first_nonfinite = stats.first_nonfinite.or_else(first);
            if finite > 0 {
                self.merge(&finite_only(block));
            }
        }
        self.seen += block.len() as i64;
    }
}

impl Tally {
    fn merge<F: Float>(&mut self, finite: &[F]) {
        let (min, max, mean, squared_deviations) = moments(finite);
        self.range = Some(self.range.map_or((min, max), |(low, high)| (low.min(min), high.max(max))));
        let (added, step) = (finite.len() as f64, mean - self.mean);
        let share = added / (self.finite + added);
        self.squared_deviations += squared_deviations + step * (self.finite * share) * step;
        self.mean += step * share;
        self.finite += added;
    }

    fn finish(self) -> Stats {
        let std = (self.squared_deviations / self.finite).sqrt();
        Stats { moments: self.range.map(|(min, max)| Moments { min, max, mean: self.mean, std }), ..self.stats }
    }
}

/// Written without a branch, because masks put infinities at places that cannot be predicted.
fn finite_only<F: Float>(block: &[F]) -> Vec<F> {
    let (mut finite, mut kept) = (block.to_vec(), 0);
    for &x in block {
        finite[kept] = x;
        kept += usize::from(x.is_finite());
    }
    finite.truncate(kept);
    finite
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn count_signs<F: Float>(block: &[F]) -> [u32; 3] {
    let zero = F::from(0.0);
    block.iter().fold([0; 3], |[negative, zeros, positive], &x| {
        let count = |matches: bool| u32::from(matches & x.is_finite());
        [negative + count(x < zero), zeros + u32::from(x == zero), positive + count(x > zero)]
    })
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn count_infinities<F: Float>(block: &[F]) -> [u32; 2] {
    let (low, high) = (F::from(f32::NEG_INFINITY), F::from(f32::INFINITY));
    block.iter().fold([0; 2], |[below, above], &x| [below + u32::from(x == low), above + u32::from(x == high)])
}

/// The minimum, maximum, mean and sum of squared deviations of one or more finite elements.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn moments<F: Float>(finite: &[F]) -> (f64, f64, f64, f64) {
    let (least, greatest) = (|a: F, b: F| if b < a { b } else { a }, |a: F, b: F| if b > a { b } else { a });
    let min = fold_lanes(finite, finite[0], least, least).into();
    let max = fold_lanes(finite, finite[0], greatest, greatest).into();
    if min == max {
        return (min, max, min, 0.0);
    }
    let mean = fold_lanes(finite, 0.0, |sum, x| sum + x.into(), |a, b| a + b) / finite.len() as f64;
    let deviate = |sum: f64, x: F| sum + (x.into() - mean) * (x.into() - mean);
    (min, max, mean, fold_lanes(finite, 0.0, deviate, |a, b| a + b))
}

/// A fold in independent lanes. The compiler may not reorder float operations, so it needs them spelled out.
#[inline(always)]
fn fold_lanes<F: Copy, T: Copy>(items: &[F], start: T, step: impl Fn(T, F) -> T, join: impl Fn(T, T) -> T) -> T {
    let (rows, rest) = items.as_chunks::<{ 2 * LANES }>();
    let mut total = rest.iter().fold(start, |total, &x| step(total, x));
    if !rows.is_empty() {
        let mut lanes = [start; 2 * LANES];
        for row in rows {
            for (lane, &x) in lanes.iter_mut().zip(row) {
                *lane = step(*lane, x);
            }
        }
        total = std::hint::black_box(lanes).into_iter().fold(total, join);
    }
    total
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of_f64(values: &[f64]) -> Stats {
        measure(Layout::Float64, &values.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn moments_survive_extreme_magnitudes() {
        for unit in [1e308, 1e-300] {
            let moments = of_f64(&[unit, unit, -unit, -unit]).moments.unwrap();
            assert_eq!(moments.mean, 0.0);
            assert!((moments.std / unit - 1.0).abs() < 1e-12);
        }
        assert_eq!(of_f64(&[1e15 + 1.0, 1e15 - 1.0]).moments.unwrap().std, 1.0);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]

        #[test]
        fn the_kernel_agrees_with_a_plain_loop(values in prop::collection::vec(prop_oneof![
            500 => -1e3f32..1e3, 50 => Just(-0.0), 1 => Just(f32::NAN), 1 => Just(f32::INFINITY), 1 => Just(f32::NEG_INFINITY),
        ], 2..5000)) {
            let got = measure(Layout::Float32, &values.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>()).unwrap();
            let finite: Vec<f64> = values.iter().filter(|x| x.is_finite()).map(|&x| x.into()).collect();
            let count = |test: fn(f32) -> bool| values.iter().filter(|&&x| test(x)).count() as i64;
            assert_eq!([got.nan, got.zero], [count(f32::is_nan), count(|x| x == 0.0)]);
            assert_eq!([got.neg_inf, got.pos_inf], [count(|x| x == f32::NEG_INFINITY), count(|x| x == f32::INFINITY)]);
            assert_eq!([got.negative + got.neg_inf, got.positive + got.pos_inf], [count(|x| x < 0.0), count(|x| x > 0.0)]);
            assert_eq!(got.first_nonfinite, values.iter().position(|x| !x.is_finite()).map(|at| at as i64));
            let mean = finite.iter().sum::<f64>() / finite.len() as f64;
            let variance = finite.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / finite.len() as f64;
            let got = got.moments.unwrap();
            assert_eq!(got.min, finite.iter().copied().fold(f64::MAX, f64::min));
            assert_eq!(got.max, finite.iter().copied().fold(f64::MIN, f64::max));
            assert!((got.mean - mean).abs() < 1e-9 && (got.std - variance.sqrt()).abs() < 1e-9);
        }
    }
}
