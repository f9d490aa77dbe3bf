//! What a task of the bolt `file` commits: where it has written to, and how to know that place again.

use gale_engine::{Batch, BatchBuilder, Value};
use gale_spec::{Field, Kind};

use super::folder::Place;

/// How a sink is set up. Paths are hashed, since they may hold secrets.
#[derive(Clone, Copy)]
pub(super) struct Setup {
    pub full_path: u64,
    pub written_path: u64,
    /// A hash of the format and the header.
    pub shape: u64,
    pub part_size: u64,
}

#[derive(Clone, Copy)]
pub(super) struct State {
    pub place: Place,
    /// A hash of the last bytes before the place.
    pub tail: u64,
    pub setup: Setup,
}

impl State {
    pub fn fields() -> Vec<Field> {
        ["part", "offset", "tail", "full-path", "written-path", "shape", "part-size"]
            .map(|name| Field::new(name, Kind::Int))
            .into()
    }

    pub fn encode(self) -> Batch {
        let Self { place: Place { part, offset }, tail, setup: Setup { full_path, written_path, shape, part_size } } =
            self;
        let mut row = BatchBuilder::new(&Self::fields());
        row.push(
            [part, offset, tail, full_path, written_path, shape, part_size]
                .map(|number| Value::Int(number.cast_signed())),
        );
        row.finish()
    }

    pub fn decode(row: &Batch) -> Option<Self> {
        let numbers = row
            .columns()
            .iter()
            .map(|column| if let Value::Int(int) = column.get(0) { Some(int.cast_unsigned()) } else { None });
        let [part, offset, tail, full_path, written_path, shape, part_size] =
            numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self { place: Place { part, offset }, tail, setup: Setup { full_path, written_path, shape, part_size } })
    }
}
