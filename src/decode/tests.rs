//! The borrowed decoder must agree with prost.

use proptest::collection::vec;
use proptest::prelude::*;
use prost::Message;

use super::event::{self, Event, ExecutionLists, kind};
use super::proto::{self, debug_event::What, tensor_shape_proto::Dim};

fn tensor() -> impl Strategy<Value = proto::TensorProto> {
    (any::<i32>(), vec(any::<i64>(), 0..4), vec(any::<u8>(), 0..300), vec(any::<f32>(), 0..3)).prop_map(
        |(dtype, sizes, tensor_content, float_val)| {
            let dim = sizes.into_iter().map(|size| Dim { size }).collect();
            let tensor_shape = Some(proto::TensorShapeProto { dim, unknown_rank: false });
            proto::TensorProto { dtype, tensor_shape, tensor_content, float_val, ..Default::default() }
        },
    )
}

fn location() -> impl Strategy<Value = proto::CodeLocation> {
    (".*", vec(".*", 0..5)).prop_map(|(host_name, stack_frame_ids)| proto::CodeLocation { host_name, stack_frame_ids })
}

/// Encodes an event, followed by fields of each wire type that a later TensorFlow might add.
fn encode(what: What) -> Vec<u8> {
    let mut payload = proto::DebugEvent { wall_time: 1.5, what: Some(what) }.encode_to_vec();
    payload.extend([0xa0, 0x06, 7, 0xa9, 0x06, 1, 2, 3, 4, 5, 6, 7, 8, 0xb2, 0x06, 1, 0, 0xbd, 0x06, 1, 2, 3, 4]);
    assert!(proto::DebugEvent::decode(&payload[..]).is_ok());
    payload
}

fn message(payload: &[u8], kind: u64) -> &[u8] {
    let event = Event::decode(payload).unwrap();
    assert_eq!(event.time, Some(1_500_000));
    event.expect(kind).unwrap()
}

fn bytes(texts: &[String]) -> Vec<&[u8]> {
    texts.iter().map(String::as_bytes).collect()
}

fn assert_same_tensor(got: event::Tensor, want: &proto::TensorProto) {
    let sizes: Vec<_> = want.tensor_shape.iter().flat_map(|shape| &shape.dim).map(|dim| dim.size).collect();
    assert_eq!((got.dtype, got.content, got.dimensions().unwrap()), (want.dtype, &want.tensor_content[..], sizes));
    assert_eq!(got.message, want.encode_to_vec());
}

proptest! {
    #![proptest_config(crate::testing::seeded(128))]

    #[test]
    fn traces_agree(names in [".*", ".*", ".*"], numbers in any::<[i32; 2]>(), tensor in tensor()) {
        let [tfdbg_context_id, op_name, device_name] = names.clone();
        let [output_slot, tensor_debug_mode] = numbers;
        let tensor_proto = Some(tensor.clone());
        let payload = encode(What::GraphExecutionTrace(proto::GraphExecutionTrace {
            tfdbg_context_id, op_name, output_slot, tensor_debug_mode, tensor_proto, device_name,
        }));
        let got = event::Trace::decode(message(&payload, kind::TRACE)).unwrap();
        assert_eq!(bytes(&names), [got.key.graph_id, got.key.op_name, got.key.device_name]);
        assert_eq!(numbers, [got.key.output_slot, got.key.mode]);
        assert_same_tensor(got.tensor, &tensor);
    }

    #[test]
    fn executions_agree(
        names in [".*", ".*", ".*"], numbers in any::<[i32; 3]>(), ids in any::<(Vec<i64>, Vec<i64>, Vec<i32>)>(),
        tensors in vec(tensor(), 0..3), location in location(),
    ) {
        let [op_type, graph_id, call_key] = names.clone();
        let [num_outputs, tensor_debug_mode, session_run] = numbers;
        let (input_tensor_ids, output_tensor_ids, output_tensor_device_ids) = ids.clone();
        let payload = encode(What::Execution(proto::Execution {
            op_type, num_outputs, graph_id, input_tensor_ids, output_tensor_ids, tensor_debug_mode, session_run,
            call_key, output_tensor_device_ids, tensor_protos: tensors.clone(), code_location: Some(location.clone()),
        }));
        let mut lists = ExecutionLists { input_tensor_ids: vec![1], ..Default::default() };
        let got = event::Execution::decode(message(&payload, kind::EXECUTION), &mut lists).unwrap();
        assert_eq!(bytes(&names), [got.op_type, got.graph_id, got.call_key]);
        assert_eq!(numbers, [got.num_outputs, got.mode, got.session_run]);
        assert_eq!(ids, (lists.input_tensor_ids, lists.output_tensor_ids, lists.output_device_ids));
        assert_eq!(event::frame_ids(got.code_location).unwrap(), bytes(&location.stack_frame_ids));
        assert_eq!(got.tensors.len(), tensors.len());
        got.tensors.into_iter().zip(&tensors).for_each(|(got, want)| assert_same_tensor(got, want));
    }

    #[test]
    fn ops_agree(
        names in [".*", ".*", ".*", ".*"], inputs in vec(".*", 0..4), rest in any::<(i32, bool, Vec<i32>)>(),
        location in location(),
    ) {
        let [op_type, op_name, graph_name, graph_id] = names.clone();
        let (num_outputs, outputs_unknown, output_tensor_ids) = rest.clone();
        let payload = encode(What::GraphOpCreation(proto::GraphOpCreation {
            op_type, op_name, graph_name, graph_id, num_outputs, outputs_unknown, output_tensor_ids,
            input_names: inputs.clone(), code_location: Some(location.clone()),
            called_graph_ids: names.to_vec(), lowered_from: names[0].clone(),
        }));
        let got = event::OpCreation::decode(message(&payload, kind::OP)).unwrap();
        assert_eq!(bytes(&names), [got.op_type, got.op_name, got.graph_name, got.graph_id]);
        assert_eq!((bytes(&names), names[0].as_bytes()), (got.called_graph_ids, got.lowered_from));
        assert_eq!((bytes(&inputs), &location.encode_to_vec()[..]), (got.input_names, got.code_location));
        assert_eq!(rest, (got.num_outputs, got.outputs_unknown, got.output_tensor_ids));
    }

    #[test]
    fn source_files_agree(file_path in ".*", host_name in ".*", lines in vec(".*", 0..9)) {
        let want = proto::SourceFile { file_path, host_name, lines };
        let payload = encode(What::SourceFile(want.clone()));
        let got = event::SourceFile::decode(message(&payload, kind::SOURCE_FILE)).unwrap();
        assert_eq!((got.file_path, got.host_name), (want.file_path.as_bytes(), want.host_name.as_bytes()));
        assert_eq!(got.lines, bytes(&want.lines));
    }

    #[test]
    fn a_cut_message_fails_exactly_when_prost_fails(tensor in tensor(), cut in any::<prop::sample::Index>()) {
        let encoded = tensor.encode_to_vec();
        let head = &encoded[..cut.index(encoded.len())];
        assert_eq!(event::Tensor::decode(head).is_ok(), proto::TensorProto::decode(head).is_ok());
    }
}
