//! CoreOS's live ISO, and what makes it one machine's own.

mod embed;
mod volume;

pub use self::embed::EmbedAreas;
pub use self::volume::Volume;
