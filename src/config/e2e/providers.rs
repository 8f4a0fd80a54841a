//! The config's providers and images, and which version of each provider is installed.

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock};

use regex::Regex;
use serde_saphyr::Spanned;

use super::{
    Scope,
    file::{self, List, Text},
    reader::Reader,
};

static MARKER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\{go://([^@{}]+)@(latest-)?v([0-9]+)\.([0-9]+)\}$").expect("the pattern is valid"));

static GROUP_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{[0-9]+\}|\$\$").expect("the pattern is valid"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderType {
    Core,
    Bootstrap,
    ControlPlane,
    Infrastructure,
    Ipam,
    RuntimeExtension,
    Addon,
}

impl ProviderType {
    const NAMES: [(&str, Self); 7] = [
        ("CoreProvider", Self::Core),
        ("BootstrapProvider", Self::Bootstrap),
        ("ControlPlaneProvider", Self::ControlPlane),
        ("InfrastructureProvider", Self::Infrastructure),
        ("IPAMProvider", Self::Ipam),
        ("RuntimeExtensionProvider", Self::RuntimeExtension),
        ("AddonProvider", Self::Addon),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// clusterctl's label for a provider of this type.
    fn label(self, name: &str) -> String {
        let prefix = ["", "bootstrap-", "control-plane-", "infrastructure-", "ipam-", "runtime-extension-", "addon-"];
        format!("{}{name}", prefix[self as usize])
    }
}

#[derive(Clone, Debug)]
pub struct Image {
    pub name: String,
    pub required: bool,
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub r#type: ProviderType,
    /// Such as `infrastructure-docker`.
    pub label: String,
    /// The pinned version, or else the highest.
    pub release: Release,
/// The highest version, if a lower one is pinned.
highest: Option<Release>,
}

impl Provider {
pub fn at_highest(&self) -> Option<Self> { Some(Self { release: self.highest.clone()?, highest: None, ..self.clone() }) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceType {
    Url,
    Kustomize,
}

#[derive(Clone, Debug)]
pub struct Release {
    /// A version or a marker.
    pub name: String,
    pub marker: Option<Marker>,
    pub r#type: SourceType,
    /// An `http` or `https` URL, or else a path.
    pub source: String,
    pub replacements: Vec<(Regex, String)>,
    /// By target name.
    pub files: BTreeMap<String, PathBuf>,
}

/// Stands for the newest release of one minor version.
#[derive(Clone, Debug)]
pub struct Marker {
    pub module: String,
    pub major: u64,
    pub minor: u64,
    pub admits_pre_releases: bool,
}

impl Marker {
    fn parse(name: &str) -> Option<Self> {
        let found = MARKER.captures(name)?;
        let (major, minor) = (found[3].parse().ok()?, found[4].parse().ok()?);
        Some(Self { module: found[1].to_owned(), major, minor, admits_pre_releases: found.get(2).is_some() })
    }
}

/// A marker ranks as the first patch of its minor, so that a source build such as `v1.14.99` beats it.
fn rank(name: &str) -> Option<semver::Version> {
    let marked = Marker::parse(name).map(|marker| semver::Version::new(marker.major, marker.minor, 0));
    marked.or_else(|| name.strip_prefix('v').unwrap_or(name).parse().ok())
}

impl Reader<'_> {
    pub(super) fn image(&mut self, image: &Spanned<file::Image>) -> Option<Image> {
        let behavior = image.value.load_behavior.as_ref();
        let required =
            behavior.and_then(|text| self.choice(text, "loadBehavior", &[("mustLoad", true), ("tryLoad", false)]));
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" => "ppc64le",
            other => other,
        };
        let system = std::env::consts::OS.replace("macos", "darwin");
        let name = self.required(image, "the image's name", &image.value.name)?;
        Some(Image {
            name: name.replace("{OS}", &system).replace("{ARCH}", architecture),
            required: required.unwrap_or(true),
        })
    }

