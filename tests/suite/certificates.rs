//! Certificate directories and their rotation.
