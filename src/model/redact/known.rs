//! The secret values that a run has met, in each form in which they may turn up.

use std::{collections::BTreeMap, ops::Range, sync::OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};

use super::shapes;
use crate::model::Version;

/// Replacing shorter values would garble names and versions, and protect little.
const SHORTEST: usize = 4;

/// A shorter line of a secret file is syntax, such as `write_files:`.
const SHORTEST_LINE: usize = 16;

/// A longer file is known by its lines alone. Each Machine has one, and they differ little.
const LONGEST_FILE: usize = 1024;

/// So many bytes of a secret give its base64 away, and the whole run of base64 is then removed.
const ENCODED_PREFIX: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Plain,
    Base64,
}

#[derive(Debug, Default)]
pub struct Known {
    forms: BTreeMap<String, Form>,
    /// Built at the first search after a change. The forms are in the order of the patterns.
    searcher: OnceLock<(AhoCorasick, Vec<Form>)>,
}

impl Known {
    pub fn learn(&mut self, secret: &str) {
        let secret = secret.trim();
        let is_switch = ["true", "false"].iter().any(|word| secret.eq_ignore_ascii_case(word));
        // EXTERNAL_SECRETS_VERSION is named like a credential, and the checks must still see its value elsewhere.
        if secret.len() < SHORTEST || is_switch || secret.parse::<Version>().is_ok() {
            return;
        }
        let is_file = secret.contains('\n');
        if !is_file || secret.len() <= LONGEST_FILE {
            self.add_plain(secret);
        }
        self.add_encoded(secret.as_bytes());
        // Logs are redacted line by line. A bare path or image among the lines may be one that a check reads.
        let is_reference =
            |line: &str| line.contains('/') && !line.contains(|c: char| c.is_whitespace() || c.is_uppercase());
        let lines = secret.lines().map(str::trim).filter(|line| is_file && line.len() >= SHORTEST_LINE);
        lines.filter(|line| !is_reference(line)).for_each(|line| self.add_plain(line));
        for part in shapes::assigned(secret, |_| true).filter(|part| part.len() < secret.len()) {
            self.learn(&secret[part]);
        }
    }

    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.forms.is_empty() {
            return Vec::new();
        }
        let (searcher, forms) = self.searcher.get_or_init(|| {
            let searcher = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(self.forms.keys());
            (searcher.expect("secrets are far smaller than its limits"), self.forms.values().copied().collect())
        });
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/".contains(c);
        let mut run = 0..0;
        let extent = |found: aho_corasick::Match| match forms[found.pattern()] {
            Form::Plain => found.range(),
            Form::Base64 => {
                if found.end() > run.end {
                    let rest = text[found.end()..].trim_start_matches(is_base64).trim_start_matches('=');
                    run = text[..found.start()].trim_end_matches(is_base64).len()..text.len() - rest.len();
                }
                run.clone()
            }
        };
        searcher.find_overlapping_iter(text).map(extent).collect()
    }

    /// As it is, and as JSON and Go quote it.
    fn add_plain(&mut self, secret: &str) {
        let quoted = serde_json::Value::from(secret).to_string();
        let quoted = &quoted[1..quoted.len() - 1];
        self.add(quoted.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"), Form::Plain);
        self.add(quoted.to_owned(), Form::Plain);
        self.add(secret.to_owned(), Form::Plain);
    }

    /// On its own, and at each of the three alignments within a longer text.
    fn add_encoded(&mut self, secret: &[u8]) {
        if secret.len() <= ENCODED_PREFIX {
            self.add(BASE64_STANDARD_NO_PAD.encode(secret), Form::Base64);
        }
        for rest in (0..3).map(|shift| &secret[shift..]) {
            // Only whole groups of three bytes encode alike in every context.
            let whole = &rest[..(rest.len() - rest.len() % 3).min(ENCODED_PREFIX)];
            if whole.len() >= 6 {
                self.add(BASE64_STANDARD_NO_PAD.encode(whole), Form::Base64);
            }
        }
    }

    fn add(&mut self, pattern: String, form: Form) {
        if self.forms.insert(pattern, form).is_none() {
            self.searcher.take();
        }
    }
}
