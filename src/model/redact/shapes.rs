//! Credentials that give themselves away, by their shape or by the name that they are assigned to.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "passw|passphrase|secret|token|credential|private.?key|access.?key|api.?key|_key$|_pass$|key-data|kubeconfig",
    )
});

/// Private keys, PEM in base64, JWTs, k3s tokens, kubeadm tokens, passwords in URLs, and HTTP's own.
static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
        r"LS0tLS1CRUdJTi[A-Za-z0-9+/=]+",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
        r"K10[0-9a-f]{64}::[!#-~]+",
        r"(?-u:\b)[a-z0-9]{6}\.[a-z0-9]{16}(?:$|[ \t\r\n\x22'])",
        r"//[^ \t\r\n/:@]+:[^ \t\r\n/@]+@",
        r"(?:Bearer|Authorization: Basic) [A-Za-z0-9._~+/=-]{12,}",
    ];
    pattern(&shapes.join("|"))
});

/// `password=VALUE`, `"token": "VALUE"` and the like, with quotes that may be escaped.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let names = "passw(?:or)?d|passphrase|token|(?:secret|access|api|private)[_-]?key|client[_-]?secret|key-data";
    pattern(&format!(r#"(?i-u:{names})(?:\\?["'])?[ ]?[=:][ ]*(?:\\?["']([^"'\\\n]+)|([^ \t\r\n"'\\,;&\[{{]+))"#))
});

/// Whether a variable or field of this name holds a credential, rather than pointing to one.
pub fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    NAME.is_match(&name) && !["name", "namespace", "ref", "file", "path"].iter().any(|end| name.ends_with(end))
}

/// The values that are assigned to names of credentials. `is_meant` judges a bare one after a colon, which may be prose.
pub fn assigned(text: &str, is_meant: fn(&str) -> bool) -> impl Iterator<Item = Range<usize>> {
    // Most text has none, and this test allocates nothing.
    let all = ASSIGNMENT.is_match(text).then(|| ASSIGNMENT.captures_iter(text));
    all.into_iter().flatten().filter_map(move |found| {
        let is_value = |bare: &regex::Match| text[..bare.start()].trim_end().ends_with('=') || is_meant(bare.as_str());
        Some(found.get(1).or(found.get(2).filter(is_value))?.range())
    })
}

pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    // Not the `connection` of "cannot create the token: connection refused".
    let is_no_word = |value: &str| !value.trim_end_matches([':', '.']).chars().all(char::is_alphabetic);
    SHAPE.find_iter(text).map(|found| found.range()).chain(assigned(text, is_no_word))
}
