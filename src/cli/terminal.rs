//! Everything that the command prints goes through here.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::Progress;
use crate::error::{At, Result};

/// Spells out the characters with which a dump's text could steer a terminal or reorder a line.
pub fn printable(text: impl Display) -> String {
    let is_unsafe = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut safe = String::new();
    text.to_string().chars().for_each(|c| if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) });
    safe
}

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

/// Lines up columns. Those that hold only numbers are set to the right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let is_numeric = |column: usize| column > 1 && rows[1..].iter().all(|row| row[column].parse::<u64>().is_ok());
    let layout: Vec<_> = (0..rows[0].len()).map(|column| (width(column), is_numeric(column))).collect();
    let cell = |(text, &(width, is_numeric)): (&String, &(usize, bool))| {
        if is_numeric { format!("{text:>width$}  ") } else { format!("{text:width$}  ") }
    };
    rows.iter()
        .map(|row| {
            row.iter().zip(&layout).map(cell).collect::<String>().replace('\n', " ").trim_end().to_owned() + "\n"
        })
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(super::printable("a\x1b[2J\r\u{9b}é\n"), "a\\u{1b}[2J\\r\\u{9b}é\n");
    }
}
