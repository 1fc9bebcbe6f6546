//! However a dump grows, and wherever the converter restarts, the rows are those of one conversion.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use tfdbg2parquet::{Options, Outcome, Table};

use crate::support::*;

/// Makes each file of `to` the given thousandths of its original, but never shorter.
fn grow(from: &Path, to: &Path, thousandths: &[usize]) {
    for (file, share) in files_in(from).iter().zip(thousandths.iter().cycle()) {
        let (bytes, target) = (fs::read(file).unwrap(), to.join(file.strip_prefix(from).unwrap()));
        let is_metadata = file.extension().unwrap() == "metadata";
        let length = if is_metadata { bytes.len() } else { bytes.len() * share / 1000 };
        if fs::metadata(&target).is_ok_and(|present| present.len() as usize >= length) {
            continue;
        }
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(target, &bytes[..length]).unwrap();
    }
}

/// One live pass, after which the follower dies without its last pass.
fn follow_and_die(dump: &Path, out: &Out, options: &Options) {
    let on_pass = |summary: &tfdbg2parquet::Summary| -> ControlFlow<()> {
        std::panic::resume_unwind(Box::new(summary.failures.len()))
    };
    let follow = std::panic::AssertUnwindSafe(|| tfdbg2parquet::follow([dump], &out.0, options, on_pass));
    assert_eq!(std::panic::catch_unwind(follow).unwrap_err().downcast_ref(), Some(&0usize));
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn growth_in_any_order_gives_the_rows_of_one_conversion(
        case in prop::sample::select(vec![
            "sample/bad", "dumps/2.22.1/two_threads", "dumps/2.22.1/change_root", "dumps/2.22.1/cluster_remote",
            "dumps/2.22.1/mode_full_tensor", "dumps/2.2.3/op_names", "dumps/2.22.1/killed_op_lost",
        ]),
        steps in vec((vec(0usize..=1000, 7), any::<bool>()), 1..5),
        range in 500u64..4000,
    ) {
        let (dump, out, options) = (scratch(), Out::new(), options(|options| options.range_bytes = Some(range)));
        for (thousandths, is_followed) in steps {
            grow(&data(case), dump.path(), &thousandths);
            if is_followed {
                follow_and_die(dump.path(), &out, &options);
            } else {
                assert!(out.convert(&dump, &options).failures.is_empty());
            }
        }
        grow(&data(case), dump.path(), &[1000]);
        assert!(out.convert(&dump, &options).failures.is_empty());
        assert_same(&out.everything(), &Out::with(&dump, &options).everything());
    }
}

#[test]
fn an_update_rewrites_only_the_last_part() {
    let (dump, options) = (copy_of("sample/bad"), options(|options| options.range_bytes = Some(4000)));
    edit(&file_with(&dump, "graph_execution_traces"), |bytes| bytes.truncate(bytes.len() - 300));
    let out = Out::with(&dump, &options);
    let parts = files_in(&out.0.path().join("traces"));
    parts.iter().for_each(|part| {
        fs::File::options().write(true).open(part).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap()
    });
    grow(&data("sample/bad"), dump.path(), &[1000]);
    assert_eq!(out.convert(&dump, &options).runs[0].outcome, Outcome::Updated);
    let rewritten: Vec<_> =
        parts.iter().filter(|part| fs::metadata(part).unwrap().modified().unwrap() > std::time::UNIX_EPOCH).collect();
    assert!(parts.len() > 5);
    assert_eq!(rewritten, [parts.last().unwrap()]);
}

#[test]
fn an_update_removes_no_file_that_a_reader_may_have_listed() {
    let dump = scratch();
    grow(&data("sample/bad"), dump.path(), &[0]);
    let out = Out::of(&dump);
    let listed = files_in(out.0.path());
    grow(&data("sample/bad"), dump.path(), &[1000]);
    out.convert(&dump, &Options::default());
    assert!(listed.iter().all(|file| file.exists()));
    assert_eq!(out.rows(Table::Traces, "").len(), 820);
}

#[test]
fn a_torn_tail_is_a_problem_only_once_following_ends() {
    let (out, dump) = (Out::new(), data("dumps/2.22.1/killed_op_lost"));
    follow_and_die(&dump, &out, &Options::default());
    assert!(out.rows(Table::Problems, "kind").is_empty());
    tfdbg2parquet::follow([&dump], &out.0, &Options::default(), |_| ControlFlow::Break(())).unwrap();
    assert!(out.rows(Table::Problems, "kind").contains(&"torn_tail".into()));
}

#[test]
fn a_set_waits_for_its_metadata() {
    let (out, dump) = (Out::new(), copy_of("sample/bad"));
    edit(&file_with(&dump, "metadata"), Vec::clear);
    follow_and_die(dump.path(), &out, &Options::default());
    assert!(out.rows(Table::Runs, "").is_empty());
}
