//! Writes controllers' logs to the artifacts, without secrets, and notices their panics.

use std::{
    collections::VecDeque,
    fs::File,
    io::Write,
    path::PathBuf,
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use regex::Regex;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt},
    sync::watch,
    time::timeout,
};

use crate::{
    cluster::{Crash, Crashes},
    model::{Redactor, file_name, one_line},
};

/// A panic's stack is written at once, so this much silence ends it.
const STACK_PAUSE: Duration = Duration::from_millis(100);
const STACK_LINES: usize = 30;
const TAIL_LINES: usize = 4;

/// controller-runtime's recovered panics, in text and in JSON, and Go's fatal ones.
static PANIC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"Observed a panic(?:.*"?panic"?[=:]"((?:[^"\\]|\\.)*)"|(.*))|^(?:panic|fatal error): (.*)"#)
        .expect("the pattern is valid")
});

#[derive(Clone)]
pub struct Logs {
    folder: PathBuf,
    redactor: Redactor,
    crashes: watch::Sender<Vec<Crash>>,
    failure: Arc<OnceLock<String>>,
    /// On a shared cluster, only entries that mention this text are ours to keep.
    pub only_about: Option<String>,
}

/// Which container's log, in upstream's terms.
pub struct Origin {
    pub namespace: String,
    pub deployment: String,
    pub pod: String,
    pub container: String,
}

impl Logs {
    pub fn new(artifacts: &std::path::Path, redactor: Redactor) -> Self {
        Self {
            folder: artifacts.join("clusters/bootstrap/logs"),
            redactor,
            crashes: watch::Sender::default(),
            failure: Arc::default(),
            only_about: None,
        }
    }

    pub fn crashes(&self) -> Crashes {
        self.crashes.subscribe()
    }

    /// Why a log is incomplete, if one is.
    pub fn failure(&self) -> Option<&String> {
        self.failure.get()
    }

    pub fn report(&self, origin: &Origin, log: Vec<String>, reconciling: Option<String>) {
        let crash = Crash { controller: format!("{}/{}", origin.namespace, origin.deployment), log, reconciling };
        // A controller repeats a recovered panic at every retry.
        const MOST: usize = 1000;
        self.crashes.send_if_modified(|crashes| (crashes.len() < MOST).then(|| crashes.push(crash)).is_some());
    }