    pub(super) fn providers(
        &mut self,
        all: &[Spanned<file::Provider>],
        pins: &BTreeMap<String, Text>,
    ) -> Vec<Provider> {
        let (mut providers, mut labels) = (Vec::new(), Vec::new());
        for entry in all {
            let name = self.required(entry, "the provider's name", &entry.value.name);
            let r#type =
                self.required(entry, "the provider's type", &entry.value.r#type).and(entry.value.r#type.as_ref());
            let r#type = r#type.and_then(|text| self.choice(text, "the provider type", &ProviderType::NAMES));
            let label = name.as_ref().zip(r#type).map(|(name, r#type)| r#type.label(name));
            if let Some(label) = &label {
                if labels.contains(label) {
                    self.complain(entry, format!("the provider {label} is listed twice"));
                }
                labels.push(label.clone());
            }
            let release = self.chosen_release(entry, label.as_ref().and_then(|label| pins.get(label)));
            if let (Some(name), Some(r#type), Some(label), Some((release, highest))) = (name, r#type, label, release) {
                providers.push(Provider { name, r#type, label, release, highest });
            }
        }
        for (label, pin) in pins.iter().filter(|(label, _)| !labels.contains(label)) {
            self.complain(pin, format!("there is no provider {label} to pin; there are {}", labels.join(", ")));
        }
        let is_core = |entry: &Spanned<file::Provider>| {
            entry.value.r#type.as_ref().is_some_and(|text| text.value.as_deref() == Some("CoreProvider"))
        };
        if let Some(first) = all.first().filter(|_| !all.iter().any(is_core)) {
            self.within(Scope::Install, |reader| reader.complain(first, "there is no CoreProvider"));
        }
        providers
    }

    fn chosen_release(&mut self, provider: &Spanned<file::Provider>, pin: Option<&Text>) -> Option<(Release, Option<Release>)> {
        let versions = provider.value.versions.as_deref().unwrap_or_default();
        if versions.is_empty() {
            self.complain(provider, "the provider has no versions");
        }
        let pinned = pin.and_then(|pin| self.text(pin));
        // A version whose name is unknown might be the highest, unless another is pinned.
        let names: Vec<_> = self.within(if pinned.is_some() { Scope::Unused } else { Scope::Install }, |reader| {
            versions.iter().map(|version| reader.version_name(version)).collect()
        });
        let top = (0..names.len()).max_by_key(|at| names[*at].as_deref().and_then(rank));
let chosen = match &pinned {
            Some(pinned) => names.iter().position(|name| name.as_ref() == Some(pinned)),
            None => top,
        };
        if let (Some(pin), Some(pinned), None) = (pin, &pinned, chosen) {
            self.complain(pin, format!("the provider has no version {pinned:?} to pin"));
        }
        let shared = self.files(&provider.value.files);
        let (mut release, mut highest) = (None, None);
        for (at, (version, name)) in versions.iter().zip(names).enumerate() {
            let scope = if chosen == Some(at) { Scope::Install } else { Scope::Unused };
            let read = self.within(scope, |reader| reader.release(version, name.unwrap_or_default()));
            if chosen == Some(at) { release = Some(read); } else if top == Some(at) { highest = Some(read); }
        }
        release.map(|mut release| {
            release.files = shared.into_iter().chain(release.files).collect(); (release, highest) })
    }

    fn version_name(&mut self, version: &Spanned<file::Version>) -> Option<String> {
        let name = self.required(version, "the version's name", &version.value.name)?;
        if rank(&name).is_none() {
            self.complain(
                version.value.name.as_ref()?,
                format!("{name:?} is neither a version like v1.2.3 nor a {{go://…}} marker"),
            );
        }
        Some(name)
    }

    /// Whatever is wrong with it has been complained of, which stops a run that would install it.
    fn release(&mut self, version: &Spanned<file::Version>, name: String) -> Release {
        let types = [("kustomize", SourceType::Kustomize), ("url", SourceType::Url)];
        let r#type = version
            .value
            .r#type
            .as_ref()
            .map_or(Some(SourceType::Kustomize), |text| self.choice(text, "the source type", &types));
        let marker = Marker::parse(&name);
        if marker.is_some() && r#type == Some(SourceType::Kustomize) {
            self.complain(version, "a version marker needs type: url");
        }
        let source = match (self.required(version, "the version's value", &version.value.value), &version.value.value) {
            (Some(value), Some(at)) if !value.starts_with("http://") && !value.starts_with("https://") => {
                self.path(at, value.strip_prefix("file://").unwrap_or(&value)).display().to_string()
            }
            (value, _) => value.unwrap_or_default(),
        };
        let replacements =
            version.value.replacements.iter().flatten().filter_map(|entry| self.replacement(entry)).collect();
        Release {
            name,
            marker,
            r#type: r#type.unwrap_or(SourceType::Url),
            source,
            replacements,
            files: self.files(&version.value.files),
        }
    }

    fn replacement(&mut self, entry: &Spanned<file::Replacement>) -> Option<(Regex, String)> {
        let Some((at, old)) = entry.value.old.as_ref().and_then(|old| Some((old, old.value.as_ref()?))) else {
            self.complain(entry, "the replacement's old is missing");
            return None;
        };
        let pattern = Regex::new(&literal_braces(old)).map_err(|error| {
            self.complain(
                at,
                format!(
                    "{old:?} is not a regular expression: {}",
                    error.to_string().lines().last().unwrap_or_default()
                ),
            );
        });
        let new = match entry.value.new.as_ref().and_then(|new| Some((new, new.value.as_ref()?))) {
            // `${1}` and `$$` belong to the regular expression, not to the environment.
            Some((at, new)) if new.contains("${") => {
                self.expand(at, &GROUP_NUMBER.replace_all(new, |found: &regex::Captures| found[0].replace('$', "$$")))?
            }
            Some((_, new)) => new.clone(),
            None => String::new(),
        };
        Some((pattern.ok()?, new))
    }

    /// A missing template stops only the run that asks for it.
    fn files(&mut self, files: &List<Spanned<file::ProviderFile>>) -> BTreeMap<String, PathBuf> {
        self.within(Scope::Unused, |reader| {
            let read = |entry: &Spanned<file::ProviderFile>| {
                let source = reader.required(entry, "sourcePath", &entry.value.source_path)?;
                let path = reader.path(entry.value.source_path.as_ref()?, &source);
                let name = reader
                    .optional(&entry.value.target_name)
                    .or_else(|| Some(path.file_name()?.to_str()?.to_owned()))?;
                Some((name, path))
            };
            files.iter().flatten().filter_map(read).collect()
        })
    }
}

/// Go takes a brace that begins no repetition literally, where the regex crate refuses it.
fn literal_braces(pattern: &str) -> String {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\[pPx]\{[^}]*\}|\\.|\{[0-9]+(,[0-9]*)?\}|\{").expect("the pattern is valid"));
    TOKEN
        .replace_all(
            pattern,
            |found: &regex::Captures| if &found[0] == "{" { r"\{".to_owned() } else { found[0].to_owned() },
        )
        .into_owned()
}
