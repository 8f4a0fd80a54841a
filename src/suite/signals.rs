//! SIGINT and SIGTERM. The first ends the scenarios and starts teardown; the second stops waiting for it.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// CI kills a job some seconds after its signal. These two count from the first one, and leave a second to spare of five.
const FOR_EVIDENCE: Duration = Duration::from_millis(2500);
const UNTIL_DELETE: Duration = Duration::from_secs(4);

#[derive(Clone, Default)]
pub struct Signals {
    pub first: CancellationToken,
    pub second: CancellationToken,
    /// There is no more time for evidence.
    pub evidence_over: CancellationToken,
    /// Every Cluster's delete must be sent now, whatever still runs.
    pub delete_due: CancellationToken,
}

impl Signals {
    /// Call it within a runtime.
    pub fn listen() -> std::io::Result<Self> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let second = CancellationToken::new();
        let signals = Self { evidence_over: second.child_token(), second, ..Self::default() };
        let tokens = [signals.first.clone(), signals.second.clone()];
        tokio::spawn(async move {
            for token in tokens {
                tokio::select! {
                    _ = interrupt.recv() => token.cancel(),
                    _ = terminate.recv() => token.cancel(),
                }
            }
        });
        for (token, delay) in [(&signals.evidence_over, FOR_EVIDENCE), (&signals.delete_due, UNTIL_DELETE)] {
            let (first, token) = (signals.first.clone(), token.clone());
            tokio::spawn(async move {
                first.cancelled().await;
                tokio::time::sleep(delay).await;
                token.cancel();
            });
        }
        Ok(signals)
    }

    /// Runs brief work to its end, unless that takes more than `grace` after a second signal.
    pub async fn briefly<T>(&self, grace: Duration, work: impl Future<Output = T>) -> Option<T> {
        let out_of_patience = async {
            self.second.cancelled().await;
            tokio::time::sleep(grace).await;
        };
        tokio::select! {
            done = work => Some(done),
            () = out_of_patience => None,
        }
    }
}
