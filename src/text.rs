//! Text from a dump, on its way in and on its way to a terminal.

use std::fmt::Display;
use std::sync::Arc;

use foldhash::HashSet;

/// Text from a dump. TensorFlow writes only UTF-8, and anything else should not cost a row.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

/// Protocol buffers write an absent string as an empty one.
pub fn stated(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

/// Keeps one copy of each name.
#[derive(Default)]
pub struct Interner(HashSet<Arc<str>>);

impl Interner {
    pub fn get(&mut self, text: &str) -> Arc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            self.0.insert(text.clone());
            text
        })
    }
}

/// Spells out the characters with which a dump's text could steer a terminal or reorder a line.
pub fn printable(text: impl Display) -> String {
    let is_unsafe = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut safe = String::new();
    text.to_string().chars().for_each(|c| if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) });
    safe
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
