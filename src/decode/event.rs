//! Borrowed views of the hot records. Field numbers are those of `proto/debug_event.proto`.

use super::wire::Value::{Bytes, Fixed64, Varint};
pub use super::wire::varint;
use super::wire::{extend, fields};
use crate::read::scan::Malformed;

/// The field of `DebugEvent` that holds each kind of record.
pub mod kind {
    pub const SOURCE_FILE: u64 = 4;
    pub const OP: u64 = 7;
    pub const GRAPH: u64 = 8;
    pub const EXECUTION: u64 = 9;
    pub const TRACE: u64 = 10;
}

/// A `DebugEvent` whose message is still encoded.
pub struct Event<'a> {
    /// Unix microseconds.
    pub time: Option<i64>,
    pub kind: u64,
    pub message: &'a [u8],
}

/// Unix microseconds, unless `seconds` is absent or is no date.
#[inline]
pub fn micros(seconds: f64) -> Option<i64> {
    const YEAR_10000: f64 = 253_402_300_800.0;
    (seconds > 0.0 && seconds < YEAR_10000).then_some((seconds * 1e6 + 0.5) as i64)
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub fn decode(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut event = Self { time: None, kind: 0, message: &[] };
        fields(payload, |number, value| {
            match (number, value) {
                (1, Fixed64(bits)) => event.time = micros(f64::from_bits(bits)),
                (3..=12, Bytes(message)) if number != 5 => (event.kind, event.message) = (number, message),
                _ => {}
            }
            Ok(())
        })?;
        Ok(event)
    }

    /// The message, which the file's suffix says must be of this kind.
    #[inline(always)]
    pub fn expect(&self, kind: u64) -> Result<&'a [u8], Malformed> {
        if self.kind == kind { Ok(self.message) } else { Err(Malformed) }
    }

    /// Whether `head` starts an event of `length` bytes, as TensorFlow lays one out: the time, then the message.
    pub fn spans(head: &[u8], length: u64) -> bool {
        let Some((&[0x09, .., _key], mut rest)) = head.split_first_chunk::<10>() else { return false };
        varint(&mut rest).is_ok_and(|inner| inner.checked_add((head.len() - rest.len()) as u64) == Some(length))
    }
}

#[derive(Default)]
pub struct SourceFile<'a> {
    pub file_path: &'a [u8],
    pub host_name: &'a [u8],
    pub lines: Vec<&'a [u8]>,
}

impl<'a> SourceFile<'a> {
    pub fn decode(message: &'a [u8]) -> Result<Self, Malformed> {
        let mut file = Self::default();
        fields(message, |number, value| {
            match (number, value) {
                (1, Bytes(path)) => file.file_path = path,
                (2, Bytes(host)) => file.host_name = host,
                (3, Bytes(line)) => file.lines.push(line),
                _ => {}
            }
            Ok(())
        })?;
        Ok(file)
    }
}

/// The frame IDs of an encoded `CodeLocation`, outermost first.
pub fn frame_ids(code_location: &[u8]) -> Result<Vec<&[u8]>, Malformed> {
    let mut ids = Vec::with_capacity(code_location.len() / 32);
    fields(code_location, |number, value| {
        if let (2, Bytes(id)) = (number, value) {
            ids.push(id);
        }
        Ok(())
    })?;
    Ok(ids)
}

#[derive(Default)]
pub struct OpCreation<'a> {
    pub op_type: &'a [u8],
    pub op_name: &'a [u8],
    pub graph_name: &'a [u8],
    pub graph_id: &'a [u8],
    pub input_names: Vec<&'a [u8]>,
    pub num_outputs: i32,
    pub outputs_unknown: bool,
    pub code_location: &'a [u8],
    pub output_tensor_ids: Vec<i32>,
    pub called_graph_ids: Vec<&'a [u8]>,
    pub lowered_from: &'a [u8],
}

impl<'a> OpCreation<'a> {
    pub fn decode(message: &'a [u8]) -> Result<Self, Malformed> {
        let mut op = Self::default();
        fields(message, |number, value| {
            match (number, value) {
                (1, Bytes(op_type)) => op.op_type = op_type,
                (2, Bytes(name)) => op.op_name = name,
                (3, Bytes(name)) => op.graph_name = name,
                (4, Bytes(id)) => op.graph_id = id,
                (6, Bytes(name)) => op.input_names.push(name),
                (7, Varint(count)) => op.num_outputs = count as i32,
                (8, Bytes(location)) => op.code_location = location,
                (9, ids) => extend(&mut op.output_tensor_ids, ids, |id| id as i32)?,
                (1000, Varint(flag)) => op.outputs_unknown = flag != 0,
                (1001, Bytes(id)) => op.called_graph_ids.push(id),
                (1002, Bytes(name)) => op.lowered_from = name,
                _ => {}
            }
            Ok(())
        })?;
        Ok(op)
    }
}

