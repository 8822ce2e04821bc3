//! A download's file, which never takes the last of the disk: the machines' database needs room there too.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use crate::fs::about;

/// This much is left free, or a tenth of a filesystem that is smaller than ten times this.
const RESERVE_BYTES: u64 = 256 << 20;
const BUFFER_BYTES: usize = 256 << 10;

pub struct PartFile {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
    /// The mirror has announced this many bytes that are not written yet.
    announced: u64,
}

impl PartFile {
    /// Keeps the first `offset` bytes, and adds to them.
    pub async fn open(path: &Path, offset: u64, announced: Option<u64>) -> io::Result<Self> {
        let unwritable = |error| about("write", path, &error);
        let file = File::options().create(true).append(true).open(path).await.map_err(unwritable)?;
        file.set_len(offset).await.map_err(unwritable)?;
        let part = Self { path: path.into(), file, buffer: Vec::new(), announced: announced.unwrap_or(0) };
        part.ensure_room().await.map_err(unwritable)?;
        Ok(part)
    }

    pub async fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() < BUFFER_BYTES {
            return Ok(());
        }
        self.write_buffer().await.map_err(|error| about("write", &self.path, &error))
    }

    pub async fn close(mut self) -> io::Result<()> {
        let closed = async {
            self.write_buffer().await?;
            self.file.sync_all().await
        };
        closed.await.map_err(|error| about("write", &self.path, &error))
    }

    /// Others write to the disk too, and a mirror need not announce a length, so the room is checked each time.
    async fn write_buffer(&mut self) -> io::Result<()> {
        self.ensure_room().await?;
        self.file.write_all(&self.buffer).await?;
        self.file.flush().await?;
        self.announced = self.announced.saturating_sub(self.buffer.len() as u64);
        self.buffer.clear();
        Ok(())
    }

    async fn ensure_room(&self) -> io::Result<()> {
        let path = self.path.clone();
        let disk = tokio::task::spawn_blocking(move || rustix::fs::statvfs(&path)).await?;
        // Some filesystems do not tell their size.
        let Some(disk) = disk.ok().filter(|disk| disk.f_blocks > 0) else { return Ok(()) };
        let needed = self.announced.max(self.buffer.len() as u64);
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        let reserve = RESERVE_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 10);
        if needed <= free.saturating_sub(reserve) {
            return Ok(());
        }
        let [needed, free, reserve] = [needed, free, reserve].map(HumanBytes);
        let message = format!(
            "it needs {needed} more, and the disk has {free} free, of which {reserve} is kept for the machines' state"
        );
        Err(io::Error::new(ErrorKind::StorageFull, message))
    }
}

pub fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
