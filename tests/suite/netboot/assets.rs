//! Downloads from the boot port.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::FileExt;

use rustix::process::Signal;

use super::{Lab, ONE, fleet_of, local_image, spec};
use crate::support::client::{Response, Stream};
use crate::support::{Folder, assert_has, wait_until};

const ROOTFS: &str = "/assets/os/2/rootfs";

/// Returns a lab whose rootfs is more than the kernel's buffers hold, and that file.
fn with_large_rootfs(flags: &[&str]) -> (Lab, Vec<u8>) {
    let mut block = vec![0; (1 << 20) + 7];
    fastrand::Rng::with_seed(1).fill(&mut block);
    let fleet = fleet_of(spec(local_image("fcos"), None));
    let rootfs = block.repeat(40);
    fleet.0.write("os/rootfs", &rootfs);
    (Lab::serving(fleet, Folder::new(), flags), rootfs)
}

/// Returns a download whose first byte has come, and has been taken from it.
fn begun_download(lab: &Lab) -> Box<dyn Stream> {
    let socket = TcpStream::connect(lab.boot.address).unwrap();
    let mut stream = lab.boot.open(socket, &format!("GET {ROOTFS} HTTP/1.1"), &[], "").unwrap();
    stream.read_exact(&mut [0]).unwrap();
    stream
}

fn finish(download: Box<dyn Stream>) -> std::io::Result<Response> {
    Response::read(b"H".chain(download), false)
}

#[test]
fn a_file_is_served_whole_in_ranges_and_to_head() {
    let (lab, rootfs) = with_large_rootfs(&[]);
    let (whole, length) = (lab.boot.get(ROOTFS, &[]), rootfs.len());
    assert!(whole.body == rootfs);
    let head = lab.boot.send(&format!("HEAD {ROOTFS} HTTP/1.1"), &[], "").unwrap();
    assert_eq!((head.header("content-length"), head.body.len()), (Some(&*length.to_string()), 0));
    assert_eq!(head.header("accept-ranges"), Some("bytes"));

    let part =
        lab.boot.get(ROOTFS, &["Range: bytes=5-20000000", &format!("If-Range: {}", whole.header("etag").unwrap())]);
    assert_eq!((part.status, part.header("content-range")), (206, Some(&*format!("bytes 5-20000000/{length}"))));
    assert!(part.body == rootfs[5..=20_000_000]);
    assert_eq!(lab.boot.get(ROOTFS, &["Range: bytes=5-9", "If-Range: \"older\""]).status, 200);
    let beyond = lab.boot.get(ROOTFS, &[&format!("Range: bytes={length}-")]);
    assert_eq!((beyond.status, beyond.header("content-range")), (416, Some(&*format!("bytes */{length}"))));
}

