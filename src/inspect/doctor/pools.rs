//! What this server would answer for each pool.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::checkup::Verdict;
use super::{Checkup, Status};
use crate::document::text::printable;
use crate::ignition::Spec;
use crate::k8s::{ApiError, Cluster};
use crate::refusal::Refusal;
use crate::render::{HostIndex, NodeConfig};
use crate::resource::release::ClusterRelease;
use crate::source::cluster::ClusterReading;

const CHECK: &str = "served";

enum Answer {
    Served(Box<NodeConfig>),
    Refused(Refusal),
    Unread(ApiError),
}

#[derive(Default)]
pub struct Pools {
    answers: BTreeMap<String, Answer>,
    /// Why nothing is known of any pool.
    pub unread: Option<ApiError>,
    pub hosts: Arc<HostIndex>,
    pub hosts_are_forbidden: bool,
}

impl Pools {
    pub async fn read(cluster: &Cluster, release: ClusterRelease, checkup: &mut Checkup) -> Self {
        let mut reading = match ClusterReading::new(cluster, release).await {
            Ok(reading) => reading,
            Err(failure) => {
                checkup.add("pools", CHECK, Status::Unchecked.because(&failure));
                return Self { unread: Some(failure), ..Self::default() };
            }
        };
        let mut answers = BTreeMap::new();
        for pool in reading.pools.clone() {
            let subject = subject(&pool.name);
            let built = reading.input(&pool.name).await.map(|input| {
                let input = input?;
                Ok((NodeConfig::build_for(&input, Spec::served())?, input))
            });
            let (answer, verdict) = match built {
                Ok(Ok((config, input))) => {
                    let image = if input.layered_image.is_some() { ", with its layered image" } else { "" };
                    (Answer::Served(config.into()), Status::Ok.because(format!("{}{image}", input.name)))
                }
                Ok(Err(refusal)) => (Answer::Refused(Refusal::clone(&refusal)), refused(&refusal)),
                Err(failure) => (Answer::Unread(failure.clone()), Status::Unchecked.because(failure)),
            };
            checkup.add(&subject, CHECK, verdict);
            if reading.withholds_image(&pool) {
                let detail = "its layered image is not served, since this release cannot boot into one";
                checkup.add(&subject, CHECK, Status::Note.because(detail));
            }
            answers.insert(pool.name, answer);
        }
        if answers.is_empty() {
            checkup.add("pools", CHECK, Status::Failed.because("the cluster has no MachineConfigPool"));
        }
        for failure in &reading.unread {
            checkup.add("pools", CHECK, Status::Unchecked.because(failure));
        }
        Self { answers, unread: None, hosts: reading.hosts, hosts_are_forbidden: reading.hosts_are_forbidden }
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.answers.keys().cloned().collect()
    }

    /// The error is the verdict on any boot from that pool.
    pub fn config(&self, pool: &str) -> Result<&NodeConfig, Verdict> {
        match (self.answers.get(pool), &self.unread) {
            (Some(Answer::Served(config)), _) => Ok(config),
            (Some(Answer::Refused(refusal)), _) => Err(refused(refusal)),
            (Some(Answer::Unread(failure)), _) | (None, Some(failure)) => Err(Status::Unchecked.because(failure)),
            (None, None) => {
                let detail = format!("there is no pool `{}`, so its machines would wait for ever", printable(pool));
                Err(Status::Failed.because(detail))
            }
        }
    }
}

pub fn subject(pool: &str) -> String {
    format!("pool {}", printable(pool))
}

pub fn refused(refusal: &Refusal) -> Verdict {
    Status::Failed.because(format!("it would get {}: {refusal}", refusal.reason.code()))
}
