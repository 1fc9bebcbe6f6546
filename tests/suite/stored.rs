//! Converting again never costs a stored row.

use std::fs;

use tfdbg2parquet::{Dataset, Error, Options, Outcome, Summary, Table, TracebackOptions, Verdict};

use crate::support::*;

#[track_caller]
fn assert_refused(summary: &Summary, reason: &str) {
    assert!(
        matches!(&summary.failures[..], [failure] if matches!(&failure.error, Error::Conflict(text) if text.contains(reason))),
        "{summary:?}"
    );
}

#[test]
fn an_unchanged_run_is_skipped_and_a_new_label_just_updates() {
    let (dump, out) = (data("sample/bad"), Out::of(data("sample/bad")));
    assert_eq!(out.convert(&dump, &Options::default()).runs[0].outcome, Outcome::Unchanged);
    assert_eq!(
        out.convert(&dump, &options(|options| options.label = Some("new".into()))).runs[0].outcome,
        Outcome::Updated
    );
    assert_eq!(out.convert(&dump, &Options::default()).runs[0].label, "new");
    assert_eq!(out.rows(Table::Runs, "label"), ["new"]);
}

#[test]
fn other_options_need_replace() {
    let out = Out::of(data("sample/bad"));
    assert_refused(&out.convert(data("sample/bad"), &options(|options| options.no_source = true)), "--no-source");
    out.convert(data("sample/bad"), &options(|options| (options.no_source, options.replace) = (true, true)));
    assert!(out.rows(Table::SourceFiles, "lines").iter().all(|lines| lines == "-"));
}

#[test]
fn a_shorter_or_replaced_file_is_refused_and_other_runs_go_on() {
    for reason in ["shorter", "replaced"] {
        let change = |bytes: &mut Vec<u8>| if reason == "shorter" { bytes.truncate(900) } else { bytes.reverse() };
        let dump = copy_of("sample");
        let out = Out::of(dump.path().join("bad"));
        edit(&file_with(dump.path().join("bad"), "graph_execution_traces"), change);
        let summary = out.convert(&dump, &Options::default());
        assert_refused(&summary, reason);
        assert_eq!(summary.runs[0].label, "good");
        assert_eq!(out.dataset().run(Some("bad")).unwrap().trace_count, 820);
        assert!(out.convert(&dump, &options(|options| options.replace = true)).failures.is_empty());
        assert!(out.dataset().run(Some("bad")).unwrap().trace_count < 820);
    }
}

#[test]
fn a_new_directory_adds_to_its_run() {
    let dump = copy_of("dumps/2.22.1/change_root");
    let out = Out::of(dump.path().join("a"));
    assert_eq!(out.convert(dump.path().join("b"), &Options::default()).runs[0].outcome, Outcome::Updated);
    assert_same(&out.everything(), &Out::of(&dump).everything());
}

#[test]
fn an_update_is_refused_when_a_stored_set_is_gone() {
    let dump = copy_of("dumps/2.22.1/change_root");
    let out = Out::of(dump.path().join("a"));
    let before = out.everything();
    fs::remove_dir_all(dump.path().join("a")).unwrap();
    assert_refused(&out.convert(&dump, &Options::default()), "can no longer be read");
    assert_same(&out.everything(), &before);
}

#[test]
fn moving_a_dump_changes_only_its_path() {
    let (first, second) = (copy_of("sample/bad"), copy_of("sample/bad"));
    let out = Out::of(&first);
    let before = out.rows(Table::Traces, "");
    drop(first);
    out.convert(&second, &Options::default());
    assert_eq!(out.rows(Table::Traces, ""), before);
    assert!(out.rows(Table::FileSets, "path")[0].contains(second.path().file_name().unwrap().to_str().unwrap()));
}

