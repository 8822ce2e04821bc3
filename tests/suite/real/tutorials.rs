//! Tutorials.
