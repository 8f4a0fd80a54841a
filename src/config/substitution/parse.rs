//! The grammar of substitutions.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Form, Parsed, Piece, Place};

const DEEPEST_NESTING: usize = 32;

static PADDED_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{[ \t\n\f\r]*([A-Za-z0-9_$]+)[ \t\n\f\r]*\}").expect("the pattern is valid"));

/// A `${` that does not begin a valid substitution.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: bad substitution {excerpt:?}: {problem}")]
pub struct SyntaxError {
    line: usize,
    excerpt: String,
    pub problem: &'static str,
}

type Step<T> = Result<T, &'static str>;

impl Parsed {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let text = PADDED_NAME.replace_all(text, |found: &Captures| format!("${{{}}}", &found[1]));
        let (mut cursor, mut pieces) = (Cursor { rest: &text, depth: 0 }, Vec::new());
        while !cursor.rest.is_empty() {
            let start = text.len() - cursor.rest.len();
            pieces.push(cursor.piece(|_| false, Escapes::Dollar).map_err(|problem| {
                let excerpt = text[start..].split_inclusive(['}', '\n']).next().unwrap_or_default().trim_end();
                SyntaxError {
                    line: text[..start].matches('\n').count() + 1,
                    excerpt: excerpt.chars().take(40).collect(),
                    problem,
                }
            })?);
        }
        Ok(Self(pieces))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    None,
    Dollar,
    DollarAndSlashes,
}

struct Cursor<'a> {
    rest: &'a str,
    depth: usize,
}

impl Cursor<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// One substitution, or text up to the next one or to a character that `ends` it.
    fn piece(&mut self, ends: fn(char) -> bool, escapes: Escapes) -> Step<Piece> {
        if self.eat("${") {
            return self.substitution();
        }
        let mut text = String::new();
        while let Some(next) = self.rest.chars().next().filter(|_| !self.rest.starts_with("${")) {
            let is_escape = match escapes {
                Escapes::None => false,
                _ if self.rest.starts_with("$$") => true,
                Escapes::Dollar => false,
                Escapes::DollarAndSlashes => self.rest.starts_with(r"\/") || self.rest.starts_with(r"\\"),
            };
            if !is_escape && ends(next) {
                break;
            }
            let length = if is_escape { 2 } else { next.len_utf8() };
            text.push_str(&self.rest[usize::from(is_escape)..length]);
            self.rest = &self.rest[length..];
        }
        match self.rest {
            _ if !text.is_empty() => Ok(Piece::Text(text)),
            "" => Err("it is never closed"),
            _ => Err("an argument is empty"),
        }
    }

    fn substitution(&mut self) -> Step<Piece> {
        self.depth += 1;
        if self.depth > DEEPEST_NESTING {
            return Err("it is nested more than 32 deep");
        }
        let is_length = self.eat("#");
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len());
        let (name, rest) = self.rest.split_at(end);
        if name.is_empty() {
            return Err("it names no variable");
        }
        self.rest = rest;
        let form = if is_length { Form::Length } else { self.form()? };
        self.depth -= 1;
        match self.eat("}") {
            true => Ok(Piece::Variable { name: name.to_owned(), form }),
            false => Err("expected a closing brace; write $${ for a literal ${"),
        }
    }

    fn form(&mut self) -> Step<Form> {
        let closing = |c| c == '}';
        if [":=", ":-", ":?", ":+", "="].iter().any(|operator| self.eat(operator)) {
            let mut pieces = Vec::new();
            while !self.rest.starts_with('}') {
                pieces.push(self.piece(closing, Escapes::None)?);
            }
            return Ok(Form::Default(pieces));
        }
        if self.eat(":") {
            let mut bounds = vec![self.piece(|c| c == ':' || c == '}', Escapes::None)?];
            if self.eat(":") {
                self.rest = self.rest.trim_start_matches(':');
                bounds.push(self.piece(closing, Escapes::None)?);
            }
            return Ok(Form::Slice(bounds));
        }
        for (operator, upper, all) in [("^^", true, true), (",,", false, true)] {
            if self.eat(operator) {
                return Ok(Form::Case { upper, all });
            }
        }
        if self.eat("^,") || self.eat(",^") {
            return Ok(Form::Value);
        }
        for (operator, upper) in [("^", true), (",", false)] {
            if self.eat(operator) {
                return Ok(Form::Case { upper, all: false });
            }
        }
        for (operator, suffix, longest) in
            [("##", false, true), ("#", false, false), ("%%", true, true), ("%", true, false)]
        {
            if self.eat(operator) {
                return Ok(Form::Trim { suffix, longest, pattern: self.piece(closing, Escapes::None)?.into() });
            }
        }
        for (operator, place) in
            [("//", Place::Everywhere), ("/#", Place::Prefix), ("/%", Place::Suffix), ("/", Place::First)]
        {
            if self.eat(operator) {
                return self.replacement(place);
            }
        }
        Ok(Form::Value)
    }

    fn replacement(&mut self, place: Place) -> Step<Form> {
        let old = self.piece(|c| c == '/', Escapes::DollarAndSlashes)?.into();
        if !self.rest.starts_with('/') {
            return Err("expected a slash after the text to replace");
        }
        self.rest = self.rest.trim_start_matches('/');
        let new = match self.rest.starts_with('}') {
            true => None,
            false => Some(self.piece(|c| c == '}', Escapes::DollarAndSlashes)?.into()),
        };
        Ok(Form::Replace { place, old, new })
    }
}
