//! The certificate, followed on disk. A broken change keeps the last good one.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use tracing::{info, warn};

use super::Server;
use super::snapshot::View;
use crate::document::Source;
use crate::fs::{Follower, shown};
use crate::pki::{Identity, Profile};
use crate::runtime::UnusableFile;
use crate::runtime::supervisor::Supervisor;
use crate::telemetry::Problem;

const CERTIFICATE: &str = "certificate";

pub struct TlsFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
    pub profile: ProfileSource,
}

pub enum ProfileSource {
    /// Flags give the profile.
    Fixed(Profile),
    /// An `APIServer` manifest gives it, if that file exists.
    File(PathBuf),
    /// The source gives it, if it has one.
    Source,
}

pub struct TlsFollower {
    paths: TlsFiles,
    files: Follower,
    profile_of_source: Option<Profile>,
    warned: Vec<String>,
}

impl TlsFollower {
    pub fn start(paths: TlsFiles) -> Result<(Self, Identity), UnusableFile> {
        let mut followed = vec![paths.chain.clone(), paths.key.clone()];
        if let ProfileSource::File(path) = &paths.profile {
            followed.push(path.clone());
        }
        let mut follower = Self { paths, files: Follower::new(followed), profile_of_source: None, warned: Vec::new() };
        let identity = follower.load()?;
        Ok((follower, identity))
    }

    pub fn follow(self, supervisor: &mut Supervisor, server: Arc<Server>) {
        let follower = Arc::new(Mutex::new(self));
        supervisor.keep_running(CERTIFICATE, move || {
            let (follower, server) = (follower.clone(), server.clone());
            async move {
                let mut follower = follower.lock().await;
                loop {
                    follower.changed(server.views.subscribe()).await;
                    follower.reload(&server);
                }
            }
        });
    }

    async fn changed(&mut self, mut views: watch::Receiver<Arc<View>>) {
        let follows_source = matches!(self.paths.profile, ProfileSource::Source);
        let asked_for = |view: &View| view.snapshot.as_ref().and_then(|snapshot| snapshot.inputs.tls_profile.clone());
        let current = self.profile_of_source.clone();
        let new_profile = async {
            let view = views.wait_for(|view| follows_source && asked_for(view) != current).await;
            view.map(|view| asked_for(&view))
        };
        tokio::select! {
            () = self.files.changed() => {}
            Ok(profile) = new_profile => self.profile_of_source = profile,
        }
    }

    fn reload(&mut self, server: &Server) {
        match self.load() {
            Ok(identity) => {
                info!(expires = %identity.certificate.not_after, "reloaded the certificate");
                if let Some(current) = &server.identity {
                    current.send_replace(Arc::new(identity));
                }
                server.problems.recovered(CERTIFICATE);
            }
            Err(cause) => {
                let message = format!("keeping the last good certificate: {cause}");
                server.problems.report(Problem::stale(CERTIFICATE, message));
            }
        }
    }

    fn load(&mut self) -> Result<Identity, UnusableFile> {
        let profile = self.profile()?;
        let (chain, key) = ((&*self.paths.chain, self.contents(0)?), (&*self.paths.key, self.contents(1)?));
        let identity = Identity::new(chain, key, &profile).map_err(UnusableFile::new)?;
        for warning in profile.warnings.iter().filter(|warning| !self.warned.contains(warning)) {
            warn!("{warning}");
        }
        self.warned = profile.warnings;
        if identity.certificate.not_after < jiff::Timestamp::now() {
            warn!(expired = %identity.certificate.not_after, "the certificate has expired, so nodes will reject it");
        }
        Ok(identity)
    }

    fn profile(&self) -> Result<Profile, UnusableFile> {
        match &self.paths.profile {
            ProfileSource::Fixed(profile) => Ok(profile.clone()),
            ProfileSource::Source => Ok(self.profile_of_source.clone().unwrap_or_default()),
            ProfileSource::File(path) if !path.exists() || self.contents(2)?.trim_ascii().is_empty() => {
                Ok(Profile::default())
            }
            ProfileSource::File(path) => {
                let object = Source::new(&shown(path), self.contents(2)?).and_then(|source| source.document());
                let object = object.map_err(|fault| UnusableFile::new(fault.one_line()))?;
                Profile::of_api_server(&object).map_err(|cause| UnusableFile::new(format!("{}: {cause}", shown(path))))
            }
        }
    }

    fn contents(&self, position: usize) -> Result<&[u8], UnusableFile> {
        self.files.contents()[position].as_deref().map_err(UnusableFile::new)
    }
}
