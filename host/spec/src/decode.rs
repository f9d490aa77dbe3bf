//! From nodes to typed settings, through serde, with every fault at its own place.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use crate::node::{Content, Entry, Node};
use crate::problem::{Problems, Span, nearest, suggest};

impl Node {
    /// Reads the value as a `T`. Serde stops at the first fault, so each faulty entry is recorded
    /// and left out of another try. A result may therefore come with problems.
    pub fn decode<T: DeserializeOwned>(&self, problems: &mut Problems) -> Option<T> {
        let mut left_out: Vec<*const Entry> = Vec::new();
        let mut excused: Vec<String> = Vec::new();
        while !problems.is_full() {
            let error = match T::deserialize(Decoder { node: self, left_out: &left_out }) {
                Ok(value) => return Some(value),
                Err(error) => error,
            };
            let is_echo = error.missing.is_some_and(|key| excused.iter().any(|excused| excused == key));
            if !is_echo && !error.message.is_empty() {
                problems.add(error.span.unwrap_or(self.span), error.message);
            }
            left_out.push(error.entry?);
            excused.extend(error.stands_for);
        }
        None
    }
}

#[derive(Debug, Default)]
struct Error {
    /// Empty if the fault is reported already.
    message: String,
    span: Option<Span>,
    /// The innermost entry that holds the fault.
    entry: Option<*const Entry>,
    /// The key that will seem to be missing once that entry is left out.
    stands_for: Option<String>,
    missing: Option<&'static str>,
}

impl Error {
    fn within(mut self, entry: &Entry, span: Span) -> Self {
        self.span.get_or_insert(span);
        self.entry.get_or_insert(entry);
        self.stands_for.get_or_insert_with(|| entry.key.clone());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    fn unknown_field(key: &str, valid: &'static [&'static str]) -> Self {
        let stands_for = nearest(key, valid.iter().copied()).map(str::to_owned);
        Self { stands_for, ..Self::custom(format!("unknown key `{key}`; {}", suggest(key, valid.iter().copied()))) }
    }

    fn missing_field(key: &'static str) -> Self {
        Self { missing: Some(key), ..Self::custom(format!("the key `{key}` is missing")) }
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    node: &'a Node,
    left_out: &'a [*const Entry],
}

impl<'a> Decoder<'a> {
    fn expected(self, what: impl fmt::Display) -> Error {
        match self.node.content {
            Content::Broken => Error::default(),
            _ if self.node.is_deferred() => Error::default(),
            _ => de::Error::custom(format!("expected {what}, found {}", self.node.found())),
        }
    }

    /// Quotes make no difference, since a param's value is always text.
    fn parse<T: std::str::FromStr>(self, what: &str) -> Result<T, Error> {
        self.node
            .text()
            .and_then(|text| text.to_lowercase().replace('_', "").parse().ok())
            .ok_or_else(|| self.expected(what))
    }

    fn visit_entries<V: Visitor<'a>>(self, entries: &'a [Entry], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(Entries { decoder: self, rest: entries.iter(), current: None })
    }
}

impl<'a> de::Deserializer<'a> for Decoder<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.content {
            Content::Broken => Err(Error::default()),
            Content::Null => visitor.visit_unit(),
            Content::List(items) => visitor.visit_seq(Items { decoder: self, rest: items.iter() }),
            Content::Map(entries) => self.visit_entries(entries, visitor),
            Content::Scalar(scalar) if !scalar.plain => visitor.visit_str(&scalar.text),
            Content::Scalar(scalar) => match (self.parse(""), scalar.text.parse(), scalar.text.parse::<f64>()) {
                (Ok(flag), ..) => visitor.visit_bool(flag),
                (_, Ok(int), _) => visitor.visit_i64(int),
                (.., Ok(float)) if float.is_finite() => visitor.visit_f64(float),
                _ => visitor.visit_str(&scalar.text),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.parse("`true` or `false`")?)
    }

    fn deserialize_i64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.parse("a whole number")?)
    }

    fn deserialize_u32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.parse("a count, such as `2`")?)
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.parse("a number")?)
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let what = (&visitor as &dyn de::Expected).to_string();
        let text = self.node.text().ok_or_else(|| self.expected(&what))?;
        // The visitor's own message might quote a secret.
        visitor.visit_str(text).map_err(|_: Error| self.expected(&what))
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, keys: &[&str], visitor: V) -> Result<V::Value, Error> {
        match &self.node.content {
            Content::Map(entries) => self.visit_entries(entries, visitor),
            Content::Null => self.visit_entries(&[], visitor),
            _ if keys.is_empty() => Err(self.expected("no settings")),
            _ => Err(self.expected(format!("a mapping with keys among `{}`", keys.join("`, `")))),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, choices: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.node.scalar() {
            Some(scalar) if choices.contains(&scalar.text.as_str()) => {
                visitor.visit_enum(scalar.text.as_str().into_deserializer())
            }
            Some(scalar) if !scalar.is_deferred => {
                let hint = suggest(scalar.shown(), choices.iter().copied());
                Err(de::Error::custom(format!("unknown value {}; {hint}", self.node.found())))
            }
            _ => Err(self.expected(format!("one of `{}`", choices.join("`, `")))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 u8 u16 u64 f32 char bytes byte_buf unit unit_struct newtype_struct seq tuple
        tuple_struct map identifier
    }
}

struct Items<'a> {
    decoder: Decoder<'a>,
    rest: std::slice::Iter<'a, Node>,
}

impl<'a> de::SeqAccess<'a> for Items<'a> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        let Some(node) = self.rest.next() else { return Ok(None) };
        let item = seed.deserialize(Decoder { node, ..self.decoder });
        item.map(Some).map_err(|error| Error { span: error.span.or(Some(node.span)), ..error })
    }
}

struct Entries<'a> {
    decoder: Decoder<'a>,
    rest: std::slice::Iter<'a, Entry>,
    current: Option<&'a Entry>,
}

impl<'a> de::MapAccess<'a> for Entries<'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.current = self.rest.find(|entry| !self.decoder.left_out.contains(&std::ptr::from_ref(*entry)));
        let Some(entry) = self.current else { return Ok(None) };
        let key = seed.deserialize(entry.key.as_str().into_deserializer());
        key.map(Some).map_err(|error: Error| error.within(entry, entry.span))
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let entry = self.current.expect("serde asks for a key before its value");
        seed.deserialize(Decoder { node: &entry.value, ..self.decoder })
            .map_err(|error| error.within(entry, entry.value.span))
    }
}
