//! What `serve` tells a newcomer once it listens.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde_json::json;

use super::console::{Console, Outcome};
use crate::server::Addresses;
use crate::source::Inputs;

/// A request that works as it is.
pub struct Example {
    path: String,
    /// These flags of `token new` make a token for it.
    token_flags: String,
}

impl Example {
    pub fn of(inputs: Option<&Inputs>) -> Self {
        let fleet = inputs.and_then(|inputs| inputs.fleet.as_ref());
        if let Some(host) = fleet.and_then(|fleet| fleet.inventory.hosts.first()) {
            let (kind, value) = host.macs().next().map_or(("hostname", &*host.name), |mac| ("mac", mac));
            return Self { path: format!("/config?{kind}={value}"), token_flags: format!("--{kind} {value}") };
        }
        let of_fleet = fleet.iter().flat_map(|fleet| fleet.pools.keys()).map(|pool| &**pool);
        let servable = inputs.iter().flat_map(|inputs| &inputs.pools).filter(|(_, input)| input.is_ok());
        let pools: Vec<_> = of_fleet.chain(servable.map(|(name, _)| name.as_str())).collect();
        let pool = pools.first().copied().filter(|_| !pools.contains(&"worker")).unwrap_or("worker");
        Self { path: format!("/config/{pool}"), token_flags: format!("--pool {pool}") }
    }
}

pub struct Greeting {
    pub example: Example,
    pub ca: Option<PathBuf>,
    /// Present when a token is needed.
    pub key_file: Option<PathBuf>,
    pub public_name: Option<String>,
}

impl Greeting {
    pub fn print(&self, addresses: &Addresses, console: &Console) -> Outcome {
        let scheme = if addresses.secure.is_some() { "https" } else { "http" };
        let Some(address) = addresses.secure.or(addresses.insecure) else { return Ok(()) };
        let local = |address: SocketAddr| match address.ip().is_unspecified() {
            true => SocketAddr::new(Ipv4Addr::LOCALHOST.into(), address.port()),
            false => address,
        };
        let url_at = |host: String| format!("{scheme}://{host}{}", self.example.path);
        let url = url_at(local(address).to_string());
        let public = self.public_name.as_ref().filter(|name| !address.ip().is_loopback() && !name.starts_with('*'));
        let public_url = public.map_or(url.clone(), |name| match name.parse::<IpAddr>() {
            Ok(ip) => url_at(SocketAddr::new(ip, address.port()).to_string()),
            Err(_) => url_at(format!("{name}:{}", address.port())),
        });
        let page = addresses.admin.map(|admin| format!("http://{}/", local(admin)));
        let operator = addresses.operator.map(|operator| format!("https://{}", local(operator)));
        let mut fields = json!({"url": url, "ca": self.ca.as_ref().map(|ca| ca.to_string_lossy()), "admin": page});
        if let Some(operator) = &operator {
            fields["operator"] = operator.as_str().into();
        }
        console.report(&fields, || {
            let program = quoted(&std::env::args_os().next().unwrap_or_default().to_string_lossy());
            let path = |path: &PathBuf| quoted(&path.to_string_lossy());
            let ca = self.ca.as_ref().map(path).or(addresses.secure.map(|_| "YOUR_CA.crt".into()));
            let token = self.key_file.as_ref().map(|keys| {
                format!("$({program} token new --token-key-file {} {})", path(keys), self.example.token_flags)
            });
            let flag = |value: &Option<String>, before: &str, after: &str| {
                value.as_ref().map_or(String::new(), |value| format!("{before}{value}{after}"))
            };
            let curl = format!(
                "curl{}{} {}",
                flag(&ca, " --cacert ", ""),
                flag(&token, " -H \"Authorization: Bearer ", "\""),
                quoted(&url)
            );
            let pointer = format!(
                "{program} pointer new --url {}{}{}",
                quoted(&public_url),
                flag(&ca, " --ca ", ""),
                flag(&token, " --token \"", "\"")
            );
            let reach = if address.ip().is_loopback() { " (other machines need --bind-address and --san)" } else { "" };
            format!(
                "Fetch a config:\n  {curl}\nMake a pointer config to boot with{reach}:\n  {pointer}\n{}{}{}",
                flag(&addresses.boot_script, "Network boot begins at: ", "\n"),
                flag(&page, "Status page: ", "\n"),
                flag(&operator, "Operator API: ", "\n")
            )
        })
    }
}

/// For a shell.
pub fn quoted(word: &str) -> String {
    let plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:=@".contains(&byte));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
