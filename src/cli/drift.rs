//! `drift`.

use std::path::PathBuf;

use clap::Args;

use super::arguments::reach_cluster;
use super::console::{CommandError, Console, Outcome, table};
use crate::inspect::drift::{self, NodeDrift, State};

/// List the nodes whose install-time settings differ from their pool's
#[derive(Args)]
#[command(after_help = "Example:\n  machine-config-server drift --pool worker --output json")]
pub struct Drift {
    /// The cluster's credentials [default: $KUBECONFIG, ~/.kube/config, or the pod's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Only the nodes of this pool
    #[arg(long)]
    pool: Option<String>,
    /// Exit 1 unless every node is current
    #[arg(long)]
    check: bool,
}

impl Drift {
    pub fn run(self, console: &Console) -> Outcome {
        let mut nodes =
            super::block_on(async { Ok(drift::survey(&reach_cluster(self.kubeconfig.as_deref()).await?).await?) })?;
        nodes.retain(|node| self.pool.is_none() || node.pool == self.pool);
        if let Some(pool) = self.pool.filter(|_| nodes.is_empty()) {
            return Err(format!("no node is in a pool named {}", pool.escape_debug()).into());
        }
        console.report(&nodes, || {
            table(["NODE", "POOL", "STATE", "BOOTED WITH", "DIFFERENCES"], nodes.iter().flat_map(rows))
        })?;
        if self.check && nodes.iter().any(|node| node.state != State::Current) {
            Err(CommandError::Reported)
        } else {
            Ok(())
        }
    }
}

/// One row for the node, and one more for each further difference.
fn rows(node: &NodeDrift) -> Vec<[String; 5]> {
    let state = match node.state {
        State::Current => "current",
        State::Drifted => "drifted",
        State::Unknown => "unknown",
    };
    let or_dash = |text: &Option<String>| text.clone().unwrap_or("-".into());
    let mut details = node.reason.iter().chain(&node.differences).cloned();
    let first = [
        node.node.clone(),
        or_dash(&node.pool),
        state.into(),
        or_dash(&node.booted_with),
        details.next().unwrap_or_default(),
    ];
    let further = details.map(|detail| [String::new(), String::new(), String::new(), String::new(), detail]);
    [first].into_iter().chain(further).collect()
}
