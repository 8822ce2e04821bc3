//! `pointer check` agrees with the real Ignition client.

use std::time::Duration;

use serde_json::json;

use crate::pointer::check;
use crate::pointer_check::Scripted;
use crate::support::ignition::Node;

#[test]
#[ignore = "needs ignition"]
fn both_follow_a_redirect_and_drop_the_same_headers() {
    let server = Scripted::redirecting(302);
    assert_eq!(Node::boot(&server.pointer()).read("/etc/motd"), "served");
    assert_eq!(check(&server.pointer())["ok"], true);
    let sent = |head: &String| ["ignition+json", "x-site", "accept-encoding: gzip"].map(|part| head.contains(part));
    let requests: Vec<_> = server.heads().iter().map(sent).collect();
    assert_eq!(requests, [[true, true, false], [false, false, true]].repeat(2));
}

#[test]
#[ignore = "needs ignition"]
fn both_wait_for_a_late_body_unless_the_pointer_sets_a_total() {
    let server = Scripted::with_late_body(Duration::from_secs(11));
    let mut pointer = server.pointer();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(check(&pointer)["ok"], true));
        assert_eq!(Node::boot(&pointer).read("/etc/motd"), "served");
    });
    pointer["ignition"]["timeouts"] = json!({"httpTotal": 1});
    assert!(Node::try_boot(&pointer).is_err());
    assert_eq!(check(&pointer)["reason"], "Timeout");
}
