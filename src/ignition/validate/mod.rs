//! Ignition's validation rules, and warnings for what validates but goes wrong on the machine.

mod contents;
mod devices;
mod nodes;
mod resources;
mod spec2;
mod units;

use std::collections::HashSet;

pub use contents::contents;
pub(super) use contents::open_contents;
pub(super) use nodes::unit_paths;

use super::schema::{Item, Key, each};
use super::{Spec, path, v2, v3};
use crate::document::{At, Code, Finding, Findings, Text};

pub fn spec3(config: &v3::Config) -> Findings {
    let mut check = Check { spec: config.spec(), findings: Findings::default() };
    let (ignition, storage) = (At::Root.key("ignition"), At::Root.key("storage"));
    let v3::Ignition { config: references, proxy, security, .. } = &config.ignition;
    check.references(&references.merge, "merge", &references.replace, &ignition.key("config"));
    check.transport(proxy, security, &ignition);
    check.devices(&config.storage, &storage);
    check.nodes(config, &storage);
    check.units(&config.systemd.units, &At::Root.key("systemd").key("units"));
    check.passwd(&config.passwd, &At::Root.key("passwd"));
    check.kernel_arguments(&config.kernel_arguments, &At::Root.key("kernelArguments"));
    check.findings
}

pub fn spec2(config: &v2::Config) -> Findings {
    let mut check = Check { spec: config.spec(), findings: Findings::default() };
    check.spec2(config);
    check.findings
}

struct Check {
    spec: Spec,
    findings: Findings,
}

impl Check {
    fn error(&mut self, at: &At<'_>, message: impl Into<String>) -> &mut Finding {
        self.findings.error(at, message)
    }

    fn warn(&mut self, at: &At<'_>, message: impl Into<String>) -> &mut Finding {
        self.findings.warn(at, message)
    }

    fn unique<T: Item>(&mut self, list: &[T], at: &At<'_>) {
        if list.len() > 1 {
            self.unique_among(&mut HashSet::new(), list, at);
        }
    }

    /// For lists that share one key space. Spec 2 allows repeats.
    fn unique_among<'a, T: Item>(&mut self, seen: &mut HashSet<Key<'a>>, list: &'a [T], at: &At<'_>) {
        for (index, item) in list.iter().enumerate() {
            if !seen.insert(item.key()) && !self.spec.is_v2() {
                self.error(&at.item(index, item.name()), "this is a duplicate of an earlier entry")
                    .code(Code::Duplicate)
                    .hint("merge the two, or remove one");
            }
        }
    }

    fn path(&mut self, path: &str, at: &At<'_>) {
        if path.is_empty() {
            self.error(at, "a path is required here").code(Code::InvalidPath).hint("give an absolute path");
        } else if !path.starts_with('/') {
            self.error(at, "the path is not absolute").code(Code::InvalidPath).hint("start it with `/`");
        } else if !self.spec.is_v2() && !path::is_normal(path) {
            self.error(at, "the path is not normalised")
                .code(Code::InvalidPath)
                .hint("remove any `//`, `.`, `..` and trailing `/`");
        }
    }

    fn one_of(&mut self, value: &str, allowed: &[&str], what: &str, at: &At<'_>) {
        if !allowed.contains(&value) {
            let message = format!("this is not a {what} that spec {} knows", self.spec.short());
            self.error(at, message).code(Code::InvalidValue).hint(format!("use one of {}", allowed.join(", ")));
        }
    }

    fn max_length(&mut self, text: Option<&Text>, limit: usize, at: &At<'_>) {
        if text.is_some_and(|text| text.len() > limit) {
            self.error(at, format!("the label is longer than {limit} bytes"))
                .code(Code::InvalidValue)
                .hint("shorten it");
        }
    }

    fn passwd(&mut self, passwd: &v3::Passwd, at: &At<'_>) {
        self.unique(&passwd.users, &at.key("users"));
        self.unique(&passwd.groups, &at.key("groups"));
        for (user, at) in each(&passwd.users, &at.key("users")) {
            self.unique(&user.ssh_authorized_keys, &at.key("sshAuthorizedKeys"));
            self.unique(&user.groups, &at.key("groups"));
        }
    }

    fn kernel_arguments(&mut self, arguments: &v3::KernelArguments, at: &At<'_>) {
        let mut seen = HashSet::new();
        self.unique_among(&mut seen, &arguments.should_exist, &at.key("shouldExist"));
        self.unique_among(&mut seen, &arguments.should_not_exist, &at.key("shouldNotExist"));
    }
}
