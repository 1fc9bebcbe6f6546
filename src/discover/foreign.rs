//! Recognises the inputs that are not Debugger V2 dumps.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::store::{Entry, Location};

pub const V1_METADATA: &str = "_tfdbg_core_metadata_";
pub const V1_DEVICE: &str = "_tfdbg_device_";
const DEBUG_INFO: &str = "saved_model_debug_info.pb";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// tfdbg v1's `file://` output.
    V1Directory,
    /// A `GraphDebugInfo`, followed by the `SavedModel` if there is one.
    SavedModel,
    /// A `GraphDebugInfo`, followed by the `MetaGraphDef` if there is one.
    DebugFile,
    Hlo,
}

impl Form {
    /// A value of `runs.kind`.
    pub fn kind(self) -> &'static str {
        match self {
            Self::V1Directory => "tfdbg1",
            Self::SavedModel | Self::DebugFile => "saved_model",
            Self::Hlo => "hlo",
        }
    }
}

/// One input, which becomes one run.
#[derive(Clone, PartialEq)]
pub struct Foreign {
    pub form: Form,
    pub root: Location,
    pub files: Vec<Entry>,
}

impl Foreign {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

/// The directory of the `Session.run`, or of the several, that wrote a v1 file.
pub fn v1_run_directory(file: &Location) -> Option<Location> {
    if !file.to_string().contains("_tfdbg_") {
        return None;
    }
    let mut lineage = std::iter::successors(Some(file.clone()), |location| location.parent());
    let top =
        lineage.find(|location| [V1_METADATA, V1_DEVICE].iter().any(|start| location.name().starts_with(start)))?;
    Some(top.directory())
}

/// Finds them among the files of one input.
pub fn find(input: &Location, entries: &[Entry]) -> Result<Vec<Foreign>> {
    // A file that the user named is reported rather than passed over, if it is unsound.
    let is_named = entries.first().is_some_and(|entry| entry.location == *input);
    // Anything inside a run's directory stands for that run.
    if let Some(run) = v1_run_directory(input) {
        return find(&run, &run.list(usize::MAX, &mut Err)?);
    }
    let mut found: BTreeMap<(Form, String), Foreign> = BTreeMap::new();
    let mut add = |form, root: Location, files: Vec<Entry>| {
        found.entry((form, root.to_string())).or_insert(Foreign { form, root, files: Vec::new() }).files.extend(files);
    };
    for entry in entries {
        let (name, directory) = (entry.location.name(), entry.location.directory());
        let with = |graph: Option<Entry>| [entry.clone()].into_iter().chain(graph).collect();
        if let Some(run) = v1_run_directory(&entry.location) {
            let is_one_of_many =
                run.name().strip_prefix("run_").is_some_and(|rest| rest.replacen('_', "", 1).parse::<u128>().is_ok());
            add(
                Form::V1Directory,
                if is_one_of_many && run.to_string().len() > input.to_string().len() { run.directory() } else { run },
                with(None),
            );
        } else if name.ends_with(".hlo.pb") || name.ends_with(".hlo.pb.gz") {
            add(Form::Hlo, if is_named { input.clone() } else { directory }, with(None));
        } else if name == DEBUG_INFO {
            let model = directory.resolve()?.directory();
            add(Form::SavedModel, model.clone(), with(model.join("saved_model.pb").entry()?));
        } else if name == "saved_model.pb" && is_named {
            if let Some(info) = directory.join("debug").join(DEBUG_INFO).entry()? {
                add(Form::SavedModel, directory, vec![info, entry.clone()]);
            }
        } else if let Some(stem) = name.strip_suffix(".debug")
            && (is_named || starts_like_debug_info(entry))
        {
            add(Form::DebugFile, entry.location.clone(), with(directory.join(&format!("{stem}.meta")).entry()?));
        }
    }
    Ok(found.into_values().collect())
}

/// Logs and symbol files end in `.debug` too. A `GraphDebugInfo` starts with the name of a source file.
fn starts_like_debug_info(entry: &Entry) -> bool {
    let head = entry.read(0..entry.size.min(4096)).unwrap_or_default();
    let Some((0x0a, mut rest)) = head.split_first().map(|(first, rest)| (*first, rest)) else { return false };
    let length = crate::decode::event::varint(&mut rest).unwrap_or(0) as usize;
    rest.get(..length).is_some_and(|path| path.ends_with(b".py") || path.ends_with(b">"))
}
