//! TensorFlow's `EventListener` gRPC service.
//!
//! Each message is translated into a spool before it is acknowledged, and [`follow`](crate::follow()) keeps the
//! tables current from that spool. So a killed listener loses nothing, and the next one finishes its run.

mod chunks;
mod leftovers;
mod service;
mod tracebacks;

use std::net::{SocketAddr, TcpListener};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use self::service::{Service, Shared};
use crate::convert::options::Options;
use crate::convert::summary::Summary;
use crate::decode::proto::event_listener_server::EventListenerServer;
use crate::error::{At, Error, Result};
use crate::ids::derive_id;
use crate::import::recorder::Recorder;
use crate::sink::output::Output;
use crate::store::Location;
use crate::writer::now;

/// TensorFlow cuts tensors into pieces of 4 MB, but sends tracebacks and source files whole.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// How long open streams get to finish when the listener is stopped.
const GRACE: Duration = Duration::from_secs(2);

/// A bound socket that is not yet served. Everything that it receives becomes one run.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Binds to `HOST:PORT`. Port 0 picks a free one. The service has no authentication and no encryption.
    pub fn bind(address: &str) -> Result<Self> {
        let bound = TcpListener::bind(address).and_then(|socket| Ok((socket.local_addr()?, socket)));
        bound.map(|(address, socket)| Self { socket, address }).at(format!("cannot listen on {address}"))
    }

    /// The address that it is bound to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until [`Progress::stop`](crate::Progress::stop) is called. `on_pass` is as for [`follow`](crate::follow()).
    pub fn serve(self, out: impl AsRef<Path>, options: &Options, mut on_pass: impl FnMut(&Summary)) -> Result<Summary> {
        let out = out.as_ref();
        let spools = Output::create(Location::parse(out)?)?.spool();
        let spools = spools.local_path().ok_or_else(|| Error::InvalidOption("listen needs a local output".into()))?;
        let leftovers = leftovers::finish_leftovers(spools, out)?;

        let run_id = derive_id(format!("{} {} {}", now(), std::process::id(), self.address).as_bytes());
        let directory = spools.join(&run_id);
        let _lock = Location::local(directory.join("lock")).lock()?;
        let options = Options { label: options.label.clone().or(Some("grpc".into())), ..options.clone() };
        let saved = serde_json::to_vec(&(&options.label, options.content())).expect("options are plain data");
        std::fs::write(directory.join("options"), saved).at(directory.display())?;
        let shared = Arc::new(Shared::new(Recorder::create(&directory, &run_id, "grpc", now())?, options.content()));

        // The tables' last pass must come after the last message, so the follower has a stop of its own.
        let following = Options { progress: Arc::default(), ..options.clone() };
        let mut summary = std::thread::scope(|scope| {
            let server = scope.spawn(|| {
                let served =
                    self.run_server(&shared, || options.progress.is_stopped() || following.progress.is_stopped());
                following.progress.stop();
                served
            });
            let followed = crate::follow([&directory], out, &following, |summary| {
                on_pass(summary);
                ControlFlow::Continue(())
            });
            following.progress.stop();
            server.join().expect("the server does not panic").and(followed)
        })?;
        if summary.failures.is_empty() {
            std::fs::remove_dir_all(&directory).at(directory.display())?;
        }
        summary.runs.extend(leftovers.runs);
        summary.failures.extend(leftovers.failures);
        Ok(summary)
    }

    fn run_server(self, shared: &Arc<Shared>, is_stopped: impl Fn() -> bool + Sync) -> Result<()> {
        let (address, runtime) = (self.address, tokio::runtime::Runtime::new().at(self.address)?);
        let service = EventListenerServer::new(Service(shared.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
        self.socket.set_nonblocking(true).at(address)?;
        let socket = runtime.block_on(async { tokio::net::TcpListener::from_std(self.socket) }).at(address)?;
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let server = Server::builder()
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(16 << 20)
            .add_service(service);
        let server = runtime.spawn(
            server.serve_with_incoming_shutdown(TcpIncoming::from(socket).with_nodelay(Some(true)), async {
                _ = stopped.await
            }),
        );
        // Tensors are not acknowledged, and a stream can stay open for hours.
        let mut flushed = Ok(());
        while !is_stopped() && !server.is_finished() && flushed.is_ok() {
            std::thread::sleep(Duration::from_millis(100));
            flushed = shared.recorder.flush();
        }
        drop(stop);
        let served = runtime.block_on(async { tokio::time::timeout(GRACE, server).await });
        // This ends the streams that are still open, and each then records its run.
        runtime.shutdown_timeout(GRACE);
        if let Ok(Ok(Err(error))) = served {
            return Err(std::io::Error::other(error)).at(address);
        }
        flushed.and(shared.recorder.flush())
    }
}
