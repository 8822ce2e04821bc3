//! The arguments that a machine's kernel gets when it boots from the network.

use super::{Fleet, Host};
use crate::document::Text;
use crate::refusal::Refusal;

impl Fleet {
    /// Returns the row's own arguments, or else its pool's.
    #[allow(dead_code)]
    pub fn kernel_arguments(&self, pool: &str, host: Option<&Host>) -> Result<Vec<Text>, Refusal> {
        if let Some(own) = host.and_then(|host| host.kernel_arguments.as_ref()) {
            return Ok(vec![own.clone()]);
        }
        let (name, _) = self.pool(pool)?;
        Ok(self.definition.pools[name].kernel_arguments.clone())
    }
}
