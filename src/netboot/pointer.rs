//! The pointer that takes a machine from the boot port to its config on the TLS port.

use crate::auth::token::{Claims, KeyError, Keys};
use crate::ignition::Spec;
use crate::machines::credential::Serial;
use crate::pki::certificate::Certificate;
use crate::pointer::edit::{self, Edit, Pointer, Token};
use crate::resource::HostId;

/// This is the oldest spec that has headers, and that reads every certificate of a bundle.
pub const SPEC: Spec = Spec::V3_1;
/// An installed system uses the token at its first boot, which follows the installation at once.
const TOKEN_SECONDS: i64 = 24 * 60 * 60;

#[derive(Debug, thiserror::Error)]
pub enum PointerError {
    #[error(transparent)]
    Token(#[from] KeyError),
    #[error(transparent)]
    Edit(#[from] edit::Error),
}

/// With keys, the pointer has a token that opens this machine's config and no other, until the boot with this serial has
/// checked in.
pub fn for_machine(
    machine: &HostId,
    boot: Serial,
    origin: &str,
    authorities: &[Certificate],
    keys: Option<&Keys>,
) -> Result<String, PointerError> {
    let now = jiff::Timestamp::now().as_second();
    let claims =
        Claims { pool: None, host: Some(machine.clone()), iat: now, exp: now + TOKEN_SECONDS, boot: Some(boot) };
    let edit = Edit {
        url: Some(format!("{origin}/config")),
        trust: authorities.to_vec(),
        hosts: vec![machine.clone()],
        token: keys.map(|keys| keys.sign(&claims)).transpose()?.map(Token::Set),
        ..Edit::default()
    };
    Ok(Pointer::empty(SPEC)?.edit(&edit)?.pointer.text().to_owned())
}
