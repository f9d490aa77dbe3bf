//! Batches on their way into a guest and out of it. What comes out is checked here, once.

use std::borrow::Cow;

use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, ScalarBuffer, ToByteSlice};
use gale_engine::{Batch, Column, Emitted, Fault, TaskContext, Values};
use gale_spec::{Field, Kind, Stream};

use crate::bindings::types;

const _: () = assert!(cfg!(target_endian = "little"), "numbers cross into guests as they lie in memory");

/// A stream with no fields costs its guest nothing, but not so its readers.
const MAX_EMITTED_ROWS: u32 = 1 << 26;

/// A column's bytes as `wit/types.wit` lays them out, borrowed where they lie so already.
pub(crate) struct LaidOut<'a> {
    nulls: Vec<u8>,
    offsets: Cow<'a, [u32]>,
    values: Cow<'a, [u8]>,
}

pub(crate) fn lay_out(batch: &Batch) -> Vec<LaidOut<'_>> {
    batch.columns().iter().map(LaidOut::new).collect()
}

impl<'a> LaidOut<'a> {
    fn new(column: &'a Column) -> Self {
        let nulls =
            column.nulls().map_or(Vec::new(), |nulls| nulls.iter().map(|is_valid| u8::from(!is_valid)).collect());
        let (offsets, values) = match column.values() {
            Values::Fixed(words) if column.kind() == Kind::Bool => {
                (Cow::default(), words.iter().map(|word| *word as u8).collect())
            }
            Values::Fixed(words) => (Cow::default(), Cow::Borrowed(words.to_byte_slice())),
            Values::Variable { offsets, data } => {
                let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
                let from_zero = if first == 0 {
                    Cow::Borrowed(&offsets[..])
                } else {
                    offsets.iter().map(|offset| offset - first).collect()
                };
                (from_zero, Cow::Borrowed(&data[first as usize..last as usize]))
            }
        };
        Self { nulls, offsets, values }
    }
}

/// Binds `$name` to the borrowed form of a batch, which the generated bindings need in three layers.
macro_rules! lend {
    ($name:ident = $batch:expr) => {
        let batch: &gale_engine::Batch = $batch;
        let laid_out = crate::boundary::lay_out(batch);
        let columns = crate::boundary::borrow(&laid_out);
        let $name = crate::bindings::types::BatchParam { rows: batch.rows() as u32, columns: &columns };
    };
}
pub(crate) use lend;

pub(crate) fn borrow<'a>(columns: &'a [LaidOut<'_>]) -> Vec<types::ColumnParam<'a>> {
    columns
        .iter()
        .map(|column| types::ColumnParam {
            nulls: &column.nulls,
            offsets: column.offsets.to_byte_slice(),
            values: &column.values,
        })
        .collect()
}

pub(crate) fn task(task: &TaskContext) -> types::Task<'_> {
    types::Task {
        component: &task.component,
        index: task.index as u32,
        count: task.count as u32,
        targets: &task.targets,
    }
}

/// A guest that breaks the contract is treated as if it had crashed.
pub(crate) fn breach(cause: String) -> Fault {
    Fault::Crashed { cause, timed_out: false }
}

/// Takes over bytes that hold `count` numbers.
fn numbers<T: ArrowNativeType>(bytes: Vec<u8>, count: usize) -> Result<ScalarBuffer<T>, String> {
    if bytes.len() != count * size_of::<T>() {
        return Err(format!(
            "{count} numbers of {} bytes were due, and there are {} bytes",
            size_of::<T>(),
            bytes.len()
        ));
    }
    let is_aligned = bytes.as_ptr().cast::<T>().is_aligned();
    Ok(ScalarBuffer::from(if is_aligned { Buffer::from_vec(bytes) } else { Buffer::from_slice_ref(&bytes) }))
}

