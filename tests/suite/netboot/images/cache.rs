//! What the cache takes of the disk, and what it says of its images.

use serde_json::json;

use super::{images, with_rootfs};
use crate::netboot::mirror::{Mirror, sha256};
use crate::netboot::{fleet_of, local_image, spec};
use crate::support::process::{PRODUCT, command, run};
use crate::support::{Folder, assert_has};

#[test]
fn a_download_that_cannot_fit_is_not_begun_and_what_it_left_is_removed() {
    let mirror = Mirror::start();
    let work = Folder::new();
    let checksum = sha256(b"contents");
    let fleet = with_rootfs(json!({"url": mirror.put("rootfs", "contents"), "sha256": checksum}));
    let part = work.write(&format!("state/images/{checksum}.part"), "con");
    mirror.state().length_header = Some("Content-Length: 1000000000000000000");
    images(&fleet, &work, &["pull"]).exits(1, &["there is no room for http://127.0.0.1", "PiB more", "images prune"]);
    assert!(!std::fs::exists(part).unwrap());
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_download_leaves_a_reserve_whether_or_not_its_length_is_announced() {
    let mirror = Mirror::start();
    let work = Folder::new();
    let script = r#"mount -t tmpfs -o size=10m none "$2" && "$0" images pull "$1" --state-dir "$2"; ls "$2/images""#;
    for length_header in [None, Some("Server: silent about lengths")] {
        mirror.state().length_header = length_header;
        for (kibibytes, fits) in [(8 << 10, true), (9_500, false)] {
            let contents = vec![7; kibibytes << 10];
            let fleet = with_rootfs(json!({"sha256": sha256(&contents), "url": mirror.put("rootfs", contents)}));
            let arguments = ["--map-root-user", "--mount", "sh", "-c", script, PRODUCT, fleet.0.root(), work.root()];
            let said = run(command("unshare", &arguments), b"").exits(0, &[]);
            assert_has(&said, &[if fits { "ready" } else { "1.00 MiB is kept for the machines' state" }]);
            assert!(!said.lines().any(|line| line.ends_with(".part")), "{said}");
        }
    }
}

#[test]
fn a_download_that_broke_off_is_pruned_although_its_image_is_needed() {
    let mirror = Mirror::start();
    let work = Folder::new();
    let checksum = sha256(b"contents");
    let fleet = with_rootfs(json!({"url": mirror.put("rootfs", "contents"), "sha256": checksum}));
    let part = work.write(&format!("state/images/{checksum}.part"), "con");
    assert_eq!(images(&fleet, &work, &["prune", "--output=json"]).json(), json!({"files": 1, "bytes": 3}));
    assert!(!std::fs::exists(part).unwrap());
}

#[test]
fn a_check_fails_unless_every_image_is_ready() {
    let mirror = Mirror::start();
    let work = Folder::new();
    let fleet = with_rootfs(json!({"url": mirror.put("rootfs", "contents"), "sha256": sha256(b"contents")}));
    images(&fleet, &work, &["list", "--check"]).exits(1, &["missing", "1 image cannot be served"]);
    images(&fleet, &work, &["pull"]).ok();
    images(&fleet, &work, &["list", "--check"]).ok();
    fleet.0.write("os/kernel", "");
    images(&fleet, &work, &["list", "--check"]).exits(1, &["broken", "is empty"]);
    assert_has(&images(&fleet, &work, &["list"]).ok(), &["broken"]);
}

#[test]
fn a_digest_follows_the_contents_and_nothing_else() {
    let mirror = Mirror::start();
    let work = Folder::new();
    let digest = |fleet, work| images(fleet, work, &["pull", "--output=json"]).json()[0]["digest"].take();
    let local = fleet_of(spec(local_image("fcos"), None));
    let first = digest(&local, &work);
    assert!(first.is_string());

    let rootfs = json!({"url": mirror.put("elsewhere", "the rootfs"), "sha256": sha256(b"the rootfs")});
    let downloaded = with_rootfs(rootfs);
    downloaded.0.write(
        "fleet.yaml",
        downloaded
            .0
            .read("fleet.yaml")
            .replace("\"os\": {", "\"renamed\": {")
            .replace("\"image\": \"os\"", "\"image\": \"renamed\""),
    );
    let other_work = Folder::new();
    assert_eq!(digest(&downloaded, &other_work), first);

    local.0.write("os/rootfs", "THE ROOTFS");
    assert_ne!(digest(&local, &work), first);
    local.0.write("os/rootfs", "the rootfs");
    assert_eq!(digest(&local, &work), first);
}
