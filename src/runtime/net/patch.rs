//! Bytes that are sent in place of a file's own.

use std::ops::Range;

/// The bytes begin the place, and the padding fills the rest of it, so a large place takes no memory.
pub struct Patch {
    pub place: Range<u64>,
    pub bytes: Vec<u8>,
    pub padding: u8,
}

impl Patch {
    /// `piece` holds the file's bytes from `offset` on.
    pub fn lay_over(&self, piece: &mut [u8], offset: u64) {
        let start = self.place.start.max(offset);
        let end = self.place.end.min(offset + piece.len() as u64);
        if start >= end {
            return;
        }
        let covered = &mut piece[(start - offset) as usize..(end - offset) as usize];
        let bytes = self.bytes.get((start - self.place.start) as usize..).unwrap_or_default();
        let count = bytes.len().min(covered.len());
        covered[..count].copy_from_slice(&bytes[..count]);
        covered[count..].fill(self.padding);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_piece_agrees_with_the_whole() {
        let patch = Patch { place: 2..8, bytes: b"abc".into(), padding: b'#' };
        let whole = b"..abc###..";
        for start in 0..=whole.len() {
            for end in start..=whole.len() {
                let mut piece = vec![b'.'; end - start];
                patch.lay_over(&mut piece, start as u64);
                assert_eq!(piece, whole[start..end]);
            }
        }
    }
}
