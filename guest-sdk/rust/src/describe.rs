//! Gathers what a component's handlers take, and writes it as `wit/README.md` describes.

use std::fmt::Write;

use crate::error::Result;
use crate::frame::Frame;

#[doc(hidden)]
#[derive(PartialEq)]
pub struct FieldInfo {
    pub name: &'static str,
    pub kind: &'static str,
    /// It can be neither null nor left out.
    pub is_required: bool,
}

type Fields = &'static [FieldInfo];

pub(crate) struct Port {
    name: &'static str,
    fields: Fields,
    pub is_keyed: bool,
    pub is_broadcast: bool,
}

#[doc(hidden)]
#[derive(Default)]
pub struct Description {
    pub(crate) ports: Vec<Port>,
    /// Each stream's name and fields, and whether it is direct.
    pub(crate) streams: Vec<(&'static str, Fields, bool)>,
    /// The settings, the kinds of state and the position, by their keys in the description.
    rows: Vec<(&'static str, Fields)>,
    /// Reads the settings, so that one which does not fit its type is refused before any tuple.
    pub(crate) check_settings: Option<fn(&mut Frame) -> Result>,
    pub(crate) reads_watermark: bool,
    pub ticks: bool,
}

impl Description {
    pub(crate) fn of(describe: fn(&mut Self)) -> Self {
        let mut description = Self::default();
        describe(&mut description);
        description
    }

    /// The parameters that are described next belong to this port's handler.
    pub fn add_port(&mut self, name: &'static str, fields: Fields) {
        self.ports.push(Port { name, fields, is_keyed: false, is_broadcast: false });
    }

    pub(crate) fn add_stream(&mut self, name: &'static str, fields: Fields, is_direct: bool) {
        match self.streams.iter().find(|(known, ..)| *known == name) {
            Some(known) => assert!(*known == (name, fields, is_direct), "two handlers disagree on the stream `{name}`"),
            None => self.streams.push((name, fields, is_direct)),
        }
    }

    pub(crate) fn set_row(&mut self, key: &'static str, fields: Fields) {
        match self.rows.iter().find(|(known, _)| *known == key) {
            Some((_, known)) => assert!(*known == fields, "two handlers disagree on the {key}"),
            None => self.rows.push((key, fields)),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        let ports = list(&self.ports, |Port { name, fields, is_keyed, is_broadcast }| {
            format!(
                r#"{{"name":{},"fields":{},"keyed":{is_keyed},"broadcast":{is_broadcast}}}"#,
                quoted(name),
                json(fields)
            )
        });
        let streams = list(&self.streams, |(name, fields, is_direct)| {
            format!(r#"{{"name":{},"fields":{},"direct":{is_direct}}}"#, quoted(name), json(fields))
        });
        let mut description = format!(
            r#"{{"version":1,"ports":{ports},"streams":{streams},"ticks":{},"watermark":{}"#,
            self.ticks, self.reads_watermark
        );
        for (key, fields) in &self.rows {
            let _ = write!(description, r#","{key}":{}"#, json(fields));
        }
        description + "}"
    }
}

fn json(fields: Fields) -> String {
    list(fields, |FieldInfo { name, kind, is_required }| {
        format!(r#"{{"name":{},"kind":"{kind}","required":{is_required}}}"#, quoted(name))
    })
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(","))
}

fn quoted(name: &str) -> String {
    serde_json::to_string(name).unwrap_or_default()
}
