//! A machine's ISO as `coreos-installer` reads it.

use crate::netboot::iso::{ADDRESS, lab_of, path_of};
use crate::support::process::{command, run};
use crate::support::{Folder, assert_has};

#[test]
#[ignore = "needs coreos-installer"]
fn coreos_installer_reads_the_pointer_and_the_arguments_back() {
    let work = Folder::new();
    let show = |what: &str, file: &str| run(command("coreos-installer", &["iso", what, "show", file]), b"").ok();
    // CoreOS's own build made these, before and after it gave the initrd an index.
    for layout in ["2022-09", "2023-07.x86_64"] {
        let packed = format!("{}/embed-areas-{layout}.iso.xz", std::env::var("COREOS_ISOS").unwrap());
        let base = command("xz", &["-dc", &packed]).output().unwrap().stdout;
        let own_arguments = show("kargs", &work.write("base.iso", &base));
        let lab = lab_of(&base);
        let path = path_of(&lab, "one");
        let served = work.write("served.iso", lab.server.https.get(&path, &[]).body);

        assert_eq!(show("kargs", &served), format!("{} coreos.liveiso.fromram {ADDRESS}\n", own_arguments.trim_end()));
        let pointer = work.write("pointer.ign", show("ignition", &served));
        run(command("ignition-validate", &[&pointer]), b"").ok();
        let source = lab.server.https.url("/iso.ign?mac=52");
        assert_has(&work.read("pointer.ign"), &[&source, path.split('/').nth(2).unwrap()]);

        run(command("coreos-installer", &["iso", "reset", &served]), b"").ok();
        assert!(std::fs::read(served).unwrap() == base);
    }
}
