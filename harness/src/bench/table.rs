//! Tables that line up in a terminal and are valid Markdown.

use std::fmt;

/// The first column is text, and by default the others are figures.
pub(crate) struct Table {
    rows: Vec<Vec<String>>,
    text_columns: Vec<usize>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let headings = headings.iter().map(ToString::to_string).collect();
        Self {
            rows: vec![headings],
            text_columns: vec![0],
        }
    }

    pub fn with_text_in(mut self, columns: &[usize]) -> Self {
        self.text_columns.extend(columns);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    pub fn push(&mut self, row: impl Into<Vec<String>>) {
        self.rows.push(row.into());
    }
}

impl fmt::Display for Table {
    /// Leaves out the columns that have only a heading.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cells = |column: usize| self.rows.iter().map(move |row| row[column].chars().count());
        let columns: Vec<(usize, usize)> = (0..self.rows[0].len())
            .filter(|&column| cells(column).skip(1).any(|width| width > 0))
            .map(|column| (column, cells(column).fold(3, usize::max)))
            .collect();
        let is_text = |column| self.text_columns.contains(&column);
        for (index, row) in self.rows.iter().enumerate() {
            for &(column, width) in &columns {
                match is_text(column) {
                    true => write!(f, "| {:<width$} ", row[column])?,
                    false => write!(f, "| {:>width$} ", row[column])?,
                }
            }
            writeln!(f, "|")?;
            if index == 0 {
                for &(column, width) in &columns {
                    let end = if is_text(column) { '-' } else { ':' };
                    write!(f, "| {end:->width$} ")?;
                }
                writeln!(f, "|")?;
            }
        }
        Ok(())
    }
}

/// A time in the unit that suits it.
pub(super) fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-6 => format!("{:.0} ns", seconds * 1e9),
        ..1e-3 => format!("{:.1} µs", seconds * 1e6),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

/// An empty cell for a figure that is missing.
pub(super) fn cell(figure: Option<impl fmt::Display>) -> String {
    figure.map_or_else(String::new, |figure| format!("{figure:.2}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_empty_ones_go() {
        let mut table = Table::new(&["Name", "Empty", "Time"]);
        table.push(["a".into(), String::new(), duration(2.5e-6)]);
        let expected = "| Name |   Time |\n| ---- | -----: |\n| a    | 2.5 µs |\n";
        assert_eq!(table.to_string(), expected);
    }
}
