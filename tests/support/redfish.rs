//! Simulated BMCs that speak Redfish over TLS, each on a loopback port of its own.

mod machine;

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, SupportedProtocolVersion};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

#[allow(unused_imports, reason = "each test or benchmark binary uses a part")]
pub use self::machine::{Answer, Machine, PASSWORD, RESET, Request, SESSIONS, SYSTEM, USER};
use super::pki::{Ca, Leaf};

type Intercept = Box<dyn FnMut(&Request, &mut Machine) -> Option<Answer> + Send>;

/// One thread serves all of a rack's BMCs, until it is dropped.
pub struct Rack {
    pub ca: Ca,
    tls: TlsAcceptor,
    runtime: Runtime,
}

#[derive(Clone)]
pub struct Bmc {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

struct State {
    machine: Machine,
    tls: TlsAcceptor,
    delay: Duration,
    intercept: Option<Intercept>,
    requests: Vec<Request>,
}

impl Rack {
    pub fn new() -> Self {
        let ca = Ca::new("BMC CA");
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { tls: acceptor(&ca.leaf(), rustls::ALL_VERSIONS), ca, runtime }
    }

    pub fn add(&self, machine: Machine) -> Bmc {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let state =
            State { machine, tls: self.tls.clone(), delay: Duration::ZERO, intercept: None, requests: Vec::new() };
        let bmc = Bmc { port: listener.local_addr().unwrap().port(), state: Arc::new(Mutex::new(state)) };
        self.runtime.spawn(bmc.clone().accept(listener));
        bmc
    }
}

/// The key need not be the certificate's, so that a test can play one who has only copied the certificate.
fn acceptor(leaf: &Leaf, versions: &[&'static SupportedProtocolVersion]) -> TlsAcceptor {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let chain = CertificateDer::pem_slice_iter(leaf.chain.as_bytes()).map(Result::unwrap).collect();
    let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(leaf.key.as_bytes()).unwrap());
    let certificate = SingleCertAndKey::from(CertifiedKey::new(chain, key.unwrap()));
    let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(versions).unwrap();
    Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(certificate))).into()
}

impl Bmc {
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn machine(&self) -> MappedMutexGuard<'_, Machine> {
        MutexGuard::map(self.state.lock(), |state| &mut state.machine)
    }

    /// Each answer takes this long.
    pub fn set_delay(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    pub fn set_certificate(&self, leaf: &Leaf, versions: &[&'static SupportedProtocolVersion]) {
        self.state.lock().tls = acceptor(leaf, versions);
    }

    /// The callback is told whether the machine boots from the network. It must neither block nor use this BMC.
    pub fn on_boot(&self, callback: impl FnMut(bool) + Send + 'static) {
        self.machine().on_boot = Some(Box::new(callback));
    }

    /// The function sees each request first, and may answer in the BMC's place.
    pub fn intercept(&self, intercept: impl FnMut(&Request, &mut Machine) -> Option<Answer> + Send + 'static) {
        self.state.lock().intercept = Some(Box::new(intercept));
    }

    /// Returns whether each boot so far was from the network.
    pub fn boots(&self) -> Vec<bool> {
        self.machine().boots.clone()
    }

    pub fn is_on(&self) -> bool {
        self.machine().is_on()
    }

    pub fn switch_off(&self) {
        self.machine().set_power("Off");
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// Returns each request that asked for a change, apart from sessions: `PATCH`, or the type of a reset.
    pub fn changes(&self) -> Vec<String> {
        let is_change = |request: &Request| request.method != "GET" && !request.path.contains("Sessions");
        let name = |request: Request| request.body["ResetType"].as_str().unwrap_or(&request.method).to_owned();
        self.requests().into_iter().filter(is_change).map(name).collect()
    }

    pub fn times_sent_a_password(&self) -> usize {
        let has_one =
            |request: &&Request| request.body.get("Password").is_some() || request.header("authorization").is_some();
        self.requests().iter().filter(has_one).count()
    }

    async fn accept(self, listener: TcpListener) {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        while let Ok((stream, _)) = listener.accept().await {
            let bmc = self.clone();
            _ = stream.set_nodelay(true);
            tokio::spawn(async move {
                let tls = bmc.state.lock().tls.clone();
                let Ok(stream) = tls.accept(stream).await else { return };
                let service = service_fn(|request| bmc.clone().answer(request));
                _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            });
        }
    }

    async fn answer(self, request: hyper::Request<Incoming>) -> Result<hyper::Response<Full<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        // A header shares the connection's whole buffer, which would then be kept with the request.
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()));
        let request = Request {
            method: head.method.to_string(),
            path: head.uri.to_string().trim_end_matches('/').into(),
            headers: headers.collect(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        };
        let delay = self.state.lock().delay;
        tokio::time::sleep(delay).await;
        let State { machine, intercept, requests, .. } = &mut *self.state.lock();
        let intercepted = intercept.as_mut().and_then(|intercept| intercept(&request, machine));
        let answer = intercepted.unwrap_or_else(|| machine.answer(&request));
        requests.push(request);
        let mut response = hyper::Response::builder().status(answer.status);
        for (name, value) in answer.headers {
            response = response.header(name, value);
        }
        Ok(response.body(answer.body.into()).unwrap())
    }
}
