//! Turns a stored stack into the frames that are shown. Every traceback that is printed comes from here.

use std::fmt;
use std::str::FromStr;

use foldhash::HashMap;
use serde::Serialize;

use super::dataset::RunTables;
use crate::error::{Error, Result};
use crate::tables::Table;

/// One frame of a stack. All is `None` for a frame that the dump lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Frame {
    /// The file.
    pub file_path: Option<String>,
    /// The line, from 1.
    pub line: Option<i64>,
    /// The Python function.
    pub function: Option<String>,
    /// The line's text.
    pub code: Option<String>,
    /// Whether it is the user's code.
    pub is_user: Option<bool>,
}

/// Shows the frames at one line as being somewhere else. It is written `FILE:LINE=FILE:LINE[:FUNCTION]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    from: (String, i64),
    to: (String, i64),
    function: Option<String>,
}

impl FromStr for Mapping {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // A path can hold both separators, so the numbers decide where it ends.
        let place =
            |text: &str| text.rsplit_once(':').and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
        let at_sign = |(at, _): (usize, &str)| {
            let (from, target) = (place(&text[..at])?, &text[at + 1..]);
            let named =
                || target.rsplit_once(':').and_then(|(rest, function)| Some((place(rest)?, Some(function.into()))));
            let (to, function) = place(target).map(|to| (to, None)).or_else(named)?;
            Some(Self { from, to, function })
        };
        let invalid = || Error::InvalidOption(format!("{text:?} is not FILE:LINE=FILE:LINE[:FUNCTION]"));
        text.match_indices('=').find_map(at_sign).ok_or_else(invalid)
    }
}

/// Which frames to show, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TracebackOptions {
    /// Keep the frames of libraries, TensorFlow's too.
    pub all_frames: bool,
    /// Files to leave out, by their exact path as it was recorded.
    pub hide: Vec<String>,
    /// Lines to show as other lines.
    pub map: Vec<Mapping>,
    /// Show the innermost frame first.
    pub reverse: bool,
    /// Stop after keeping this many frames. 0 is no limit.
    pub limit: usize,
}

impl TracebackOptions {
    /// Orders, filters, maps and limits a stack that is given outermost first, in that order, as TensorFlow does.
    ///
    /// The filter sees the original file, and a mapped frame is not mapped again. A stack with no frame of the
    /// user's keeps those of libraries.
    pub fn apply(&self, stack: &[Frame]) -> Vec<Frame> {
        let keeps_libraries = self.all_frames || stack.iter().all(|frame| frame.is_user != Some(true));
        let is_kept = |frame: &&Frame| {
            (keeps_libraries || frame.is_user != Some(false))
                && frame.file_path.as_ref().is_none_or(|path| !self.hide.contains(path))
        };
        let map = |frame: &Frame| {
            let is_here = |mapping: &&Mapping| {
                frame.file_path.as_ref() == Some(&mapping.from.0) && frame.line == Some(mapping.from.1)
            };
            self.map.iter().find(is_here).cloned().map_or(
                frame.clone(),
                |Mapping { to: (file, line), function, .. }| Frame {
                    file_path: Some(file),
                    line: Some(line),
                    function,
                    code: None,
                    is_user: frame.is_user,
                },
            )
        };
        let ordered = (0..stack.len()).map(|at| &stack[if self.reverse { stack.len() - 1 - at } else { at }]);
        ordered.filter(is_kept).map(map).take(if self.limit == 0 { usize::MAX } else { self.limit }).collect()
    }
}

impl fmt::Display for Frame {
    /// As Python prints it, which editors and terminals turn into a link.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return write!(f, "    (a frame that the dump lost)");
        }
        write!(f, "    File \"{}\"", self.file_path.as_deref().unwrap_or("?"))?;
        self.line.iter().try_for_each(|line| write!(f, ", line {line}"))?;
        self.function.iter().try_for_each(|function| write!(f, ", in {function}"))?;
        self.code.iter().try_for_each(|code| write!(f, "\n      {}", code.trim()))
    }
}

/// Stored stacks, by ID.
pub(crate) struct Stacks(HashMap<i64, Vec<Frame>>);

impl Stacks {
    pub fn load(tables: &RunTables, ids: impl IntoIterator<Item = Option<i64>>) -> Result<Self> {
        let mut stacks: HashMap<i64, Vec<Frame>> = ids.into_iter().flatten().map(|id| (id, Vec::new())).collect();
        for group in tables.groups(Table::Stacks)? {
            let group = group?;
            let only_ids = group.read(&["stack_id"])?;
            let ids = only_ids.ints("stack_id");
            let wanted: Vec<usize> =
                (0..only_ids.len()).filter(|&row| ids(row).is_some_and(|id| stacks.contains_key(&id))).collect();
            if wanted.is_empty() {
                continue;
            }
            let rows = group.read(&["file_path", "line", "function", "code", "is_user"])?;
            let (lines, is_user) = (rows.ints("line"), rows.flags("is_user"));
            for row in wanted {
                let [file_path, function, code] = ["file_path", "function", "code"].map(|name| rows.text(name, row));
                let frame = Frame { file_path, line: lines(row), function, code, is_user: is_user(row) };
                stacks.entry(ids(row).unwrap_or_default()).or_default().push(frame);
            }
        }
        Ok(Self(stacks))
    }

    pub fn get(&self, id: Option<i64>) -> &[Frame] {
        id.and_then(|id| self.0.get(&id)).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(options: &TracebackOptions) -> Vec<String> {
        let frame = |(file, is_user): (&str, bool)| Frame {
            file_path: Some(file.into()),
            line: Some(1),
            is_user: Some(is_user),
            ..Frame::default()
        };
        let stack = [("a", true), ("b", true), ("c", true), ("library", false)].map(frame);
        options.apply(&stack).into_iter().filter_map(|frame| frame.file_path).collect()
    }

    #[test]
    fn the_filter_sees_the_original_file_and_mappings_do_not_chain() {
        let map = ["a:1=b:1", "b:1=c:1:f"].map(|text| text.parse().unwrap()).into();
        assert_eq!(shown(&TracebackOptions { map, hide: vec!["c".into()], ..Default::default() }), ["b", "c"]);
    }

    #[test]
    fn the_limit_counts_kept_frames_in_visiting_order() {
        assert_eq!(shown(&TracebackOptions { reverse: true, limit: 2, ..Default::default() }), ["c", "b"]);
        assert_eq!(
            shown(&TracebackOptions { reverse: true, limit: 1, all_frames: true, ..Default::default() }),
            ["library"]
        );
    }

    #[test]
    fn a_mapping_takes_paths_with_separators() {
        let mapping: Mapping = r"C:\lr=1\a.py:3=C:\b.py:4:f".parse().unwrap();
        assert_eq!((mapping.from.0.as_str(), mapping.to.1, mapping.function), (r"C:\lr=1\a.py", 4, Some("f".into())));
        assert!("a.py=b.py".parse::<Mapping>().is_err());
    }
}
