//! Writes a small Debugger V2 dump without TensorFlow, for the tests that need a chosen run ID or size.
//!
//! `cargo run --example write_dump DIRECTORY RUN_ID CALLS [ELEMENTS]`

use tfdbg2parquet::testing::DumpWriter;
use tfdbg2parquet::testing::proto::debug_event::What;
use tfdbg2parquet::testing::proto::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [directory, run_id, calls, rest @ ..] = &words[..] else { return Err("too few arguments".into()) };
    let (calls, size): (u32, i64) = (calls.parse()?, rest.first().map_or(Ok(2), |size| size.parse())?);
    let metadata =
        DebugMetadata { tfdbg_run_id: run_id.clone(), file_version: "debug.Event:1".into(), ..Default::default() };
    let writer = DumpWriter::create(directory.as_ref(), "0000000001.host", 1.0, metadata, 0)?;

    let (graph_id, op_name, host_name) = (String::from("graph"), String::from("log"), String::from("host"));
    let code_location = Some(CodeLocation { host_name: host_name.clone(), stack_frame_ids: vec!["frame".into()] });
    let file_line_col = Some(FileLineCol { line: 1, func: "step".into(), ..Default::default() });
    let op = GraphOpCreation {
        op_type: "Log".into(),
        op_name: op_name.clone(),
        graph_id: graph_id.clone(),
        ..Default::default()
    };
    for what in [
        What::SourceFile(SourceFile { file_path: "/train.py".into(), host_name, lines: vec!["log(x)".into()] }),
        What::StackFrameWithId(StackFrameWithId { id: "frame".into(), file_line_col }),
        What::DebuggedGraph(DebuggedGraph {
            graph_id: graph_id.clone(),
            graph_name: "step".into(),
            ..Default::default()
        }),
        What::GraphOpCreation(GraphOpCreation { num_outputs: 1, code_location: code_location.clone(), ..op }),
    ] {
        writer.write(1.0, what)?;
    }
    writer.device_id("/device:CPU:0")?;

    for call in 0..calls {
        let mut tensor_content = (call as f32).to_le_bytes().repeat(size as usize - 1);
        tensor_content.extend(f32::NEG_INFINITY.to_le_bytes());
        let tensor_shape = Some(TensorShapeProto { dim: vec![tensor_shape_proto::Dim { size }], unknown_rank: false });
        let tensor_proto = Some(TensorProto { dtype: 1, tensor_shape, tensor_content, ..Default::default() });
        let (op_name, tfdbg_context_id, graph_id) = (op_name.clone(), graph_id.clone(), graph_id.clone());
        let trace =
            GraphExecutionTrace { tfdbg_context_id, op_name, tensor_debug_mode: 7, tensor_proto, ..Default::default() };
        let execution =
            Execution { op_type: "__inference_step_1".into(), graph_id, tensor_debug_mode: 7, ..Default::default() };
        writer.write(2.0 + f64::from(call), What::GraphExecutionTrace(trace))?;
        writer.write(
            2.5 + f64::from(call),
            What::Execution(Execution { code_location: code_location.clone(), ..execution }),
        )?;
    }
    Ok(writer.flush_non_execution_files().and_then(|()| writer.flush_execution_files())?)
}
