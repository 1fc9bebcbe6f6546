//! The three methods. A client waits for certain replies, so what cannot be parsed is recorded and still answered.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;
use tonic::{Request, Response, Status, Streaming};

use super::chunks::Chunks;
use super::tracebacks;
use crate::convert::options::Content;
use crate::decode::proto::event_listener_server::EventListener;
use crate::decode::proto::event_reply::{DebugOpStateChange, debug_op_state_change::State};
use crate::decode::proto::{
    CallTraceback, DebuggedSourceFiles, Event, EventReply, GraphDef, NodeDef, TensorProto, event::What, summary,
};
use crate::error::Error;
use crate::import::events::{Sessions, Stream, TensorMetadata};
use crate::import::recorder::Recorder;
use crate::writer::now;

const MAX_STREAMS: usize = 1024;
/// Problems take the path of the run's set.
const NO_PATH: &str = "";

pub struct Shared {
    pub recorder: Recorder,
    content: Content,
    sessions: Sessions,
    streams: Arc<Semaphore>,
}

impl Shared {
    pub fn new(recorder: Recorder, content: Content) -> Self {
        Self { recorder, content, sessions: Sessions::default(), streams: Arc::new(Semaphore::new(MAX_STREAMS)) }
    }

    /// Replies once what `record` wrote is out of this process.
    fn acknowledge(&self, record: impl FnOnce() -> crate::Result<()>) -> Result<Response<EventReply>, Status> {
        block_in_place(|| record().and_then(|()| self.recorder.flush()))?;
        Ok(Response::new(EventReply::default()))
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::unavailable(format!("the listener cannot store what it receives: {error}"))
    }
}

pub struct Service(pub Arc<Shared>);

#[tonic::async_trait]
impl EventListener for Service {
    type SendEventsStream = BoxStream<'static, Result<EventReply, Status>>;

    async fn send_events(
        &self,
        request: Request<Streaming<Event>>,
    ) -> Result<Response<Self::SendEventsStream>, Status> {
        let too_many = |_| Status::resource_exhausted(format!("at most {MAX_STREAMS} streams may be open"));
        let _permit = self.0.streams.clone().try_acquire_owned().map_err(too_many)?;
        let (stream, graphs, tensors) = Default::default();
        let connection = Connection { shared: self.0.clone(), stream, graphs, tensors, _permit };
        let replies = futures_util::stream::try_unfold(
            (request.into_inner(), connection),
            |(mut events, mut connection)| async {
                loop {
                    let reply = match events.message().await {
                        Ok(Some(event)) => connection.receive(event)?,
                        Ok(None) => return Ok(None),
                        Err(status) => {
                            connection
                                .shared
                                .recorder
                                .problem(NO_PATH, format!("A stream broke off: {}", status.message()))?;
                            return Err(status);
                        }
                    };
                    if let Some(reply) = reply {
                        connection.shared.recorder.flush()?;
                        return Ok(Some((reply, (events, connection))));
                    }
                }
            },
        );
        Ok(Response::new(replies.boxed()))
    }

    async fn send_tracebacks(&self, request: Request<CallTraceback>) -> Result<Response<EventReply>, Status> {
        self.0.acknowledge(|| tracebacks::record_call(&self.0.recorder, &self.0.content, request.into_inner()))
    }

    async fn send_source_files(&self, request: Request<DebuggedSourceFiles>) -> Result<Response<EventReply>, Status> {
        self.0.acknowledge(|| tracebacks::record_sources(&self.0.recorder, &self.0.content, request.into_inner()))
    }
}

struct Connection {
    shared: Arc<Shared>,
    stream: Stream,
    graphs: Chunks<Vec<u8>>,
    tensors: Chunks<TensorProto>,
    _permit: OwnedSemaphorePermit,
}

