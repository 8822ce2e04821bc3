//! What a pass did with each Secret, or why it could not run.

use serde::Serialize;

use super::secret::UserDataSecret;
use crate::k8s::ApiError;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SyncError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("nothing is changed, since {place} is unusable: {cause}")]
    Bundle { place: String, cause: String },
    #[error("the namespace {0} does not exist; create it, or name another with --namespace")]
    NamespaceMissing(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Current,
    /// Only the annotation was written.
    Recorded,
    Updated,
    Created,
    Skipped,
    /// It cannot be put right without loss, so it is left as it is.
    Broken,
    /// The API refused, or did not answer.
    Failed,
}

impl State {
    pub const WRITES: [Self; 3] = [Self::Recorded, Self::Updated, Self::Created];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Recorded => "recorded",
            Self::Updated => "updated",
            Self::Created => "created",
            Self::Skipped => "skipped",
            Self::Broken => "broken",
            Self::Failed => "failed",
        }
    }

    pub fn is_fault(self) -> bool {
        matches!(self, Self::Broken | Self::Failed)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub secret: String,
    pub state: State,
    pub message: String,
    pub warnings: Vec<String>,
    /// Only a dry run has one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    #[serde(skip)]
    pub uid: String,
    #[serde(skip)]
    pub token_expiry: Option<i64>,
    #[serde(skip)]
    pub conflicts: u64,
}

impl Outcome {
    pub(super) fn of(secret: &UserDataSecret, state: State, message: String) -> Self {
        Self { uid: secret.uid.clone(), ..Self::named(&secret.name, state, message) }
    }

    pub(super) fn named(name: &str, state: State, message: String) -> Self {
        Self {
            secret: name.into(),
            state,
            message,
            warnings: Vec::new(),
            diff: String::new(),
            uid: String::new(),
            token_expiry: None,
            conflicts: 0,
        }
    }
}
