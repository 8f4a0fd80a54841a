//! Reads files and YAML the way Kubernetes' own tools do, within stated limits.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};

/// The largest providers' components are a tenth of this.
pub const LARGEST_FILE: usize = 64 << 20;

/// A file's text, without a byte-order mark and with plain line ends.
pub fn read(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    let too_large = || io::Error::other("it is larger than 64 MiB");
    if file.metadata()?.len() > LARGEST_FILE as u64 {
        return Err(too_large());
    }
    // A pipe or a device has no length.
    let text = io::read_to_string(file.take(LARGEST_FILE as u64 + 1))?;
    if text.len() > LARGEST_FILE {
        return Err(too_large());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn options() -> Options {
    serde_saphyr::options! {
        // A snippet could show a credential.
        with_snippet: false,
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! {
            max_depth: 100,
            max_documents: 10_000,
            max_nodes: 4_000_000,
            max_events: 8_000_000,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 250_000 },
    }
}

/// Every document that is not empty.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    serde_saphyr::from_multiple_with_options(text, options())
}

/// Objects as a stream of YAML documents.
pub fn print(objects: &[Value]) -> String {
    serde_saphyr::to_string_multiple(objects).expect("JSON values are valid YAML")
}
