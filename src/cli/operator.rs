//! `operator`: who may use the operator API, and the flags of `serve` that open it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;

use super::arguments::address;
use super::console::{self, CommandError, Console, Outcome, table};
use super::place::StateDir;
use super::server_flags::{Port, ServerFlags, port};
use crate::fs::shown;
use crate::operator::accounts::{self, Accounts, valid_name};
use crate::operator::{Files, Role};
use crate::server::operator_api::OperatorOptions;
use crate::source::fleet::is_fleet;

/// Say who may use the operator API. A running server follows at once
#[derive(Subcommand)]
#[command(after_help = "Example:
  machine-config-server operator add NAME --role operate --operators-file operators > NAME.token")]
pub enum Command {
    /// Add an operator and print their token, of which only a hash is kept
    Add {
        /// The name that the history and the log will show
        #[arg(value_parser = valid_name)]
        name: String,
        /// What they may do
        #[arg(long, value_enum)]
        role: Role,
        #[command(flatten)]
        file: OperatorsFile,
    },
    /// Remove an operator, which ends their token
    Remove {
        /// The operator
        #[arg(value_parser = valid_name)]
        name: String,
        #[command(flatten)]
        file: OperatorsFile,
    },
    /// List the operators with their roles
    List(OperatorsFile),
}

#[derive(Args)]
pub struct OperatorsFile {
    /// The file that `serve` is given. `operator add` makes it
    #[arg(long, value_name = "FILE")]
    operators_file: PathBuf,
}

#[derive(Args)]
#[command(next_help_heading = "Operator API")]
pub struct OperatorFlags {
    /// The HTTPS port for operators, or `off` [default: off]
    #[arg(long, value_name = "PORT", value_parser = port)]
    operator_port: Option<Port>,
    /// Its address, on any interface. It joins the certificate [default: as for machines]
    #[arg(long, value_name = "IP", value_parser = address, requires = "operator_port")]
    pub operator_address: Option<IpAddr>,
    /// Who may use it; see `operator add`
    #[arg(long, value_name = "FILE", requires = "operator_port")]
    operators_file: Option<PathBuf>,
}

impl Command {
    pub fn run(self, console: &Console) -> Outcome {
        match self {
            Self::Add { name, role, file } => {
                let token = accounts::add(&file.operators_file, &name, role)?;
                console::note(format!("Added {name} with the role {}. The token is shown only now.", role.as_str()));
                console.report(&json!({"name": name, "role": role, "token": token}), || format!("{token}\n"))
            }
            Self::Remove { name, file } => {
                if let Some(fault) = accounts::remove(&file.operators_file, &name)?.fault {
                    console::warn(fault);
                }
                console.report(&json!({"name": name}), || format!("Removed {name}.\n"))
            }
            Self::List(file) => {
                let all = Accounts::read(&file.operators_file)?.all;
                let rows = all.iter().map(|account| [account.name.clone(), account.role.as_str().into()]);
                console.report(&all, || table(["NAME", "ROLE"], rows))
            }
        }
    }
}

impl OperatorFlags {
    /// There are none unless the port is asked for.
    pub fn options(
        &self,
        dir: &Path,
        secrets_dir: Option<&Path>,
        state: &StateDir,
        server: &ServerFlags,
    ) -> Result<Option<OperatorOptions>, CommandError> {
        let Some(Port(Some(port))) = self.operator_port else { return Ok(None) };
        let Some(operators_file) = self.operators_file.clone() else {
            return Err(CommandError::Usage("--operator-port needs --operators-file; `operator add` makes it".into()));
        };
        if server.secure_port.0.is_none() {
            return Err(CommandError::Usage(
                "--operator-port needs the certificate of --secure-port, which is off".into(),
            ));
        }
        if !is_fleet(dir) {
            return Err(format!("--operator-port is for a fleet, and {} has no fleet.yaml", shown(dir)).into());
        }
        let files = Files::new(dir.into(), secrets_dir.map(Path::to_owned));
        Ok(Some(OperatorOptions {
            port,
            address: self.operator_address,
            operators_file,
            files,
            state_dir: state.state_dir.clone(),
            state: state.place()?,
        }))
    }
}
