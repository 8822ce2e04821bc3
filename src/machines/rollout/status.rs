//! A rollout, as the commands, the page and the metrics show it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Member, Pace, Rollout, RolloutState, Stage};
use crate::document::Text;
use crate::machines::time_text;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// This counts the rollouts of one state.
    pub id: u64,
    pub state: RolloutState,
    /// This is why it has stopped, or what it waits for while it runs.
    pub reason: Option<String>,
    #[serde(flatten)]
    pub pace: Pace,
    #[schema(value_type = Option<String>)]
    pub started_by: Option<Text>,
    #[schema(format = DateTime)]
    pub started_at: String,
    #[schema(format = DateTime)]
    pub updated_at: String,
    pub counts: RolloutCounts,
    /// These are in the order in which the rollout takes them.
    pub machines: Vec<RolloutMachine>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutCounts {
    pub total: usize,
    pub waiting: usize,
    pub in_flight: usize,
    pub done: usize,
    pub failed: usize,
    pub skipped: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutMachine {
    #[schema(value_type = String)]
    pub name: Text,
    /// This is its cell in the column that the rollout goes by.
    #[schema(value_type = Option<String>)]
    pub group: Option<Text>,
    pub stage: Stage,
    #[schema(format = DateTime)]
    pub since: Option<String>,
    pub detail: Option<String>,
}

impl RolloutStatus {
    pub(in crate::machines) fn of(rollout: &Rollout, members: Vec<Member>) -> Self {
        let shown = |member: Member| RolloutMachine {
            name: member.name,
            group: member.group,
            stage: member.stage,
            since: member.since.map(time_text),
            detail: member.detail,
        };
        Self {
            id: rollout.id,
            state: rollout.state,
            reason: rollout.reason.clone(),
            pace: rollout.pace.clone(),
            started_by: rollout.started_by.clone(),
            started_at: time_text(rollout.started),
            updated_at: time_text(rollout.updated),
            counts: RolloutCounts {
                total: rollout.size,
                waiting: rollout.waiting(),
                in_flight: rollout.in_flight.len(),
                done: rollout.done,
                failed: rollout.failed.len(),
                skipped: rollout.skipped,
            },
            machines: members.into_iter().map(shown).collect(),
        }
    }
}

impl RolloutCounts {
    /// Every machine is in one of these.
    pub fn by_name(&self) -> [(&'static str, usize); 5] {
        let Self { total: _, waiting, in_flight, done, failed, skipped } = *self;
        [("done", done), ("failed", failed), ("skipped", skipped), ("in_flight", in_flight), ("waiting", waiting)]
    }
}
