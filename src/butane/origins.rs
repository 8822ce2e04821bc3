//! Which Butane field produced which part of the Ignition config.

use std::collections::HashMap;

use crate::document::{At, Finding, Step, Text};

/// Most fields only change from `camelCase` to `snake_case`. This holds the exceptions.
#[derive(Debug, Clone, Default)]
pub struct Origins {
    all: Vec<Origin>,
    /// Positions in `all`, so that a finding is compared only with the origins that could cover it.
    by_item: HashMap<FirstItem, Vec<usize>>,
    is_unrecorded: bool,
}

/// The outermost list item on the path of an origin's product.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum FirstItem {
    Absent,
    Named(Text),
    Unnamed(usize),
    /// Each origin with an item is also kept under its position, for findings whose item has no name.
    AnyAt(usize),
}

#[derive(Debug, Clone)]
struct Origin {
    /// A place in the Ignition config, with its keys in `snake_case`.
    product: Vec<Step>,
    source: Vec<Step>,
    /// Whether the fields beneath `product` are found beneath `source` too.
    same_shape: bool,
}

impl Origins {
    /// These origins stay empty, since no finding will need them.
    pub fn unrecorded() -> Self {
        Self { is_unrecorded: true, ..Self::default() }
    }

    /// Records that everything beneath `product` was made from the one field `source`.
    pub fn generated(&mut self, product: &At<'_>, source: &At<'_>) {
        self.add(product, source, false);
    }

    /// Records that `product` is what was written at `source`, field for field.
    pub fn moved(&mut self, product: &At<'_>, source: &At<'_>) {
        self.add(product, source, true);
    }

    pub fn relocate(&self, mut finding: Finding) -> Finding {
        let steps = &mut finding.path.0;
        for step in steps.iter_mut() {
            if let Step::Key(key) = step {
                *key = snake_case(key).into();
            }
        }
        // The most specific origin wins, and among equals the last.
        let keys = match first_item(steps) {
            None => vec![FirstItem::Absent],
            Some((index, None)) => vec![FirstItem::Absent, FirstItem::AnyAt(index)],
            Some((index, Some(name))) => vec![FirstItem::Absent, FirstItem::Unnamed(index), FirstItem::Named(name)],
        };
        let candidates =
            keys.iter().filter_map(|key| self.by_item.get(key)).flatten().map(|index| (index, &self.all[*index]));
        let covering = candidates.filter(|(_, origin)| starts_with(steps, &origin.product));
        if let Some((_, origin)) = covering.max_by_key(|(index, origin)| (origin.product.len(), **index)) {
            let replaced = if origin.same_shape { origin.product.len() } else { steps.len() };
            steps.splice(..replaced, origin.source.iter().cloned());
        }
        finding
    }

    fn add(&mut self, product: &At<'_>, source: &At<'_>, same_shape: bool) {
        if self.is_unrecorded {
            return;
        }
        let origin = Origin { product: product.path().0, source: source.path().0, same_shape };
        let keys = match first_item(&origin.product) {
            None => vec![FirstItem::Absent],
            Some((index, None)) => vec![FirstItem::AnyAt(index), FirstItem::Unnamed(index)],
            Some((index, Some(name))) => vec![FirstItem::AnyAt(index), FirstItem::Named(name)],
        };
        for key in keys {
            self.by_item.entry(key).or_default().push(self.all.len());
        }
        self.all.push(origin);
    }
}

fn first_item(steps: &[Step]) -> Option<(usize, Option<Text>)> {
    steps.iter().find_map(|step| match step {
        Step::Item(index, name) => Some((*index, name.clone())),
        Step::Key(_) => None,
    })
}

/// Items are compared by name where they have one, since merging moves them.
fn starts_with(steps: &[Step], prefix: &[Step]) -> bool {
    let same = |pair: (&Step, &Step)| match pair {
        (Step::Item(_, Some(name)), Step::Item(_, Some(other))) => name == other,
        (Step::Item(index, _), Step::Item(other, _)) => index == other,
        (step, other) => step == other,
    };
    steps.len() >= prefix.len() && steps.iter().zip(prefix).all(same)
}

fn snake_case(key: &str) -> String {
    let mut snake = String::new();
    for letter in key.replace("MiB", "Mib").chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
