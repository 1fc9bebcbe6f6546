//! Finds each frame's source file.
//!
//! `file_index` counts the files that one call of `enable_dump_debug_info` has seen. That is the position in
//! the set's file, unless a second thread restarted the count, a change of directory continued it, or records
//! were lost. A source record is written just before the first frame that uses it, and that frame, its
//! anchor, carries its true index.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::stacks::{Frame, Program, Source, Stack};
use crate::error::Result;

/// The source that each index stands for, within one enabling.
#[derive(Default)]
struct Numbering {
    sources: HashMap<i32, usize>,
    next_index: i32,
}

/// Sets each frame's `source`, and returns the frames that could be in either of two files.
///
/// `all_stacks` reads the executions, so it is called only when two numberings exist.
pub fn assign_sources(program: &mut Program, all_stacks: impl FnOnce() -> Result<Vec<Stack>>) -> Result<Vec<usize>> {
    let Program { sources, frames, frame_by_key, .. } = program;
    if assign_by_path(sources, frames) || assign_by_position(sources, frames) {
        return Ok(Vec::new());
    }
    let (numberings, owners) = find_numberings(sources, frames);
    let is_single = numberings.len() == 1;
    let groups = group_frames(frames.len(), frame_by_key, &if is_single { Vec::new() } else { all_stacks()? });
    // Threads that start together make numberings that cannot be told apart, so a group can have several.
    let mut owners_of_group: HashMap<usize, BTreeSet<usize>> = HashMap::default();
    owners.iter().zip(&groups).for_each(|(owner, &group)| owners_of_group.entry(group).or_default().extend(owner));
    let every_owner = (0..numberings.len()).collect();
    let mut ambiguous = Vec::new();
    for (at, frame) in frames.iter_mut().enumerate() {
        let possible = Some(&owners_of_group[&groups[at]]).filter(|owners| !owners.is_empty()).unwrap_or(&every_owner);
        let fits = possible.iter().filter_map(|&owner| numberings[owner].sources.get(&frame.spot.file_index).copied());
        let fits: Vec<usize> = fits.filter(|&source| is_single || could_hold(&sources[source], frame)).collect();
        if fits.iter().all(|&source| sources[source].text.path == sources[fits[0]].text.path) {
            frame.source =
                fits.iter().copied().find(|&source| sources[source].time <= frame.time).or(fits.first().copied());
        } else {
            ambiguous.push(at);
        }
    }
    Ok(ambiguous)
}

/// Whether a file has the frame's line and defines its function, as far as its text tells.
fn could_hold(source: &Source, frame: &Frame) -> bool {
    let (text, function) = (&source.text, &frame.spot.func);
    let has_line = || frame.line().is_some_and(|line| text.line(line as usize - 1).is_some());
    text.bytes() == 0 || (has_line() && (function.starts_with('<') || text.contains(&format!("def {function}"))))
}

/// Imported frames name their file.
fn assign_by_path(sources: &[Source], frames: &mut [Frame]) -> bool {
    let by_path: HashMap<&str, usize> =
        sources.iter().enumerate().map(|(at, source)| (&*source.text.path, at)).collect();
    frames.iter_mut().all(|frame| {
        frame.source = frame.spot.file_path.as_deref().and_then(|path| by_path.get(path).copied());
        frame.spot.file_path.is_some()
    })
}

/// The usual case needs no clock: every set counts its own files once, from 0.
fn assign_by_position(sources: &[Source], frames: &mut [Frame]) -> bool {
    frames.chunk_by_mut(|a, b| a.file_set == b.file_set).all(|frames| {
        let first = sources.partition_point(|source| source.file_set < frames[0].file_set);
        let own = &sources[first..sources.partition_point(|source| source.file_set <= frames[0].file_set)];
        let is_regular = !repeats_a_path(own)
            && own.iter().all(|source| !source.follows_gap)
            && frames.iter().all(|frame| (0..own.len() as i32).contains(&frame.spot.file_index))
            && (own[0].time <= frames[0].time
                || frames.iter().any(|frame| frame.spot.file_index + 1 == own.len() as i32));
        for frame in frames {
            frame.source = is_regular.then(|| first + frame.spot.file_index as usize);
        }
        is_regular
    })
}

fn repeats_a_path(sources: &[Source]) -> bool {
    let mut paths = HashSet::default();
    !sources.iter().all(|source| paths.insert(&source.text.path))
}

/// Returns the numberings, and for each anchor frame the one that it belongs to.
fn find_numberings(sources: &[Source], frames: &[Frame]) -> (Vec<Numbering>, Vec<Option<usize>>) {
    let may_restart = repeats_a_path(sources);
    let mut numberings = vec![Numbering::default()];
    let mut owners = vec![None; frames.len()];
    let mut order: Vec<usize> = (0..sources.len()).collect();
    if sources.first().map(|source| source.file_set) != sources.last().map(|source| source.file_set) {
        order.sort_by_key(|&at| sources[at].time);
    }
    let mut previous = None;
    for at in order {
        let source = &sources[at];
        let anchor = anchor(sources, at, frames);
        let anchored_index = anchor.map(|anchor| frames[anchor].spot.file_index);
        let continues = !source.follows_gap && previous.is_some_and(|previous: usize| previous + 1 == at);
        let continues = continues && sources[at - 1].file_set == source.file_set;
        let latest = numberings.len() - 1;
        let (owner, index) = match anchored_index {
            Some(index) if may_restart => {
                match numberings.iter().rposition(|numbering| numbering.next_index == index) {
                    Some(owner) => (owner, index),
                    None if index > 0 && latest == 0 && index > numberings[0].next_index => (0, index),
                    None => {
                        numberings.push(Numbering::default());
                        (latest + 1, index)
                    }
                }
            }
            _ if continues && !may_restart => (0, numberings[0].next_index),
            Some(index) if index >= numberings[0].next_index => (0, index),
            _ => continue,
        };
        previous = Some(at);
        numberings[owner].sources.insert(index, at);
        numberings[owner].next_index = index.saturating_add(1);
        if let Some(anchor) = anchor {
            owners[anchor] = Some(owner);
        }
    }
    (numberings, owners)
}

/// The first frame written after a source record and before the next one.
fn anchor(sources: &[Source], at: usize, frames: &[Frame]) -> Option<usize> {
    let source = &sources[at];
    let found = frames.partition_point(|frame| (frame.file_set, frame.time) < (source.file_set, source.time));
    let frame = frames.get(found).filter(|frame| frame.file_set == source.file_set && !frame.follows_gap)?;
    let next = sources.get(at + 1).filter(|next| next.file_set == source.file_set);
    next.is_none_or(|next| frame.time <= next.time).then_some(found)
}

/// For each frame, one frame that stands for all those that stacks connect it to.
///
/// Each enabling gives frames its own IDs, and all its stacks end in the same frames of the debugger.
fn group_frames(frame_count: usize, frame_by_key: &HashMap<u64, usize>, stacks: &[Stack]) -> Vec<usize> {
    fn root(parents: &mut [usize], mut frame: usize) -> usize {
        while parents[frame] != frame {
            parents[frame] = parents[parents[frame]];
            frame = parents[frame];
        }
        frame
    }
    let mut parents: Vec<usize> = (0..frame_count).collect();
    for stack in stacks {
        let frames: Vec<usize> = stack.frame_keys.iter().filter_map(|key| frame_by_key.get(key).copied()).collect();
        for pair in frames.windows(2) {
            let joined = root(&mut parents, pair[0]);
            parents[joined] = root(&mut parents, pair[1]);
        }
    }
    (0..frame_count).map(|frame| root(&mut parents, frame)).collect()
}
