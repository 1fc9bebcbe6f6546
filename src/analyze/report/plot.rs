//! Line plots, as coordinates in a box of 100 by 100.

use serde::Serialize;

#[derive(Serialize)]
pub struct Plot {
    title: &'static str,
    axis: &'static str,
    /// The `points` of each SVG polyline.
    lines: Vec<String>,
    x_labels: [i64; 2],
    /// Bottom, then top.
    y_labels: [String; 2],
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        tiny @ ..0.1 => format!("{tiny:.1e}%"),
        other => format!("{other:.1}%"),
    }
}

impl Plot {
    pub fn of_shares(title: &'static str, axis: &'static str, series: Vec<(i64, f64)>) -> Option<Self> {
        let top = Some(series.iter().map(|(_, y)| *y).fold(0.0, f64::max)).filter(|top| *top > 0.0).unwrap_or(1.0);
        Self::new(title, axis, &[series], [percent(0.0), percent(top)], |y| y / top)
    }

    /// Values of either sign and any size share one axis, which is logarithmic away from zero.
    pub fn of_range(title: &'static str, axis: &'static str, series: [Vec<(i64, f64)>; 2]) -> Option<Self> {
        let (low, high) = series.iter().flatten().fold((0.0, 0.0), |(low, high), (_, y)| (y.min(low), y.max(high)));
        let squash = |y: f64| y.abs().ln_1p().copysign(y);
        let span = (squash(high) - squash(low)).max(f64::MIN_POSITIVE);
        Self::new(title, axis, &series, [format!("{low:.1e}"), format!("{high:.1e}")], |y| {
            (squash(y) - squash(low)) / span
        })
    }

    fn new(
        title: &'static str,
        axis: &'static str,
        series: &[Vec<(i64, f64)>],
        y_labels: [String; 2],
        scale: impl Fn(f64) -> f64,
    ) -> Option<Self> {
        let x_labels = [series[0].first()?.0, series[0].last()?.0];
        let across = |x: i64| (x - x_labels[0]) as f64 / (x_labels[1] - x_labels[0]).max(1) as f64;
        let point = |across: f64, y: f64| format!("{:.1},{:.1} ", 100.0 * across, 100.0 - 100.0 * scale(y));
        let line = |points: &Vec<(i64, f64)>| match points[..] {
            [(_, y)] => point(0.0, y) + &point(1.0, y),
            _ => points.iter().map(|&(x, y)| point(across(x), y)).collect(),
        };
        Some(Self { title, axis, lines: series.iter().map(line).collect(), x_labels, y_labels })
    }
}
