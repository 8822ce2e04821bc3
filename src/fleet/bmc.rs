//! How each machine's BMC is reached: its row's cells, over its pool's `bmc`, over the fleet's.

mod access;
mod address;
mod cells;
mod settings;

use std::sync::Arc;

pub use self::access::BmcAccess;
pub use self::address::{BmcAddress, Protocol};
pub(super) use self::cells::{BMC_COLUMNS, BmcColumns};
pub(super) use self::settings::BmcSettings;
pub use self::settings::IpmiSettings;
use super::Inventory;
use crate::document::Text;

/// A target is all that a call to one machine's BMC needs. It has no `Debug`, since it holds the password.
#[derive(Clone)]
pub struct BmcTarget {
    /// This is the name of the machine's row.
    pub name: Text,
    pub address: BmcAddress,
    pub user: Text,
    pub password: Text,
    pub trust: Trust,
    pub ipmi: IpmiSettings,
    /// This other row has the same address, so one of the two is wrong.
    pub shared_with: Option<Text>,
    /// It tells whose machine the BMC's system is.
    pub inventory: Arc<Inventory>,
}

/// What makes a BMC's certificate good enough to be sent the password.
#[derive(Clone)]
pub enum Trust {
    SystemAuthorities,
    /// These certificates are in DER.
    Authorities(Arc<[Vec<u8>]>),
    /// This is the certificate's SHA-256, in hex.
    Fingerprint(String),
    FirstUse,
}
