//! From the user's paths to runs. Listing looks only at names and sizes; [`runs`] then reads first records.

pub mod foreign;
pub mod runs;
pub mod sets;

use self::foreign::Foreign;
use self::sets::SetFiles;
use crate::error::{Error, Result};
use crate::store::{Entry, Location};

/// What lies under the inputs.
#[derive(Default, PartialEq)]
pub struct Listing {
    pub sets: Vec<SetFiles>,
    pub foreign: Vec<Foreign>,
    /// Each input that holds nothing to convert, or cannot be read whole, with the reason.
    pub barren: Vec<(String, String)>,
}

impl Listing {
    /// With `may_appear`, an input that does not exist yet is merely empty.
    pub fn of(inputs: &[Location], may_appear: bool) -> Result<Self> {
        let mut listing = Self::default();
        for input in inputs {
            let file = input.entry()?;
            let mut entries = match &file {
                Some(file) => vec![file.clone()],
                None => input.list(usize::MAX, &mut |error| {
                    listing.barren.push((input.to_string(), format!("part of it cannot be read: {error}")));
                    Ok(())
                })?,
            };
            if entries.is_empty() && !may_appear {
                input.resolve()?;
            }
            let depth = input.to_string().len();
            entries.retain(|entry| file.is_some() || !is_ignored(entry, depth));
            let sets = match &file {
                Some(file) => SetFiles::around(&file.location)?.into_iter().collect(),
                None => SetFiles::group(&entries),
            };
            let foreign = foreign::find(input, &entries)?;
            if sets.is_empty() && foreign.is_empty() {
                listing.barren.push((input.to_string(), why_barren(&entries).into()));
            }
            listing.sets.extend(sets);
            listing.foreign.extend(foreign);
        }
        Ok(listing)
    }

    /// Fails when there is nothing at all to convert.
    pub fn require_any(self) -> Result<Self> {
        match self.barren.first() {
            _ if !self.sets.is_empty() || !self.foreign.is_empty() => Ok(self),
            Some((path, reason)) => Err(Error::NoDump { path: path.clone(), reason: reason.clone() }),
            None => Err(Error::InvalidOption("no input was given".into())),
        }
    }
}

/// macOS's resource forks, and the spools of an output that lies inside the input.
fn is_ignored(entry: &Entry, input_length: usize) -> bool {
    let path = entry.location.to_string();
    let mut below_input = path.get(input_length..).unwrap_or_default().split(['/', '\\']);
    below_input.any(|name| name.starts_with("._") || [".staging", ".spool"].contains(&name))
}

fn why_barren(entries: &[Entry]) -> &'static str {
    let names: Vec<String> = entries.iter().map(|entry| entry.location.name().to_lowercase()).collect();
    let any = |test: &dyn Fn(&str) -> bool| names.iter().any(|name| test(name));
    let archives = [".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"];
    if any(&|name| name == "saved_model.pb" || name == "saved_model.pbtxt") {
        "this SavedModel has no debug information; save it with options=tf.saved_model.SaveOptions(save_debug_info=True)"
    } else if any(&|name| name.starts_with("module_") && name.ends_with(".txt")) {
        "this XLA dump holds only text; add --xla_dump_hlo_as_proto to XLA_FLAGS and dump it again"
    } else if any(&|name| archives.iter().any(|extension| name.ends_with(extension))) {
        "no dump found, only an archive; unpack it first"
    } else {
        "no dump found; tf.debugging.experimental.enable_dump_debug_info writes one, as files named tfdbg_events.*"
    }
}
