//! Tables in kubectl's manner: no borders, so that `grep` and `awk` work on them.

use std::fmt;

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};

use super::printable;

/// How many rows a table shows without `--all`, which is about a screenful.
const MOST_ROWS: usize = 30;

/// A table whose cells are made [`printable`]. In a terminal, the last column wraps to fit.
pub struct Table {
    table: comfy_table::Table,
    most: usize,
    left_out: usize,
}

impl Table {
    /// A `>` before a heading aligns that column to the right, for numbers.
    pub fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let headings: Vec<String> =
            headings.into_iter().map(|heading| printable(heading.as_ref()).into_owned()).collect();
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
        for (index, (column, heading)) in table.column_iter_mut().zip(&headings).enumerate() {
            let is_last = index + 1 == headings.len();
            column.set_padding((0, if is_last { 0 } else { 2 }));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
            if !is_last || heading.starts_with('>') {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        Self { table, most: usize::MAX, left_out: 0 }
    }

    /// Unless `all` is set, keeps a screenful of rows and says how many more `--all` would show.
    #[must_use]
    pub fn brief_unless(mut self, all: bool) -> Self {
        self.most = if all { usize::MAX } else { MOST_ROWS };
        self
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        if self.table.row_count() == self.most {
            self.left_out += 1;
        } else {
            self.table.add_row(cells.into_iter().map(|cell| printable(cell.as_ref()).into_owned()));
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A last column that is narrower than this reads worse than lines that the terminal breaks.
        const NARROWEST: usize = 30;

        let mut table = self.table.clone();
        let fixed: usize =
            table.column_max_content_widths().iter().rev().skip(1).map(|&width| usize::from(width) + 2).sum();
        if table.width().is_some_and(|width| usize::from(width) >= fixed + NARROWEST) {
            table.set_content_arrangement(ContentArrangement::Dynamic);
        }
        writeln!(f, "{}", table.trim_fmt())?;
        if self.left_out > 0 {
            writeln!(f, "... and {} more; --all shows them", self.left_out)?;
        }
        Ok(())
    }
}
