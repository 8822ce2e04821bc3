//! For serde: a moment as `time_text` writes it.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Millis, time_text};

pub fn serialize<S: Serializer>(time: &Millis, out: S) -> Result<S::Ok, S::Error> {
    time_text(*time).serialize(out)
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Millis, D::Error> {
    parse(&String::deserialize(input)?)
}

fn parse<E: de::Error>(text: &str) -> Result<Millis, E> {
    text.parse().map(jiff::Timestamp::as_millisecond).map_err(E::custom)
}

pub mod optional {
    use super::*;

    pub fn serialize<S: Serializer>(time: &Option<Millis>, out: S) -> Result<S::Ok, S::Error> {
        time.map(time_text).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Millis>, D::Error> {
        Option::<String>::deserialize(input)?.as_deref().map(parse).transpose()
    }
}
