//! The top level of a config, and its `ignition`, `passwd` and `systemd` sections.

use super::boot_device::BootDevice;
use super::fields::Fields;
use super::storage::{self, Shorthand};
use super::{MachineConfigParts, grub, resource};
use crate::document::{Code, Text};
use crate::ignition::v3::{
    Config, Dropin, Group, Ignition, KernelArguments, Passwd, Proxy, References, Security, Systemd, Timeouts, Tls,
    Unit, User,
};

/// A config as it was written: Ignition's own fields, and the shorthand that is still to be expanded.
#[derive(Default)]
pub struct Document {
    pub config: Config,
    pub shorthand: Shorthand,
    pub boot_device: BootDevice,
    pub grub: Vec<grub::User>,
    pub machine_config: Option<MachineConfigParts>,
}

pub fn read(root: &mut Fields<'_, '_>) -> Document {
    root.value("variant");
    root.value("version");
    let (storage, shorthand) = root.object("storage", storage::read);
    let mut config = Config {
        ignition: root.object("ignition", ignition),
        kernel_arguments: root.object("kernel_arguments", |arguments| KernelArguments {
            should_exist: arguments.texts("should_exist"),
            should_not_exist: arguments.texts("should_not_exist"),
        }),
        passwd: root.object("passwd", |passwd| Passwd {
            users: passwd.objects("users", user),
            groups: passwd.objects("groups", group),
        }),
        storage,
        systemd: root.object("systemd", |systemd| Systemd { units: systemd.objects("units", unit) }),
    };
    config.set_spec(root.context.version.spec);
    let boot_device = root.object("boot_device", BootDevice::read);
    let grub = root.object("grub", |grub| grub.objects("users", grub::User::read));
    let root_uses_cex = boot_device.uses_cex()
        || config.storage.luks.iter().any(|volume| &*volume.name == "root" && volume.cex.enabled == Some(true));
    let machine_config = MachineConfigParts::read(root, root_uses_cex);
    Document { config, shorthand, boot_device, grub, machine_config }
}

fn ignition(fields: &mut Fields<'_, '_>) -> Ignition {
    Ignition {
        version: Text::default(),
        config: fields.object("config", |config| References {
            merge: config.objects("merge", resource::read_reference),
            replace: config.object("replace", resource::read_reference),
        }),
        proxy: fields.object("proxy", |proxy| Proxy {
            http_proxy: proxy.text("http_proxy"),
            https_proxy: proxy.text("https_proxy"),
            no_proxy: proxy.texts("no_proxy"),
        }),
        security: fields.object("security", |security| Security {
            tls: security.object("tls", |tls| Tls {
                certificate_authorities: tls.objects("certificate_authorities", resource::read),
            }),
        }),
        timeouts: fields.object("timeouts", |timeouts| Timeouts {
            http_response_headers: timeouts.integer("http_response_headers"),
            http_total: timeouts.integer("http_total"),
        }),
    }
}

fn user(fields: &mut Fields<'_, '_>) -> User {
    let mut user = User {
        name: fields.name("name"),
        password_hash: fields.text("password_hash"),
        ssh_authorized_keys: ssh_keys(fields),
        uid: fields.integer("uid"),
        gecos: fields.text("gecos"),
        home_dir: fields.text("home_dir"),
        no_create_home: fields.flag("no_create_home"),
        primary_group: fields.text("primary_group"),
        groups: fields.texts("groups"),
        no_user_group: fields.flag("no_user_group"),
        no_log_init: fields.flag("no_log_init"),
        shell: fields.text("shell"),
        system: fields.flag("system"),
        ..User::default()
    };
    user.should_exist.0 = fields.flag("should_exist");
    user
}

fn ssh_keys(fields: &mut Fields<'_, '_>) -> Vec<Text> {
    let mut keys = fields.texts("ssh_authorized_keys");
    let product = fields.at.key("ssh_authorized_keys");
    fields.list("ssh_authorized_keys_local", |context, node, at| {
        let path = context.text(node, at)?;
        for line in context.read_local_text(&path, at)?.lines().filter(|line| !line.is_empty()) {
            context.origins.generated(&product.item(keys.len(), None), at);
            keys.push(line.into());
        }
        Some(())
    });
    keys
}

fn group(fields: &mut Fields<'_, '_>) -> Group {
    let mut group = Group {
        name: fields.name("name"),
        gid: fields.integer("gid"),
        password_hash: fields.text("password_hash"),
        system: fields.flag("system"),
        ..Group::default()
    };
    group.should_exist.0 = fields.flag("should_exist");
    group
}

fn unit(fields: &mut Fields<'_, '_>) -> Unit {
    Unit {
        name: fields.name("name"),
        enabled: fields.flag("enabled"),
        mask: fields.flag("mask"),
        contents: unit_contents(fields),
        dropins: fields
            .objects("dropins", |dropin| Dropin { name: dropin.name("name"), contents: unit_contents(dropin) }),
    }
}

fn unit_contents(fields: &mut Fields<'_, '_>) -> Option<Text> {
    let contents = fields.text("contents");
    let Some(path) = fields.text("contents_local") else { return contents };
    if contents.is_some() {
        fields
            .error("contents_local", "only one of `contents` and `contents_local` can be given")
            .code(Code::ConflictingFields)
            .hint("remove one");
        return None;
    }
    if path.is_empty() {
        return None;
    }
    let at = fields.at.key("contents_local");
    fields.context.origins.generated(&fields.at.key("contents"), &at);
    fields.context.read_local_text(&path, &at)
}
