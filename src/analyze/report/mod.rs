//! One self-contained HTML page, whose size does not depend on the length of a run.

mod plot;
mod totals;

use std::collections::BTreeMap;
use std::path::Path;

use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::Serialize;

use self::totals::Totals;
use super::dataset::{Dataset, Problem, RunTables};
use super::nan::{self, finding::Finding};
use super::program::Program;
use super::traceback::TracebackOptions;
use crate::error::{At, Error, Result};
use crate::store::Location;
use crate::tables::Table;

/// Runs past this many are only counted, and the latest are the ones that are shown.
const MAX_RUNS: usize = 8;
const MAX_LISTED: usize = 15;
const CONTEXT_LINES: i64 = 4;

#[derive(Serialize)]
struct Excerpt {
    title: &'static str,
    file: String,
    line: i64,
    lines: Vec<(i64, String)>,
}

#[derive(Serialize)]
struct Retrace {
    function: String,
    count: usize,
    /// The lines whose calls made a new graph.
    places: Vec<String>,
}

impl Dataset {
    /// Writes the page of [`report`](Self::report) to a path or URL.
    pub fn write_report(&self, file: impl AsRef<Path>, run: Option<&str>, traceback: &TracebackOptions) -> Result<()> {
        let (file, page) = (Location::parse(file)?, self.report(run, traceback)?);
        // A local name may be a link or a pipe, which a rename would replace.
        file.local_path()
            .map_or_else(|| file.write(&file, page.as_bytes()), |path| std::fs::write(path, &page).at(&file))
    }

    /// Renders a page about one run, or about all of them. It loads nothing and runs no script.
    pub fn report(&self, run: Option<&str>, traceback: &TracebackOptions) -> Result<String> {
        let runs = self.select(run)?;
        let omitted = runs.len().saturating_sub(MAX_RUNS);
        let sections =
            runs[omitted..].iter().map(|run| section(&self.tables(run), traceback)).collect::<Result<Vec<_>>>()?;
        let mut environment = Environment::new();
        // Names and source lines can be of any length.
        environment.add_filter("short", |text: &str| {
            text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(400).collect::<String>()
        });
        let page =
            environment.render_named_str("report.html", include_str!("page.html"), context! { sections, omitted });
        page.map_err(|error| Error::InvalidOption(format!("cannot render the report: {error}")))
    }
}

fn section(tables: &RunTables, traceback: &TracebackOptions) -> Result<minijinja::Value> {
    let (program, problem_rows) = (Program::load(tables)?, tables.problems()?);
    let (finding, totals) = rayon::join(
        || nan::find_in(tables, &program, &problem_rows, traceback, false),
        || Totals::gather(tables, &program),
    );
    let (finding, totals) = (finding?, totals?);
    let cause = finding.cause.as_ref().or(finding.suspect.as_ref());
    let path: Vec<_> = finding
        .short_path()
        .into_iter()
        .map(|step| step.map(|step| (step.site.to_string(), step.health.map(|health| health.to_string()))))
        .collect();
    let inputs: Vec<_> = cause
        .iter()
        .flat_map(|cause| &cause.inputs)
        .take(MAX_LISTED)
        .map(|input| (&input.name, input.describe()))
        .collect();
    let harmless = finding.harmless.iter().take(MAX_LISTED);
    let harmless: Vec<_> = harmless
        .map(|item| (item.site.to_string(), item.site.user.place(), item.health.to_string(), item.count))
        .collect();
    let mut problems: BTreeMap<String, (usize, Problem)> = BTreeMap::new();
    for problem in problem_rows {
        problems.entry(problem.kind.clone()).or_insert((0, problem)).0 += 1;
    }
    Ok(context! {
        run => Serde(&tables.run),
        finding => Serde(&finding),
        output => cause.map(|cause| cause.output.to_string()),
        details => Serde((path, inputs, harmless, excerpts(tables, &finding)?)),
        totals => Serde(totals.view()),
        retraces => Serde(retraces(&program)),
        problems => Serde(problems.into_values().collect::<Vec<_>>()),
    })
}

fn excerpts(tables: &RunTables, finding: &Finding) -> Result<Vec<Excerpt>> {
    let Some(cause) = finding.cause.as_ref().or(finding.suspect.as_ref()) else { return Ok(Vec::new()) };
    let user = &cause.site.user;
    let places = [
        ("The op's line", &user.user_file, user.user_line, &user.user_code),
        ("The forward op's line", &cause.forward_file, cause.forward_line, &cause.forward_code),
    ];
    let excerpt = |(title, file, line, code): (_, &Option<String>, Option<i64>, &Option<String>)| {
        Some(Excerpt { title, file: file.clone()?, line: line?, lines: line.zip(code.clone()).into_iter().collect() })
    };
    let mut excerpts: Vec<Excerpt> = places.into_iter().filter_map(excerpt).collect();
    tables.each(Table::SourceFiles, &["file_path", "lines"], |rows| {
        for excerpt in &mut excerpts {
            let Some(row) = (0..rows.len()).find(|&row| rows.texts("file_path")(row) == Some(&excerpt.file)) else {
                continue;
            };
            let near = (1i64..)
                .zip(rows.text_list("lines", row))
                .filter(|(number, _)| (number - excerpt.line).abs() <= CONTEXT_LINES);
            let near: Vec<_> = near.collect();
            if !near.is_empty() {
                excerpt.lines = near;
            }
        }
    })?;
    Ok(excerpts)
}

/// The functions that were traced more than once. Bodies and gradients have a counter in their name, so are not here.
fn retraces(program: &Program) -> Vec<Retrace> {
    let mut by_name: BTreeMap<&str, Vec<Option<String>>> = BTreeMap::new();
    for graph in program.graphs.iter().filter(|graph| !graph.name.is_empty()) {
        // A function's last op is made after its body has returned, so its user line is the caller's.
        by_name.entry(&graph.name).or_default().push(graph.ops.last().and_then(|&op| program.ops[op].user.place()));
    }
    let retrace = |(function, places): (&str, Vec<Option<String>>)| {
        let (count, places) = (places.len(), places.into_iter().flatten().collect::<std::collections::BTreeSet<_>>());
        (count > 1).then(|| Retrace { function: function.into(), count, places: places.into_iter().take(3).collect() })
    };
    let mut retraces: Vec<Retrace> = by_name.into_iter().filter_map(retrace).collect();
    retraces.sort_by_key(|retrace| std::cmp::Reverse(retrace.count));
    retraces.truncate(MAX_LISTED);
    retraces
}
