//! Writes a Debugger V2 file set as TensorFlow does. Importers spool through it, and tests make dumps with it.

use parking_lot::{Mutex, MutexGuard};
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use prost::Message;

use crate::decode::proto::{DebugEvent, DebugMetadata, DebuggedDevice, debug_event::What};
use crate::discover::sets::{NAME_START, Suffix};
use crate::read::frame::write_record;

/// The clock, as a `wall_time`.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

struct Channel {
    file: BufWriter<File>,
    /// The newest records, when a circular buffer is in use.
    ring: VecDeque<Vec<u8>>,
}

/// Can be used from many threads. Dropping it flushes everything.
pub struct DumpWriter {
    prefix: PathBuf,
    channels: Vec<Mutex<Channel>>,
    ring_size: usize,
    devices: Mutex<Vec<String>>,
}

impl DumpWriter {
    /// Makes the six files `tfdbg_events.<name>.*`, and writes the metadata.
    ///
    /// Executions and traces each keep only their newest `circular_buffer_size` records until they are flushed.
    /// At 0 or less, all are kept.
    pub fn create(
        directory: &Path,
        name: &str,
        wall_time: f64,
        metadata: DebugMetadata,
        circular_buffer_size: i64,
    ) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        let prefix = directory.join(format!("{NAME_START}.{name}"));
        let open = |suffix: Suffix| {
            let file = BufWriter::with_capacity(256 << 10, File::create(prefix.with_added_extension(suffix.name()))?);
            Ok(Mutex::new(Channel { file, ring: VecDeque::new() }))
        };
        let channels = Suffix::ALL.into_iter().map(open).collect::<io::Result<_>>()?;
        let writer =
            Self { prefix, channels, ring_size: circular_buffer_size.max(0) as usize, devices: Mutex::default() };
        writer.write(wall_time, What::DebugMetadata(metadata))?;
        writer.flush(&[Suffix::Metadata])?;
        Ok(writer)
    }

    /// The path of the files, without their suffix.
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    fn channel(&self, suffix: Suffix) -> MutexGuard<'_, Channel> {
        self.channels[suffix as usize].lock()
    }

    /// Adds a record to the file that holds its kind.
    pub fn write(&self, wall_time: f64, what: What) -> io::Result<()> {
        let suffix = match what {
            What::DebugMetadata(_) | What::ImportProblem(_) => Suffix::Metadata,
            What::SourceFile(_) => Suffix::SourceFiles,
            What::StackFrameWithId(_) => Suffix::StackFrames,
            What::GraphOpCreation(_) | What::DebuggedGraph(_) | What::DebuggedDevice(_) | What::OpLocation(_) => {
                Suffix::Graphs
            }
            What::Execution(_) => Suffix::Execution,
            What::GraphExecutionTrace(_) => Suffix::Traces,
        };
        let payload = DebugEvent { wall_time, what: Some(what) }.encode_to_vec();
        let mut channel = self.channel(suffix);
        if self.ring_size == 0 || Suffix::CATALOG.contains(&suffix) {
            return write_record(&mut channel.file, &payload);
        }
        if channel.ring.len() == self.ring_size {
            channel.ring.pop_front();
        }
        channel.ring.push_back(payload);
        Ok(())
    }

    /// A device's ID, which counts from 1. A new device is recorded.
    pub fn device_id(&self, device_name: &str) -> io::Result<i32> {
        let mut devices = self.devices.lock();
        if let Some(at) = devices.iter().position(|known| known == device_name) {
            return Ok(at as i32 + 1);
        }
        devices.push(device_name.into());
        let device_id = devices.len() as i32;
        self.write(now(), What::DebuggedDevice(DebuggedDevice { device_name: device_name.into(), device_id }))?;
        Ok(device_id)
    }

    /// Flushes sources, frames and graphs.
    pub fn flush_non_execution_files(&self) -> io::Result<()> {
        self.flush(&Suffix::CATALOG)
    }

    /// Appends and empties the circular buffers.
    pub fn flush_execution_files(&self) -> io::Result<()> {
        self.flush(&[Suffix::Traces, Suffix::Execution])
    }

    fn flush(&self, suffixes: &[Suffix]) -> io::Result<()> {
        suffixes.iter().try_for_each(|&suffix| {
            let Channel { file, ring } = &mut *self.channel(suffix);
            ring.drain(..).try_for_each(|payload| write_record(file, &payload))?;
            file.flush()
        })
    }
}

impl Drop for DumpWriter {
    fn drop(&mut self) {
        // A caller that needs to know about errors flushes first.
        let _ = self.flush(&Suffix::ALL);
    }
}
