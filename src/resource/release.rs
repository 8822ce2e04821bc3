//! OpenShift's releases, and the one table of what differs between them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::annotation;
use crate::document::Element;
use crate::document::text::printable;

/// A minor release, such as 4.19. Patch releases do not differ in anything that matters here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    major: u32,
    minor: u32,
}

/// Something that OpenShift has had since one release.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    ApiCaConfigMap,
    CaRotator,
    IrreconcilableChanges,
    LayeredFirstBoot,
    ReleaseRegistry,
    FirstPivotConfig,
    DefaultDenyIngress,
}

pub struct FeatureRow {
    pub feature: Feature,
    pub name: &'static str,
    pub since: Release,
    /// What follows for this server in the releases that have the feature.
    pub with: &'static str,
    /// What follows in the earlier ones.
    pub without: &'static str,
}

/// The releases whose operator the table was checked against.
const KNOWN: [RangeInclusive<Release>; 2] =
    [Release::new(4, 13)..=Release::new(4, 23), Release::new(5, 0)..=Release::new(5, 2)];

/// A test holds docs/releases.md to this table.
pub const FEATURES: [FeatureRow; 7] = [
    FeatureRow {
        feature: Feature::ApiCaConfigMap,
        name: "API CA",
        since: Release::new(4, 16),
        with: "A node's kubeconfig gets the API's CA from the ConfigMap `kubeconfig-data`",
        without: "A node's kubeconfig gets the CA that is mounted beside the token",
    },
    FeatureRow {
        feature: Feature::CaRotator,
        name: "CA rotation",
        since: Release::new(4, 19),
        with: "Where there are MachineSets, OpenShift rotates the server's CA and rewrites pointers that have one CA entry",
        without: "Nothing rotates the server's CA unless you do",
    },
    FeatureRow {
        feature: Feature::IrreconcilableChanges,
        name: "Node reports",
        since: Release::new(4, 20),
        with: "`drift` also uses what each node reports, where the feature gate IrreconcilableMachineConfig is on",
        without: "Nodes do not report how they differ from their pool",
    },
    FeatureRow {
        feature: Feature::LayeredFirstBoot,
        name: "Layered images",
        since: Release::new(4, 21),
        with: "A new node boots straight into its pool's layered image",
        without: "No layered image is served, since it would degrade the node; the node gets it after joining",
    },
    FeatureRow {
        feature: Feature::ReleaseRegistry,
        name: "Port 22625",
        since: Release::new(4, 21),
        with: "The internal release registry may bind it on the control plane",
        without: "It is free until the cluster is upgraded",
    },
    FeatureRow {
        feature: Feature::FirstPivotConfig,
        name: "First-boot record",
        since: Release::new(4, 22),
        with: "Every new node records its first config, which `drift` compares",
        without: "Only nodes that boot from this server record their first config",
    },
    FeatureRow {
        feature: Feature::DefaultDenyIngress,
        name: "Network policy",
        since: Release::new(4, 23),
        with: "The operator's namespace denies ingress, so Prometheus needs the shipped NetworkPolicy",
        without: "The operator's namespace allows ingress",
    },
];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not an OpenShift release such as 4.21.3")]
pub struct NotARelease(String);

impl Feature {
    pub fn since(self) -> Release {
        FEATURES.iter().find(|row| row.feature == self).map_or(*KNOWN[0].start(), |row| row.since)
    }
}

impl Release {
    const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    pub fn has(self, feature: Feature) -> bool {
        feature.since() <= self
    }

    pub fn is_known(self) -> bool {
        KNOWN.iter().any(|range| range.contains(&self))
    }
}

impl FromStr for Release {
    type Err = NotARelease;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut numbers = text.trim().trim_start_matches('v').split(['.', '-', '+']).map(str::parse);
        match (numbers.next(), numbers.next()) {
            // Development builds call themselves 0.0.1-snapshot, which says nothing about their age.
            (Some(Ok(major @ 4..)), Some(Ok(minor))) => Ok(Self { major, minor }),
            _ => Err(NotARelease(printable(text))),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

/// What each place says of the release, most binding first. An empty text says nothing.
#[derive(Default)]
pub struct StatedVersions<'a> {
    pub payload_version: &'a str,
    pub cluster_version: &'a str,
    pub controller_config: &'a str,
}

/// The release that a cluster is taken to run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClusterRelease {
    /// The release, and the place that stated it.
    pub found: Option<(Release, &'static str)>,
    /// It is set when the release is not in the table, or a stated version cannot be read.
    pub warning: Option<String>,
}

impl ClusterRelease {
    pub fn of(stated: &StatedVersions<'_>) -> Self {
        let places = [
            ("--payload-version", stated.payload_version),
            ("the ClusterVersion", stated.cluster_version),
            ("the ControllerConfig", stated.controller_config),
        ];
        let mut warning = None;
        for (place, text) in places.into_iter().filter(|(_, text)| !text.is_empty()) {
            match text.parse::<Release>() {
                Ok(release) => {
                    if !release.is_known() && warning.is_none() {
                        let text = printable(text);
                        warning = Some(format!(
                            "{place} says {text}, which is an unknown OpenShift release; it is treated like the nearest known one"
                        ));
                    }
                    return Self { found: Some((release, place)), warning };
                }
                Err(error) => _ = warning.get_or_insert(format!("{place} is ignored: {error}")),
            }
        }
        Self { found: None, warning }
    }