#[test]
fn removed_tables_are_made_again_and_foreign_files_are_left() {
    let out = Out::of(data("sample/bad"));
    let before = out.everything();
    fs::remove_dir_all(out.0.path().join("ops")).unwrap();
    ["views.sql", "notes.txt"].iter().for_each(|name| fs::write(out.0.path().join(name), "mine").unwrap());
    out.convert(data("sample/bad"), &Options::default());
    assert_same(&out.everything(), &before);
    assert!(["views.sql", "notes.txt"].iter().all(|name| fs::read(out.0.path().join(name)).unwrap() == b"mine"));
}

#[test]
fn a_repaired_dump_is_read_again() {
    let dump = copy_of("sample/bad");
    let flip = || edit(&file_with(&dump, "graph_execution_traces"), |bytes| bytes[9000] ^= 1);
    flip();
    let out = Out::of(&dump);
    assert_eq!(out.convert(&dump, &Options::default()).runs[0].outcome, Outcome::Unchanged);
    flip();
    out.convert(&dump, &Options::default());
    assert_same(&out.everything(), &Out::of(&dump).everything());
}

#[test]
fn replace_takes_the_copy_that_is_named() {
    let padded = copy_of("sample/bad");
    edit(&file_with(&padded, "graph_execution_traces"), |bytes| *bytes = vec![0; bytes.len() + 1]);
    let out = Out::of(&padded);
    out.convert(data("sample/bad"), &options(|options| options.replace = true));
    assert_eq!(out.rows(Table::Runs, "trace_count problem_count"), ["820|0"]);
}

#[test]
fn a_set_whose_metadata_comes_last_is_stored_once() {
    let dump = copy_of("sample/bad");
    ["metadata", "source_files"].iter().for_each(|suffix| fs::remove_file(file_with(&dump, suffix)).unwrap());
    let out = Out::of(&dump);
    copy_dir(&data("sample/bad"), dump.path());
    out.convert(&dump, &Options::default());
    assert_same(&out.everything(), &Out::of(&dump).everything());
}

#[test]
fn a_checkpoint_is_not_trusted_without_its_parts() {
    let out = Out::of(data("sample/bad"));
    let (whole, manifest) = (out.everything(), file_with(out.0.path().join(".state"), "json"));
    let mut state: serde_json::Value = serde_json::from_slice(&fs::read(&manifest).unwrap()).unwrap();
    state["finished"].take();
    fs::write(manifest, state.to_string()).unwrap();
    fs::remove_dir_all(out.0.path().join("ops")).unwrap();
    out.convert(data("sample/bad"), &Options::default());
    assert_same(&out.everything(), &whole);
}

#[test]
fn a_later_format_is_refused() {
    let out = Out::of(data("sample/bad"));
    fs::write(out.0.path().join(".state/format"), "2\n").unwrap();
    let errors =
        [Dataset::open(&out.0).err(), tfdbg2parquet::convert([data("sample")], &out.0, &Options::default()).err()];
    assert!(errors.iter().all(|error| error.as_ref().unwrap().to_string().contains("format version 2")));
}

/// `data/format-1` was written by the first release. It must never be regenerated.
#[test]
fn format_version_1_opens_whole_and_can_be_updated() {
    let out = Out(copy_of("format-1"));
    let counts: Vec<usize> = out.everything().values().map(Vec::len).collect();
    assert_eq!(counts, FORMAT_1_ROWS);
    let finding = out.dataset().nan(Some("bad"), &TracebackOptions::default()).unwrap().runs.remove(0);
    assert_eq!((finding.verdict, finding.cause.unwrap().site.call), (Verdict::Origin, Some(12)));
    let traces = out.rows(Table::Traces, "");
    assert!(out.convert(data("sample/bad"), &Options::default()).failures.is_empty());
    assert_eq!(out.rows(Table::Traces, ""), traces);
}

const FORMAT_1_ROWS: [usize; 15] = [1, 1, 47, 181, 1611, 2, 67, 75, 1, 24, 22, 820, 20, 0, 0];
