//! Making Prometheus metrics under the project's prefix.

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Result};

pub struct Registry(pub prometheus::Registry);

impl Registry {
    pub fn new() -> Result<Self> {
        prometheus::Registry::new_custom(Some("mcs".into()), None).map(Self)
    }

    /// With the process's CPU, memory and descriptors.
    pub fn of_process() -> Result<Self> {
        let registry = Self::new()?;
        #[cfg(target_os = "linux")]
        registry.0.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        Ok(registry)
    }

    pub fn counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.add(IntCounter::new(name, help)?)
    }

    pub fn counters(&self, name: &str, labels: &[&str], help: &str) -> Result<IntCounterVec> {
        self.add(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    /// Every value starts at zero, so that `increase` sees its first event.
    pub fn counters_of<'a>(
        &self,
        name: &str,
        (label, values): (&str, impl IntoIterator<Item = &'a str>),
        help: &str,
    ) -> Result<IntCounterVec> {
        let counters = self.counters(name, &[label], help)?;
        for value in values {
            counters.with_label_values(&[value]);
        }
        Ok(counters)
    }

    pub fn gauge(&self, name: &str, help: &str) -> Result<IntGauge> {
        self.add(IntGauge::new(name, help)?)
    }

    pub fn gauges(&self, name: &str, labels: &[&str], help: &str) -> Result<IntGaugeVec> {
        self.add(IntGaugeVec::new(Opts::new(name, help), labels)?)
    }

    pub fn add<T: Collector + Clone + 'static>(&self, metric: T) -> Result<T> {
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }
}
