//! The meaning of each form of substitution.

use regex::Regex;

use super::{Form, Parsed, Piece, Place};
use crate::config::{Variables, yaml::LARGEST_FILE};

impl Parsed {
    /// The text with its values put in, in one pass. `None` if that outgrows what a file may be.
    pub fn evaluate(&self, variables: &Variables) -> Option<String> {
        join(&self.0, variables)
    }
}

fn join(pieces: &[Piece], variables: &Variables) -> Option<String> {
    pieces.iter().try_fold(String::new(), |mut text, piece| {
        text.push_str(&evaluate(piece, variables)?);
        (text.len() <= LARGEST_FILE).then_some(text)
    })
}

fn evaluate(piece: &Piece, variables: &Variables) -> Option<String> {
    let (value, form) = match piece {
        Piece::Text(text) => return Some(text.clone()),
        Piece::Variable { name, form } => (variables.get(name).unwrap_or_default(), form),
    };
    Some(match form {
        Form::Default(default) if value.is_empty() => join(default, variables)?,
        Form::Value | Form::Default(_) => value.to_owned(),
        Form::Length => value.len().to_string(),
        Form::Case { upper, all } => {
            value.chars().enumerate().map(|(at, c)| if *all || at == 0 { recased(c, *upper) } else { c }).collect()
        }
        Form::Slice(bounds) => {
            let bounds = bounds.iter().map(|bound| evaluate(bound, variables)).collect::<Option<Vec<_>>>()?;
            slice(value, &bounds).unwrap_or_else(|| value.to_owned())
        }
        Form::Trim { suffix: false, longest, pattern } => {
            trim_prefix(value, &evaluate(pattern, variables)?, *longest).to_owned()
        }
        Form::Trim { suffix: true, longest, pattern } => {
            // clusterctl reverses the pattern too, brackets and all.
            let reversed = |text: &str| text.chars().rev().collect::<String>();
            reversed(trim_prefix(&reversed(value), &reversed(&evaluate(pattern, variables)?), *longest))
        }
        Form::Replace { place, old, new } => {
            let old = evaluate(old, variables)?;
            let new = match (new, place) {
                (Some(new), _) => evaluate(new, variables)?,
                (None, Place::First | Place::Everywhere) => String::new(),
                (None, Place::Prefix | Place::Suffix) => return Some(value.to_owned()),
            };
            match place {
                Place::First => value.replacen(&old, &new, 1),
                Place::Everywhere if value.matches(&old).count().saturating_mul(new.len()) > LARGEST_FILE => {
                    return None;
                }
                Place::Everywhere => value.replace(&old, &new),
                Place::Prefix => value.strip_prefix(&old).map_or(value.to_owned(), |rest| new + rest),
                Place::Suffix => value.strip_suffix(&old).map_or(value.to_owned(), |rest| format!("{rest}{new}")),
            }
        }
    })
}

/// Go maps one character to one, so `ß` has no upper case.
fn recased(c: char, upper: bool) -> char {
    match upper {
        true if c.to_uppercase().len() > 1 => c,
        true => c.to_uppercase().next().unwrap_or(c),
        false => c.to_lowercase().next().unwrap_or(c),
    }
}

/// By bytes. `None` if a bound is not a number.
fn slice(value: &str, bounds: &[String]) -> Option<String> {
    let length = i64::try_from(value.len()).ok()?;
    let start: i64 = bounds.first()?.parse().ok()?;
    let start = if start < 0 { length + start } else { start }.clamp(0, length);
    let end = match bounds.get(1) {
        Some(count) => start.saturating_add(count.parse().ok()?).clamp(start, length),
        None => length,
    };
    Some(String::from_utf8_lossy(&value.as_bytes()[start as usize..end as usize]).into_owned())
}

/// The empty prefix never counts as a match, and a malformed pattern matches nothing.
fn trim_prefix<'a>(value: &'a str, pattern: &str, longest: bool) -> &'a str {
    let Some(glob) = glob(pattern) else { return value };
    let mut ends = value.char_indices().map(|(at, c)| at + c.len_utf8());
    let is_match = |end: &usize| glob.is_match(&value[..*end]);
    &value[if longest { ends.rfind(is_match) } else { ends.find(is_match) }.unwrap_or(0)..]
}

/// Go's path patterns, except that `*` and `?` match a slash too.
fn glob(pattern: &str) -> Option<Regex> {
    let literal = |c: char| format!(r"\x{{{:x}}}", c as u32);
    let (mut chars, mut expression) = (pattern.chars().peekable(), String::from("(?s)^"));
    while let Some(c) = chars.next() {
        match c {
            '*' => expression.push_str(".*"),
            '?' => expression.push('.'),
            '\\' => expression.push_str(&literal(chars.next()?)),
            '[' => {
                expression.push_str(if chars.next_if_eq(&'^').is_some() { "[^" } else { "[" });
                loop {
                    expression.push_str(&literal(class_member(&mut chars)?));
                    if chars.next_if_eq(&'-').is_some() {
                        expression.push_str(&format!("-{}", literal(class_member(&mut chars)?)));
                    }
                    if chars.next_if_eq(&']').is_some() {
                        break expression.push(']');
                    }
                }
            }
            other => expression.push_str(&literal(other)),
        }
    }
    Regex::new(&(expression + "$")).ok()
}

fn class_member(chars: &mut impl Iterator<Item = char>) -> Option<char> {
    match chars.next()? {
        '-' | ']' => None,
        '\\' => chars.next(),
        other => Some(other),
    }
}
