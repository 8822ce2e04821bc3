//! Expansions of a template that several hosts share, so that each is made and held once.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

use super::inventory::Inventory;
use super::template::Expansion;
use super::variables::{Machine, Origin};

/// Expansions are here by the variables that they read, and then by those variables' values.
#[derive(Default)]
pub(super) struct SharedExpansions(Mutex<HashMap<Vec<String>, ByValues>>);

type ByValues = HashMap<Vec<Origin>, Arc<Expansion>>;

impl SharedExpansions {
    pub fn find(&self, machine: &Machine) -> Option<Arc<Expansion>> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find_map(|(variables, known)| known.get(&origins(machine, variables))).cloned()
    }

    pub fn add(&self, machine: &Machine, variables: Vec<String>, expansion: Arc<Expansion>) {
        let values = origins(machine, &variables);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(variables).or_default().insert(values, expansion);
    }
}

fn origins(machine: &Machine, variables: &[String]) -> Vec<Origin> {
    variables.iter().map(|name| machine.origin(name)).collect()
}

/// Tells whether a host has values that no other host has, so that keeping its expansion would serve nobody.
pub(super) struct Uniqueness {
    inventory: Arc<Inventory>,
    /// Each set of columns that has been asked about is here, with the answer for each host.
    by_columns: Mutex<HashMap<Vec<String>, Vec<bool>>>,
}

impl Uniqueness {
    pub fn new(inventory: Arc<Inventory>) -> Self {
        Self { inventory, by_columns: Mutex::default() }
    }

    pub fn is_alone_in(&self, machine: &Machine, variables: &[String]) -> bool {
        let Some(position) = machine.position else { return false };
        let columns = variables.iter().filter(|name| self.inventory.has_column(name)).cloned().collect();
        let mut by_columns = self.by_columns.lock().unwrap_or_else(PoisonError::into_inner);
        by_columns.entry(columns).or_insert_with_key(|columns| self.of_each_host(columns))[position]
    }

    /// A clash of two hashes only keeps two expansions longer.
    fn of_each_host(&self, columns: &[String]) -> Vec<bool> {
        let (hasher, mut counts) = (RandomState::new(), HashMap::<u64, u32>::new());
        let cells = |position| columns.iter().map(|name| self.inventory.variable(position, name)).collect::<Vec<_>>();
        let hashes: Vec<_> = (0..self.inventory.hosts.len()).map(|position| hasher.hash_one(cells(position))).collect();
        for hash in &hashes {
            *counts.entry(*hash).or_default() += 1;
        }
        hashes.iter().map(|hash| counts[hash] == 1).collect()
    }
}
