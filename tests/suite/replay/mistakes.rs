//! Inputs that each deserve a finding.
