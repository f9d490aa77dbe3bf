//! Makes columns one value at a time.

use arrow_buffer::NullBufferBuilder;
use gale_spec::{Field, Kind};

use super::{Batch, Column, Value, Values};

/// A column in the making.
pub struct ColumnBuilder {
    kind: Kind,
    nulls: NullBufferBuilder,
    words: Vec<u64>,
    offsets: Vec<u32>,
    data: Vec<u8>,
}

impl ColumnBuilder {
    /// An empty column of this kind.
    pub fn new(kind: Kind) -> Self {
        Self { kind, nulls: NullBufferBuilder::new(0), words: Vec::new(), offsets: vec![0], data: Vec::new() }
    }

    /// Adds a null, or a value of the column's kind.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        match (self.kind, value) {
            (Kind::Bool, Value::Bool(flag)) => self.words.push(flag.into()),
            (Kind::Int, Value::Int(int)) | (Kind::Time, Value::Time(int)) => self.words.push(int.cast_unsigned()),
            (Kind::Float, Value::Float(float)) => self.words.push(float.to_bits()),
            (Kind::String, Value::String(text)) | (Kind::Json, Value::Json(text)) => self.push_bytes(text.as_bytes()),
            (Kind::Bytes, Value::Bytes(bytes)) => self.push_bytes(bytes),
            (kind, Value::Null) if kind.is_variable() => self.push_bytes(&[]),
            (_, Value::Null) => self.words.push(0),
            (kind, _) => panic!("{value:?} does not belong in a column of {kind}"),
        }
        self.nulls.append(!matches!(value, Value::Null));
    }

    #[inline]
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.data.extend_from_slice(bytes);
        self.offsets.push(u32::try_from(self.data.len()).expect("a column holds under 4 GiB"));
    }

    fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        self.words.truncate(rows);
        self.offsets.truncate(rows + 1);
        self.data.truncate(self.offsets[self.offsets.len() - 1] as usize);
    }

    /// The column.
    pub fn finish(mut self) -> Column {
        let values = match self.kind.is_variable() {
            true => Values::Variable { offsets: self.offsets.into(), data: self.data.into() },
            false => Values::Fixed(self.words.into()),
        };
        Column { kind: self.kind, nulls: self.nulls.finish(), values }
    }
}

/// A batch in the making.
pub struct BatchBuilder {
    rows: usize,
    columns: Vec<ColumnBuilder>,
}

impl BatchBuilder {
    /// An empty batch with these fields.
    pub fn new(fields: &[Field]) -> Self {
        Self { rows: 0, columns: fields.iter().map(|field| ColumnBuilder::new(field.kind)).collect() }
    }

    /// How many tuples there are so far.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The size of their text and bytes.
    pub fn variable_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.data.len()).sum()
    }

    /// Adds a tuple, with a value for each field.
    #[inline]
    pub fn push<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) {
        self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        self.rows += 1;
    }

    /// Adds the tuple that `fill` pushes to the columns, or nothing if it fails part of the way.
    pub fn try_push<E>(&mut self, fill: impl FnOnce(&mut [ColumnBuilder]) -> Result<(), E>) -> Result<(), E> {
        let result = fill(&mut self.columns);
        match result {
            Ok(()) => self.rows += 1,
            Err(_) => self.columns.iter_mut().for_each(|column| column.truncate(self.rows)),
        }
        result
    }

    /// As [`Self::try_push`], for a `fill` that cannot fail.
    pub fn push_with(&mut self, fill: impl FnOnce(&mut [ColumnBuilder])) {
        fill(&mut self.columns);
        self.rows += 1;
    }

    /// Adds as many tuples as `fill` returns, which pushes at least so many values to each column.
    pub fn push_columns(&mut self, fill: impl FnOnce(&mut [ColumnBuilder]) -> usize) {
        self.rows += fill(&mut self.columns);
        self.columns.iter_mut().for_each(|column| column.truncate(self.rows));
    }

    /// The batch.
    pub fn finish(self) -> Batch {
        Batch::new(self.rows, self.columns.into_iter().map(ColumnBuilder::finish).collect())
    }
}
