//! The tables that describe a run and its program.

use super::cells::Time;
use super::declare::columns;
use super::shared::Shared;

columns! {
    /// One row per run. A run is complete once its row is here.
    struct Run<'a> by RunBuilder in Runs {
        /// The name given with `--label`, or else that of the dump's directory.
        label: &'a str,
        /// The input: `tfdbg2`, `tfdbg1`, `grpc`, `saved_model` or `hlo`.
        kind: &'a str,
        /// The TensorFlow release that wrote the dump.
        tensorflow_version: Option<&'a str>,
        /// The dump's own format version.
        file_version: Option<&'a str>,
        /// The time of the earliest record.
        start_time: Option<Time>,
        /// The time of the latest record.
        end_time: Option<Time>,
        /// The debug modes that its records use.
        modes: &'a [&'a str],
        /// Whether `--no-values` kept whole tensors out.
        no_values: bool,
        /// Whether `--no-source` kept source text out.
        no_source: bool,
        /// The `--user-code` patterns.
        user_code_globs: &'a [&'a str],
        /// Rows in `file_sets`.
        file_set_count: i64,
        /// Rows in `ops`.
        op_count: i64,
        /// Rows in `executions`.
        execution_count: i64,
        /// Rows in `traces`.
        trace_count: i64,
        /// Rows in `calls`.
        call_count: i64,
        /// Rows in `tensor_values`.
        value_count: i64,
        /// Rows in `problems`.
        problem_count: i64,
        /// The version of this layout and these columns.
        format_version: i32,
    }

    /// One row per set of six files. A run has several when it spans hosts or directories.
    struct FileSet<'a> by FileSetBuilder in FileSets {
        /// The set's number in its run. It never changes once stored.
        file_set: i32,
        /// The absolute path or URL of its files, without the suffix; for other inputs, of the input.
        path: &'a str,
        /// The host in the file names, or else in the source records.
        host_name: Option<&'a str>,
        /// When the set was opened.
        start_time: Option<Time>,
    }

    /// One row per source file that the dump embeds.
    struct SourceFile<'a> by SourceFileBuilder in SourceFiles {
        /// The file's ID.
        file_id: i64 => Delta,
        /// The set that holds it.
        file_set: i32,
        /// The host that read it.
        host_name: Option<&'a str>,
        /// Its path on that host.
        file_path: Option<&'a str>,
        /// Its text. Empty when TensorFlow could not read the file, and null under `--no-source`.
        lines: Option<&'a [&'a str]> => Plain,
    }

    /// One row per distinct place in the source that some stack passes through.
    struct StackFrame<'a> by StackFrameBuilder in StackFrames {
        /// The frame's ID.
        frame_id: i64 => Delta,
        /// Its row in `source_files`.
        file_id: Option<i64>,
        /// The file's path.
        file_path: Option<&'a str>,
        /// The line, from 1.
        line: Option<i32>,
        /// The column, from 0.
        col: Option<i32>,
        /// The Python function.
        function: Option<&'a str>,
        /// The line on which that function starts.
        function_start_line: Option<i32>,
        /// The line's text.
        code: Option<&'a str>,
        /// Whether TensorFlow's own rule calls the file internal.
        is_internal: Option<bool>,
        /// Whether the file is outside installed packages, the standard library and AutoGraph's output,
        /// or matches `--user-code`.
        is_user: Option<bool>,
    }

    /// A frame, as `stacks` repeats it.
    struct StackedFrame<'a> by StackedFrameBuilder {
        /// The row in `stack_frames`. This and the columns after it are null for a frame that the dump lost.
        frame_id: Option<i64>,
        /// The file's path.
        file_path: Option<&'a str>,
        /// The line, from 1.
        line: Option<i32>,
        /// The Python function.
        function: Option<&'a str>,
        /// The line's text.
        code: Option<&'a str>,
        /// Whether this is the user's code.
        is_user: Option<bool>,
    }

    /// One row per frame of each distinct stack, the debugger's own frames included.
    struct StackEntry<'a> by StackEntryBuilder in Stacks {
        /// The stack's ID.
        stack_id: i64,
        /// The frame's place, where 0 is outermost.
        depth: i32,
        frame: Shared<StackedFrame<'a>>,
    }

    /// One row per graph: a traced function, a loop or branch body, or an HLO computation.
    struct Graph<'a> by GraphBuilder in Graphs {
        /// TensorFlow's ID for it.
        graph_id: Option<&'a str>,
        /// Its name. The root graph has none.
        graph_name: Option<&'a str>,
        /// The graph in which it was first traced, which need not be the one that calls it.
        outer_graph_id: Option<&'a str>,
        /// When it was first seen.
        time: Option<Time> => Delta,
    }

    /// A stack, and the innermost frame of the user's code on it.
    struct Origin<'a> by OriginBuilder {
        /// The rows in `stacks`.
        stack_id: Option<i64>,
        /// The file of the innermost frame with `is_user`. Null if the dump lost a frame inside that one.
        user_file: Option<&'a str>,
        /// That frame's line.
        user_line: Option<i32>,
        /// That frame's function.
        user_function: Option<&'a str>,
        /// That frame's text.
        user_code: Option<&'a str>,
    }

    /// The graph that an op is in.
    struct InGraph<'a> by InGraphBuilder {
        /// The graph that holds the op.
        graph_id: Option<&'a str>,
        /// That graph's name.
        graph_name: Option<&'a str>,
    }

    /// One row per op created in a graph.
    struct Op<'a> by OpBuilder in Ops {
        /// The op's ID.
        op_id: i64 => Delta,
        /// The set that holds its record.
        file_set: i32,
        /// When it was created.
        time: Option<Time> => Delta,
        graph: Shared<InGraph<'a>>,
        /// Its name, which is unique only within the graph.
        op_name: Option<&'a str> => Plain,
        /// Its type, such as `MatMul`.
        op_type: Option<&'a str>,
        /// How many outputs it has.
        num_outputs: Option<i32>,
        /// Its inputs, as `<op>:<slot>`.
        input_names: &'a [&'a str] => Plain,
        /// The debugger's IDs for its outputs.
        output_tensor_ids: &'a [i32] => Delta,
        origin: Shared<Origin<'a>>,
        /// The name up to its last slash, which is usually the layer.
        scope: Option<&'a str>,
        /// A name that is the same in another run of the program: graph names without counters, op name and type.
        op_key: &'a str => Plain,
        /// For a gradient op, the op that it differentiates, when only one fits.
        forward_op_id: Option<i64> => Delta,
        /// For an HLO instruction that calls computations, such as a fusion, their graphs.
        called_graph_ids: Option<&'a [&'a str]> => Plain,
        /// For an HLO instruction, the name of the JAX or TensorFlow op that it comes from.
        lowered_from: Option<&'a str>,
    }

    /// One row per edge of a graph.
    struct OpInput<'a> by OpInputBuilder in OpInputs {
        /// The consumer.
        op_id: i64 => Delta,
        /// Which of its inputs this is.
        input_index: i32,
        /// The producer's name.
        source_name: &'a str => Plain,
        /// The producer's output. Null for a control edge.
        source_slot: Option<i32>,
        /// The producer, unless it has no record, as with calls of nested functions.
        source_op_id: Option<i64> => Delta,
    }

    /// One row per device that an eager op used.
    struct Device<'a> by DeviceBuilder in Devices {
        /// The set in which the ID holds.
        file_set: i32,
        /// TensorFlow's ID for it.
        device_id: i32,
        /// Its full name.
        device_name: Option<&'a str>,
    }

    /// One row per loss or doubt. After a hundred of one kind in one file, one more row sums up the rest.
    struct Problem<'a> by ProblemBuilder in Problems {
        /// What happened; see the list below.
        kind: &'a str,
        /// `error` for damage, which fails `--strict`; `warning` for data that is missing; `info` otherwise.
        severity: &'a str,
        /// The file.
        path: Option<&'a str>,
        /// Where in the file.
        byte_offset: Option<i64>,
        /// How many bytes it concerns.
        byte_length: Option<i64>,
        /// What it means, and what to do.
        message: &'a str,
    }
}