/// The repeated fields of an execution. They are refilled for each record, to reuse their memory.
#[derive(Default)]
pub struct ExecutionLists {
    pub input_tensor_ids: Vec<i64>,
    pub output_tensor_ids: Vec<i64>,
    pub output_device_ids: Vec<i32>,
}

#[derive(Default)]
pub struct Execution<'a> {
    pub op_type: &'a [u8],
    pub num_outputs: i32,
    pub graph_id: &'a [u8],
    pub mode: i32,
    pub tensors: Vec<Tensor<'a>>,
    pub code_location: &'a [u8],
    pub session_run: i32,
    pub call_key: &'a [u8],
}

impl<'a> Execution<'a> {
    #[inline]
    pub fn decode(message: &'a [u8], lists: &mut ExecutionLists) -> Result<Self, Malformed> {
        let mut execution = Self::default();
        lists.input_tensor_ids.clear();
        lists.output_tensor_ids.clear();
        lists.output_device_ids.clear();
        fields(message, |number, value| {
            match (number, value) {
                (1, Bytes(op_type)) => execution.op_type = op_type,
                (2, Varint(count)) => execution.num_outputs = count as i32,
                (3, Bytes(id)) => execution.graph_id = id,
                (4, ids) => extend(&mut lists.input_tensor_ids, ids, |id| id as i64)?,
                (5, ids) => extend(&mut lists.output_tensor_ids, ids, |id| id as i64)?,
                (6, Varint(mode)) => execution.mode = mode as i32,
                (7, Bytes(tensor)) => execution.tensors.push(Tensor::decode(tensor)?),
                (8, Bytes(location)) => execution.code_location = location,
                (9, ids) => extend(&mut lists.output_device_ids, ids, |id| id as i32)?,
                (1000, Varint(run)) => execution.session_run = run as i32,
                (1001, Bytes(key)) => execution.call_key = key,
                _ => {}
            }
            Ok(())
        })?;
        Ok(execution)
    }
}

/// The fields of a trace that say which tensor it is. They repeat on every call.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct TraceKey<'a> {
    pub graph_id: &'a [u8],
    pub op_name: &'a [u8],
    pub device_name: &'a [u8],
    pub output_slot: i32,
    pub mode: i32,
}

pub struct Trace<'a> {
    pub key: TraceKey<'a>,
    pub tensor: Tensor<'a>,
}

impl<'a> Trace<'a> {
    #[inline(always)]
    pub fn decode(message: &'a [u8]) -> Result<Self, Malformed> {
        let (mut key, mut tensor) = (TraceKey::default(), &[][..]);
        fields(message, |number, value| {
            match (number, value) {
                (1, Bytes(id)) => key.graph_id = id,
                (2, Bytes(name)) => key.op_name = name,
                (3, Varint(slot)) => key.output_slot = slot as i32,
                (4, Varint(mode)) => key.mode = mode as i32,
                (5, Bytes(message)) => tensor = message,
                (6, Bytes(name)) => key.device_name = name,
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self { key, tensor: Tensor::decode(tensor)? })
    }
}

/// A `TensorProto`. The typed value fields are rare and small, so they are left in `message` for prost.
#[derive(Clone, Copy, Default)]
pub struct Tensor<'a> {
    pub dtype: i32,
    shape: &'a [u8],
    pub content: &'a [u8],
    pub uninitialized: bool,
    pub message: &'a [u8],
}

impl<'a> Tensor<'a> {
    #[inline(always)]
    pub fn decode(message: &'a [u8]) -> Result<Self, Malformed> {
        let mut tensor = Self { message, ..Self::default() };
        fields(message, |number, value| {
            match (number, value) {
                (1, Varint(dtype)) => tensor.dtype = dtype as i32,
                (2, Bytes(shape)) => tensor.shape = shape,
                (4, Bytes(content)) => tensor.content = content,
                (1000, Varint(flag)) => tensor.uninitialized = flag != 0,
                _ => {}
            }
            Ok(())
        })?;
        Ok(tensor)
    }

    /// The dimensions. A value has a known rank, so a shape without one is malformed.
    pub fn dimensions(&self) -> Result<Vec<i64>, Malformed> {
        let mut dimensions = Vec::new();
        fields(self.shape, |number, value| {
            match (number, value) {
                (2, Bytes(dimension)) => {
                    let mut size = 0;
                    fields(dimension, |number, value| {
                        if let (1, Varint(stated)) = (number, value) {
                            size = stated as i64;
                        }
                        Ok(())
                    })?;
                    dimensions.push(size);
                }
                (3, Varint(1..)) => return Err(Malformed),
                _ => {}
            }
            Ok(())
        })?;
        Ok(dimensions)
    }
}
