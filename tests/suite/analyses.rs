//! `nan`, `diff`, `stack` and `report` on stored dumps. The Python tests run them on many more programs.

use tfdbg2parquet::testing::proto::{self, debug_event::What};
use tfdbg2parquet::{DifferenceKind, Options, Tolerance, TracebackOptions, Verdict};

use crate::support::*;

#[test]
fn nan_names_the_op_call_and_line_and_passes_over_the_mask() {
    let report = Out::of(data("sample")).dataset().nan(None, &TracebackOptions::default()).unwrap();
    let [good, bad] = &report.runs[..] else { panic!("{report}") };
    assert_eq!((good.verdict, good.harmless.len()), (Verdict::Clean, 1));
    let site = &bad.cause.as_ref().unwrap().site;
    assert_eq!((bad.verdict, site.op_name.as_deref(), site.call), (Verdict::Origin, Some("loss/Log"), Some(12)));
    assert!(site.user.user_code.as_ref().unwrap().contains("tf.math.log"));
}

#[test]
fn nan_does_not_guess() {
    for case in ["mode_no_tensor", "mode_shape", "jit_compile", "killed_buffered"] {
        let finding = Out::of(data("dumps/2.22.1").join(case))
            .dataset()
            .nan(None, &TracebackOptions::default())
            .unwrap()
            .runs
            .remove(0);
        assert_eq!(finding.verdict, Verdict::Unknown, "{case}");
        assert!(finding.advice.unwrap().contains("FULL_HEALTH"));
    }
}

#[test]
fn diff_keeps_kinds_apart() {
    let dataset = Out::of(data("sample"));
    let dataset = dataset.dataset();
    assert!(dataset.diff("bad", "bad", Tolerance::default()).unwrap().identical);
    let found = dataset.diff("good", "bad", Tolerance::default()).unwrap().first_by_kind;
    let of_kind = |kind| {
        found
            .iter()
            .find(|difference| difference.kind == kind)
            .map(|found| (found.site.op_name.as_deref(), found.site.call))
    };
    assert_eq!(found[0].kind, DifferenceKind::Structure);
    assert_eq!(of_kind(DifferenceKind::Structure), Some((Some("loss/add"), Some(0))));
    assert_eq!(of_kind(DifferenceKind::Nonfinite), Some((Some("loss/Log"), Some(12))));
    assert_eq!(of_kind(DifferenceKind::Dtype), None);
}

#[test]
fn diff_ignores_row_order_and_sizes_a_difference_of_one_bit() {
    let (dumps, nudged) = (scratch(), 2f32.next_up());
    for (run, order, second) in [("a", ["x", "y"], 2.0), ("b", ["y", "x"], 2.0), ("c", ["x", "y"], nudged)] {
        let writer = writer(dumps.path().join(run), run, 0);
        for name in order {
            let op = proto::GraphOpCreation { op_name: name.into(), op_type: "Neg".into(), ..Default::default() };
            let values = [1.0, if name == "y" { second } else { 5.0 }].map(f32::to_le_bytes).concat();
            writer.write(2.0, What::GraphOpCreation(op)).unwrap();
            writer.write(3.0, trace(name, FULL_TENSOR, tensor(1, &[2], values))).unwrap();
        }
    }
    let out = Out::of(&dumps);
    let diff = |other, absolute| out.dataset().diff("a", other, Tolerance { absolute, relative: 0.0 }).unwrap();
    assert!(diff("b", 0.0).identical && diff("c", 1e-6).identical && !diff("c", 1e-8).identical);
    let first = diff("c", 0.0).first.unwrap();
    let magnitude = first.magnitude.unwrap();
    assert_eq!((first.kind, first.site.op_name.as_deref()), (DifferenceKind::Values, Some("y")));
    assert_eq!((magnitude.first_index, magnitude.max_abs_difference), (1, f64::from(nudged) - 2.0));
}

#[test]
fn the_order_of_conversion_does_not_change_the_answer() {
    let dump = data("dumps/2.22.1/change_root");
    let out = Out::of(dump.join("b"));
    out.convert(&dump, &Options::default());
    let explain = |out: &Out| out.dataset().nan(None, &TracebackOptions::default()).unwrap().runs.remove(0).explanation;
    assert_eq!(explain(&out), explain(&Out::of(&dump)));
}

#[test]
fn stack_shows_both_ends_of_an_op_and_suggests_names() {
    let out = Out::of(data("sample/bad"));
    let stack = |name| out.dataset().stack(None, name, None, &TracebackOptions::default());
    let op = stack("loss/Log").unwrap().ops.remove(0);
    assert_eq!((&*op.inputs[0].op_name, &*op.consumers[0].op_name), ("output/strided_slice", "loss/mul"));
    assert_eq!(op.traceback.last().unwrap().function.as_deref(), Some("cross_entropy"));
    assert!(stack("log").unwrap_err().to_string().contains("loss/Log"));
}

#[test]
fn a_run_is_named_by_id_then_label_then_prefix() {
    let dumps = scratch();
    [("x", "ab1"), ("ab1", "ab2"), ("a", "c")]
        .iter()
        .for_each(|(label, id)| drop(writer(dumps.path().join(label), id, 0)));
    let out = Out::of(&dumps);
    let id = |name| out.dataset().run(Some(name)).map(|run| run.run_id).unwrap_or_else(|error| error.to_string());
    assert_eq!([id("ab1"), id("a"), id("x")], ["ab1", "c", "ab1"]);
    assert!(id("ab").contains("ab1 (x), ab2 (ab1)") && id("z").contains("c (a)"));
}

#[test]
fn the_report_escapes_the_dumps_text() {
    let out = Out::with(
        data("sample/bad"),
        &options(|options: &mut Options| options.label = Some("<script>alert(1)</script>".into())),
    );
    let page = out.dataset().report(None, &TracebackOptions::default()).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    assert!(page.lines().any(|line| line.split("<mark>").nth(1).is_some_and(|marked| marked.contains("tf.math.log"))));
    assert_eq!(page.matches("<svg").count(), 2);
}