#[test]
fn one_connection_carries_files_and_scripts_in_order() {
    let lab = Lab::start("fcos", None, &["--max-downloads=1"]);
    let mut socket = TcpStream::connect(lab.boot.address).unwrap();
    for request in
        ["GET /assets/os/0/kernel", "HEAD /assets/os/1/initramfs", "GET /assets/os/2/rootfs", "GET /boot.ipxe"]
    {
        write!(socket, "{request} HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
    }
    write!(socket, "GET /assets/os/1/initramfs HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n").unwrap();
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    let bodies: Vec<_> =
        text.split("HTTP/1.1 200 OK").skip(1).map(|one| one.split_once("\r\n\r\n").unwrap().1).collect();
    assert_eq!(bodies, ["the kernel", "", "the rootfs", &lab.boot.get("/boot.ipxe", &[]).text(), "the initramfs"]);
}

#[test]
fn no_path_reaches_another_file() {
    let lab = Lab::start("fcos", None, &[]);
    lab.fleet.0.write("os/other", "private");
    for path in [
        "",
        "os",
        "os/0/",
        "os/0/other",
        "os/other",
        "os/0/../../../fleet.yaml",
        "%2e%2e/hosts.csv",
        "/etc/passwd",
        "%ff",
    ] {
        lab.boot.get(&format!("/assets/{path}"), &[]).refused(404, "NotFound");
    }
}

#[test]
fn downloads_at_their_limit_wait_and_hold_up_nothing_else() {
    let (lab, rootfs) = with_large_rootfs(&["--max-downloads=1", "--max-connections=1", "--auth=off"]);
    let first = begun_download(&lab);
    let second = TcpStream::connect(lab.boot.address).unwrap();
    let waiting = lab.boot.open(second.try_clone().unwrap(), "GET /assets/os/0/kernel HTTP/1.1", &[], "").unwrap();
    lab.live_config(ONE);
    assert_eq!(lab.server.https.get("/config?hostname=one", &[]).status, 200);
    second.set_nonblocking(true).unwrap();
    assert!(second.peek(&mut [0]).is_err());
    second.set_nonblocking(false).unwrap();
    assert!(finish(first).unwrap().body == rootfs);
    assert_eq!(Response::read(waiting, false).unwrap().text(), "the kernel");
}

#[test]
fn a_client_that_leaves_or_stops_reading_gives_its_turn_back() {
    let (lab, _) = with_large_rootfs(&["--max-downloads=1", "--write-timeout=1s"]);
    drop(begun_download(&lab));
    let stalled = begun_download(&lab);
    assert_eq!(lab.boot.get("/assets/os/0/kernel", &[]).text(), "the kernel");
    assert!(finish(stalled).is_err());
    wait_until("the count", || lab.server.metric("mcs_boot_connection_faults_total{reason=\"StalledWrite\"}") == 1.0);
}

#[test]
fn a_download_under_way_is_finished_before_the_server_stops() {
    let (mut lab, rootfs) = with_large_rootfs(&[]);
    let download = begun_download(&lab);
    lab.server.daemon.signal(Signal::TERM);
    lab.server.daemon.logged("stopping once the downloads under way are done");
    assert!(finish(download).unwrap().body == rootfs);
    assert_eq!(lab.server.daemon.exit_code(), Some(0));
}

#[test]
fn a_file_that_changes_in_any_way_while_it_is_sent_ends_in_a_reset_after_none_but_its_old_bytes() {
    let (lab, rootfs) = with_large_rootfs(&[]);
    let length = rootfs.len() as u64;
    let path = lab.fleet.0.path("os/rootfs");
    let open = || File::options().write(true).open(&path).unwrap();
    let changes: [(&str, &dyn Fn()); 7] = [
        ("written all over", &|| open().write_all_at(&vec![7; rootfs.len()], 0).unwrap()),
        ("written where it is sent already", &|| open().write_all_at(b"new", 0).unwrap()),
        ("written at its end, with its time set back", &|| {
            let modified = open().metadata().unwrap().modified().unwrap();
            open().write_all_at(b"new", length - 3).unwrap();
            open().set_modified(modified).unwrap();
        }),
        ("grown", &|| open().set_len(length + 1).unwrap()),
        ("cut", &|| open().set_len(length - 1).unwrap()),
        ("replaced", &|| _ = lab.fleet.0.write("os/rootfs", "another")),
        ("deleted", &|| std::fs::remove_file(&path).unwrap()),
    ];
    for (change, make) in changes {
        wait_until("the file", || lab.boot.send(&format!("HEAD {ROOTFS} HTTP/1.1"), &[], "").unwrap().status == 200);
        let mut download = begun_download(&lab);
        make();
        let mut received = Vec::new();
        let ending = download.read_to_end(&mut received);
        assert_eq!(ending.map_err(|error| error.kind()), Err(ErrorKind::ConnectionReset), "{change}");
        let body = &received[received.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4..];
        assert!(body.len() < rootfs.len() && rootfs.starts_with(body), "{change}");
        lab.fleet.0.write("os/rootfs", &rootfs);
    }
    assert_eq!(lab.server.metric("mcs_boot_connection_faults_total{reason=\"BodyFailed\"}"), 7.0);
    wait_until("the warning", || lab.server.daemon.log().contains("the file changed while it was being sent"));
}

#[test]
fn a_file_that_is_not_in_memory_is_read_from_the_disk() {
    let (lab, rootfs) = with_large_rootfs(&[]);
    let file = File::open(lab.fleet.0.path("os/rootfs")).unwrap();
    file.sync_all().unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    assert!(lab.boot.get(ROOTFS, &[]).body == rootfs);
}

#[test]
fn a_file_that_goes_or_changes_is_not_served_until_it_is_whole_again() {
    let lab = Lab::start("fcos", None, &[]);
    lab.fleet.0.write("os/rootfs", "");
    assert_ne!(lab.boot.get(ROOTFS, &[]).status, 200);
    lab.script_with("is empty").waits("image os for x86_64 is not ready");
    wait_until("the problem", || lab.server.admin.get("/readyz", &[]).text().contains("os/rootfs is empty"));
    lab.fleet.0.write("os/rootfs", "another");
    lab.script_with("kernel http");
    assert_has(&lab.boot.get(ROOTFS, &[]).text(), &["another"]);
}
