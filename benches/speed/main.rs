//! `cargo bench [PART]`: the figures of `docs/performance.md`. The parts are `commands`, `lifecycle` and `crowd`.
//!
//! What is measured runs in a child process of its own, so the API servers' time and memory are not counted.

mod commands;
mod crowd;
mod lifecycle;
mod measure;

use anyhow::Result;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["measured-lifecycle", kubeconfig, template] => lifecycle::measured(kubeconfig, template).await,
        ["measured-crowd", kubeconfig] => crowd::measured(kubeconfig).await,
        parts => {
            let is_chosen = |part| parts.is_empty() || parts.contains(&part);
            if is_chosen("commands") {
                commands::run()?;
            }
            if is_chosen("lifecycle") {
                lifecycle::run().await?;
            }
            if is_chosen("crowd") {
                crowd::run().await?;
            }
            Ok(())
        }
    }
}
