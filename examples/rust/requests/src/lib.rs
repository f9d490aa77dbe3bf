//! Parses a web server's access log, in the common or the combined format, onto three streams.

use gale::{Error, Output, Result, Time, Tuple};
use jiff::Timestamp;

#[derive(Tuple)]
struct Line<'a> {
    line: &'a str,
}

#[derive(Tuple, Clone, Copy)]
struct Request<'a> {
    at: Time,
    client: &'a str,
    method: &'a str,
    path: &'a str,
    status: u16,
    bytes: Option<i64>,
}

/// `count` reads `word`, so that is what the page is called here.
#[derive(Tuple)]
struct Visit<'a> {
    word: &'a str,
}

#[gale::bolt]
fn requests(
    input: Line,
    all: &mut Output<Request>,
    #[stream("visits")] visits: &mut Output<Visit>,
    #[stream("faults")] faults: &mut Output<Request>,
) -> Result {
    if input.line.trim().is_empty() {
        return Ok(());
    }
    let request = parse(input.line).ok_or_else(|| Error::new("this is no line of an access log"))?;
    all.emit(request);
    match request.status {
        ..400 => visits.emit(Visit { word: request.path.split_once('?').map_or(request.path, |(page, _)| page) }),
        400..500 => {}
        500.. => faults.emit(request),
    }
    Ok(())
}

/// `CLIENT IDENTITY USER [TIME] "METHOD PATH PROTOCOL" STATUS BYTES ...`
fn parse(line: &str) -> Option<Request<'_>> {
    let (client, rest) = line.split_once(' ')?;
    let (time, rest) = rest.split_once('[')?.1.split_once("] \"")?;
    let (request, rest) = rest.split_once("\" ")?;
    let (mut request, mut rest) = (request.split(' '), rest.split(' '));
    Some(Request {
        at: Time(Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", time).ok()?.as_microsecond()),
        client,
        method: request.next()?,
        path: request.next()?,
        status: rest.next()?.parse().ok()?,
        bytes: rest.next()?.parse().ok(),
    })
}
