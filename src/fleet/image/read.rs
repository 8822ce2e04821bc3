//! Reading an image from `fleet.yaml`.

use super::{Architecture, Artifact, Image, Location, Origin, Release, Role, Sha256};
use crate::document::{Code, Element, Findings, Severity, Source, Text};
use crate::ignition::lint::Os;
use crate::resource::Fields;

const FILE_KEYS: [&str; 7] = ["os", "kernel", "initrd", "rootfs", "diskImage", "shim", "grub"];

impl Image {
    /// The image is whole only if no error is added to `findings`.
    pub fn read(object: &Element, source: &Source, findings: &mut Findings) -> Self {
        let mut image = Fields::root(object, findings);
        image.only(&[&["stream", "architectures", "iso", "secureBoot"][..], &FILE_KEYS].concat(), Severity::Error);
        let known = |name: &Text| Architecture::named(name).ok_or("expected x86_64 or aarch64");
        let mut architectures = image.list("architectures", known);
        architectures.sort_by_key(|architecture| *architecture != Architecture::X86_64);
        architectures.dedup();
        if architectures.is_empty() {
            architectures.push(Architecture::X86_64);
        }
        if object.get("stream").is_some() {
            let origin = read_stream(&mut image);
            return Self { architectures, origin, iso: image.flag("iso"), secure_boot: image.flag("secureBoot") };
        }
        if architectures.len() > 1 {
            let finding = image.error("architectures", "one set of files is for one architecture");
            finding.code(Code::FleetField).hint("define an image and a pool for each architecture, or use a stream");
        }
        let release = read_files(&mut image, source);
        let secure_boot = read_secure_boot(&mut image);
        Self { architectures, iso: release.has_iso(), secure_boot, origin: Origin::Files(release) }
    }
}

fn read_secure_boot(image: &mut Fields<'_>) -> bool {
    let is_asked_for = image.flag("secureBoot");
    let [shim, grub, iso, flag] = ["shim", "grub", "iso", "secureBoot"].map(|key| image.node.get(key).is_some());
    let fault = match (shim, grub) {
        (true, false) => Some(("shim", "a `shim` needs its `grub`")),
        (false, true) => Some(("grub", "a `grub` needs its `shim`")),
        (true, true) if flag && !is_asked_for => Some(("secureBoot", "an image with a `shim` always boots through it")),
        (false, false) if is_asked_for && !iso => {
            Some(("secureBoot", "Secure Boot needs a `shim` and a `grub`, or an `iso`"))
        }
        _ => None,
    };
    if let Some((key, message)) = fault {
        let hint = "give both `shim` and `grub`, from the vendor of the kernel, or neither";
        image.error(key, message).code(Code::FleetField).hint(hint);
    }
    is_asked_for || shim
}

fn read_stream(image: &mut Fields<'_>) -> Origin {
    for key in FILE_KEYS {
        if image.node.get(key).is_some() && !(key == "os" && image.node.text_at(&["os"]) == "fcos") {
            image
                .error(key, "a stream names its own CoreOS files")
                .code(Code::FleetField)
                .hint("drop this, or `stream`");
        }
    }
    let location = Location::of_stream(&image.text("stream")).unwrap_or_else(|cause| {
        image.error("stream", cause).code(Code::FleetField).hint("give a name such as `stable`, a URL or a file");
        Location::Path(String::new())
    });
    Origin::Stream(location)
}

fn read_files(image: &mut Fields<'_>, source: &Source) -> Release {
    let os = match &*image.text("os") {
        "fcos" | "rhcos" => Os::CoreOs,
        "flatcar" => Os::Flatcar,
        _ => {
            let hint = "an image is {stream: stable}, or {os: fcos, kernel: …, initrd: […], rootfs: …}";
            image.error("os", "expected `os: fcos` or `os: flatcar`").code(Code::FleetField).hint(hint);
            return Release { os: Os::CoreOs, version: None, artifacts: Vec::new() };
        }
    };
    let (system, unused) = match os {
        Os::CoreOs => (("rootfs", Role::Rootfs), "diskImage"),
        Os::Flatcar => (("diskImage", Role::DiskImage), "rootfs"),
    };
    if image.node.get(unused).is_some() {
        image
            .findings
            .warn(&image.at.key(unused), "this `os` has no use for it, so it is ignored")
            .code(Code::FleetField);
    }
    let has = |key| image.node.get(key).is_some();
    let is_only_an_iso = has("iso") && !has("kernel") && !has("initrd");
    if has("iso") && os == Os::Flatcar {
        image.error("iso", "only CoreOS leaves room in its ISO for a machine's pointer").code(Code::FleetField);
    }
    let mut artifacts = Vec::new();
    let optional = [system, ("iso", Role::Iso), ("shim", Role::Shim), ("grub", Role::Grub)];
    for (key, role) in [("kernel", Role::Kernel), ("initrd", Role::Initrd)].into_iter().chain(optional) {
        let (node, at) = (image.node.get(key), image.at.key(key));
        let is_list = role == Role::Initrd && node.is_some_and(|node| node.text().is_none() && !node.is_map());
        let nodes = node.map_or(&[][..], |node| if is_list { node.items() } else { std::slice::from_ref(node) });
        if nodes.is_empty() && matches!(role, Role::Kernel | Role::Initrd) && !is_only_an_iso {
            image.findings.error(&at, format!("the image needs its `{key}`")).code(Code::FleetField);
        }
        for (index, node) in nodes.iter().enumerate() {
            let at = if is_list { at.item(index, None) } else { image.at.key(key) };
            artifacts.extend(read_artifact(role, Fields { node, at, findings: image.findings }, source));
        }
    }
    Release { os, version: None, artifacts }
}

fn read_artifact(role: Role, mut file: Fields<'_>, source: &Source) -> Option<Artifact> {
    file.only(&["url", "path", "sha256"], Severity::Error);
    let mut sha256 = None;
    if let Some(node) = file.node.get("sha256") {
        // YAML reads a checksum that happens to have only digits as a number.
        let text = node.text().map_or(source.slice(node.span), |text| text);
        match Sha256::try_from(text.to_owned()) {
            Ok(checksum) => sha256 = Some(checksum),
            Err(cause) => {
                file.error("sha256", cause).code(Code::FleetField);
                return None;
            }
        }
    }
    let location = match (file.node.text(), &*file.text("url"), &*file.text("path")) {
        (Some(path), ..) => Location::path(path),
        (None, "", path) if !path.is_empty() => Location::path(path),
        (None, url, "") if !url.is_empty() && sha256.is_none() => Err("a download needs its `sha256`"),
        (None, url, "") if !url.is_empty() => Location::url(url),
        _ => Err("expected a path, or {url: …, sha256: …}"),
    };
    match location {
        Ok(location) => Some(Artifact { role, location, sha256 }),
        Err(cause) => {
            file.findings.error(&file.at, cause).code(Code::FleetField);
            None
        }
    }
}
