//! Downloads that are retried, checked, cached, and never seen half done.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::{Doing, Result, SetupError};
use crate::model::with_causes;

const LARGEST: u64 = 1 << 30;

/// The folder of everything that is cached.
pub fn cache() -> Result<PathBuf> {
    let chosen = std::env::var_os("CAPI_HARNESS_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("capi-harness")));
    let folder =
        folder.ok_or_else(|| SetupError("there is no home folder to cache in; set CAPI_HARNESS_CACHE".into()))?;
    std::fs::create_dir_all(&folder).doing(format_args!("make the cache {}", folder.display()))?;
    Ok(folder)
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The file at a URL, from `cache` if it has been fetched before. One that names no version can change, and is
/// fetched anew.
pub async fn cached(url: &str, cache: &Path) -> Result<PathBuf> {
    let path = cache.join(format!("download-{}", &digest(url)[..32]));
    let is_version = |piece: &str| piece.starts_with('v') && piece.parse::<crate::model::Version>().is_ok();
    if !path.is_file() || !url.split('/').any(is_version) {
        fetch(url, None, cache).await?.persist(&path).doing(format_args!("write {}", path.display()))?;
    }
    Ok(path)
}

/// Fetches into a temporary file in `folder`.
pub async fn fetch(url: &str, sha256: Option<&str>, folder: &Path) -> Result<NamedTempFile> {
    crate::observe::crypto();
    let patience = Duration::from_secs(30);
    let client = reqwest::Client::builder()
        .connect_timeout(patience)
        .read_timeout(patience)
        .build()
        .doing("make an HTTP client")?;
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(4);
    let fetched = (|| attempt(&client, url, sha256, folder)).retry(pauses).when(|failure| failure.may_pass).await;
    fetched.map_err(|failure| SetupError(format!("cannot download {url}: {}", failure.reason)))
}

struct Failure {
    reason: String,
    may_pass: bool,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let may_pass =
            error.status().is_none_or(|status| status.is_server_error() || status == 429) && !error.is_builder();
        Self { reason: with_causes(&error.without_url()), may_pass }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self { reason: error.to_string(), may_pass: false }
    }
}

async fn attempt(
    client: &reqwest::Client,
    url: &str,
    sha256: Option<&str>,
    folder: &Path,
) -> Result<NamedTempFile, Failure> {
    let mut response = client.get(url).send().await?.error_for_status()?;
    let (mut file, mut hasher) = (NamedTempFile::new_in(folder)?, Sha256::new());
    // It draws only on a terminal.
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}").expect("the template is valid");
    let name = url.rsplit('/').next().unwrap_or(url).to_owned();
    let bar = ProgressBar::new(response.content_length().unwrap_or(0)).with_style(style).with_message(name);
    while let Some(chunk) = response.chunk().await? {
        bar.inc(chunk.len() as u64);
        if bar.position() > LARGEST {
            return Err(Failure { reason: "it is larger than 1 GiB".into(), may_pass: false });
        }
        hasher.update(&chunk);
        file.write_all(&chunk)?;
    }
    bar.finish_and_clear();
    let actual = hex::encode(hasher.finalize());
    match sha256.filter(|expected| *expected != actual) {
        Some(expected) => Err(Failure { reason: format!("its SHA-256 is {actual}, not {expected}"), may_pass: false }),
        None => Ok(file),
    }
}

/// A small text that may change, such as a list of versions.
pub async fn text(url: &str) -> Result<String> {
    let file = fetch(url, None, &std::env::temp_dir()).await?;
    Ok(String::from_utf8_lossy(&std::fs::read(file.path()).doing(format_args!("read {url}"))?).into_owned())
}

#[cfg(test)]
pub mod tests {
    use std::sync::{Arc, Mutex};

    use pretty_assertions::assert_eq;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    /// A server on loopback that answers each path with `reply`. Returns its address and the paths asked for.
    pub async fn serve(reply: fn(&str, usize) -> String) -> (String, Arc<Mutex<Vec<String>>>) {
        let (listener, asked) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let (address, log) = (format!("http://{}", listener.local_addr().unwrap()), asked.clone());
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut request = [0; 4096];
                let length = socket.read(&mut request).await.unwrap();
                let path = String::from_utf8_lossy(&request[..length]).split(' ').nth(1).unwrap().to_owned();
                let text = reply(&path, log.lock().unwrap().len());
                log.lock().unwrap().push(path);
                socket.write_all(text.as_bytes()).await.unwrap();
            }
        });
        (address, asked)
    }

    pub fn response(status: u16, body: &str) -> String {
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    }

    #[tokio::test]
    async fn an_error_and_a_torn_body_are_retried_and_the_whole_file_is_cached() {
        let (address, asked) = serve(|_, earlier| match earlier {
            0 => response(503, ""),
            1 => response(200, "whole").replace("whole", "wh"),
            _ => response(200, "whole"),
        })
        .await;
        let (cache, url) = (tempfile::tempdir().unwrap(), format!("{address}/v1.2.3/a.yaml"));
        for _ in 0..2 {
            assert_eq!(std::fs::read_to_string(cached(&url, cache.path()).await.unwrap()).unwrap(), "whole");
        }
        assert_eq!((asked.lock().unwrap().len(), cache.path().read_dir().unwrap().count()), (3, 1));
        cached(&format!("{address}/latest/a.yaml"), cache.path()).await.unwrap();
        cached(&format!("{address}/latest/a.yaml"), cache.path()).await.unwrap();
        assert_eq!(asked.lock().unwrap().len(), 5);
    }

    #[tokio::test]
    async fn a_missing_file_and_a_wrong_checksum_fail_at_once_and_leave_nothing() {
        let (address, asked) = serve(|path, _| response(if path == "/there" { 200 } else { 404 }, "text")).await;
        let cache = tempfile::tempdir().unwrap();
        let missing = cached(&format!("{address}/absent"), cache.path()).await.unwrap_err().to_string();
        let wrong = fetch(&format!("{address}/there"), Some("00"), cache.path()).await.unwrap_err().to_string();
        assert!(
            missing.contains("404") && wrong.contains(&format!("is {}, not 00", digest("text"))),
            "{missing}\n{wrong}"
        );
        assert_eq!((asked.lock().unwrap().len(), cache.path().read_dir().unwrap().count()), (2, 0));
    }
}
