//! Expansions of a template that several hosts share, so that each is made and held once.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

use super::template::Expansion;
use super::variables::{HostVariables, Origin};

/// Expansions are here by the variables that they read, and then by those variables' values.
#[derive(Default)]
pub(super) struct SharedExpansions(Mutex<HashMap<Vec<String>, ByValues>>);

type ByValues = HashMap<Vec<Origin>, Arc<Expansion>>;

impl SharedExpansions {
    pub fn find(&self, machine: &HostVariables) -> Option<Arc<Expansion>> {
        let all = self.0.lock();
        all.iter().find_map(|(variables, known)| known.get(&origins(machine, variables))).cloned()
    }

    pub fn add(&self, machine: &HostVariables, variables: Vec<String>, expansion: Arc<Expansion>) {
        let values = origins(machine, &variables);
        self.0.lock().entry(variables).or_default().insert(values, expansion);
    }
}

fn origins(machine: &HostVariables, variables: &[String]) -> Vec<Origin> {
    variables.iter().map(|name| machine.origin(name)).collect()
}

/// Tells whether a host has values that no other host has, so that keeping its expansion would serve nobody.
pub(super) struct Uniqueness {
    hosts: Vec<HostVariables>,
    /// Each set of variables that has been asked about is here, with the answer for each host.
    by_variables: Mutex<HashMap<Vec<String>, Vec<bool>>>,
}

impl Uniqueness {
    pub fn new(hosts: Vec<HostVariables>) -> Self {
        Self { hosts, by_variables: Mutex::default() }
    }

    pub fn is_alone_in(&self, machine: &HostVariables, variables: &[String]) -> bool {
        let Some(position) = machine.position else { return false };
        let mut by_variables = self.by_variables.lock();
        by_variables.entry(variables.to_vec()).or_insert_with(|| self.of_each_host(variables))[position]
    }

    /// A clash of two hashes only keeps two expansions longer.
    fn of_each_host(&self, variables: &[String]) -> Vec<bool> {
        let hasher = RandomState::new();
        let hashes: Vec<_> = self.hosts.iter().map(|host| hasher.hash_one(origins(host, variables))).collect();
        let mut counts = HashMap::<u64, u32>::new();
        for hash in &hashes {
            *counts.entry(*hash).or_default() += 1;
        }
        hashes.iter().map(|hash| counts[hash] == 1).collect()
    }
}
