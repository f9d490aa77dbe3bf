//! Emits the auctions with the most bids in each window, once all its counts have come.

use gale::{Json, Keyed, Output, Time, Timer, Tuple};

#[derive(Tuple)]
struct Count {
    end: Time,
    auction: i64,
    bids: i64,
}

/// The key.
#[derive(Tuple)]
struct Window {
    end: Time,
}

#[derive(Tuple, Clone, Default)]
struct Best {
    bids: i64,
    auctions: Json<Vec<i64>>,
    complete: Timer,
}

struct Hottest;

#[gale::bolt]
impl Hottest {
    fn process(count: Count, best: &mut Keyed<Best>) {
        if count.bids > best.bids {
            best.bids = count.bids;
            best.auctions.clear();
            best.complete.set(count.end);
        }
        if count.bids == best.bids {
            best.auctions.push(count.auction);
        }
    }

    fn timer(Window { end }: Window, best: &mut Keyed<Best>, out: &mut Output<Count>) {
        best.auctions.iter().for_each(|auction| out.emit(Count { end, auction: *auction, bids: best.bids }));
        best.delete();
    }
}
