//! Notes each running count that is not one more than the last of its word.

use gale::{Keyed, Tuple};

#[derive(Tuple)]
struct Count {
    count: i64,
}

#[derive(Tuple, Clone, Default)]
struct Last {
    count: i64,
    breaks: i64,
}

#[gale::bolt]
fn audit(input: Count, last: &mut Keyed<Last>) {
    last.breaks += i64::from(input.count != last.count + 1);
    last.count = input.count;
}
