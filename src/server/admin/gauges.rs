//! The metrics that describe the server's state.

use prometheus::Result;

use super::machines::Reading;
use super::status::Status;
use crate::machines::{self, RolloutState, RolloutStatus, State, Tally};
use crate::server::metrics::OTHER_POOL;
use crate::telemetry::Impact;
use crate::telemetry::metrics::Registry;

/// The registry is made anew for each scrape, so that a pool that has gone leaves no series behind.
pub fn of(status: &Status, reading: Option<&Reading<Tally>>, rollout: Option<&RolloutStatus>) -> Result<Registry> {
    let registry = Registry::new()?;
    let build = registry.gauges("build_info", &["version", "mode"], "Always 1.")?;
    build.with_label_values(&[status.version, status.mode]).set(1);
    registry.gauge("ready", "Whether /readyz answers 200.")?.set(status.ready.into());
    let stale = registry.gauge("source_stale_seconds", "For how long changes may have gone unserved.")?;
    stale.set(status.source.stale_seconds.unwrap_or(0));
    let problems = registry.gauges("problems", &["impact"], "Problems that /readyz lists.")?;
    let parts = registry.gauges("problem_info", &["part", "impact"], "1 for each part that has a problem.")?;
    for impact in Impact::ALL {
        let found = status.problems.iter().filter(|problem| problem.impact == impact);
        for problem in found.clone() {
            parts.with_label_values(&[problem.part, impact.as_str()]).set(1);
        }
        problems.with_label_values(&[impact.as_str()]).set(found.count() as i64);
    }
    let servable =
        registry.gauges("pool_servable", &["pool", "spec"], "Whether the pool can be served in the spec.")?;
    let rejected =
        registry.gauges("pool_stale", &["pool"], "Whether a broken change left the last good config served.")?;
    let info = registry.gauges("pool_info", &["pool", "config"], "1 for the rendered config that the pool serves.")?;
    for pool in &status.pools {
        for spec in &pool.specs {
            servable.with_label_values(&[&*pool.name, spec.spec.as_str()]).set(spec.servable.into());
        }
        rejected.with_label_values(&[&pool.name]).set(pool.rejected_change.is_some().into());
        if let Some(config) = &pool.config {
            info.with_label_values(&[&pool.name, config]).set(1);
        }
    }
    let hosts = registry.gauges("host_configs", &["state"], "HostConfigs read.")?;
    hosts.with_label_values(&["valid"]).set((status.host_configs.total - status.host_configs.invalid) as i64);
    hosts.with_label_values(&["invalid"]).set(status.host_configs.invalid as i64);
    if let Some(certificate) = &status.certificate {
        let expiry = registry.gauge("tls_certificate_expiry_timestamp_seconds", "When the certificate expires.")?;
        expiry.set(certificate.not_after.as_second());
    }
    let dropped = registry.counter("log_lines_dropped_total", "Log lines dropped because nothing read them.")?;
    dropped.inc_by(crate::telemetry::logging::dropped_lines());
    if let Some(reading) = reading {
        add_machines(&registry, reading)?;
        add_rollout(&registry, rollout)?;
    }
    Ok(registry)
}

fn add_rollout(registry: &Registry, rollout: Option<&RolloutStatus>) -> Result<()> {
    let states = registry.gauges("rollout_state", &["state"], "1 for the state of the latest rollout.")?;
    for state in RolloutState::ALL {
        states.with_label_values(&[state.as_str()]).set(rollout.is_some_and(|rollout| rollout.state == state).into());
    }
    let machines = registry.gauges("rollout_machines", &["stage"], "The latest rollout's machines.")?;
    for (stage, count) in rollout.map(|rollout| rollout.counts).unwrap_or_default().by_name() {
        machines.with_label_values(&[stage]).set(count as i64);
    }
    Ok(())
}

fn add_machines(registry: &Registry, reading: &Reading<Tally>) -> Result<()> {
    let Ok(tally) = &reading.answer else { return Ok(()) };
    let machines = registry.gauges("machines", &["pool", "state"], "Machines in each state.")?;
    let armed = registry.gauges("machines_armed", &["pool"], "Machines whose next network boot erases their disk.")?;
    let outdated =
        registry.gauges("machines_outdated", &["pool"], "Machines provisioned from an older config or image.")?;
    let oldest = registry.gauge("machines_oldest_arming_seconds", "The age of the oldest arming, or 0 without one.")?;
    oldest.set(tally.oldest_arming.map_or(0, |since| machines::now().saturating_sub(since).max(0) / 1000));
    for pool in reading.fleet.pools.keys() {
        for state in State::ALL {
            machines.with_label_values(&[pool, state.as_str()]);
        }
        armed.with_label_values(&[pool]);
        outdated.with_label_values(&[pool]);
    }
    machines.with_label_values(&[OTHER_POOL, State::Discovered.as_str()]);
    for ((pool, state), counts) in &tally.counts {
        let pool = pool.as_deref().filter(|pool| reading.fleet.pools.contains_key(*pool)).unwrap_or(OTHER_POOL);
        machines.with_label_values(&[pool, state.as_str()]).add(counts.all as i64);
        if counts.armed > 0 {
            armed.with_label_values(&[pool]).add(counts.armed as i64);
        }
        if counts.outdated > 0 {
            outdated.with_label_values(&[pool]).add(counts.outdated as i64);
        }
    }
    Ok(())
}
