//! tfdbg v1 directories, in which each file is one `Event`.

use foldhash::HashMap;
use prost::Message;
use rayon::prelude::*;

use super::events::{Sessions, Stream, TensorMetadata};
use super::recorder::Recorder;
use crate::decode::proto::{Event, GraphDef, event::What};
use crate::discover::foreign::{Foreign, V1_METADATA, v1_run_directory};
use crate::error::Result;
use crate::progress::Progress;
use crate::read::ranges::group_by_size;
use crate::store::Entry;

/// How much is read at once, on all cores.
const BATCH_BYTES: u64 = 16 << 20;

/// The microseconds that end a file's name, before any `-1` that avoids a clash.
pub fn time_of(file: &Entry) -> Option<u64> {
    file.location.name().rsplit('_').next()?.split('-').next()?.parse().ok()
}

pub fn read(input: &Foreign, recorder: &Recorder, progress: &Progress) -> Result<()> {
    let place = |file| Some((time_of(file)?, v1_run_directory(&file.location)?.to_string(), file));
    let mut files: Vec<(u64, String, &Entry)> = input.files.par_iter().filter_map(place).collect();
    // A run's metadata opens it, so it goes before tensors of the same microsecond.
    files.sort_by_cached_key(|(time, _, file)| {
        (*time, !file.location.name().starts_with("_tfdbg_graph_"), !file.location.name().starts_with(V1_METADATA))
    });
    let mut streams: HashMap<&str, (Stream, usize)> = HashMap::default();
    files.iter().for_each(|(_, directory, _)| streams.entry(directory).or_default().1 += 1);
    let sessions = Sessions::default();
    for batch in group_by_size(&files, BATCH_BYTES, |(_, _, file)| file.size + 1024) {
        progress.advance(0)?;
        let events: Result<Vec<_>> =
            batch.par_iter().map(|(_, _, file)| Ok(Event::decode(bytes::Bytes::from(file.read_all()?)))).collect();
        for ((_, directory, file), event) in batch.iter().zip(events?) {
            let (stream, files_left) = streams.get_mut(&**directory).expect("every directory has a stream");
            match event {
                Ok(event) => record(event, &file.location.to_string(), stream, &sessions, recorder)?,
                Err(error) => recorder.problem(&file.location, format!("The file is cut short or damaged: {error}"))?,
            }
            *files_left -= 1;
            if *files_left == 0 {
                stream.end_runs(recorder, &sessions)?;
            }
        }
    }
    Ok(())
}

fn record(event: Event, path: &str, stream: &mut Stream, sessions: &Sessions, recorder: &Recorder) -> Result<()> {
    match event.what {
        Some(What::GraphDef(bytes)) => match GraphDef::decode(&bytes[..]) {
            Ok(graph) => stream.graph(recorder, event.wall_time, "", &graph),
            Err(error) => recorder.problem(path, format!("The graph is damaged: {error}")),
        },
        Some(What::LogMessage(log)) => {
            // Runs that share a directory follow one another.
            stream.end_runs(recorder, sessions)?;
            let has_begun = stream.begin_run(sessions, event.wall_time, &log.message);
            if has_begun { Ok(()) } else { recorder.problem(path, "The run's metadata is damaged") }
        }
        Some(What::Summary(summary)) => summary.value.into_iter().try_for_each(|value| {
            let device = TensorMetadata::of(&value).device;
            stream.tensor(recorder, path, event.wall_time, &value.node_name, &device, value.tensor.unwrap_or_default())
        }),
        None => recorder.problem(path, "The file is empty or cut short"),
    }
}
