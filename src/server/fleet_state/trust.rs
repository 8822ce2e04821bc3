//! The CAs that machines are given, so that they trust this server.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;

use crate::fs::{self, Follower, shown};
use crate::pki::certificate::{Certificate, read_bundle};
use crate::runtime::supervisor::TaskResult;
use crate::telemetry::{Problem, Problems};

const PART: &str = "machine CA";

pub enum AuthoritySource {
    /// Every certificate in the file is a CA to trust.
    Bundle(PathBuf),
    /// The file is the server's own chain, and its last certificate is the nearest thing to a CA.
    EndOfChain(PathBuf),
}

pub struct Authorities {
    pub certificates: Vec<Certificate>,
    pub pem: String,
}

impl AuthoritySource {
    pub fn read(&self) -> io::Result<Authorities> {
        self.parse(&fs::read(self.path())?)
    }

    fn path(&self) -> &PathBuf {
        match self {
            Self::Bundle(path) | Self::EndOfChain(path) => path,
        }
    }

    fn parse(&self, bytes: &[u8]) -> io::Result<Authorities> {
        let unusable = |cause| io::Error::other(format!("cannot use {}: {cause}", shown(self.path())));
        let mut certificates = read_bundle(bytes).map_err(unusable)?;
        if let Self::EndOfChain(_) = self {
            certificates.drain(..certificates.len() - 1);
        }
        Ok(Authorities { pem: certificates.iter().map(Certificate::to_pem).collect(), certificates })
    }
}

/// A broken change keeps the last good CAs.
pub(super) async fn follow(
    source: Option<&AuthoritySource>,
    current: &watch::Sender<Option<Arc<Authorities>>>,
    problems: &Problems,
) -> TaskResult {
    let Some(source) = source else {
        return std::future::pending().await;
    };
    let paths = vec![source.path().clone()];
    let mut file = tokio::task::spawn_blocking(|| Follower::new(paths)).await?;
    loop {
        let contents = file.contents()[0].as_deref().map_err(|cause| io::Error::other(cause.to_string()));
        match contents.and_then(|bytes| source.parse(bytes)) {
            Ok(authorities) => {
                let is_root = |ca: &Certificate| ca.summary.subject == ca.summary.issuer;
                if matches!(source, AuthoritySource::EndOfChain(_)) && !authorities.certificates.iter().any(is_root) {
                    tracing::info!(
                        "machines are told to trust the last certificate of --cert; --ca names a better one"
                    );
                }
                current.send_replace(Some(Arc::new(authorities)));
                problems.recovered(PART);
            }
            Err(cause) => problems.report(Problem::stale(PART, format!("keeping the last good CAs: {cause}"))),
        }
        file.changed().await;
    }
}
