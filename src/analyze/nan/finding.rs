//! What `nan` answers, and how that reads.

use std::fmt;

use serde::Serialize;

use crate::analyze::dataset::Run;
use crate::analyze::health::Health;
use crate::analyze::site::Site;
use crate::analyze::traceback::Frame;

/// A finding for each run that was asked about.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct NanReport {
    /// The findings, earliest run first.
    pub runs: Vec<Finding>,
}

/// The answer for one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The cause made a NaN or infinity that reached a variable or a result.
    Origin,
    /// The value came in with the data. The cause is where it was first seen.
    Input,
    /// There is none, or there are only harmless ones.
    Clean,
    /// The dump cannot tell.
    Unknown,
}

/// What was found in one run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The run.
    pub run_id: String,
    /// Its label.
    pub label: String,
    /// The answer.
    pub verdict: Verdict,
    /// The answer in words.
    pub explanation: String,
    /// The op at fault, under [`Verdict::Origin`] and [`Verdict::Input`].
    pub cause: Option<Cause>,
    /// Under [`Verdict::Unknown`], the first op known to hold the harmful value.
    pub suspect: Option<Cause>,
    /// What the value spoiled: `variable` or `result`.
    pub reached: Option<&'static str>,
    /// The ops that it went through.
    pub path: Vec<PathStep>,
    /// The first 50 places where such values began and did no harm.
    pub harmless: Vec<Harmless>,
    /// How to record a dump that can tell.
    pub advice: Option<String>,
}

/// An op whose output is not finite.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Cause {
    /// The op, its call and its line.
    #[serde(flatten)]
    pub site: Site,
    /// Its device.
    pub device_name: Option<String>,
    /// Which of its outputs is not finite.
    pub output_slot: Option<i32>,
    /// That output.
    pub output: Health,
    /// Its inputs.
    pub inputs: Vec<InputHealth>,
    /// For a gradient op, the type of the op that it differentiates.
    pub forward_op_type: Option<String>,
    /// That op's name.
    pub forward_op_name: Option<String>,
    /// That op's file.
    pub forward_file: Option<String>,
    /// That op's line.
    pub forward_line: Option<i64>,
    /// That line's text.
    pub forward_code: Option<String>,
    /// The stack that made the op.
    pub traceback: Vec<Frame>,
}

/// An input of a [`Cause`].
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct InputHealth {
    /// The tensor.
    pub name: String,
    /// What was measured of it.
    pub health: Option<Health>,
}

/// An op that the harmful value went through.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PathStep {
    /// The op.
    #[serde(flatten)]
    pub site: Site,
    /// Its output. The update of a variable has none.
    pub health: Option<Health>,
}

/// A place where a NaN or infinity began that did no harm.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Harmless {
    /// The first time.
    #[serde(flatten)]
    pub site: Site,
    /// Its output then.
    pub health: Health,
    /// How many times it happened, up to the cause if there is one.
    pub count: u64,
    /// Whether it is a constant, a mask or an initial value.
    pub is_deliberate: bool,
}

impl PathStep {
    /// An update is shown by its name, which may say what variable it writes.
    fn name(&self) -> String {
        let Site { op_type, op_name, .. } = &self.site;
        op_name.clone().filter(|_| self.health.is_none()).or(op_type.clone()).unwrap_or("?".into())
    }
}

impl InputHealth {
    pub(crate) fn describe(&self) -> String {
        match self.health {
            Some(Health::UNMEASURED) => "not measured, but other ops show that it is finite".into(),
            health => health.unwrap_or(Health::UNMEASURED).to_string(),
        }
    }
}

impl Finding {
    pub(super) fn new(run: &Run, harmless: Vec<Harmless>) -> Self {
        let (explanation, cause, suspect, reached, path, advice) = Default::default();
        let (run_id, label) = (run.run_id.clone(), run.label.clone());
        Self { run_id, label, verdict: Verdict::Unknown, explanation, cause, suspect, reached, path, harmless, advice }
    }

    pub(super) fn doubt(&mut self, explanation: String, advice: &str) {
        (self.verdict, self.explanation, self.advice) = (Verdict::Unknown, explanation, Some(advice.into()));
    }

    /// The first and last steps of the path. `None` stands for those between.
    pub(crate) fn short_path(&self) -> Vec<Option<&PathStep>> {
        let (steps, cut) = (self.path.iter().map(Some), self.path.len().saturating_sub(2));
        if self.path.len() <= 8 {
            steps.collect()
        } else {
            steps.clone().take(5).chain([None]).chain(steps.skip(cut)).collect()
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row =
            |name: &str, value: Option<String>| value.iter().try_for_each(|value| writeln!(f, "  {name:<10}{value}"));
        let code = |code: &Option<String>| code.as_ref().map(|code| code.trim().to_owned());
        row("line", self.site.user.place())?;
        row("", code(&self.site.user.user_code))?;
        if let Some(op_type) = &self.forward_op_type {
            let place =
                self.forward_file.as_ref().zip(self.forward_line).map(|(file, line)| format!(" at {file}:{line}"));
            row("forward", Some(format!("it is the gradient of {op_type}{}", place.unwrap_or_default())))?;
            row("", code(&self.forward_code))?;
        }
        row("scope", self.site.scope.clone())?;
        row("device", self.device_name.clone())?;
        for input in &self.inputs {
            row("input", Some(format!("{}: {}", input.name, input.describe())))?;
        }
        let slot = self.output_slot.filter(|slot| *slot > 0).map(|slot| format!("slot {slot}: ")).unwrap_or_default();
        row("output", Some(format!("{slot}{}", self.output)))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "run {} ({}): {}", self.run_id, self.label, format!("{:?}", self.verdict).to_lowercase())?;
        writeln!(f, "  {}", self.explanation)?;
        self.advice.iter().try_for_each(|advice| writeln!(f, "  {advice}"))?;
        if let Some(cause) = self.cause.as_ref().or(self.suspect.as_ref()) {
            let name = |step: Option<&PathStep>| step.map_or("...".into(), |step| step.name());
            let path: Vec<String> = self.short_path().into_iter().map(name).collect();
            writeln!(f, "\n{cause}  path      {}", path.join(" > "))?;
            if !cause.traceback.is_empty() {
                writeln!(f, "  traceback")?;
            }
            cause.traceback.iter().try_for_each(|frame| writeln!(f, "{frame}"))?;
        }
        for (at, Harmless { site, health, count, .. }) in self.harmless.iter().enumerate().take(5) {
            let place = site.user.place().map(|place| format!(", {place}")).unwrap_or_default();
            let times = if *count == 1 { "once".into() } else { format!("{count} times") };
            writeln!(f, "  {:<10}{site}{place}: {health} ({times})", if at == 0 { "harmless" } else { "" })?;
        }
        self.harmless.get(5).iter().try_for_each(|_| writeln!(f, "            and more, which --json lists"))
    }
}

impl fmt::Display for NanReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.runs
            .iter()
            .enumerate()
            .try_for_each(|(at, finding)| write!(f, "{}{finding}", if at > 0 { "\n" } else { "" }))
    }
}
