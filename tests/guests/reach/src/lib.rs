//! Does what each line says, outside the sandbox, and emits what came of it.

use std::io::{Read, Write};

use gale::{Error, Output, Result, Tuple};
use wasip2::http::outgoing_handler::handle;
use wasip2::http::types::{Fields, OutgoingRequest, Scheme};

#[derive(Tuple)]
struct Line<'a> {
    line: &'a str,
}

#[gale::bolt]
fn reach(input: Line, out: &mut Output<Line>) -> Result {
    let result = match input.line.split_once(' ').unwrap_or((input.line, "")) {
        ("read", path) => std::fs::read_to_string(path)?,
        ("append", path) => std::fs::File::options().create(true).append(true).open(path)?.write(b"x")?.to_string(),
        ("env", name) => std::env::var(name)?,
        ("connect", address) => std::net::TcpStream::connect(address)?.peer_addr()?.to_string(),
        ("get", authority) => get(authority)?,
        _ => panic!("there is no such thing to do"),
    };
    out.emit(Line { line: &result });
    Ok(())
}

fn get(authority: &str) -> Result<String> {
    let misused = || Error::new("the request is not valid");
    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).and(request.set_authority(Some(authority))).map_err(|()| misused())?;
    request.set_path_with_query(Some("/")).map_err(|()| misused())?;
    let pending = handle(request, None)?;
    pending.subscribe().block();
    let response = pending.get().and_then(|once| once.ok()).ok_or_else(misused)??;
    let (body, mut text) = (response.consume().map_err(|()| misused())?, String::new());
    body.stream().map_err(|()| misused())?.read_to_string(&mut text)?;
    Ok(text)
}
