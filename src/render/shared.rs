//! One copy of each distinct value, for as long as anything uses it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use aws_lc_rs::digest::Digest;
use parking_lot::Mutex;

pub(super) struct Shared<T>(Mutex<Table<T>>);

struct Table<T> {
    by_digest: BTreeMap<Vec<u8>, Weak<T>>,
    /// Unused entries are swept out whenever the table has doubled.
    sweep_at: usize,
}

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Table { by_digest: BTreeMap::new(), sweep_at: 0 }))
    }

    /// Values with one digest must be equal.
    pub fn get_or_insert(&self, digest: Digest, make: impl FnOnce() -> T) -> Arc<T> {
        let mut table = self.0.lock();
        if let Some(known) = table.by_digest.get(digest.as_ref()).and_then(Weak::upgrade) {
            return known;
        }
        if table.by_digest.len() >= table.sweep_at {
            table.by_digest.retain(|_, value| value.strong_count() > 0);
            table.sweep_at = table.by_digest.len() * 2;
        }
        let value = Arc::new(make());
        table.by_digest.insert(digest.as_ref().into(), Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::digest::{SHA256, digest};

    use super::*;

    #[test]
    fn equal_values_are_one_and_unused_ones_are_forgotten() {
        let shared = Shared::new();
        let get = |number: u32| shared.get_or_insert(digest(&SHA256, &number.to_le_bytes()), || number);
        let kept = get(0);
        for number in 1..1000 {
            assert_eq!(*get(number), number);
        }
        assert!(Arc::ptr_eq(&kept, &get(0)));
        assert!(shared.0.lock().by_digest.len() <= 2);
    }
}
