//! A table, and its layout on a terminal of 80 columns.

use std::fmt::Write as _;

use anstyle::Style;
use facts::text::printable;
use textwrap::core::display_width;

pub const WIDTH: usize = 80;
const GAP: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

pub struct Table {
    pub columns: Vec<(&'static str, Align)>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// `text` columns come first, then `figures`.
    pub fn new(text: &[&'static str], figures: &[&'static str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let columns =
            text.iter().map(|&name| (name, Align::Left)).chain(figures.iter().map(|&name| (name, Align::Right)));
        Self { columns: columns.collect(), rows: rows.into_iter().collect() }
    }

    /// Nothing is cut off: text that does not fit its column is wrapped below.
    pub fn to_text(&self, indent: usize) -> String {
        let header = self.columns.iter().map(|(name, _)| (*name).to_owned()).collect();
        let body = self.rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect());
        let rows: Vec<Vec<String>> = std::iter::once(header).chain(body).collect();
        let widest = |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
        let mut widths: Vec<_> = (0..self.columns.len()).map(widest).collect();
        let room = WIDTH - indent - GAP * (widths.len() - 1);
        while widths.iter().sum::<usize>() > room {
            widths.iter_mut().max().into_iter().for_each(|width| *width -= 1);
        }

        let mut text = String::new();
        for (index, row) in rows.iter().enumerate() {
            let style = if index == 0 { Style::new().bold() } else { Style::new() };
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, &width)| textwrap::wrap(cell, wrapping(width))).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let padded = cells.iter().zip(&widths).zip(&self.columns).map(|((cell, width), (_, align))| {
                    let part = cell.get(line).map_or("", |part| part);
                    let padding = " ".repeat(width.saturating_sub(display_width(part)));
                    if *align == Align::Left { format!("{part}{padding}") } else { format!("{padding}{part}") }
                });
                let line = padded.collect::<Vec<_>>().join(&" ".repeat(GAP));
                let _ = writeln!(text, "{:indent$}{style}{}{style:#}", "", line.trim_end());
            }
        }
        text
    }
}

/// Breaks at spaces only, so that an option or an address can be copied whole.
pub fn wrapping<'a>(width: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_and_wide_text_fits_and_nothing_is_lost() {
        let table = Table::new(&["Name"], &["Time"], [vec!["漢".repeat(90), "1.0 s".into()]]);
        let text = anstream::adapter::strip_str(&table.to_text(2)).to_string();
        assert_eq!(text.lines().map(display_width).max(), Some(WIDTH));
        assert_eq!(text.matches('漢').count(), 90);
    }
}
