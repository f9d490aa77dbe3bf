//! Gives each number a time, a millisecond after the last's, and a key that only it and the next have.

use gale::{Output, Time, Tuple};

#[derive(Tuple)]
struct Number {
    n: i64,
}

#[derive(Tuple)]
struct Dated {
    pair: i64,
    at: Time,
}

#[gale::bolt]
fn dated(Number { n }: Number, out: &mut Output<Dated>) {
    out.emit(Dated { pair: n / 2, at: Time(n * 1000) });
}
