//! Netboot.
