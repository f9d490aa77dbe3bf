//! Tuples, stored as columns in Arrow's buffers. Nothing here allocates for each tuple.

mod builder;
mod codec;
mod column;
mod value;

use gale_spec::Field;

pub use builder::{BatchBuilder, ColumnBuilder};
pub use column::{Column, Values};
pub use value::{Value, printable};

/// Some tuples of one stream, or some rows of state. Clones and slices share the values.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    rows: usize,
    columns: Vec<Column>,
}

impl Batch {
    /// A batch of columns that each have `rows` values.
    pub fn new(rows: usize, columns: Vec<Column>) -> Self {
        assert!(columns.iter().all(|column| column.len() == rows), "the columns of a batch have one length");
        Self { rows, columns }
    }

    /// `rows` tuples with these fields, and no values.
    pub fn null(fields: &[Field], rows: usize) -> Self {
        Self::new(rows, Vec::new()).refit(&[], fields)
    }

    /// How many tuples there are.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// One for each field.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The size of the values.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Column::bytes).sum()
    }

    /// The size of one tuple's values.
    pub fn bytes_at(&self, row: usize) -> usize {
        self.columns.iter().map(|column| column.bytes_at(row)).sum()
    }

    /// `rows` tuples, from `start` on.
    pub fn slice(&self, start: usize, rows: usize) -> Self {
        Self { rows, columns: self.columns.iter().map(|column| column.slice(start, rows)).collect() }
    }

    /// These columns, in this order.
    pub fn project(&self, columns: &[usize]) -> Self {
        Self { rows: self.rows, columns: columns.iter().map(|column| self.columns[*column].clone()).collect() }
    }

    /// The columns before this one, and the rest.
    pub fn split_columns(&self, at: usize) -> (Self, Self) {
        let (first, rest) = self.columns.split_at(at);
        (Self { rows: self.rows, columns: first.to_vec() }, Self { rows: self.rows, columns: rest.to_vec() })
    }

    /// A copy of these tuples, in this order.
    pub fn gather(&self, rows: &[u32]) -> Self {
        Self { rows: rows.len(), columns: self.columns.iter().map(|column| column.gather(rows)).collect() }
    }

    /// The same rows with the fields `to`, each taken from `from` by its name and kind, or else null.
    pub fn refit(&self, from: &[Field], to: &[Field]) -> Self {
        let column = |field: &Field| match from.iter().position(|old| old == field) {
            Some(column) => self.columns[column].clone(),
            None => Column::null(field.kind, self.rows),
        };
        Self { rows: self.rows, columns: to.iter().map(column).collect() }
    }

    /// The same rows, with the fields of `other` after their own.
    pub fn beside(mut self, other: Self) -> Self {
        self.columns.extend(other.columns);
        Self::new(self.rows, self.columns)
    }

    /// The tuples of several batches with the same fields, one after another.
    pub fn concat(batches: &[Self]) -> Self {
        match batches {
            [] => Self::default(),
            [only] => only.clone(),
            [first, ..] => {
                let join = |index: usize| {
                    Column::concat(&batches.iter().map(|batch| &batch.columns[index]).collect::<Vec<_>>())
                };
                Self {
                    rows: batches.iter().map(Self::rows).sum(),
                    columns: (0..first.columns.len()).map(join).collect(),
                }
            }
        }
    }

    /// A tuple as a JSON object, with these names for its fields.
    pub fn to_json<'a>(&self, row: usize, names: impl IntoIterator<Item = &'a str>) -> String {
        let mut json = vec![b'{'];
        for (index, (name, column)) in names.into_iter().zip(&self.columns).enumerate() {
            if index > 0 {
                json.push(b',');
            }
            Value::String(name).write_json(&mut json);
            json.push(b':');
            column.get(row).write_json(&mut json);
        }
        json.push(b'}');
        String::from_utf8_lossy(&json).into_owned()
    }
}
