//! Each error of `validate`, confirmed by the real Ignition client.
