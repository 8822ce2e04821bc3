//! `doctor` against a real API server.
