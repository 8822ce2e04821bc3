//! The Debian package, as it is built.

use crate::support::process::{PRODUCT, Ran, command, run};
use crate::support::{Folder, assert_has, in_repository};

fn build_with(arguments: &[&str]) -> Ran {
    let mut build = command(&in_repository("deploy/debian/build"), arguments);
    build.env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    run(build, b"")
}

/// Returns the path of a package that holds the binary under test.
pub fn build(out: &str) -> String {
    build_with(&["--binary", PRODUCT, "--out", out]).ok().trim().into()
}

#[test]
#[ignore = "needs dpkg-dev"]
fn the_package_holds_the_units_the_user_the_manual_pages_and_the_completions() {
    let work = Folder::new();
    let package = build(&work.path("a folder"));
    run(command("dpkg-deb", &["--raw-extract", &package, &work.path("root")]), b"").ok();
    let read = |path: &str| work.read(&format!("root/{path}"));
    let version = concat!("Version: ", env!("CARGO_PKG_VERSION"));
    assert_has(&read("DEBIAN/control"), &[version, "Depends: libc6 (>= ", "dnsmasq-base, ipmitool, ipxe"]);
    assert_eq!(read("DEBIAN/conffiles"), "/etc/machine-config-server/netboot\n/etc/machine-config-server/options\n");
    for unit in ["machine-config-server", "machine-config-server-netboot"] {
        let text = read(&format!("usr/lib/systemd/system/{unit}.service"));
        assert_has(&text, &["ExecStart=/usr/bin/machine-config-server serve", "LoadCredential=secrets:"]);
    }
    assert_has(&read("usr/lib/sysusers.d/machine-config-server.conf"), &["u machine-config-server"]);
    for script in [
        "bash-completion/completions/machine-config-server",
        "zsh/vendor-completions/_machine-config-server",
        "fish/vendor_completions.d/machine-config-server.fish",
    ] {
        assert_has(&read(&format!("usr/share/{script}")), &["boot-port"]);
    }
    let page = work.path("root/usr/share/man/man1/machine-config-server-machines-install.1.gz");
    assert_has(&run(command("zcat", &[&page]), b"").ok(), &[".TH"]);

    build_with(&["--binary"]).exits(2, &["usage"]);
    build_with(&["--binary", &work.path("absent")]).exits(2, &["there is no file", "absent"]);
}
