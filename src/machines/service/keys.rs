//! The key of the credentials, which replicas share through their store.

use super::Service;
use crate::machines::StoreError;
use crate::machines::credential::{KEY_NOTE, SPARE_KEYS_NOTE, Signer};

impl Service<'_> {
    /// Takes the stored key, or stores the one in use. A key that signed before the store could be read is kept as a
    /// spare, so that every replica accepts its credentials.
    pub(in crate::machines) fn share_keys(&mut self, signer: &Signer) -> Result<(), StoreError> {
        self.read_notes_ahead(&[KEY_NOTE.into(), SPARE_KEYS_NOTE.into()])?;
        match self.records.note_to_change(KEY_NOTE)? {
            Some(text) => signer.take_key(&text).ok_or_else(StoreError::damaged)?,
            None => self.records.set_note(KEY_NOTE.into(), Some(signer.key_text())),
        }
        if let Some(longer) = signer.take_spares(self.records.note_to_change(SPARE_KEYS_NOTE)?.as_deref()) {
            self.records.set_note(SPARE_KEYS_NOTE.into(), Some(longer));
        }
        Ok(())
    }
}