impl Connection {
    /// Returns the reply, if the client waits for one.
    fn receive(&mut self, event: Event) -> Result<Option<EventReply>, Status> {
        match event.what {
            Some(What::GraphDef(chunk)) => self.graph_chunk(&chunk),
            Some(What::LogMessage(log)) => {
                if !self.stream.begin_run(&self.shared.sessions, event.wall_time, &log.message) {
                    self.shared.recorder.problem(NO_PATH, "A run's metadata is not valid JSON")?;
                }
                Ok(Some(EventReply::default()))
            }
            Some(What::Summary(summary)) => {
                summary.value.into_iter().try_for_each(|value| self.tensor_chunk(event.wall_time, value)).map(|()| None)
            }
            None => Ok(self.shared.recorder.problem(NO_PATH, "An event is of no known kind").map(|()| None)?),
        }
    }

    /// A chunk is `<hash>,<device>,<micros>|<index>|<count>|<bytes>`.
    fn graph_chunk(&mut self, chunk: &[u8]) -> Result<Option<EventReply>, Status> {
        let recorder = &self.shared.recorder;
        let mut fields = chunk.splitn(4, |byte| *byte == b'|');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let header =
            text().zip(text().and_then(|index| index.parse().ok())).zip(text().and_then(|count| count.parse().ok()));
        let Some((((key, index), count), bytes)) = header.zip(fields.next()) else {
            recorder.problem(NO_PATH, "A graph's chunk has no valid header")?;
            return Ok(Some(EventReply::default()));
        };
        let Some(pieces) = self.graphs.add(key, index, count, bytes.len(), bytes.to_vec())? else {
            return Ok((index >= count - 1).then(EventReply::default));
        };
        match GraphDef::decode(&pieces.concat()[..]) {
            Ok(graph) => {
                // The listener's clock, because that is the one that the graph's tracebacks have.
                self.stream.graph(recorder, now() * 1e6, key.split(',').nth(1).unwrap_or_default(), &graph)?;
                Ok(Some(EventReply { debug_op_state_changes: graph.node.iter().filter_map(open_gate).collect() }))
            }
            Err(error) => Ok(recorder
                .problem(NO_PATH, format!("A graph is damaged: {error}"))
                .map(|()| Some(EventReply::default()))?),
        }
    }

    fn tensor_chunk(&mut self, micros: f64, value: summary::Value) -> Result<(), Status> {
        let TensorMetadata { device, num_chunks, chunk_index } = TensorMetadata::of(&value);
        let (key, piece) = (format!("{device} {} {micros}", value.node_name), value.tensor.unwrap_or_default());
        let Some(pieces) = self.tensors.add(&key, chunk_index, num_chunks, piece.encoded_len(), piece)? else {
            return Ok(());
        };
        let join = |mut whole: TensorProto, mut piece: TensorProto| {
            whole.tensor_content.append(&mut piece.tensor_content);
            whole.string_val.append(&mut piece.string_val);
            whole
        };
        let tensor = pieces.into_iter().reduce(join).unwrap_or_default();
        Ok(self.stream.tensor(&self.shared.recorder, NO_PATH, micros, &value.node_name, &device, tensor)?)
    }
}

/// A gated debug op sends nothing until it is told to.
fn open_gate(node: &NodeDef) -> Option<DebugOpStateChange> {
    let is_gated = node.name.starts_with("__dbg_") && node.attr.get("gated_grpc")?.b;
    let (node_name, slot) =
        str::from_utf8(&node.attr.get("tensor_name").filter(|_| is_gated)?.s).ok()?.rsplit_once(':')?;
    Some(DebugOpStateChange {
        state: State::ReadOnly.into(),
        node_name: node_name.into(),
        output_slot: slot.parse().ok()?,
        debug_op: node.op.clone(),
    })
}

impl Drop for Connection {
    /// Runs before the end of the stream is sent, which is what lets `Session.run` return.
    fn drop(&mut self) {
        let Shared { recorder, sessions, .. } = &*self.shared;
        let unfinished = self.graphs.unfinished_count() + self.tensors.unfinished_count();
        // If the disk is full, the server's own flush fails next and reports it.
        if unfinished > 0 {
            let _ = recorder.problem(NO_PATH, format!("A stream ended with {unfinished} graphs or tensors unfinished"));
        }
        let _ = self.stream.end_runs(recorder, sessions).and_then(|()| recorder.flush());
    }
}
