//! Small pieces of wording that messages share.

use std::error::Error;

/// `1 Machine`, `2 Machines`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text from a cluster as one bounded line, without the control characters that a terminal would obey.
pub fn one_line(text: &str) -> String {
    const LONGEST: usize = 400;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !matches!(*word, "" | "*"));
    let line = words.collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// A name as one piece of a path, which cannot lead out of its folder.
pub fn file_name(name: &str) -> String {
    let is_safe = |at: usize, c: char| c.is_ascii_alphanumeric() || "-_".contains(c) || (c == '.' && at > 0);
    name.char_indices().map(|(at, c)| if is_safe(at, c) { c } else { '_' }).collect()
}

/// An error followed by those of its causes that it does not already quote.
pub fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    #[test]
    fn cluster_text_cannot_start_a_line_or_drive_the_terminal() {
        assert_eq!(one_line("* a:\n  * b\r\n::error::\u{1b}[2J"), "a: b ::error:: [2J");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(one_line(&"é".repeat(500)), format!("{}…", "é".repeat(400)));
    }
}
