//! A request and its reply, as a frame of JSON each on a channel of their own.

use std::io;

use gale_engine::{Channel, frame, root_cause};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::setback::Setback;

/// The version of all that processes send one another, tuples included. The envelope and a refusal
/// keep their forms, so that any two versions can at least say that they differ.
const PROTOCOL: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Envelope<Request> {
    protocol: u32,
    /// Whom it is for, since a port may have passed to another process.
    to: String,
    /// `None` only asks whether that one is there.
    request: Option<Request>,
}

pub(crate) fn unreachable(to: &str, error: &io::Error) -> Setback {
    Setback::Outside(format!("cannot reach {to}: {}", root_cause(error)))
}

pub(crate) async fn request(channel: &mut Channel, to: &str, request: Option<&impl Serialize>) -> Result<(), Setback> {
    let envelope = Envelope { protocol: PROTOCOL, to: to.to_owned(), request };
    frame::send(&mut channel.writer, &envelope).await.map_err(|error| unreachable(to, &error))
}

pub(crate) async fn await_reply<T: DeserializeOwned>(channel: &mut Channel, to: &str) -> Result<T, Setback> {
    frame::receive(&mut channel.reader).await.map_err(|error| unreachable(to, &error))?
}

pub(crate) async fn call<T: DeserializeOwned>(
    channel: &mut Channel,
    to: &str,
    asked: &impl Serialize,
) -> Result<T, Setback> {
    request(channel, to, Some(asked)).await?;
    await_reply(channel, to).await
}

/// The request on a new channel, unless it has been answered here: it was unsound, or only a ping.
pub(crate) async fn accept<Request: DeserializeOwned>(channel: &mut Channel, me: &str) -> Option<Request> {
    let answer = match frame::receive::<Envelope<Box<RawValue>>>(&mut channel.reader).await {
        Err(error) => Err(format!("{me} refuses the request: {error}")),
        Ok(Envelope { protocol, .. }) if protocol != PROTOCOL => {
            Err(format!("{me} speaks protocol {PROTOCOL}, not {protocol}; use one version of Gale throughout"))
        }
        Ok(Envelope { to, .. }) if to != me => Err(format!("{to} is no longer at its address")),
        Ok(Envelope { request: None, .. }) => Ok(()),
        Ok(Envelope { request: Some(request), .. }) => match serde_json::from_str(request.get()) {
            Ok(request) => return Some(request),
            Err(error) => Err(format!("{me} refuses the request, which is malformed: {error}")),
        },
    };
    reply(channel, answer.map_err(Setback::Outside)).await;
    None
}

/// If the caller has gone, it needs no reply.
pub(crate) async fn reply(channel: &mut Channel, reply: Result<impl Serialize, Setback>) {
    let _ = frame::send(&mut channel.writer, &reply).await;
}
