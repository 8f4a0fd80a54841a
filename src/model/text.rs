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

/// Text of any length that neither a terminal nor a CI runner will obey, and that XML can hold.
pub fn inert(text: &str) -> String {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let line = |line: &str| {
        let line =
            line.trim_end_matches('\r').replace(is_unsafe, " ").replace("##[", "## [").replace("##vso[", "## vso[");
        // GitHub's runner takes such a line as a command, however it is indented.
        if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line }
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// A name as one piece of a path, which cannot lead out of its folder.
pub fn file_name(name: &str) -> String {
    let is_safe = |at: usize, c: char| c.is_ascii_alphanumeric() || "-_".contains(c) || (c == '.' && at > 0);
    /// File systems allow 255 bytes, and an extension may follow.
    const LONGEST: usize = 240;
    name.char_indices().map(|(at, c)| if is_safe(at, c) { c } else { '_' }).take(LONGEST).collect()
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
    fn inert_text_keeps_its_lines_and_gives_no_command() {
        assert_eq!(inert("a\r\n  ::error::b\r::c ##[group]\u{1b}[2J\u{ffff}"), "a\n  : :error::b ::c ## [group] [2J ");
    }

    #[test]
    fn a_file_name_stays_in_its_folder() {
        assert_eq!([file_name("../a/b"), file_name("<b>:c.d")], ["_._a_b", "_b__c.d"]);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(one_line(&"é".repeat(500)), format!("{}…", "é".repeat(400)));
    }
}
