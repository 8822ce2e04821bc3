//! OpenShift's verdict on a change.
