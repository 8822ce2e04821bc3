//! Finding files in an ISO 9660 image, which is outside input.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use hadris_fs::sync::FileSystem;
use hadris_fs::{ErrorKind, Extent, MountOptions, Resolve};
use hadris_io::StdIo;
use hadris_iso::sync::IsoFs;
use hadris_storage::sync::StreamDevice;
use hadris_storage::{BlockSize, ReadOnly};

const BLOCK_SIZE: BlockSize = BlockSize::new(2048).unwrap();
/// The directories of a real image take a few kilobytes, and those of a damaged one may seem to take gigabytes.
const MOST_DIRECTORY_BYTES: u64 = 4 << 20;

pub struct Volume {
    tree: IsoFs<StreamDevice<ReadOnly<StdIo<Rationed>>>>,
    file: File,
    length: u64,
}

/// It seems to end once the ration has been read, from whichever places.
struct Rationed(io::Take<File>);

impl Volume {
    pub fn open(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let stream = ReadOnly::new(StdIo::new(Rationed(file.try_clone()?.take(MOST_DIRECTORY_BYTES))));
        let device = StreamDevice::with_block_count(stream, BLOCK_SIZE, length / u64::from(BLOCK_SIZE.get()));
        let tree = IsoFs::mount(device, MountOptions::new()).or(Err(io::Error::other("it is no ISO 9660 image")))?;
        Ok(Self { tree, file, length })
    }

    /// Returns where a file's contents lie in the image.
    pub fn find(&mut self, path: &str) -> io::Result<Option<Range<u64>>> {
        let damaged =
            |cause: &dyn Display| io::Error::other(format!("its {} is damaged: {cause}", path.escape_debug()));
        let found = self.tree.resolve(path.as_bytes(), Resolve::Lexical);
        let node = match found.or_else(|_| self.tree.resolve(short_name(path).as_bytes(), Resolve::Lexical)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found.map_err(|error| damaged(&error))?,
        };
        let mut extents = [Extent::new(0, 0); 2];
        if self.tree.extents(node, 0, &mut extents).map_err(|error| damaged(&error))? > 1 {
            return Err(damaged(&"it is in several pieces"));
        }
        let place = extents[0].offset()..extents[0].offset().saturating_add(extents[0].len());
        if place.end > self.length {
            return Err(damaged(&"it lies past the end of the image"));
        }
        Ok(Some(place))
    }

    pub fn read(&mut self, path: &str, most_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(place) = self.find(path)? else { return Ok(None) };
        if place.end - place.start > most_bytes {
            return Err(io::Error::other(format!("its {path} is past the limit of {most_bytes} bytes")));
        }
        self.read_at(place).map(Some)
    }

    pub(super) fn read_at(&self, place: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        self.file.read_exact_at(&mut bytes, place.start)?;
        Ok(bytes)
    }
}

/// An image without Rock Ridge or Joliet has its names in upper case, with three letters after the dot.
fn short_name(path: &str) -> String {
    let (stem, extension) = path.rsplit_once('.').unwrap_or((path, ""));
    format!("{stem}.{extension:.3}").to_ascii_uppercase()
}

impl Read for Rationed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for Rationed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.get_mut().seek(to)
    }
}
