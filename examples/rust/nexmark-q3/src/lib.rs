//! Passes on the auctions of one category, and the people of three states.

use gale::{Output, Tuple};

#[derive(Tuple)]
struct Auction {
    id: i64,
    seller: i64,
    category: i64,
}

#[derive(Tuple)]
struct Person<'a> {
    id: i64,
    name: &'a str,
    city: &'a str,
    state: &'a str,
}

struct Select;

#[gale::bolt]
impl Select {
    #[port]
    fn auctions(auction: Auction, #[stream("auctions")] out: &mut Output<Auction>) {
        if auction.category == 10 {
            out.emit(auction);
        }
    }

    #[port]
    fn persons(person: Person, #[stream("persons")] out: &mut Output<Person>) {
        if matches!(person.state, "or" | "id" | "ca") {
            out.emit(person);
        }
    }
}
