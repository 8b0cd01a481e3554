//! A table, and its layout on a terminal of 80 columns.

use std::fmt::Write as _;

use anstyle::Style;
use text::printable;
use textwrap::core::display_width;

use super::wrap;

pub const WIDTH: usize = 80;
const GAP: usize = 2;
/// Room for the name of a call.
const NARROWEST_COLUMN: usize = 22;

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

    /// Adds a first column, with one cell for each row.
    pub fn with_first(mut self, name: &'static str, cells: impl IntoIterator<Item = String>) -> Self {
        self.columns.insert(0, (name, Align::Left));
        for (row, cell) in self.rows.iter_mut().zip(cells) {
            row.insert(0, cell);
        }
        self
    }

    /// Nothing is cut off: text that does not fit its column is wrapped below.
    pub fn to_text(&self, indent: usize) -> String {
        self.lay_out(indent, WIDTH)
    }

    /// Each row is one line, however long.
    pub fn to_unwrapped_text(&self) -> String {
        self.lay_out(0, usize::MAX)
    }

    fn lay_out(&self, indent: usize, width: usize) -> String {
        let mut rows: Vec<Vec<String>> = vec![self.columns.iter().map(|(name, _)| (*name).to_owned()).collect()];
        for row in &self.rows {
            rows.push(row.iter().map(|cell| printable(cell)).collect());
        }
        let widths = self.widths(&rows, width - indent);
        let mut text = String::new();
        for (position, row) in rows.iter().enumerate() {
            let style = if position == 0 { Style::new().bold() } else { Style::new() };
            for line in self.lines_of_row(row, &widths) {
                let _ = writeln!(text, "{:indent$}{style}{}{style:#}", "", line.trim_end());
            }
        }
        text
    }

    /// The widest column gives way until all fit, but none so far that an address would not.
    fn widths(&self, rows: &[Vec<String>], room: usize) -> Vec<usize> {
        let most = |measure: fn(&str) -> usize| -> Vec<_> {
            let of_column = |column: usize| rows.iter().map(|row| measure(&row[column])).max().unwrap_or(0);
            (0..self.columns.len()).map(of_column).collect()
        };
        let mut widths = most(display_width);
        let narrowest = most(|cell| wrap::narrowest(cell).max(display_width(cell).min(NARROWEST_COLUMN)));
        let room = room - GAP * (widths.len() - 1);
        while widths.iter().sum::<usize>() > room {
            let with_room = widths.iter_mut().zip(&narrowest).filter(|(width, narrowest)| **width > **narrowest);
            let Some(widest) = with_room.map(|(width, _)| width).max() else { break };
            *widest -= 1;
        }
        widths
    }

    fn lines_of_row(&self, row: &[String], widths: &[usize]) -> Vec<String> {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, &width)| wrap::lines(cell, width)).collect();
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
