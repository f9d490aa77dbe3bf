//! A tuple's key: its bytes, its hash and its key group. The same values give the same group in
//! every process and release, since state is stored by group.

use arrow_buffer::{Buffer, ScalarBuffer};
use gale_spec::{Field, KEY_GROUPS, Kind};
use xxhash_rust::xxh3::xxh3_64;

use crate::batch::{Batch, BatchBuilder, Column, Value, Values};

/// The longest key that fits in a [`Key::cell`].
const INLINE_BYTES: usize = 15;
/// A lone string key is its own bytes, and this is no UTF-8.
const NULL_STRING: u8 = 0xff;

/// The cell of every key that does not fit in one.
pub(crate) const LONG: u128 = 0xff << 120;

#[derive(Clone, Copy)]
pub(crate) struct Key {
    /// The bytes padded with zeros, then their number; or [`LONG`]. Most keys are short, and a
    /// cell is hashed and compared with no branch on its length.
    pub cell: u128,
    pub hash: u64,
}

impl Key {
    #[inline(always)]
    pub fn of_cell(cell: u128) -> Self {
        Self { cell, hash: xxh3_64(&cell.to_le_bytes()) }
    }

    #[inline(always)]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE_BYTES {
            return Self { cell: LONG, hash: hash_long(bytes) };
        }
        let mut cell = [0; 16];
        cell[..bytes.len()].copy_from_slice(bytes);
        cell[INLINE_BYTES] = bytes.len() as u8;
        Self::of_cell(u128::from_le_bytes(cell))
    }

    /// Takes the high half of the hash, which leaves the low half to tell a group's keys apart.
    #[inline]
    pub fn group(self) -> usize {
        (((self.hash >> 32) * KEY_GROUPS as u64) >> 32) as usize
    }

    #[inline]
    pub fn tag(self) -> u32 {
        self.hash as u32
    }
}

/// Kept out of line, so that the loop over short keys stays small.
#[inline(never)]
fn hash_long(bytes: &[u8]) -> u64 {
    xxh3_64(bytes)
}

/// The key of each tuple of a batch, as bytes.
pub(crate) struct Keys {
    offsets: ScalarBuffer<u32>,
    data: Buffer,
}

impl Keys {
    pub fn new(batch: &Batch, columns: &[usize]) -> Self {
        let lone = if let [only] = columns { Some(&batch.columns()[*only]) } else { None };
        let is_lone_string = lone.is_some_and(|lone| lone.kind() == Kind::String);
        match lone.filter(|lone| lone.nulls().is_none()).map(|lone| (lone.kind(), lone.values())) {
            Some((Kind::String, Values::Variable { offsets, data })) => {
                return Self { offsets: offsets.clone(), data: data.clone() };
            }
            Some((Kind::Int | Kind::Time, Values::Fixed(words))) => return Self::of_words(words),
            _ => {}
        }
        let (mut offsets, mut data) = (Vec::with_capacity(batch.rows() + 1), Vec::with_capacity(batch.rows() * 9));
        offsets.push(0);
        for row in 0..batch.rows() {
            for column in columns {
                match (is_lone_string, batch.columns()[*column].get(row)) {
                    (true, Value::String(text)) => data.extend_from_slice(text.as_bytes()),
                    (true, _) => data.push(NULL_STRING),
                    (false, value) => encode(value, &mut data),
                }
            }
            offsets.push(u32::try_from(data.len()).expect("a batch's keys take under 4 GiB"));
        }
        Self { offsets: offsets.into(), data: data.into() }
    }

    /// As [`encode`] would give, with no branch for each.
    fn of_words(words: &[u64]) -> Self {
        let encoded = |word: &u64| {
            let mut bytes = [1; 9];
            bytes[1..].copy_from_slice(&word.to_le_bytes());
            bytes
        };
        let data: Vec<[u8; 9]> = words.iter().map(encoded).collect();
        Self { offsets: (0..words.len() as u32 + 1).map(|row| row * 9).collect(), data: data.into_flattened().into() }
    }

    /// Keys that are stored as a column of bytes.
    pub fn stored(column: &Column) -> Self {
        let Values::Variable { offsets, data } = column.values() else { panic!("keys are stored as bytes") };
        Self { offsets: offsets.clone(), data: data.clone() }
    }

    /// The values that the keys were made of, unless they are no keys of these fields.
    pub fn decode(&self, fields: &[Field]) -> Option<Batch> {
        let mut values = BatchBuilder::new(fields);
        for row in 0..self.offsets.len() - 1 {
            match (fields, self.bytes(row)) {
                ([Field { kind: Kind::String, .. }], [NULL_STRING]) => values.push([Value::Null]),
                ([Field { kind: Kind::String, .. }], text) => values.push([Value::String(str::from_utf8(text).ok()?)]),
                (_, mut rest) => {
                    values.push(fields.iter().map(|field| decode(field.kind, &mut rest)).collect::<Option<Vec<_>>>()?)
                }
            }
        }
        Some(values.finish())
    }

    pub fn bytes(&self, row: usize) -> &[u8] {
        &self.data[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Key> {
        /// For each length, the bits of a cell that hold the key.
        static MASKS: [u128; INLINE_BYTES + 1] = {
            let (mut masks, mut length) = ([0; INLINE_BYTES + 1], 0);
            while length <= INLINE_BYTES {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        let data: &[u8] = &self.data;
        self.offsets.windows(2).map(
            #[inline(always)]
            move |place| {
                let (start, length) = (place[0] as usize, (place[1] - place[0]) as usize);
                match (data[start..].first_chunk(), MASKS.get(length)) {
                    (Some(stretch), Some(mask)) => {
                        Key::of_cell(u128::from_le_bytes(*stretch) & mask | (length as u128) << 120)
                    }
                    _ => Key::of_bytes(&data[start..start + length]),
                }
            },
        )
    }
}

/// A flag for null, then eight bytes, or a length and that many.
#[inline]
fn encode(value: Value<'_>, out: &mut Vec<u8>) {
    let mut with_length = |bytes: &[u8]| {
        out.push(1);
        out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(bytes);
    };
    let word = match value {
        Value::String(text) | Value::Json(text) => return with_length(text.as_bytes()),
        Value::Bytes(bytes) => return with_length(bytes),
        Value::Null => return out.push(0),
        fixed => fixed.canonical_word(),
    };
    out.push(1);
    out.extend_from_slice(&word.to_le_bytes());
}

fn decode<'a>(kind: Kind, rest: &mut &'a [u8]) -> Option<Value<'a>> {
    if *rest.split_off_first()? == 0 {
        return Some(Value::Null);
    } else if !kind.is_variable() {
        return Some(Value::of_word(kind, u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)));
    }
    let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    let bytes = rest.split_off(..length as usize)?;
    if kind == Kind::Bytes { Some(Value::Bytes(bytes)) } else { str::from_utf8(bytes).ok().map(Value::String) }
}
