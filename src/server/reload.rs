//! Certificates and token keys, followed on disk. A broken change keeps the last good ones.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;
use tracing::{info, warn};

use crate::auth::token::Keys;
use crate::document::Source;
use crate::fs::{Follower, shown};
use crate::pki::{Identity, Profile};
use crate::server::Server;
use crate::telemetry::Problem;

pub struct TlsFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
    pub profile: ProfileSource,
}

pub enum ProfileSource {
    Fixed(Profile),
    /// An `APIServer` manifest, which need not exist.
    File(PathBuf),
}

pub struct TlsFollower {
    settings: TlsFiles,
    files: Follower,
    warned: Vec<String>,
}

impl TlsFollower {
    pub fn start(settings: TlsFiles) -> Result<(Self, Identity), String> {
        let mut paths = vec![settings.chain.clone(), settings.key.clone()];
        if let ProfileSource::File(path) = &settings.profile {
            paths.push(path.clone());
        }
        let mut follower = Self { settings, files: Follower::new(paths), warned: Vec::new() };
        let identity = follower.load()?;
        Ok((follower, identity))
    }

    pub async fn follow(mut self, server: Arc<Server>) {
        const PART: &str = "certificate";
        let Some(current) = &server.identity else { return };
        loop {
            self.files.changed().await;
            match self.load() {
                Ok(identity) => {
                    info!(expires = %identity.certificate.not_after, "reloaded the certificate");
                    current.send_replace(Arc::new(identity));
                    server.recovered(PART);
                }
                Err(cause) => {
                    server.report(Problem::stale(PART, format!("keeping the last good certificate: {cause}")))
                }
            }
        }
    }

    fn load(&mut self) -> Result<Identity, String> {
        let contents = |index: usize| self.files.contents()[index].as_deref().map_err(String::clone);
        let profile = match &self.settings.profile {
            ProfileSource::Fixed(profile) => profile.clone(),
            ProfileSource::File(path) if !path.exists() || contents(2)?.trim_ascii().is_empty() => Profile::default(),
            ProfileSource::File(path) => {
                let object = Source::new(&shown(path), contents(2)?).and_then(|source| source.document());
                let object = object.map_err(|fault| fault.one_line())?;
                Profile::of_api_server(&object).map_err(|cause| format!("{}: {cause}", shown(path)))?
            }
        };
        let identity =
            Identity::new((&self.settings.chain, contents(0)?), (&self.settings.key, contents(1)?), &profile)?;
        profile.warnings.iter().filter(|warning| !self.warned.contains(warning)).for_each(|warning| warn!("{warning}"));
        self.warned = profile.warnings;
        if identity.certificate.not_after < jiff::Timestamp::now() {
            warn!(expired = %identity.certificate.not_after, "the certificate has expired, so nodes will reject it");
        }
        Ok(identity)
    }
}

pub struct KeyFile {
    path: PathBuf,
    file: Follower,
    keys: watch::Sender<Arc<Keys>>,
}

impl KeyFile {
    pub fn start(path: PathBuf, keys: &watch::Sender<Arc<Keys>>) -> Result<Self, String> {
        let key_file = Self { file: Follower::new(vec![path.clone()]), path, keys: keys.clone() };
        key_file.load().map(|()| key_file)
    }

    pub async fn follow_for(mut self, server: Arc<Server>) {
        const PART: &str = "token keys";
        loop {
            match self.reloaded().await {
                Ok(()) => server.recovered(PART),
                Err(message) => server.report(Problem::stale(PART, message)),
            }
        }
    }

    /// Waits for a change, and takes it if it is good.
    pub async fn reloaded(&mut self) -> Result<(), String> {
        self.file.changed().await;
        self.load().map_err(|cause| format!("keeping the last good token keys: {cause}"))?;
        info!(ids = self.keys.borrow().ids().join(" "), "reloaded the token keys");
        Ok(())
    }

    fn load(&self) -> Result<(), String> {
        let bytes = self.file.contents()[0].as_deref().map_err(String::clone)?;
        let keys = Keys::parse(bytes).map_err(|cause| format!("cannot use {}: {cause}", shown(&self.path)))?;
        self.keys.send_replace(Arc::new(keys));
        Ok(())
    }
}
