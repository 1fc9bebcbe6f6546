//! The tables that describe what ran and what it computed.

use super::cells::{Blob, Time};
use super::declare::columns;
use super::rows::Origin;
use super::shared::Shared;
use crate::tensor::dtype::DType;

columns! {
    /// What only a tensor's values can tell.
    struct ValueFacts<'a> by ValueFactsBuilder {
        /// The least finite element. This and the columns after it need the values, as in `FULL_TENSOR`.
        value_min: Option<f64> => Plain,
        /// The greatest finite element.
        value_max: Option<f64> => Plain,
        /// The mean of the finite elements.
        value_mean: Option<f64> => Plain,
        /// Their population standard deviation.
        value_std: Option<f64> => Plain,
        /// The row-major position of the first NaN or infinity.
        first_nonfinite_index: Option<i64>,
        /// XXH3-128 of the type, shape and bytes, in hex.
        value_hash: Option<&'a str> => Plain,
        /// The row in `tensor_values`. Equal tensors may share one.
        value_id: Option<i64> => Delta,
    }

    /// What is known of a tensor. Each mode fills what it measures.
    struct Tensor<'a> by TensorBuilder {
        /// TensorFlow's name for the element type, such as `float32`.
        dtype: Option<DType>,
        /// The number of dimensions.
        rank: Option<i32> => Plain,
        /// The dimensions. `SHAPE` mode keeps only the last six, and the others are null.
        shape: Option<&'a [Option<i64>]>,
        /// The number of elements.
        element_count: Option<i64> => Delta,
        /// Elements that are NaN.
        nan_count: Option<i64> => Delta,
        /// Elements that are negative infinity.
        neg_inf_count: Option<i64> => Delta,
        /// Elements that are positive infinity.
        pos_inf_count: Option<i64> => Delta,
        /// Finite elements below zero.
        negative_count: Option<i64> => Delta,
        /// Elements that are zero.
        zero_count: Option<i64> => Delta,
        /// Finite elements above zero.
        positive_count: Option<i64> => Delta,
        /// Whether any element is not finite.
        has_inf_or_nan: Option<bool> => Filtered,
        values: Option<ValueFacts<'a>>,
    }

    /// What was executed.
    struct Executed<'a> by ExecutedBuilder {
        /// The op's type, or a function's name, such as `__inference_step_12`.
        op_type: Option<&'a str>,
        /// The function's graph.
        graph_id: Option<&'a str>,
        /// The debug mode, such as `FULL_HEALTH`.
        mode: Option<&'a str>,
        /// How many outputs it has.
        num_outputs: i32 => Plain,
    }

    /// One row per eager op or top-level function call.
    struct Execution<'a> by ExecutionBuilder in Executions {
        /// The set that holds its record.
        file_set: i32 => Delta,
        /// Its position in that set's file.
        execution_index: i64 => Delta,
        /// When it ended.
        time: Option<Time> => Delta,
        executed: Shared<Executed<'a>>,
        /// The eager tensors that it read. These IDs hold within one set.
        input_tensor_ids: &'a [i64] => Delta,
        /// The eager tensors that it made.
        output_tensor_ids: &'a [i64] => Delta,
        /// Their rows in `devices`.
        output_device_ids: &'a [i32],
        origin: Shared<Origin<'a>>,
        /// A gRPC client's description of the call site. It can hold fed values, so `--no-values` drops it.
        call_key: Option<&'a str> => Plain,
    }

    /// The op behind an output.
    struct OutputOf<'a> by OutputOfBuilder {
        /// The execution's type.
        op_type: Option<&'a str>,
    }

    /// The device of an output.
    struct OnDevice<'a> by OnDeviceBuilder {
        /// The device that holds it.
        device_name: Option<&'a str>,
    }

    /// One row per output of an execution. When the dump holds some values but fewer than `num_outputs`, it does
    /// not say which are missing: there is then one row per value, without a slot, tensor ID or device.
    struct ExecutionOutput<'a> by ExecutionOutputBuilder in ExecutionOutputs {
        /// The execution's set.
        file_set: i32 => Delta,
        /// The execution.
        execution_index: i64 => Delta,
        /// When it ended.
        time: Option<Time> => Delta,
        of: Shared<OutputOf<'a>>,
        /// The row's place among those of its execution.
        position: i32 => Plain,
        /// Which output it is.
        output_slot: Option<i32> => Plain,
        /// The eager tensor.
        tensor_id: Option<i64> => Delta,
        device: Shared<OnDevice<'a>>,
        tensor: Tensor<'a>,
    }

    /// Everything that follows from which tensor a trace is of.
    struct TraceSite<'a> by TraceSiteBuilder {
        /// The graph that holds the op.
        graph_id: Option<&'a str>,
        /// That graph's name.
        graph_name: Option<&'a str>,
        /// The row in `ops`.
        op_id: Option<i64> => Delta,
        /// The op's name.
        op_name: Option<&'a str>,
        /// The op's type.
        op_type: Option<&'a str>,
        /// Which of its outputs this is.
        output_slot: i32 => Plain,
        /// The device that computed it.
        device_name: Option<&'a str>,
        /// The debug mode, such as `FULL_HEALTH`.
        mode: Option<&'a str>,
        /// The op's scope, which is usually the layer.
        scope: Option<&'a str>,
        /// The stack that created the op.
        stack_id: Option<i64>,
        /// The op's `user_file`.
        user_file: Option<&'a str>,
        /// The op's `user_line`.
        user_line: Option<i32> => Plain,
    }

    /// One row per tensor computed in a graph.
    struct Trace<'a> by TraceBuilder in Traces {
        /// The set that holds its record.
        file_set: i32 => Delta,
        /// Its position in that set's file. Times can step backwards, so order by this.
        trace_index: i64 => Delta,
        /// When it was recorded.
        time: Option<Time> => Delta,
        site: Shared<TraceSite<'a>>,
        /// The call whose time window holds it. Null for dataset ops, and after the last recorded call.
        call_id: Option<i64> => Delta,
        tensor: Tensor<'a>,
    }

    /// One row per top-level function call or `Session.run`. Its window runs from the end of the call before it.
    struct Call<'a> by CallBuilder in Calls {
        /// The call's ID.
        call_id: i64 => Delta,
        /// The function's name, without TensorFlow's prefix and counter.
        tf_function: &'a str,
        /// How many recorded calls of that function came before, across retraces.
        call: i64 => Delta,
        /// `ok` when the window holds this call alone; `shared` when it also holds a call that failed or was not
        /// recorded; `interleaved` when calls on several threads overlapped.
        status: &'a str,
        /// The function's graph.
        graph_id: Option<&'a str>,
        /// The stack that made the call.
        stack_id: Option<i64>,
        /// The set of its row in `executions`.
        file_set: i32,
        /// That row.
        execution_index: i64 => Delta,
        /// The time of the window's first trace.
        start_time: Option<Time> => Delta,
        /// When the call returned.
        end_time: Option<Time> => Delta,
        /// How many traces the window holds.
        trace_count: i64,
        /// How many tensors of the function's own graph have traces elsewhere but not in this window.
        missing_trace_count: Option<i64>,
    }

    /// One row per stored tensor.
    struct TensorValue<'a> by TensorValueBuilder in TensorValues {
        /// The value's ID.
        value_id: i64 => Delta,
        /// The element type.
        dtype: DType,
        /// The dimensions.
        shape: &'a [i64],
        /// The elements, row-major and little-endian, as NumPy lays them out. Null for strings.
        data: Option<Blob<'a>> => Raw,
        /// The elements of a string tensor, row-major.
        strings: Option<&'a [Blob<'a>]> => Plain,
    }
}

impl Tensor<'_> {
    pub const UNMEASURED: Self = Self {
        dtype: None,
        rank: None,
        shape: None,
        element_count: None,
        nan_count: None,
        neg_inf_count: None,
        pos_inf_count: None,
        negative_count: None,
        zero_count: None,
        positive_count: None,
        has_inf_or_nan: None,
        values: None,
    };
}
