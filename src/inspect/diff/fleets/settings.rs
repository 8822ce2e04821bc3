//! The settings that `diff` compares, of a fleet, of a pool and of a host.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::fleet::{Definition, Fleet, Host, PoolDefinition};
use crate::ignition::redact;

pub fn of_fleet(definition: &Definition) -> Value {
    let arm_for = definition.arm_for.and_then(|lifetime| SignedDuration::try_from(lifetime).ok());
    json!({
        "version": definition.version,
        "checkIn": definition.check_in,
        "armFor": arm_for.map_or("forever".into(), |lifetime| format!("{lifetime:#}")),
        "defaultPool": definition.default_pool,
        "strangers": definition.strangers,
        "showColumns": definition.show_columns,
    })
}

pub fn of_pool(pool: &PoolDefinition) -> Value {
    json!({
        "image": pool.image,
        "kernelArguments": redact::value("kernelArguments", &json!(pool.kernel_arguments)),
        "installDisk": pool.install_disk,
        "installer": pool.installer.summary(),
        "live": pool.live,
        "boot": pool.boots_from_media.then_some("media"),
    })
}

pub fn of_host(fleet: &Fleet, host: &Host) -> Value {
    let identities: Vec<_> = host.identities.iter().map(ToString::to_string).collect();
    json!({
        "pool": host.pool,
        "identity": identities.join(" "),
        "installDisk": host.install_disk,
        "bmc": fleet.inventory.bmc_text(host, &fleet.definition),
        "live": fleet.definition.pools[&host.pool].live,
        "image": fleet.definition.image_of(&host.pool, Some(host)).map(|(name, _)| name),
        "kernelArguments": kernel_arguments(fleet, &host.pool, Some(host)),
    })
}

/// Returns the arguments as the kernel gets them, or nothing if there are none.
pub fn kernel_arguments(fleet: &Fleet, pool: &str, host: Option<&Host>) -> Option<String> {
    let arguments = fleet.kernel_arguments(pool, host).ok().filter(|arguments| !arguments.is_empty())?;
    Some(arguments.iter().map(|argument| redact::option(argument)).collect::<Vec<_>>().join(" "))
}
