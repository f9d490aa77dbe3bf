//! Passes on the bids that were made in the window whose highest price they have.

use gale::{Output, Time, Tuple};

#[derive(Tuple)]
struct Candidate {
    at: Time,
    start: Time,
    end: Time,
}

#[derive(Tuple)]
struct Bid {
    at: Time,
}

#[gale::bolt]
fn select(Candidate { at, start, end }: Candidate, out: &mut Output<Bid>) {
    if (start..end).contains(&at) {
        out.emit(Bid { at });
    }
}
