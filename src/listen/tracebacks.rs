//! The tracebacks and source files that a client sends beside its events.

use std::collections::BTreeMap;

use prost::Message;

use crate::convert::options::Content;
use crate::decode::proto::call_traceback::CallType;
use crate::decode::proto::{
    CallTraceback, CodeDef, CodeLocation, DebuggedSourceFiles, Execution, FileLineCol, OpLocation, SourceFile,
    debug_event::What,
};
use crate::error::Result;
use crate::import::recorder::{Recorder, location, spot};
use crate::writer::now;

fn stack(
    recorder: &Recorder,
    content: &Content,
    code: Option<&CodeDef>,
    strings: &BTreeMap<i64, String>,
) -> Result<Option<CodeLocation>> {
    // ID 0 is absent, though one of the tables spells it "none".
    let text = |id: i64| strings.get(&id).filter(|_| id != 0).map_or("", String::as_str);
    let frames = code.iter().flat_map(|code| &code.traces).map(|frame| {
        let code = if content.no_source { "" } else { text(frame.line_id) }.into();
        let place = spot(text(frame.file_id), frame.lineno, text(frame.function_id));
        recorder.frame(FileLineCol { code, function_start_line: frame.func_start_line.max(0), ..place })
    });
    frames.collect::<Result<_>>().map(location)
}

pub fn record_call(recorder: &Recorder, content: &Content, call: CallTraceback) -> Result<()> {
    let time = now();
    if let Some(log) = &call.graph_traceback {
        for entry in &log.log_entries {
            let op = OpLocation {
                op_name: entry.name.clone(),
                code_location: stack(recorder, content, entry.code_def.as_ref(), &log.id_to_string)?,
            };
            // The whole graph is sent again whenever it grows.
            if recorder.is_latest(&entry.name, &op.encode_to_vec()) {
                recorder.write(time, What::OpLocation(op))?;
            }
        }
    }
    let op_type = match call.call_type() {
        CallType::EagerExecution => "EagerCallSite",
        CallType::GraphExecution | CallType::Unspecified => "GraphCallSite",
    };
    let code_location = stack(recorder, content, call.origin_stack.as_ref(), &call.origin_id_to_string)?;
    let call_key = if content.no_values { String::new() } else { call.call_key };
    recorder.write(
        time,
        What::Execution(Execution { op_type: op_type.into(), code_location, call_key, ..Execution::default() }),
    )
}

pub fn record_sources(recorder: &Recorder, content: &Content, sources: DebuggedSourceFiles) -> Result<()> {
    for file in sources.source_files.into_iter().filter(|file| recorder.identify(&file.encode_to_vec()).1) {
        let lines = if content.no_source { Vec::new() } else { file.lines };
        recorder
            .write(now(), What::SourceFile(SourceFile { file_path: file.file_path, host_name: file.host, lines }))?;
    }
    Ok(())
}