    /// Follows a log to its end, and returns its last lines.
    pub async fn follow(&self, origin: &Origin, log: impl AsyncBufRead + Unpin) -> Vec<String> {
        // Without the file there is still a panic to notice.
        let failed = |error| drop(self.failure.set(format!("the log of {}: {error}", origin.deployment)));
        let mut file = self.create(origin).map_err(failed).ok();
        let (mut lines, mut tail, mut panic) = (log.split(b'\n'), VecDeque::new(), Vec::<String>::new());
        let (mut is_ours, mut is_in_key) = (true, false);
        loop {
            let next = timeout(if panic.is_empty() { Duration::MAX } else { STACK_PAUSE }, lines.next_segment()).await;
            if !panic.is_empty() && (!matches!(next, Ok(Ok(Some(_)))) || panic.len() >= STACK_LINES) {
                self.report_panic(origin, &std::mem::take(&mut panic));
            }
            let line = match next {
                Ok(Ok(Some(line))) => String::from_utf8_lossy(&line).into_owned(),
                Ok(_) => return tail.into(),
                Err(_) => continue,
            };
            // A private key spans lines, and only its first gives it away. The others are bare base64.
            if is_in_key && line.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)) {
                continue;
            }
            is_in_key = line.contains("-----BEGIN") && line.trim_end().ends_with("PRIVATE KEY-----");
            let line = self.redactor.text(&line).into_owned();
            if !line.starts_with([' ', '\t']) {
                is_ours = self.only_about.as_ref().is_none_or(|text| line.contains(text));
            }
            if !panic.is_empty() || PANIC.is_match(&line) {
                panic.push(line.clone());
            }
            if is_ours {
                let _ = file.as_mut().map(|file| file.write_all(format!("{line}\n").as_bytes()).map_err(failed));
                tail.push_back(one_line(&line));
                tail.drain(..tail.len().saturating_sub(TAIL_LINES));
            }
        }
    }

    fn report_panic(&self, origin: &Origin, lines: &[String]) {
        let found = PANIC.captures(&lines[0]);
        let cause =
            found.iter().flat_map(|found| found.iter().skip(1).flatten()).next().map_or("", |cause| cause.as_str());
        // The frames below the runtime's own are where it happened.
        let frames: Vec<_> = lines[1..].iter().map(|line| line.trim()).filter(|line| line.contains(".go:")).collect();
        let own = frames.iter().rposition(|frame| frame.contains("runtime/panic.go")).map_or(0, |at| at + 1);
        let log = [format!("panic: {cause}")]
            .into_iter()
            .chain(frames.iter().skip(own).take(3).map(|frame| format!("at {frame}")));
        let reconciling = lines[0].contains("reconcileID").then(|| lines[0].clone());
        self.report(origin, log.map(|line| one_line(&line)).collect(), reconciling);
    }

    fn create(&self, origin: &Origin) -> std::io::Result<File> {
        let folder = [&origin.namespace, &origin.deployment, &origin.pod]
            .iter()
            .fold(self.folder.clone(), |path, name| path.join(file_name(name)));
        std::fs::create_dir_all(&folder)?;
        File::options().create(true).append(true).open(folder.join(format!("{}.log", file_name(&origin.container))))
    }
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    async fn follow(only_about: Option<&str>, log: &str) -> (Vec<Crash>, String) {
        let (folder, redactor) = (tempfile::tempdir().unwrap(), Redactor::default());
        redactor.learn("hunter2");
        let logs = Logs { only_about: only_about.map(str::to_owned), ..Logs::new(folder.path(), redactor) };
        let origin =
            Origin { namespace: "n".into(), deployment: "d".into(), pod: "../p".into(), container: "c".into() };
        logs.follow(&origin, log.as_bytes()).await;
        let written = std::fs::read_to_string(folder.path().join("clusters/bootstrap/logs/n/d/_._p/c.log")).unwrap();
        (logs.crashes().borrow().clone(), written)
    }

    #[tokio::test]
    async fn a_recovered_panic_is_reported_with_its_cause_and_place() {
        let first = r#"E0102 runtime.go:1] "Observed a panic" Thing="a/b" reconcileID="1" panic="nil map" panicGoValue="x" stacktrace=<"#;
        let log = format!(
            "{first}\n\tlog()\n\t\truntime.go:2\n\tpanic()\n\t\tsrc/runtime/panic.go:3\n\twork()\n\t\tthing.go:81\n >\n"
        );
        let (crashes, _) = follow(None, &log).await;
        let log = vec!["panic: nil map".to_owned(), "at thing.go:81".to_owned()];
        assert_eq!(crashes, [Crash { controller: "n/d".into(), log, reconciling: Some(first.into()) }]);
    }

    #[tokio::test]
    async fn a_private_key_over_several_lines_is_left_out() {
        let log = "key: -----BEGIN EC PRIVATE KEY-----\n\tMHcCAQEE\n\tIB+/aw==\n\t-----END EC PRIVATE KEY-----\nnext\n";
        assert_eq!(follow(None, log).await.1, "key: [redacted]\n\t-----END EC PRIVATE KEY-----\nnext\n");
    }

    #[tokio::test]
    async fn a_shared_clusters_log_keeps_only_our_entries_without_secrets() {
        let (crashes, written) =
            follow(Some("x7k2"), "theirs\n\tmore\nours-x7k2 hunter2\n\tmore\nerror: no panic here\n").await;
        assert_eq!((crashes.len(), written.as_str()), (0, "ours-x7k2 [redacted]\n\tmore\n"));
    }
}
