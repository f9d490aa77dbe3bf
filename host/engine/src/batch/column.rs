//! One field's values for every tuple of a batch.

use arrow_buffer::{Buffer, NullBuffer, NullBufferBuilder, ScalarBuffer};
use gale_spec::Kind;

use super::Value;

/// How a column's values are laid out.
#[derive(Clone, Debug)]
pub enum Values {
    /// A word per row: a bool as 0 or 1, or the bits of an int, a float or a time.
    Fixed(ScalarBuffer<u64>),
    /// Row `i` is `data[offsets[i]..offsets[i + 1]]`. The first offset need not be 0.
    Variable {
        /// One more than there are rows.
        offsets: ScalarBuffer<u32>,
        /// The bytes.
        data: Buffer,
    },
}

/// Values of one kind. Every way to make one ensures that text is UTF-8, row by row.
#[derive(Clone, Debug)]
pub struct Column {
    pub(super) kind: Kind,
    pub(super) nulls: Option<NullBuffer>,
    pub(super) values: Values,
}

impl Column {
    /// Checks values that come from outside. The error says what is wrong with them.
    pub fn checked(kind: Kind, values: Values, nulls: Option<NullBuffer>) -> Result<Self, &'static str> {
        match &values {
            Values::Fixed(words) if !kind.is_variable() => {
                if kind == Kind::Bool && words.iter().any(|word| *word > 1) {
                    return Err("a bool is neither 0 nor 1");
                }
            }
            Values::Variable { offsets, data } if kind.is_variable() => check_variable(kind, offsets, data)?,
            _ => return Err("the values are not of the described kind"),
        }
        let column = Self { kind, nulls, values };
        if column.nulls.as_ref().is_some_and(|nulls| nulls.len() != column.len()) {
            return Err("there is not one null flag for each row");
        }
        let is_broken = |row| matches!(column.get(row), Value::Json(text) if serde_json::from_str::<serde::de::IgnoredAny>(text).is_err());
        if kind == Kind::Json && (0..column.len()).any(is_broken) {
            return Err("a value is not JSON");
        }
        Ok(column)
    }

    /// # Safety
    ///
    /// The values must be such that [`Self::checked`] would accept them.
    pub(crate) unsafe fn unchecked(kind: Kind, values: Values, nulls: Option<NullBuffer>) -> Self {
        Self { kind, nulls, values }
    }

    /// A column with no values, only `rows` nulls.
    pub fn null(kind: Kind, rows: usize) -> Self {
        let values = match kind.is_variable() {
            true => Values::Variable { offsets: vec![0; rows + 1].into(), data: Buffer::default() },
            false => Values::Fixed(vec![0; rows].into()),
        };
        Self { kind, nulls: Some(NullBuffer::new_null(rows)), values }
    }

    /// A column of ints or of times, which are all the same.
    pub(crate) fn filled(kind: Kind, value: i64, rows: usize) -> Self {
        Self::of_words(kind, vec![value; rows])
    }

    /// A column of times.
    pub fn of_times(times: Vec<i64>) -> Self {
        Self::of_words(Kind::Time, times)
    }

    fn of_words(kind: Kind, words: Vec<i64>) -> Self {
        Self { kind, nulls: None, values: Values::Fixed(Buffer::from_vec(words).into()) }
    }

    /// The kind of the values.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The values. A null row has one too, which means nothing.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// Which rows are null, if any is.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref().filter(|nulls| nulls.null_count() > 0)
    }

    pub(crate) fn len(&self) -> usize {
        match &self.values {
            Values::Fixed(words) => words.len(),
            Values::Variable { offsets, .. } => offsets.len() - 1,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        match &self.values {
            Values::Fixed(words) => words.len() * 8,
            Values::Variable { offsets, .. } => (offsets[offsets.len() - 1] - offsets[0]) as usize + self.len() * 4,
        }
    }

    /// The size of one row's value.
    #[inline]
    pub fn bytes_at(&self, row: usize) -> usize {
        match &self.values {
            Values::Fixed(_) => 8,
            Values::Variable { offsets, .. } => (offsets[row + 1] - offsets[row]) as usize,
        }
    }

    /// Whether a row has no value.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// One row's value.
    #[inline]
    pub fn get(&self, row: usize) -> Value<'_> {
        if self.is_null(row) {
            return Value::Null;
        }
        match &self.values {
            Values::Fixed(words) => Value::of_word(self.kind, words[row]),
            Values::Variable { offsets, data } => {
                let bytes = &data[offsets[row] as usize..offsets[row + 1] as usize];
                // SAFETY: each row of a text column was checked, or was built from a `str`.
                let text = || unsafe { str::from_utf8_unchecked(bytes) };
                match self.kind {
                    Kind::String => Value::String(text()),
                    Kind::Json => Value::Json(text()),
                    _ => Value::Bytes(bytes),
                }
            }
        }
    }

    /// One row's value, if it is a time.
    #[inline]
    pub fn time(&self, row: usize) -> Option<i64> {
        if let Value::Time(time) = self.get(row) { Some(time) } else { None }
    }

    pub(crate) fn slice(&self, start: usize, rows: usize) -> Self {
        let values = match &self.values {
            Values::Fixed(words) => Values::Fixed(words.slice(start, rows)),
            Values::Variable { offsets, data } => {
                Values::Variable { offsets: offsets.slice(start, rows + 1), data: data.clone() }
            }
        };
        Self { kind: self.kind, nulls: self.nulls().map(|nulls| nulls.slice(start, rows)), values }
    }

    /// As [`Self::gather`], with no copy if the rows follow one another, as causes often do.
    pub(crate) fn pick(&self, rows: &[u32]) -> Self {
        match rows.first() {
            Some(first) if (*first..).zip(rows).fold(true, |is_run, (next, row)| is_run & (next == *row)) => {
                self.slice(*first as usize, rows.len())
            }
            _ => self.gather(rows),
        }
    }

    pub(crate) fn gather(&self, rows: &[u32]) -> Self {
        let values = match &self.values {
            Values::Fixed(words) => Values::Fixed(rows.iter().map(|row| words[*row as usize]).collect()),
            Values::Variable { offsets, data } => gather_variable(offsets, data, rows),
        };
        let nulls = self.nulls().map(|nulls| rows.iter().map(|row| nulls.is_valid(*row as usize)).collect());
        Self { kind: self.kind, nulls, values }
    }

    pub(crate) fn concat(columns: &[&Self]) -> Self {
        let kind = columns[0].kind;
        let rows: usize = columns.iter().map(|column| column.len()).sum();
        let mut nulls = NullBufferBuilder::new(rows);
        let (mut all_words, mut all_offsets, mut all_data) = (Vec::new(), vec![0], Vec::new());
        if kind.is_variable() {
            all_offsets.reserve(rows);
            all_data.reserve(columns.iter().map(|column| column.bytes()).sum::<usize>() - rows * 4);
        } else {
            all_words.reserve(rows);
        }
        for column in columns {
            assert_eq!(column.kind, kind, "joined columns have one kind");
            match column.nulls() {
                Some(some) => nulls.append_buffer(some),
                None => nulls.append_n_non_nulls(column.len()),
            }
            match &column.values {
                Values::Fixed(words) => all_words.extend_from_slice(words),
                Values::Variable { offsets, data } => {
                    let shift = (all_data.len() as u32).wrapping_sub(offsets[0]);
                    all_offsets.extend(offsets[1..].iter().map(|offset| offset.wrapping_add(shift)));
                    all_data.extend_from_slice(&data[offsets[0] as usize..offsets[column.len()] as usize]);
                }
            }
        }
        let values = match kind.is_variable() {
            true => Values::Variable { offsets: all_offsets.into(), data: all_data.into() },
            false => Values::Fixed(all_words.into()),
        };
        Self { kind, nulls: nulls.finish(), values }
    }
}

