//! What `validate` finds.