    pub fn release(&self) -> Option<Release> {
        self.found.map(|(release, _)| release)
    }

    /// A cluster whose release nothing states is taken to be the newest.
    pub fn has(&self, feature: Feature) -> bool {
        self.release().is_none_or(|release| release.has(feature))
    }
}

/// Returns the oldest version that a part of the cluster may still run, which during an upgrade is the one it is leaving.
pub fn version_of_cluster(cluster_version: &Element) -> String {
    // The history is newest first.
    let history = cluster_version.dig(&["status", "history"]).map_or(&[][..], Element::items);
    let completed = history.iter().find(|update| update.text_at(&["state"]) == "Completed");
    match completed.or(history.last()) {
        Some(update) => update.text_at(&["version"]).into(),
        None => cluster_version.text_at(&["status", "desired", "version"]).into(),
    }
}

/// Returns the version that the operator wrote on the ControllerConfig, which even OpenShift's own role may read.
pub fn version_of_operator(controller_config: &Element) -> String {
    annotation(controller_config, "machineconfiguration.openshift.io/release-image-version").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn flagged(payload_version: &str) -> ClusterRelease {
        ClusterRelease::of(&StatedVersions { payload_version, ..StatedVersions::default() })
    }

    #[test]
    fn every_spelling_of_a_version_gives_its_release() {
        for text in ["4.19", "4.19.7", "v4.19.0", " 4.19.0-0.nightly-2026-01-02-030405\n", "4.19.0-okd-scos.3"] {
            assert_eq!(flagged(text).release(), Some(Release::new(4, 19)), "{text}");
            assert_eq!(flagged(text).warning, None);
        }
    }

    #[test]
    fn layered_images_start_with_4_21() {
        for (text, served) in [("4.9.0", false), ("4.20.99", false), ("4.21.0-rc.1", true), ("5.0.0", true), ("", true)]
        {
            assert_eq!(flagged(text).has(Feature::LayeredFirstBoot), served, "{text}");
        }
    }

    #[test]
    fn an_unknown_or_unreadable_version_draws_a_warning_and_gets_every_feature() {
        for text in ["4.99.0", "6.0", "banana", "4", "4.x", "0.0.1-snapshot", "4.99999999999"] {
            let release = flagged(text);
            assert!(release.warning.as_ref().is_some_and(|warning| warning.contains(text)), "{text}");
            assert!(FEATURES.iter().all(|row| release.has(row.feature)), "{text}");
        }
    }

    #[test]
    fn the_first_readable_place_decides() {
        let stated =
            StatedVersions { payload_version: "4.21.0", cluster_version: "4.20.0", controller_config: "4.19.0" };
        assert_eq!(ClusterRelease::of(&stated).found, Some((Release::new(4, 21), "--payload-version")));
        let stated = StatedVersions { payload_version: "latest", ..stated };
        assert_eq!(ClusterRelease::of(&stated).found, Some((Release::new(4, 20), "the ClusterVersion")));
    }

    #[test]
    fn an_upgrade_counts_once_it_is_complete() {
        let version = |history| {
            version_of_cluster(&Element::from(
                &json!({"status": {"desired": {"version": "4.21.1"}, "history": history}}),
            ))
        };
        let update = |state, version| json!({"state": state, "version": version});
        assert_eq!(version(json!([update("Partial", "4.21.1"), update("Completed", "4.20.5")])), "4.20.5");
        assert_eq!(version(json!([update("Completed", "4.21.1"), update("Completed", "4.20.5")])), "4.21.1");
        assert_eq!(version(json!([])), "4.21.1");
    }

    #[test]
    fn the_manual_has_the_same_table() {
        let manual = include_str!("../../docs/releases.md");
        for FeatureRow { name, since, with, without, .. } in FEATURES {
            let row = format!("| {name} | {since} | {with} | {without} |");
            assert!(manual.contains(&row), "{row}");
        }
        for range in KNOWN {
            assert!(manual.contains(&format!("{} to {}", range.start(), range.end())));
        }
    }
}