/// Takes over `count` indexes, or as many as there are, each below `bound`.
pub(crate) fn indexes(
    what: &str,
    bytes: Vec<u8>,
    count: Option<usize>,
    bound: usize,
) -> Result<ScalarBuffer<u32>, String> {
    let count = count.unwrap_or(bytes.len() / 4);
    let indexes = numbers::<u32>(bytes, count).map_err(|cause| format!("{what}: {cause}"))?;
    match indexes.iter().copied().reduce(u32::max) {
        Some(highest) if highest as usize >= bound => Err(format!("{what}: {highest} is not below {bound}")),
        _ => Ok(indexes),
    }
}

fn column(column: types::ColumnResult, kind: Kind, rows: usize) -> Result<Column, String> {
    let values = match kind {
        Kind::Bool if column.values.len() != rows => return Err("there is not one byte for each row".to_owned()),
        Kind::Bool => Values::Fixed(column.values.iter().map(|byte| u64::from(*byte)).collect()),
        Kind::Int | Kind::Float | Kind::Time => Values::Fixed(numbers(column.values, rows)?),
        Kind::String | Kind::Bytes | Kind::Json => {
            let offsets: ScalarBuffer<u32> = numbers(column.offsets, rows + 1)?;
            if offsets[0] != 0 || offsets[rows] as usize != column.values.len() {
                return Err("the offsets do not run from 0 to the end of the values".to_owned());
            }
            Values::Variable { offsets, data: Buffer::from_vec(column.values) }
        }
    };
    let nulls = &column.nulls;
    let nulls =
        (!nulls.is_empty()).then(|| NullBuffer::new(BooleanBuffer::collect_bool(nulls.len(), |row| nulls[row] == 0)));
    Ok(Column::checked(kind, values, nulls)?)
}

/// Takes over a batch of these fields, which must have `rows` rows if that is given.
pub(crate) fn batch(
    what: &str,
    batch: types::BatchResult,
    fields: &[Field],
    rows: Option<usize>,
) -> Result<Batch, String> {
    if batch.rows > MAX_EMITTED_ROWS {
        return Err(format!("{what} is past the limit of {MAX_EMITTED_ROWS} rows in a call"));
    }
    let found = batch.rows as usize;
    match rows {
        Some(rows) if rows != found => return Err(format!("{what} has {found} rows, and {rows} were due")),
        _ if found == 0 => return Ok(Batch::new(0, fields.iter().map(|field| Column::null(field.kind, 0)).collect())),
        _ if batch.columns.len() != fields.len() => {
            return Err(format!("{what} has {} columns for {} fields", batch.columns.len(), fields.len()));
        }
        _ => {}
    }
    let checked = |(values, field): (_, &Field)| {
        column(values, field.kind, found).map_err(|cause| format!("{what}, field `{}`: {cause}", field.name))
    };
    Ok(Batch::new(found, batch.columns.into_iter().zip(fields).map(checked).collect::<Result<_, _>>()?))
}

/// Takes over what a call emitted. `consumed` is how many input rows it handled.
pub(crate) fn streams(
    emitted: Vec<types::Emitted>,
    described: &[Stream],
    consumed: usize,
    task_counts: &[u32],
) -> Result<Vec<Emitted>, String> {
    if emitted.len() != described.len() {
        return Err(format!("there are {} streams, and {} are described", emitted.len(), described.len()));
    }
    let checked = |((emitted, stream), tasks): ((types::Emitted, &Stream), &u32)| {
        let what = format!("the stream `{}`", stream.name);
        let tuples = batch(&what, emitted.tuples, &stream.fields, None)?;
        let mut checked = Emitted { tuples, ..Emitted::default() };
        if consumed > 0 {
            checked.causes =
                indexes(&format!("the causes of {what}"), emitted.causes, Some(checked.tuples.rows()), consumed)?;
        }
        if *tasks > 0 {
            checked.targets = indexes(
                &format!("the target tasks of {what}"),
                emitted.targets,
                Some(checked.tuples.rows()),
                *tasks as usize,
            )?;
        }
        Ok(checked)
    };
    emitted.into_iter().zip(described).zip(task_counts).map(checked).collect()
}
