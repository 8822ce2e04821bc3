//! The recorded verdicts of OpenShift's controller.
