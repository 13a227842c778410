//! Dictionary-encoded columns.

use serde::de::DeserializeOwned;

use crate::bindings::wasched::policy::types;

/// One value per row, with each distinct value stored once.
///
/// The fastest rules decide once per distinct value, with [`map`](Self::map) or [`rows_where`](Self::rows_where).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column<T> {
    values: Vec<T>,
    index: Vec<u32>,
}

/// A label, an annotation or a field of every row; `None` where a row lacks it.
pub type TextColumn = Column<Option<String>>;

impl<T> Column<T> {
    /// Row `i` holds `values[index[i]]`.
    pub fn new(values: Vec<T>, index: Vec<u32>) -> Self {
        Self { values, index }
    }

    /// The value of one row. Panics if there is no such row.
    #[inline]
    pub fn get(&self, row: usize) -> &T {
        &self.values[self.index[row] as usize]
    }

    /// The distinct values.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// For each row, where its value stands in [`values`](Self::values).
    pub fn index(&self) -> &[u32] {
        &self.index
    }

    /// The value of every row, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.index.iter().map(|&value| &self.values[value as usize])
    }

    pub(crate) fn into_parts(self) -> (Vec<T>, Vec<u32>) {
        (self.values, self.index)
    }

    /// Converts each distinct value once.
    pub fn map<'a, U>(&'a self, convert: impl FnMut(&'a T) -> U) -> Column<U> {
        Column { values: self.values.iter().map(convert).collect(), index: self.index.clone() }
    }

    /// The rows whose value passes `test`, which is called once for each distinct value.
    pub fn rows_where(&self, test: impl FnMut(&T) -> bool) -> Vec<u32> {
        let passes: Vec<bool> = self.values.iter().map(test).collect();
        if !passes.contains(&true) {
            return Vec::new();
        }
        // Writing every row and advancing past the wanted ones has no branch to mispredict.
        let mut rows = vec![0; self.index.len()];
        let mut count = 0;
        for (row, &value) in (0..).zip(&self.index) {
            rows[count] = row;
            count += usize::from(passes[value as usize]);
        }
        rows.truncate(count);
        rows
    }
}

impl TextColumn {
    /// The text of one row. Panics if there is no such row.
    #[inline]
    pub fn text(&self, row: usize) -> Option<&str> {
        self.get(row).as_deref()
    }

    /// Reads each distinct value as JSON. A malformed value is an error in its own rows only.
    pub fn json<T: DeserializeOwned>(&self) -> Column<Option<serde_json::Result<T>>> {
        self.map(|text| text.as_deref().map(serde_json::from_str))
    }

    pub(crate) fn from_host(column: types::TextColumn) -> Self {
        Self::new(column.values, column.index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_where_asks_once_per_distinct_value() {
        let column = Column::new(vec!["a", "b"], vec![0, 1, 1, 0, 1]);
        let mut asked = 0;
        let rows = column.rows_where(|value| {
            asked += 1;
            *value == "b"
        });
        assert_eq!((rows, asked), (vec![1, 2, 4], 2));
        assert_eq!(column.rows_where(|_| true), [0, 1, 2, 3, 4]);
        assert!(column.rows_where(|_| false).is_empty());
    }

    #[test]
    fn malformed_json_spoils_only_its_own_rows() {
        let column = TextColumn::new(vec![Some("[1]".into()), Some("[".into()), None], vec![0, 1, 2]);
        let parsed = column.json::<Vec<u8>>();
        assert!(matches!(parsed.get(0), Some(Ok(list)) if list == &[1]));
        assert!(matches!(parsed.get(1), Some(Err(_))));
        assert!(parsed.get(2).is_none());
    }
}
