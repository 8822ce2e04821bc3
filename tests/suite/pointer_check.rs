//! `pointer check` against servers that behave as Ignition allows.
