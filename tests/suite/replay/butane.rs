//! Butane's recorded answers.
