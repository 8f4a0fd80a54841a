//! etcd, kube-apiserver and kube-controller-manager: pinned conda-forge packages, fetched once.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use rattler_conda_types::{Channel, ChannelConfig};

use crate::management::{Doing, Result, SetupError, download};

const FOLDER_VARIABLE: &str = "CAPI_HARNESS_BINARIES";

struct Package<'a> {
    file: &'a str,
    sha256: &'a str,
    programs: &'a [&'a str],
}

/// For `linux-64`.
const PACKAGES: [Package; 2] = [
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager"],
    },
];

/// A folder that holds the three programs.
#[derive(Clone)]
pub struct Binaries(PathBuf);

impl Binaries {
    pub async fn get(remark: &(dyn Fn(String) + Sync)) -> Result<Self> {
        if let Some(folder) = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
            let folder = std::path::absolute(folder).doing(format_args!("use {FOLDER_VARIABLE}"))?;
            return match PACKAGES.iter().flat_map(|package| package.programs).find(|name| !folder.join(name).is_file())
            {
                Some(name) => {
                    Err(SetupError(format!("{FOLDER_VARIABLE} names {}, which holds no {name}", folder.display())))
                }
                None => Ok(Self(folder)),
            };
        }
        let advice =
            format!("set {FOLDER_VARIABLE} to a folder that holds etcd, kube-apiserver and kube-controller-manager");
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(SetupError(format!("there are pinned binaries only for Linux on x86-64; {advice}")));
        }
        let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
        let base = format!("{}linux-64", channel.base_url.url());
        let fetched = Self::fetch(&base, &PACKAGES, &download::cache()?, remark).await;
        fetched.map_err(|error| SetupError(format!("{error}\nwithout a network, {advice}")))
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.0.join(program)
    }

    async fn fetch(
        base: &str,
        packages: &[Package<'_>],
        cache: &Path,
        remark: &(dyn Fn(String) + Sync),
    ) -> Result<Self> {
        let pins: String = packages.iter().map(|package| package.sha256).collect();
        let folder = cache.join(format!("binaries-{}", &download::digest(pins)[..16]));
        if folder.is_dir() {
            return Ok(Self(folder));
        }
        let staging = tempfile::tempdir_in(cache).doing(format_args!("write to {}", cache.display()))?;
        for package in packages {
            remark(format!("downloading {}, once", package.file));
            let archive = download::fetch(&format!("{base}/{}", package.file), Some(package.sha256), cache).await?;
            let (is_conda, into) = (package.file.ends_with(".conda"), staging.path().to_owned());
            let programs: Vec<_> = package.programs.iter().map(|name| Path::new("bin").join(name)).collect();
            let unpacked =
                tokio::task::spawn_blocking(move || unpack(File::open(archive.path())?, is_conda, &programs, &into));
            unpacked.await.map_err(io::Error::other).flatten().doing(format_args!("unpack {}", package.file))?;
        }
        match std::fs::rename(staging.path(), &folder) {
            // Another run has just done the same.
            Err(_) if folder.is_dir() => {}
            renamed => renamed.doing(format_args!("write {}", folder.display()))?,
        }
        Ok(Self(folder))
    }
}

/// A `.conda` file is a zip that holds the files as `pkg-*.tar.zst`. The older format is a plain `.tar.bz2`.
fn unpack(archive: File, is_conda: bool, programs: &[PathBuf], into: &Path) -> io::Result<()> {
    if !is_conda {
        return unpack_tar(bzip2::read::BzDecoder::new(archive), programs, into);
    }
    let mut zip = zip::ZipArchive::new(BufReader::new(archive))?;
    let is_files = |at: &usize| zip.by_index_raw(*at).is_ok_and(|entry| entry.name_raw().starts_with(b"pkg-"));
    let files = (0..3).find(is_files).ok_or_else(|| io::Error::other("it holds no files"))?;
    unpack_tar(zstd::Decoder::new(zip.by_index(files)?)?, programs, into)
}

fn unpack_tar(tar: impl Read, programs: &[PathBuf], into: &Path) -> io::Result<()> {
    let mut left = programs.len();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        if let Some(name) = programs
            .iter()
            .find(|program| entry.path().is_ok_and(|path| path == **program))
            .and_then(|path| path.file_name())
        {
            entry.unpack(into.join(name))?;
            left -= 1;
        }
        if left == 0 {
            return Ok(());
        }
    }
    Err(io::Error::other("it lacks a program"))
}
