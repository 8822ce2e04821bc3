//! What differs between OpenShift releases.
