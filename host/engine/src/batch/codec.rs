//! Batches as bytes: the number of rows, then each column's buffers as they lie in memory. The
//! reader must know the kinds. This is part of the checkpoint format, and changes only with its version.

use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, ScalarBuffer, ToByteSlice};
use gale_spec::Kind;

use super::{Batch, Column, Values};

impl Batch {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.rows as u32).to_le_bytes());
        for column in &self.columns {
            out.push(column.nulls().is_some().into());
            if let Some(nulls) = column.nulls() {
                out.extend_from_slice(&nulls.inner().sliced()[..self.rows.div_ceil(8)]);
            }
            match column.values() {
                Values::Fixed(words) => out.extend_from_slice(words.to_byte_slice()),
                Values::Variable { offsets, data } => {
                    let (first, last) = (offsets[0], offsets[self.rows]);
                    out.extend_from_slice(offsets.to_byte_slice());
                    out.extend_from_slice(&data[first as usize..last as usize]);
                }
            }
        }
    }

    /// Takes a batch off the front of `bytes`, if a sound one is there.
    pub(crate) fn decode(bytes: &mut &[u8], kinds: &[Kind]) -> Option<Self> {
        let rows = numbers::<u32>(bytes, 1)?[0] as usize;
        let columns = kinds.iter().map(|kind| decode_column(bytes, *kind, rows)).collect::<Option<_>>()?;
        Some(Self { rows, columns })
    }
}

fn numbers<T: ArrowNativeType>(bytes: &mut &[u8], count: usize) -> Option<ScalarBuffer<T>> {
    Some(Buffer::from_slice_ref(bytes.split_off(..count * size_of::<T>())?).into())
}

fn decode_column(bytes: &mut &[u8], kind: Kind, rows: usize) -> Option<Column> {
    let nulls = match bytes.split_off_first()? {
        0 => None,
        _ => Some(NullBuffer::new(BooleanBuffer::new(numbers::<u8>(bytes, rows.div_ceil(8))?.into_inner(), 0, rows))),
    };
    let values = if kind.is_variable() {
        let mut offsets = numbers::<u32>(bytes, rows + 1)?;
        let first = offsets[0];
        if first != 0 {
            offsets = offsets.iter().map(|offset| offset.wrapping_sub(first)).collect();
        }
        Values::Variable { data: numbers::<u8>(bytes, offsets[rows] as usize)?.into_inner(), offsets }
    } else {
        Values::Fixed(numbers(bytes, rows)?)
    };
    Column::checked(kind, values, nulls).ok()
}

#[cfg(test)]
mod tests {
    use gale_spec::Field;
    use proptest::prelude::*;

    use super::*;
    use crate::batch::{BatchBuilder, Value};

    const KINDS: [Kind; 2] = [Kind::String, Kind::Int];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_slice_comes_back_whole_and_no_cut_of_it_comes_back(rows: Vec<(Option<String>, Option<i64>)>, start: prop::sample::Index, cut: prop::sample::Index) {
            let mut batch = BatchBuilder::new(&KINDS.map(|kind| Field::new("", kind)));
            rows.iter().for_each(|(text, int)| batch.push([text.as_deref().map_or(Value::Null, Value::String), int.map_or(Value::Null, Value::Int)]));
            let start = start.index(rows.len() + 1);
            let (slice, mut bytes) = (batch.finish().slice(start, rows.len() - start), Vec::new());
            slice.encode(&mut bytes);
            let back = Batch::decode(&mut &bytes[..], &KINDS).unwrap();
            prop_assert_eq!(back.rows(), slice.rows());
            prop_assert!((0..slice.rows()).all(|row| (0..2).all(|column| back.columns()[column].get(row) == slice.columns()[column].get(row))));
            prop_assert!(Batch::decode(&mut &bytes[..cut.index(bytes.len())], &KINDS).is_none());
        }
    }
}
