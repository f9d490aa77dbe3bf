//! Converts a bid's price from dollars to euros.

use gale::{Output, Tuple};

#[derive(Tuple)]
struct Dollars {
    price: i64,
}

#[derive(Tuple)]
struct Euros {
    price: f64,
}

#[gale::bolt]
fn convert(bid: Dollars, out: &mut Output<Euros>) {
    out.emit(Euros { price: bid.price as f64 * 0.908 });
}
