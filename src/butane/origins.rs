//! Which Butane field produced which part of the Ignition config.

use crate::document::{At, Finding, Step};

/// Most fields only change from `camelCase` to `snake_case`. This holds the exceptions.
#[derive(Debug, Clone, Default)]
pub struct Origins(Vec<Origin>);

#[derive(Debug, Clone)]
struct Origin {
    /// A place in the Ignition config, with its keys in `snake_case`.
    product: Vec<Step>,
    source: Vec<Step>,
    /// Whether the fields beneath `product` are found beneath `source` too.
    same_shape: bool,
}

impl Origins {
    /// Records that everything beneath `product` was made from the one field `source`.
    pub fn generated(&mut self, product: &At<'_>, source: &At<'_>) {
        self.0.push(Origin { product: product.path().0, source: source.path().0, same_shape: false });
    }

    /// Records that `product` is what was written at `source`, field for field.
    pub fn moved(&mut self, product: &At<'_>, source: &At<'_>) {
        self.0.push(Origin { product: product.path().0, source: source.path().0, same_shape: true });
    }

    pub fn relocate(&self, mut finding: Finding) -> Finding {
        let steps = &mut finding.path.0;
        for step in steps.iter_mut() {
            if let Step::Key(key) = step {
                *key = snake_case(key).into();
            }
        }
        // The most specific origin wins, and among equals the last.
        let covering = self.0.iter().filter(|origin| starts_with(steps, &origin.product));
        if let Some(origin) = covering.max_by_key(|origin| origin.product.len()) {
            let replaced = if origin.same_shape { origin.product.len() } else { steps.len() };
            steps.splice(..replaced, origin.source.iter().cloned());
        }
        finding
    }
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
