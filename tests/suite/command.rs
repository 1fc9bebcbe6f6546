//! The command as a process: exit codes, streams, kills and full disks.

use std::path::Path;
use std::process::{Command, Stdio};

use tfdbg2parquet::{Options, Table};

use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_tfdbg2parquet");

fn convert(input: impl AsRef<Path>, out: &Out) -> Command {
    let mut command = Command::new(PROGRAM);
    command
        .arg("convert")
        .arg(input.as_ref())
        .arg("-o")
        .arg(out.0.path())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn finish(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn ask(name: &str, out: &Out, rest: &[&str]) -> (i32, String, String) {
    finish(Command::new(PROGRAM).arg(name).arg(out.0.path()).args(rest))
}

#[test]
fn bad_input_gives_one_line_and_exit_1() {
    let (out, empty) = (Out::new(), scratch());
    for input in [Path::new("/no/such/path"), empty.path()] {
        let (code, stdout, stderr) = finish(&mut convert(input, &out));
        assert_eq!((code, stdout.len(), stderr.lines().count()), (1, 0, 1));
        assert!(stderr.contains(input.to_str().unwrap()), "{stderr}");
    }
    let (code, _, stderr) =
        finish(Command::new(PROGRAM).arg("convert").arg(data("sample")).arg("-o").arg(data("README.md/out")));
    assert_eq!((code, stderr.lines().count(), stderr.contains("README.md")), (1, 1, true), "{stderr}");
}

#[test]
fn exit_codes_tell_usage_damage_and_findings_apart() {
    let (out, dump) = (Out::of(data("sample")), copy_of("dumps/2.22.1/control_flow"));
    edit(&file_with(&dump, "graph_execution_traces"), |bytes| bytes[500] ^= 1);
    assert_eq!(finish(convert(&dump, &out).arg("--until-nan")).0, 2);
    assert_eq!([finish(&mut convert(&dump, &out)).0, finish(convert(&dump, &out).arg("--strict")).0], [0, 3]);
    assert_eq!(finish(convert(data("dumps/2.22.1/killed_op_lost"), &out).arg("--strict")).0, 0);
    assert_eq!(["good", "bad"].map(|run| ask("nan", &out, &["--exit-code", "--run", run]).0), [0, 4]);
    assert_eq!(["good", "bad"].map(|run| ask("diff", &out, &["--exit-code", "good", run]).0), [0, 4]);
    assert_eq!(finish(convert(data("sample/bad"), &Out::new()).args(["--follow", "--until-nan"])).0, 4);
}

#[test]
fn json_is_one_document_on_stdout() {
    let out = Out::new();
    let parse = |(_, stdout, _): (i32, String, String)| serde_json::from_str::<serde_json::Value>(&stdout).unwrap();
    assert_eq!(parse(finish(convert(data("sample/bad"), &out).arg("--json")))["runs"][0]["rows"]["traces"], 820);
    assert_eq!(parse(ask("runs", &out, &["--json"]))["runs"][0]["label"], "bad");
    let cause = parse(ask("nan", &out, &["--json"]))["runs"][0]["cause"].take();
    assert_eq!((&cause["tf_function"], &cause["forward_line"]), (&"train_step".into(), &serde_json::Value::Null));
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let (out, dump) = (Out::new(), scratch());
    drop(writer(&dump, "\x1b[2J\u{9b}", 0));
    for (_, stdout, stderr) in [
        finish(&mut convert(&dump, &out)),
        ask("runs", &out, &[]),
        ask("runs", &out, &["--json"]),
        ask("nan", &out, &["--run", "z"]),
    ] {
        let printed = stdout + &stderr;
        assert!(printed.contains("[2J") && !printed.contains(['\x1b', '\u{9b}']), "{printed:?}");
    }
}

/// Every visible part opens, and holds only rows that belong there, once.
fn assert_sound(out: &Out, whole: &std::collections::BTreeMap<Table, Vec<String>>) {
    if tfdbg2parquet::Dataset::open(&out.0).is_ok() {
        for (table, rows) in out.everything() {
            let mut rest = whole[&table].iter();
            assert!(rows.iter().all(|row| rest.any(|want| want == row)), "{table:?}");
        }
    }
}

#[test]
fn a_kill_at_any_moment_is_finished_by_the_next_conversion() {
    let input = data("dumps/2.22.1");
    let (out, whole) = (Out::new(), Out::of(&input).everything());
    for files in [3, 20, 50, 110, 200] {
        let mut child = convert(&input, &out).spawn().unwrap();
        while walkdir::WalkDir::new(&out.0).into_iter().count() < 2 * files && child.try_wait().unwrap().is_none() {}
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_sound(&out, &whole);
    }
    assert!(out.convert(&input, &Options::default()).failures.is_empty());
    assert_same(&out.everything(), &whole);
    assert!(files_in(&out.0.path().join(".staging")).iter().all(|file| file.parent().unwrap().ends_with(".staging")));
}

#[cfg(unix)]
#[test]
fn a_full_disk_fails_cleanly_and_is_finished_later() {
    let (out, whole) = (Out::new(), Out::of(data("sample")).everything());
    // A limit on file size makes writes fail part of the way through, as a full disk does.
    let script = r#"trap '' XFSZ; ulimit -f 12; exec "$0" convert "$1" -o "$2""#;
    let (code, _, stderr) =
        finish(Command::new("sh").args(["-c", script, PROGRAM]).arg(data("sample")).arg(out.0.path()));
    assert!(code == 1 && stderr.contains("File too large"), "{stderr}");
    assert_sound(&out, &whole);
    assert!(out.rows(Table::Runs, "").is_empty());
    out.convert(data("sample"), &Options::default());
    assert_same(&out.everything(), &whole);
}

#[test]
fn several_processes_share_one_output() {
    let (input, out) = (data("dumps/2.22.1"), Out::new());
    let children: Vec<_> = (0..3).map(|_| convert(&input, &out).spawn().unwrap()).collect();
    assert!(children.into_iter().all(|child| child.wait_with_output().unwrap().status.success()));
    assert_same(&out.everything(), &Out::of(&input).everything());
}
