//! Source files, frames, and the stacks that are made of them.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::items::SourceText;
use super::paths::UserCode;
use crate::decode::event::frame_ids;
use crate::decode::proto::FileLineCol;
use crate::read::scan::Malformed;
use crate::tables::rows::Origin;
use crate::text::stated;

/// Hashed from the encoded stack, so that workers agree on it without talking and need not parse a repeat.
#[inline]
pub fn stack_id(code_location: &[u8]) -> i64 {
    (crate::ids::key(code_location) >> 11) as i64
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stack {
    pub id: i64,
    /// Outermost first.
    pub frame_keys: Arc<[u64]>,
}

impl Stack {
    /// `None` when it has no frames.
    pub fn decode(code_location: &[u8]) -> Result<Option<Self>, Malformed> {
        let frame_keys: Arc<[u64]> = frame_ids(code_location)?.into_iter().map(crate::ids::key).collect();
        Ok((!frame_keys.is_empty()).then(|| Self { id: stack_id(code_location), frame_keys }))
    }
}

pub struct Source {
    pub id: i64,
    pub file_set: usize,
    pub time: Option<i64>,
    pub follows_gap: bool,
    pub text: SourceText,
}

pub struct Frame {
    pub id: i64,
    pub file_set: usize,
    pub time: Option<i64>,
    pub follows_gap: bool,
    pub spot: FileLineCol,
    /// Its place in [`Program::sources`].
    pub source: Option<usize>,
    pub is_user: Option<bool>,
}

/// What a stack comes to, given the frames that are known.
#[derive(Clone, Copy)]
pub struct Resolved {
    pub id: i64,
    user_frame: Option<usize>,
    pub is_complete: bool,
}

#[derive(Default)]
pub struct Program {
    pub sources: Vec<Source>,
    pub frames: Vec<Frame>,
    pub frame_by_key: HashMap<u64, usize>,
    pub no_source: bool,
}

impl Program {
    /// Call it once the frames have their sources.
    pub fn mark_user_frames(&mut self, user_code: &UserCode) {
        let mut verdicts = HashMap::default();
        let mut judge = |path| *verdicts.entry(path).or_insert_with(|| user_code.contains(path));
        let marks: Vec<_> = self.frames.iter().map(|frame| self.path(frame).map(&mut judge)).collect();
        self.frames.iter_mut().zip(marks).for_each(|(frame, is_user)| frame.is_user = is_user);
    }

    pub fn frame(&self, key: u64) -> Option<&Frame> {
        self.frame_by_key.get(&key).map(|&index| &self.frames[index])
    }

    pub fn path<'a>(&'a self, frame: &'a Frame) -> Option<&'a str> {
        frame.spot.file_path.as_deref().or(frame.source.map(|source| &*self.sources[source].text.path)).and_then(stated)
    }

    pub fn code<'a>(&'a self, frame: &'a Frame) -> Option<&'a str> {
        let from_source = || self.sources[frame.source?].text.line(usize::try_from(frame.line()? - 1).ok()?);
        from_source().or(stated(&frame.spot.code)).filter(|_| !self.no_source)
    }

    pub fn resolve(&self, stack: &Stack) -> Resolved {
        let mut resolved = Resolved { id: stack.id, user_frame: None, is_complete: true };
        for key in stack.frame_keys.iter() {
            match self.frame_by_key.get(key).map(|&index| (index, self.frames[index].is_user)) {
                Some((index, Some(true))) => resolved.user_frame = Some(index),
                Some((_, Some(false))) => {}
                // The lost frame may be the user's, so one further out would be a guess.
                _ => (resolved.user_frame, resolved.is_complete) = (None, false),
            }
        }
        resolved
    }

    pub fn origin(&self, stack: Option<Resolved>) -> Origin<'_> {
        let frame = stack.and_then(|stack| stack.user_frame).map(|index| &self.frames[index]);
        Origin {
            stack_id: stack.map(|stack| stack.id),
            user_file: frame.and_then(|frame| self.path(frame)),
            user_line: frame.and_then(Frame::line),
            user_function: frame.and_then(Frame::function),
            user_code: frame.and_then(|frame| self.code(frame)),
        }
    }
}

impl Frame {
    pub fn line(&self) -> Option<i32> {
        Some(self.spot.line).filter(|line| *line > 0)
    }

    pub fn function(&self) -> Option<&str> {
        stated(&self.spot.func)
    }
}
