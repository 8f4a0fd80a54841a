//! Resolves releases, and gets the text of a provider's components: from a URL, a file or a kustomize folder.

use std::path::Path;

use regex::Regex;
use tokio::process::Command;

use super::{Doing, Result, SetupError, download, tool};
use crate::{
    config::{Marker, Release, SourceType, yaml},
    model::Version,
};

/// Kubernetes' own pointers to its releases.
pub const RELEASE_CHANNELS: &str = "https://dl.k8s.io/release";

/// A new tag may come before its release's files do.
const CANDIDATES: usize = 5;

/// The release's version, with a marker resolved, and its text, with the replacements made.
pub async fn load(release: &Release, module_proxy: Option<&str>) -> Result<(String, String)> {
    let (version, source) = match &release.marker {
        Some(marker) => resolve(release, marker, module_proxy).await?,
        None => (release.name.clone(), release.source.clone()),
    };
    let mut text = match release.r#type {
        SourceType::Url => read(&source).await?,
        SourceType::Kustomize => kustomize(&source).await?,
    };
    for (old, new) in &release.replacements {
        text = old.replace_all(&text, new).into_owned();
    }
    Ok((version, text))
}

/// The text at a URL or a path.
pub async fn read(source: &str) -> Result<String> {
    let is_remote = source.starts_with("http://") || source.starts_with("https://");
    let path = match is_remote {
        true => download::cached(source, &download::cache()?).await?,
        false => Path::new(source.strip_prefix("file://").unwrap_or(source)).to_owned(),
    };
    yaml::read(&path).doing(format_args!("read {source}"))
}

async fn kustomize(folder: &str) -> Result<String> {
    let is_installed = |program| {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(program).is_file())
    };
    let (program, verb) = if is_installed("kustomize") { ("kustomize", "build") } else { ("kubectl", "kustomize") };
    let advice = format!("install it or kustomize, to build {folder}");
    tool::run(Command::new(program).args([verb, "--", folder]), &advice).await
}

/// The version that a label such as `stable-1.34` stands for.
pub async fn kubernetes_release(channels: &str, label: &str) -> Result<Version> {
    let url = format!("{channels}/{label}.txt");
    download::text(&url).await?.trim().parse().map_err(|_| SetupError(format!("{url} holds no version")))
}

/// The newest release that has published its `metadata.yaml`.
async fn resolve(release: &Release, marker: &Marker, module_proxy: Option<&str>) -> Result<(String, String)> {
    let listing = match (module_proxy, release.source.split_once("/releases/")) {
        (Some(proxy), _) => {
            let escaped: String = marker
                .module
                .chars()
                .map(|c| if c.is_ascii_uppercase() { format!("!{}", c.to_ascii_lowercase()) } else { c.into() })
                .collect();
            format!("{}/{escaped}/@v/list", proxy.trim_end_matches('/'))
        }
        // What `git ls-remote` reads. Unlike GitHub's API, it has no rate limit.
        (None, Some((repository, _))) => format!("{repository}.git/info/refs?service=git-upload-pack"),
        (None, None) => {
            return Err(SetupError(format!("cannot resolve {}: set GOPROXY, or name a version", release.name)));
        }
    };
    for version in candidates(&download::text(&listing).await?, marker) {
        let source = release.source.replacen(&release.name, &version, 1);
        let metadata = format!("{}/metadata.yaml", source.rsplit_once('/').map_or("", |(folder, _)| folder));
        if download::text(&metadata).await.is_ok() {
            return Ok((version, source));
        }
    }
    Err(SetupError(format!("no published release matches {} in {listing}", release.name)))
}

fn candidates(listing: &str, Marker { major, minor, admits_pre_releases, .. }: &Marker) -> Vec<String> {
    let tag =
        Regex::new(&format!(r"(?m)(?:^|refs/tags/)v({major}\.{minor}\.[0-9A-Za-z.-]+)")).expect("the pattern is valid");
    let versions = tag.captures_iter(listing).filter_map(|found| found[1].parse::<semver::Version>().ok());
    let versions: std::collections::BTreeSet<_> =
        versions.filter(|version| *admits_pre_releases || version.pre.is_empty()).collect();
    versions.iter().rev().take(CANDIDATES).map(|version| format!("v{version}")).collect()
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;
    use crate::management::download::tests::{response, serve};

    #[tokio::test]
    async fn a_release_label_is_its_channels_version_and_never_a_proxys_page() {
        let (address, _) =
            serve(|path, _| response(200, if path == "/stable-1.34.txt" { "v1.34.3\n" } else { "<html>" })).await;
        assert_eq!(kubernetes_release(&address, "stable-1.34").await.unwrap().to_string(), "v1.34.3");
        let error = kubernetes_release(&address, "latest-1.35").await.unwrap_err();
        assert_eq!(error.to_string(), format!("{address}/latest-1.35.txt holds no version"));
    }

    #[tokio::test]
    async fn a_marker_is_the_newest_stable_patch_that_is_published() {
        let (address, _) = serve(|path, _| match path {
            "/o/r.git/info/refs?service=git-upload-pack" => {
                let tags = ["v1.13.2", "v1.13.10", "v1.13.11", "v1.13.12-rc.0", "v1.14.0", "test/v1.13.20"];
                response(200, &tags.map(|tag| format!("0a1b refs/tags/{tag}\n")).concat())
            }
            "/example.test/!m/@v/list" => response(200, "v1.13.2\nv1.130.0\n"),
            _ => response(if path.contains("v1.13.11") { 404 } else { 200 }, ""),
        })
        .await;
        let name = "{go://example.test/M@v1.13}".to_owned();
        let marker = Marker { module: "example.test/M".into(), major: 1, minor: 13, admits_pre_releases: false };
        let source = format!("{address}/o/r/releases/download/{name}/c.yaml");
        let release = Release {
            name,
            marker: None,
            r#type: SourceType::Url,
            source,
            replacements: Vec::new(),
            files: Default::default(),
        };
        let expected =
            |version: &str| (version.to_owned(), format!("{address}/o/r/releases/download/{version}/c.yaml"));
        assert_eq!(resolve(&release, &marker, None).await.unwrap(), expected("v1.13.10"));
        assert_eq!(resolve(&release, &marker, Some(&address)).await.unwrap(), expected("v1.13.2"));
    }
}
