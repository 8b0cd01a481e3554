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
        let mut columns: Vec<_> = text.iter().map(|&name| (name, Align::Left)).collect();
        columns.extend(figures.iter().map(|&name| (name, Align::Right)));
        Self { columns, rows: rows.into_iter().collect() }
    }

    /// Nothing is cut off: text that does not fit its column is wrapped below.
    pub fn to_text(&self, indent: usize) -> String {
        let mut rows: Vec<Vec<String>> = vec![self.columns.iter().map(|(name, _)| (*name).to_owned()).collect()];
        for row in &self.rows {
            rows.push(row.iter().map(|cell| printable(cell)).collect());
        }
        let widths = self.widths(&rows, WIDTH - indent);
        let mut text = String::new();
        for (position, row) in rows.iter().enumerate() {
            let style = if position == 0 { Style::new().bold() } else { Style::new() };
            for line in self.lines_of_row(row, &widths) {
                let _ = writeln!(text, "{:indent$}{style}{}{style:#}", "", line.trim_end());
            }
        }
        text
    }

    /// The widest column gives way until all fit.
    fn widths(&self, rows: &[Vec<String>], room: usize) -> Vec<usize> {
        let widest_cell = |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
        let mut widths: Vec<_> = (0..self.columns.len()).map(widest_cell).collect();
        let room = room - GAP * (widths.len() - 1);
        while widths.iter().sum::<usize>() > room {
            if let Some(widest) = widths.iter_mut().max() {
                *widest -= 1;
            }
        }
        widths
    }

    fn lines_of_row(&self, row: &[String], widths: &[usize]) -> Vec<String> {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, &width)| textwrap::wrap(cell, wrapping(width))).collect();
        let height = cells.iter().map(Vec::len).max().unwrap_or(0);
        let mut lines = vec![String::new(); height];
        for (column, cell) in cells.iter().enumerate() {
            let (_, align) = self.columns[column];
            for (position, line) in lines.iter_mut().enumerate() {
                let part = cell.get(position).map_or("", |part| part);
                let padding = widths[column].saturating_sub(display_width(part));
                let _ = match align {
                    Align::Left => write!(line, "{part}{:padding$}{:GAP$}", "", ""),
                    Align::Right => write!(line, "{:padding$}{part}{:GAP$}", "", ""),
                };
            }
        }
        lines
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
