//! Everything that the command prints goes through here.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::Progress;
use crate::error::{At, Result};
use crate::text::printable;

pub fn warn(message: impl Display) {
    // There is nowhere left to report a closed stderr.
    let _ = writeln!(io::stderr(), "{}", printable(message).replace('\n', "\\n"));
}

pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        // The reader, such as `head`, has what it wanted.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.at("stdout"),
    }
}

pub fn show(json: bool, data: &impl Serialize, text: impl Display) -> Result<()> {
    if !json {
        return print(&printable(text));
    }
    let document = serde_json::to_string_pretty(data).expect("results have only string keys");
    // JSON escapes the first 32 control characters, and leaves the others.
    let escape = |c: char| if c.is_control() && c != '\n' { format!("\\u{:04x}", c as u32) } else { c.into() };
    print(&document.chars().map(escape).chain(["\n".into()]).collect::<String>())
}

/// Shows a progress bar while `work` runs, if stderr is a terminal.
pub fn with_progress<T>(progress: &Progress, work: impl FnOnce() -> T) -> T {
    let style =
        ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left").expect("the template is valid");
    let (bar, (done, waiting)) = (ProgressBar::no_length().with_style(style), channel::<()>());
    if bar.is_hidden() {
        return work();
    }
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while waiting.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                let (position, length) = progress.bytes();
                bar.update(|state| _ = (state.set_len(length), state.set_pos(position)));
            }
            bar.finish_and_clear();
        });
        let result = work();
        drop(done);
        result
    })
}
