//! Versions, compared by meaning.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A version of Kubernetes or of an add-on, as a spec, a kubelet or an image tag spells it.
///
/// `==` compares spelling. Use [`matches`](Self::matches) to compare meaning.
#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr, SerializeDisplay)]
pub struct Version {
    text: String,
    release: semver::Version,
    /// The packager's suffix in pieces: `k3s1` from both `+k3s1` and the image tag's `-k3s1`.
    build: Vec<String>,
}

/// Text that is not a version.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0:?} is not a version; write it like v1.33.4 or v1.33.4+k3s1")]
pub struct VersionError(String);

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let malformed = |_| VersionError(text.to_owned());
        // Image tags cannot hold `+`, so Cluster API writes `_`.
        let bare = text.strip_prefix('v').unwrap_or(text).replace('_', "+");
        let parsed = semver::Version::parse(&bare).map_err(malformed)?;
        let is_pre_release = ["alpha", "beta", "rc"].iter().any(|stage| parsed.pre.starts_with(stage));
        let (pre, suffix) = match parsed.pre.split_once('-') {
            _ if !is_pre_release => ("", parsed.pre.as_str()),
            Some(pieces) => pieces,
            None => (parsed.pre.as_str(), ""),
        };
        let mut release = semver::Version::new(parsed.major, parsed.minor, parsed.patch);
        release.pre = pre.parse().map_err(malformed)?;
        let pieces = suffix.split(['.', '-']).chain(parsed.build.split(['.', '-']));
        let build = pieces.filter(|piece| !piece.is_empty()).map(str::to_owned).collect();
        Ok(Self { text: text.to_owned(), release, build })
    }
}

impl Version {
    /// The version in an image's tag, whatever its registry and digest.
    #[doc(hidden)]
    pub fn of_image(image: &str) -> Option<Self> {
        let name = image.split('@').next()?.rsplit('/').next()?;
        name.split_once(':')?.1.parse().ok()
    }

    /// Whether both name the same release. A packager's suffix counts as far as both spell it out:
    /// `v1.33.4` matches `v1.33.4+k3s1`, which does not match `v1.33.4+k3s2`.
    pub fn matches(&self, other: &Self) -> bool {
        self.release == other.release && self.build.iter().zip(&other.build).all(|(ours, theirs)| ours == theirs)
    }

    /// Orders releases, ignoring packagers' suffixes.
    pub fn cmp_release(&self, other: &Self) -> Ordering {
        self.release.cmp(&other.release)
    }

    /// The minor version: 33 for `v1.33.4`.
    pub fn minor(&self) -> u64 {
        self.release.minor
    }

    /// Whether the text names a Kubernetes release channel, as `stable-1.34` does.
    pub(crate) fn is_release_label(text: &str) -> bool {
        let numbers = text.strip_prefix("stable-").or(text.strip_prefix("latest-"));
        numbers.is_some_and(|numbers| numbers.split('.').all(|number| number.parse::<u32>().is_ok()))
    }

    pub(crate) fn numbers(&self) -> (u64, u64, u64) {
        (self.release.major, self.release.minor, self.release.patch)
    }

    pub(crate) fn is_built_by(&self, packager: &str) -> bool {
        self.build.first().is_some_and(|piece| piece.starts_with(packager))
    }

    /// The spelling with a leading `v`, which Cluster API requires of Kubernetes versions.
    pub(crate) fn with_v(&self) -> String {
        format!("v{}", self.text.strip_prefix('v').unwrap_or(&self.text))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    fn matches(left: &str, right: &str) -> bool {
        let (left, right) = (left.parse::<Version>().unwrap(), right.parse::<Version>().unwrap());
        assert_eq!(left.matches(&right), right.matches(&left));
        left.matches(&right)
    }

    #[test]
    fn spellings_of_one_release_match() {
        for (left, right) in [
            ("v1.24.7", "v1.24.7+k3s1"),
            ("v1.35.7+k0s.0", "v1.35.7+k0s"),
            ("v1.33.4+k3s1", "v1.33.4-k3s1"),
            ("v1.33.4+k3s1", "v1.33.4_k3s1"),
            ("v1.35.7+rke2r1", "v1.35.7-rke2r1-build20260723"),
            ("3.5.21-0", "3.5.21"),
            ("v1.12.1", "1.12.1"),
            ("v1.34.0-rc1+k3s1", "v1.34.0-rc1-k3s1"),
        ] {
            assert!(matches(left, right), "{left} and {right}");
        }
    }

    #[test]
    fn near_misses_do_not_match() {
        for (left, right) in [("3.5.1", "3.5.15"), ("v1.33.4+k3s1", "v1.33.4+k3s3"), ("v1.34.0-rc.1", "v1.34.0")] {
            assert!(!matches(left, right), "{left} and {right}");
        }
    }

    #[test]
    fn an_image_gives_its_tag_whatever_the_registry_or_digest() {
        let tag = |image| Version::of_image(image).map(|version| version.to_string());
        assert_eq!(tag("mirror.test:5000/k8s/kube-proxy:v1.33.4@sha256:0a1b").as_deref(), Some("v1.33.4"));
        assert_eq!(tag("mirror.test:5000/k8s/kube-proxy@sha256:0a1b"), None);
        assert_eq!(tag("coredns:latest"), None);
    }

    #[test]
    fn malformed_text_is_quoted_in_the_error() {
        for text in ["", "1.33", "v1.33.x", "latest", "v1.33.4 ", "vv1.33.4"] {
            let error = text.parse::<Version>().unwrap_err().to_string();
            assert!(error.starts_with(&format!("{text:?} is not a version")), "{error}");
        }
    }
}
