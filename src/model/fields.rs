//! Reads single fields of a JSON object without building the rest, which keeps replay fast.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error as _, MapAccess, Visitor},
};
use serde_json::{Result, value::RawValue};

/// A JSON object whose values are still text.
#[derive(Default)]
pub struct Fields<'a>(Vec<(Key<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Fields<'a> {
    /// The value at a path such as `rollout/strategy/type`. `null` counts as absent.
    pub fn get<T: Deserialize<'a>>(&self, path: &str) -> Result<Option<T>> {
        let (key, rest) = path.split_once('/').map_or((path, None), |(key, rest)| (key, Some(rest)));
        let Some((_, raw)) = self.0.iter().find(|(name, _)| name.0 == key) else { return Ok(None) };
        let in_field = |error| serde_json::Error::custom(format_args!("field {key}: {error}"));
        match rest {
            None => serde_json::from_str(raw.get()).map_err(in_field),
            Some(rest) => match serde_json::from_str::<Option<Self>>(raw.get()).map_err(in_field)? {
                Some(inner) => inner.get(rest),
                None => Ok(None),
            },
        }
    }

    /// The value at a path, or its type's default.
    pub fn or_default<T: Deserialize<'a> + Default>(&self, path: &str) -> Result<T> {
        Ok(self.get(path)?.unwrap_or_default())
    }

    /// The value at the first of these paths that has one. API versions keep one field in different places.
    pub fn first<T: Deserialize<'a>>(&self, paths: &[&str]) -> Result<Option<T>> {
        paths.iter().find_map(|path| self.get(path).transpose()).transpose()
    }

    /// Each field's name and text.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, raw)| (name.0.as_ref(), raw.get()))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Fields<'de>, A::Error> {
                let mut entries = Vec::with_capacity(16);
                while let Some(entry) = map.next_entry()? {
                    entries.push(entry);
                }
                Ok(Fields(entries))
            }
        }

        deserializer.deserialize_map(Entries)
    }
}
