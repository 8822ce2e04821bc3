//! Checking a file against its checksum.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use aws_lc_rs::digest::{Context, SHA256};
use flate2::bufread::MultiGzDecoder;

use super::ImageError;
use crate::fleet::image::{Artifact, Role, Sha256};
use crate::fs::about;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";

pub fn verify(path: &Path, artifact: &Artifact, expected: &Sha256) -> Result<(), ImageError> {
    let mut actual = of_file(path)?;
    if actual != expected.as_str() && artifact.role == Role::ProvisioningOs {
        actual = sha256_unpacked(path)?.unwrap_or(actual);
    }
    if actual == expected.as_str() {
        return Ok(());
    }
    Err(ImageError::Checksum { file: artifact.location.shown(), expected: expected.as_str().into(), actual })
}

pub fn of_file(path: &Path) -> io::Result<String> {
    File::open(path).and_then(sha256_of).map_err(|error| about("read", path, &error))
}

/// A file that is not packed, or is damaged, has no such checksum.
fn sha256_unpacked(path: &Path) -> io::Result<Option<String>> {
    let mut start = Vec::new();
    File::open(path)?.take(XZ_MAGIC.len() as u64).read_to_end(&mut start)?;
    if start.starts_with(GZIP_MAGIC) {
        return Ok(sha256_of(MultiGzDecoder::new(BufReader::new(File::open(path)?))).ok());
    }
    if start != XZ_MAGIC {
        return Ok(None);
    }
    let mut xz = Command::new("xz");
    xz.args(["--decompress", "--stdout"]).stdin(File::open(path)?).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut xz = xz.spawn().map_err(|error| io::Error::other(format!("cannot run xz: {error}; install xz-utils")))?;
    let checksum = xz.stdout.take().and_then(|unpacked| sha256_of(unpacked).ok());
    Ok(if xz.wait()?.success() { checksum } else { None })
}

fn sha256_of(mut reader: impl Read) -> io::Result<String> {
    let mut digest = Context::new(&SHA256);
    let mut buffer = vec![0; 256 << 10];
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => return Ok(hex::encode(digest.finish())),
            Ok(count) => digest.update(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
