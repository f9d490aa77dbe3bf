//! Logs each number with its stable id, as a sink with a side effect would send it, and passes it on.

use gale::{Json, Keyed, Output, Tuple};

#[derive(Tuple)]
struct Input<'a> {
    n: i64,
    #[tuple(name = "$id")]
    id: &'a str,
}

#[derive(Tuple)]
struct Stamped {
    n: i64,
    count: f64,
}

/// Its `count` is of another kind than that of the example.
#[derive(Tuple, Clone, Default)]
struct Seen {
    count: f64,
    shares: Json<Vec<f64>>,
}

#[gale::bolt]
fn stamp(input: Input, seen: &mut Keyed<Seen>, out: &mut Output<Stamped>) {
    println!("sent {} as {}", input.n, input.id);
    assert!(seen.shares.iter().all(|share| *share == 1000.0 / (seen.count + 0.3)), "floats survive JSON");
    seen.count += 1.0;
    *seen.shares = vec![1000.0 / (seen.count + 0.3)];
    out.emit(Stamped { n: input.n, count: seen.count });
}
