//! Passes on the bids for every 123rd auction.

use gale::{Output, Tuple};

#[derive(Tuple)]
struct Bid {
    auction: i64,
    price: i64,
}

#[gale::bolt]
fn select(bid: Bid, out: &mut Output<Bid>) {
    if bid.auction % 123 == 0 {
        out.emit(bid);
    }
}
