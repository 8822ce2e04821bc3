//! Why a call to a BMC failed.

use crate::document::text::printable;
use crate::fleet::BmcTarget;

/// A shorter password would be found in ordinary words.
const SHORTEST_HIDDEN: usize = 4;

/// Its text is one line, which is safe for a log or a terminal.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct BmcError {
    message: String,
    is_wrong_password: bool,
    has_touched_power: bool,
}

impl BmcError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_wrong_password: false, has_touched_power: false }
    }

    pub(super) fn wrong_password(target: &BmcTarget) -> Self {
        let message = format!(
            "{} refused the user {} or its password, which is not tried again since that can lock the account",
            target.address.endpoint(),
            printable(&target.user)
        );
        Self { is_wrong_password: true, ..Self::new(message) }
    }

    pub(super) fn after_touching_power(self, has_touched_power: bool) -> Self {
        Self { has_touched_power, ..self }
    }

    pub fn is_wrong_password(&self) -> bool {
        self.is_wrong_password
    }

    /// Whether the BMC was asked to change the power, and did not clearly refuse.
    pub fn may_have_restarted(&self) -> bool {
        self.has_touched_power
    }
}

/// Makes a BMC's own words fit for a message. It may have echoed the password.
pub(super) fn quoted(text: &str, target: &BmcTarget) -> String {
    if target.password.len() < SHORTEST_HIDDEN {
        return printable(text.trim());
    }
    printable(text.replace(&*target.password, "<secret>").trim())
}
