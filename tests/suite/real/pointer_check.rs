//! `pointer check` agrees with the real Ignition client.
