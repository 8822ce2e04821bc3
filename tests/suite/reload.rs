//! What is served while files change.
