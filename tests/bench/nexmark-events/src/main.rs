//! Writes the events of the Nexmark benchmark as CSV files, the same on every run.

mod options;
mod table;

use std::process::ExitCode;
use std::{env, fs, io};

use nexmark::EventGenerator;
use nexmark::event::{Event, EventType};

use options::{Options, USAGE};
use table::Table;

fn main() -> ExitCode {
    let options = match Options::parse(env::args().skip(1)) {
        Ok(options) => options,
        Err(error) => {
            eprintln!("error: {error}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = write_all(&options) {
        eprintln!("error: cannot write to {}: {error}", options.folder.display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn write_all(options: &Options) -> io::Result<()> {
    fs::create_dir_all(&options.folder)?;
    let kinds = [
        (EventType::Bid, options.bids, "bids", "auction,bidder,price,channel,url,at,extra"),
        (EventType::Person, options.people, "persons", "id,name,email,card,city,state,at,extra"),
        (
            EventType::Auction,
            options.people,
            "auctions",
            "id,item,description,initial_bid,reserve,at,expires,seller,category,extra",
        ),
    ];
    for (kind, events, name, header) in kinds {
        if events == 0 {
            continue;
        }
        let mut table = Table::create(&options.folder, name, header)?;
        let mut generator = EventGenerator::new(options.config()).with_type_filter(kind);
        while generator.global_offset() < events
            && let Some(event) = generator.next()
        {
            write(&event, &mut table)?;
        }
        table.finish()?;
    }
    Ok(())
}

fn write(event: &Event, table: &mut Table) -> io::Result<()> {
    match event {
        Event::Bid(b) => table.row(&[&b.auction, &b.bidder, &b.price, &b.channel, &b.url, &b.date_time, &b.extra]),
        Event::Person(p) => {
            table.row(&[&p.id, &p.name, &p.email_address, &p.credit_card, &p.city, &p.state, &p.date_time, &p.extra])
        }
        Event::Auction(a) => table.row(&[
            &a.id,
            &a.item_name,
            &a.description,
            &a.initial_bid,
            &a.reserve,
            &a.date_time,
            &a.expires,
            &a.seller,
            &a.category,
            &a.extra,
        ]),
    }
}
