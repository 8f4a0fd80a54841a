//! `${NAME}` and its forms, with exactly clusterctl's results. `docs/config.md` has the table.

mod evaluate;
mod parse;

use std::collections::{BTreeMap, BTreeSet};

use super::Variables;

/// Text with substitutions in it.
#[derive(Debug)]
pub struct Parsed(Vec<Piece>);

#[derive(Debug)]
enum Piece {
    Text(String),
    Variable { name: String, form: Form },
}

#[derive(Debug)]
enum Form {
    Value,
    Length,
    /// Every form with a default, including those that a shell treats otherwise.
    Default(Vec<Piece>),
    Case {
        upper: bool,
        all: bool,
    },
    Slice(Vec<Piece>),
    Trim {
        suffix: bool,
        longest: bool,
        pattern: Box<Piece>,
    },
    Replace {
        place: Place,
        old: Box<Piece>,
        new: Option<Box<Piece>>,
    },
}

#[derive(Clone, Copy, Debug)]
enum Place {
    First,
    Everywhere,
    Prefix,
    Suffix,
}

impl Parsed {
    /// The variables that are unset, and whose first use has no argument. Nested uses are not looked at.
    pub fn missing(&self, variables: &Variables) -> BTreeSet<String> {
        let mut is_required = BTreeMap::new();
        for (name, form) in self.uses() {
            is_required.entry(name).or_insert(match form {
                Form::Value | Form::Length | Form::Case { .. } => true,
                Form::Default(pieces) => pieces.is_empty(),
                Form::Slice(_) | Form::Trim { .. } | Form::Replace { .. } => false,
            });
        }
        let missing = is_required.into_iter().filter(|(name, required)| *required && variables.get(name).is_none());
        missing.map(|(name, _)| name.to_owned()).collect()
    }

    /// The variables that are unset and used bare. To a shell, an empty default is a default too.
    pub fn unset(&self, variables: &Variables) -> BTreeSet<String> {
        let bare =
            self.uses().filter(|(name, form)| !matches!(form, Form::Default(_)) && variables.get(name).is_none());
        bare.map(|(name, _)| name.to_owned()).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.uses().map(|(name, _)| name)
    }

    fn uses(&self) -> impl Iterator<Item = (&str, &Form)> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Variable { name, form } => Some((name.as_str(), form)),
            Piece::Text(_) => None,
        })
    }
}