fn check_variable(kind: Kind, offsets: &[u32], data: &[u8]) -> Result<(), &'static str> {
    // A fold has no early exit, so it compiles to vector instructions.
    let rising = offsets.windows(2).fold(true, |rising, pair| rising & (pair[0] <= pair[1]));
    if !rising || offsets.last().is_none_or(|last| *last as usize > data.len()) {
        return Err("the offsets do not rise within the values");
    }
    if kind != Kind::Bytes && !data.is_ascii() {
        let text = simdutf8::basic::from_utf8(data).map_err(|_| "the text is not UTF-8")?;
        if !offsets.iter().all(|offset| text.is_char_boundary(*offset as usize)) {
            return Err("an offset is inside a character");
        }
    }
    Ok(())
}

fn gather_variable(offsets: &[u32], data: &[u8], rows: &[u32]) -> Values {
    // Copying a fixed stretch and writing over the excess is far faster than a call to `memcpy`.
    const STRETCH: usize = 16;
    let mut total = 0;
    let mut new_offsets = Vec::with_capacity(rows.len() + 1);
    new_offsets.push(0);
    new_offsets.extend(rows.iter().map(|row| {
        total += (offsets[*row as usize + 1] - offsets[*row as usize]) as usize;
        total as u32
    }));
    assert!(u32::try_from(total).is_ok(), "a column holds under 4 GiB");
    let mut new_data = vec![0; total + STRETCH];
    for (row, place) in rows.iter().zip(new_offsets.windows(2)) {
        let (from, to, length) = (offsets[*row as usize] as usize, place[0] as usize, (place[1] - place[0]) as usize);
        match data[from..].first_chunk::<STRETCH>() {
            Some(stretch) if length <= STRETCH => {
                *new_data[to..].first_chunk_mut().expect("there is room for a stretch") = *stretch
            }
            _ => new_data[to..to + length].copy_from_slice(&data[from..from + length]),
        }
    }
    Values::Variable { offsets: new_offsets.into(), data: new_data.into() }
}
