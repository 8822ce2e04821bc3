//! CoreOS's live ISO, and what makes it one machine's own.

mod embed;
mod issue;
mod volume;

pub use self::embed::EmbedAreas;
pub use self::issue::{CONFIG_PATH, issue, issue_for_bmc, patches};
pub use self::volume::Volume;
