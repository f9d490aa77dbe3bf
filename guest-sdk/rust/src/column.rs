//! Reads and writes the columns of `wit/types.wit`.

use crate::bindings::types::{Batch, Column};
use crate::describe::FieldInfo;

/// A column from the host, which has checked its offsets and its text.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    nulls: &'a [u8],
    offsets: &'a [[u8; 4]],
    values: &'a [u8],
    is_text: bool,
}

impl<'a> Reader<'a> {
    /// A reader for each column of a batch that has these fields.
    #[inline]
    pub(crate) fn all(batch: &'a Batch, fields: &[FieldInfo]) -> Vec<Self> {
        assert_eq!(batch.columns.len(), fields.len(), "the host sends the described fields");
        let reader = |(column, field): (&'a Column, &FieldInfo)| Self {
            nulls: &column.nulls,
            offsets: column.offsets.as_chunks().0,
            values: &column.values,
            is_text: matches!(field.kind, "string" | "json"),
        };
        batch.columns.iter().zip(fields).map(reader).collect()
    }

    #[inline(always)]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row).is_some_and(|flag| *flag != 0)
    }

    #[inline(always)]
    pub(crate) fn flag(&self, row: usize) -> bool {
        self.values[row] != 0
    }

    #[inline(always)]
    pub(crate) fn word(&self, row: usize) -> [u8; 8] {
        self.values.as_chunks().0[row]
    }

    #[inline(always)]
    pub(crate) fn bytes(&self, row: usize) -> &'a [u8] {
        let offset = |place: usize| u32::from_le_bytes(self.offsets[place]) as usize;
        &self.values[offset(row)..offset(row + 1)]
    }

    #[inline(always)]
    pub(crate) fn text(&self, row: usize) -> &'a str {
        assert!(self.is_text);
        // SAFETY: the host passes only UTF-8 in a column that is described as text.
        unsafe { str::from_utf8_unchecked(self.bytes(row)) }
    }
}

/// A column for the host.
pub struct Writer {
    /// Reaches only as far as the last null.
    nulls: Vec<u8>,
    offsets: Vec<[u8; 4]>,
    values: Vec<u8>,
    /// The size of each value, or 0 if they differ.
    width: usize,
}

impl Writer {
    /// A writer for each field, with room for about `rows` rows.
    pub(crate) fn all(fields: &[FieldInfo], rows: usize) -> Vec<Self> {
        let writer = |field: &FieldInfo| {
            let width = match field.kind {
                "bool" => 1,
                "int" | "float" | "time" => 8,
                _ => 0,
            };
            let mut offsets = Vec::new();
            if width == 0 {
                offsets.reserve(rows + 1);
                offsets.push([0; 4]);
            }
            Self { nulls: Vec::new(), offsets, values: Vec::with_capacity(rows * 8), width }
        };
        fields.iter().map(writer).collect()
    }

    pub(crate) fn finish(writers: Vec<Self>, rows: usize) -> Batch {
        let column = |mut writer: Self| {
            if !writer.nulls.is_empty() {
                writer.nulls.resize(rows, 0);
            }
            Column { nulls: writer.nulls, offsets: writer.offsets.into_flattened(), values: writer.values }
        };
        Batch { rows: rows as u32, columns: writers.into_iter().map(column).collect() }
    }

    /// The pushes return how many bytes they add.
    #[inline(always)]
    pub(crate) fn push_fixed<const WIDTH: usize>(&mut self, value: [u8; WIDTH]) -> usize {
        self.values.extend_from_slice(&value);
        WIDTH
    }

    #[inline(always)]
    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) -> usize {
        append(&mut self.values, bytes);
        self.end_value();
        bytes.len() + 4
    }

    pub(crate) fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let before = self.values.len();
        write(&mut self.values);
        self.end_value();
        self.values.len() - before + 4
    }

    #[inline(always)]
    fn end_value(&mut self) {
        self.offsets.push((self.values.len() as u32).to_le_bytes());
    }

    pub(crate) fn push_null(&mut self) -> usize {
        let rows = self.values.len().checked_div(self.width).unwrap_or_else(|| self.offsets.len() - 1);
        self.nulls.resize(rows, 0);
        self.nulls.push(1);
        self.values.resize(self.values.len() + self.width, 0);
        if self.width == 0 {
            self.end_value();
        }
        self.width.max(4)
    }

    pub(crate) fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        self.offsets.truncate(rows + 1);
        self.values.truncate(self.offsets.last().map_or(rows * self.width, |end| u32::from_le_bytes(*end) as usize));
    }
}

/// As `extend_from_slice`. In WASM that calls out to the host's `memmove`, which costs more than a
/// small bolt's work, so a short value is copied in overlapping pieces, with no branch on its length.
#[inline(always)]
fn append(values: &mut Vec<u8>, bytes: &[u8]) {
    const SHORT: usize = 16;
    static FILLER: [u8; 4] = [0; 4];
    let length = bytes.len();
    if length.wrapping_sub(1) >= SHORT {
        return values.extend_from_slice(bytes);
    }
    values.reserve(SHORT);
    let (source, last) =
        std::hint::select_unpredictable(length >= 4, (bytes.as_ptr(), length.wrapping_sub(4)), (FILLER.as_ptr(), 0));
    let middle = (length / 8 * 4).min(last);
    // SAFETY: `middle <= last`, and `source` has four bytes from `last`. The single bytes are within
    // `bytes`. Nothing is written past the `SHORT` spare bytes, and the first `length` are all written.
    unsafe {
        let target = values.as_mut_ptr().add(values.len());
        for at in [0, middle, last - middle, last] {
            target.add(at).cast::<u32>().write_unaligned(source.add(at).cast::<u32>().read_unaligned());
        }
        for at in [0, length / 2, length - 1] {
            target.add(at).write(*bytes.get_unchecked(at));
        }
        values.set_len(values.len() + length);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_of_every_length_are_appended_whole() {
        let (mut values, mut expected) = (Vec::new(), Vec::new());
        for length in 0..40 {
            let bytes: Vec<u8> = (1..=length).collect();
            super::append(&mut values, &bytes);
            expected.extend(bytes);
            assert_eq!(values, expected);
        }
    }
}
