//! The command line, and the generator's settings that follow from it.

use std::path::PathBuf;
use std::str::FromStr;

use nexmark::config::NexmarkConfig;

pub const USAGE: &str = "\
Usage: nexmark-events FOLDER [--bids EVENTS] [--people EVENTS] [--rate EVENTS] [--dense]

  --bids    Write the bids among the first EVENTS events: 46 in 50
  --people  Write the persons and auctions among the first EVENTS events: 1 and 3 in 50
  --rate    Events in a second of event time (default: 10000)
  --dense   Choose ids so that a few hundred events give every query results";

/// 2025-01-01T00:00:00Z. The generator would otherwise start at the current time.
const BASE_TIME_MS: u64 = 1_735_689_600_000;

pub struct Options {
    pub folder: PathBuf,
    pub bids: u64,
    pub people: u64,
    rate: usize,
    dense: bool,
}

impl Options {
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, String> {
        let folder = words.next().filter(|word| !word.starts_with('-')).ok_or("the folder comes first")?;
        let rate = NexmarkConfig::default().first_rate;
        let mut options = Self { folder: folder.into(), bids: 0, people: 0, rate, dense: false };
        while let Some(word) = words.next() {
            match word.as_str() {
                "--bids" => options.bids = number(&word, words.next())?,
                "--people" => options.people = number(&word, words.next())?,
                "--rate" => options.rate = number(&word, words.next())?,
                "--dense" => options.dense = true,
                _ => return Err(format!("{word} is not an option")),
            }
        }
        if options.bids == 0 && options.people == 0 {
            return Err("--bids or --people must be above 0".into());
        }
        if options.rate == 0 {
            return Err("--rate must be above 0".into());
        }
        Ok(options)
    }

    pub fn config(&self) -> NexmarkConfig {
        let usual = NexmarkConfig {
            base_time: BASE_TIME_MS,
            first_rate: self.rate,
            next_rate: self.rate,
            ..NexmarkConfig::default()
        };
        if !self.dense {
            return usual;
        }
        NexmarkConfig {
            // Query 2 wants a multiple of 123, and 1107 is one.
            first_auction_id: 1100,
            // A ratio of 1 means that none is hot. In a short run one seller and one auction would take most events.
            hot_seller_ratio: 1,
            hot_auction_ratio: 1,
            // Query 8 wants sellers who have just joined.
            active_people: 10,
            person_id_lead: 2,
            ..usual
        }
    }
}

fn number<T: FromStr>(option: &str, value: Option<String>) -> Result<T, String> {
    value.and_then(|text| text.parse().ok()).ok_or_else(|| format!("{option} needs a whole number"))
}
