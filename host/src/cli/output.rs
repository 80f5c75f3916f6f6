//! Writes what the commands print. No control character from a plugin, an app or a file reaches the terminal.

use std::io::{IsTerminal, Write};

use anyhow::Result;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
}

pub fn json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// Writes to standard output. A reader that has had enough, such as `head`, ends the command.
pub fn print(text: impl AsRef<str>) -> Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(crate::domain::text::lines(text.as_ref()).as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => Ok(written?),
    }
}

/// One line of standard error that is written over and over, if that is a terminal.
pub struct Progress(bool);

impl Progress {
    /// A longer line would wrap, and only its end would be written over.
    const WIDTH: usize = 78;

    pub fn new() -> Self {
        Self(std::io::stderr().is_terminal())
    }

    pub fn show(&self, line: &str) {
        if self.0 {
            write!(std::io::stderr(), "\r\x1b[K{}", crate::domain::text::line(line, Self::WIDTH)).ok();
        }
    }

    pub fn clear(&self) {
        self.show("");
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Lines up rows in columns. None if there are no rows.
pub fn table<const N: usize>(titles: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Option<String> {
    let clean = rows.into_iter().map(|row| row.map(|cell| crate::domain::text::line(&cell, 1000)));
    let rows: Vec<_> = [titles.map(String::from)].into_iter().chain(clean).collect();
    let widths: [usize; N] = std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    (rows.len() > 1).then(|| rows.iter().map(line).collect())
}
