//! A hook that is a shell command from the config.

use std::path::PathBuf;

use tokio::process::Command;

use crate::{
    HookContext, Variables,
    management::{private_folder, tool, write},
};

#[derive(Clone)]
pub struct CommandHook {
    pub command: String,
    /// The config's folder.
    pub folder: PathBuf,
    pub variables: Variables,
    pub management_kubeconfig: PathBuf,
}

impl CommandHook {
    /// Values reach the command as environment variables, never as part of its text.
    pub async fn run(self, context: HookContext) -> anyhow::Result<()> {
        let (work, management) = (private_folder()?, std::path::absolute(&self.management_kubeconfig)?);
        let workload =
            context.workload_kubeconfig.map(|text| write(work.path().join("kubeconfig"), &text)).transpose()?;
        let mut command = Command::new("sh");
        command.args(["-ec", &self.command]).current_dir(&self.folder).envs(self.variables.iter());
        command
            .env("CLUSTER_NAME", &context.cluster)
            .env("NAMESPACE", &context.namespace)
            .env("MANAGEMENT_KUBECONFIG", &management);
        command
            .env("WORKLOAD_KUBECONFIG", workload.clone().unwrap_or_default())
            .env("KUBECONFIG", workload.unwrap_or(management));
        tool::run(&mut command, "hooks need a shell").await?;
        Ok(())
    }
}
