//! The status page's HTML. tests/suite/real/page.rs looks at it in a browser.

use super::rack::Rack;
use super::site::{FLEET, Running, Site, mac, motd};
use crate::support::assert_has;
use crate::support::objects::machine_config;
use crate::support::server::Server;

/// Of `w1` to `w20`, `w2` is ready, `w3` has failed, both are outdated, and `w4` is armed. There is also one machine
/// with a long name, and one without a row.
pub struct Lab {
    pub site: Site,
    pub server: Running,
}

impl Lab {
    pub const LAST_UNIT: &str = "the-last-of-many.service";

    pub fn new() -> Self {
        let site = Site::of(0);
        let row = |n: usize| format!("w{n},{},TAG{n},metal,192.0.2.{n},r{},hidden-owner\n", mac(n), 2 - n % 2);
        let rows: String = (1..=20).map(row).collect();
        let long = format!("{},{},,live,192.0.2.50,r1,\n", Self::long_name(), mac(50));
        site.files.write("fleet/hosts.csv", format!("name,mac,serial,pool,ip,rack,owner\n{rows}{long}"));
        site.files.write("fleet/fleet.yaml", format!("{FLEET}  showColumns: [ip, rack]\n"));
        let server = site.serve(&[]);
        server.report(&server.boot(2), "result=ok");
        let units = "kubelet.service+".repeat(30) + Self::LAST_UNIT;
        server.report(&server.boot(3), &format!("result=failed&detail={units}"));
        site.files.put("fleet/base.ign", &motd("changed"));
        site.machines("install", &["w4", "--yes"]).ok();
        for name in ["w2", "w3"] {
            server.machine_once(name, "to be outdated", |machine| machine["outdated"] == true);
        }
        server.fetch(99).refused(503, "UnknownHost");
        server.reaches(&mac(99), "discovered");
        Self { site, server }
    }

    pub fn long_name() -> String {
        "x".repeat(60) + ".example.com"
    }
}

fn page(server: &Running, query: &str) -> String {
    server.admin.get(&format!("/?{query}"), &[]).text()
}

pub fn names(server: &Running, query: &str) -> Vec<String> {
    let page = page(server, query);
    let cells = page.split(r#"<th class="name""#).skip(1).map(|rest| rest.split_once("</a>").unwrap().0);
    cells.map(|cell| cell.rsplit('>').next().unwrap().to_owned()).collect()
}

#[test]
fn the_table_is_filtered_sorted_and_paged_by_its_address() {
    let site = Site::of(250);
    let server = site.serve(&[]);
    server.report(&server.boot(200), "result=failed&detail=kubelet.service");
    server.report(&server.boot(7), "result=ok");

    assert_eq!(names(&server, "").len(), 100);
    assert_eq!(names(&server, "page=2")[0], "w101");
    assert_eq!(names(&server, &format!("page={}", usize::MAX)).len(), 50);
    assert_eq!(names(&server, "order=desc")[0], "w250");
    assert_eq!(names(&server, "sort=state")[0], "w200");
    assert_eq!(names(&server, "sort=since")[..2], ["w7", "w200"]);
    assert_eq!(names(&server, "state=ready"), ["w7"]);
    assert_eq!(names(&server, "q=KUBELET+metal"), ["w200"]);
    assert_eq!(names(&server, &format!("q={}", mac(33))), ["w33"]);
    assert!(names(&server, "pool=live").is_empty());

    let page = server.admin.get("/?q=w2&sort=state", &[]).text();
    assert_has(&page, &[r#"<body data-refresh="5">"#, "?q=w2&amp;state=failed&amp;sort=state"]);
    assert_has(&server.admin.get("/?refresh=off", &[]).text(), &["<body>", "Resume updates"]);
    assert_has(
        &server.admin.get("/?machine=w200", &[]).text(),
        &["Timeline", "kubelet.service", "Ignition downloaded"],
    );
    assert_eq!(server.admin.get("/?machine=nobody", &[]).status, 404);
}

#[test]
fn a_machine_with_nothing_in_the_sorted_column_comes_last_either_way() {
    let Lab { site: _site, server } = Lab::new();
    let stranger = mac(99);
    assert_eq!(names(&server, "sort=since")[..3], [&stranger, "w3", "w2"]);
    assert_eq!(names(&server, "sort=since&order=desc")[..3], ["w2", "w3", &stranger]);
    assert_eq!(names(&server, "sort=address&pool=metal")[..2], ["w1", "w2"]);
    for order in ["asc", "desc"] {
        assert_eq!(names(&server, &format!("sort=pool&order={order}")).last(), Some(&stranger));
    }
}

#[test]
fn the_search_finds_each_spelling_and_no_denial_and_no_hidden_column() {
    let Lab { site: _site, server } = Lab::new();
    let w10 = &["w10"][..];
    for (words, expected) in [
        ("52-54-00-00-00-0A", w10),
        ("52540000000a", w10),
        ("5254.0000.000a", w10),
        ("mac=52:54:00:00:00:0A", w10),
        ("MAC=5254.0000.000a", w10),
        ("00-00-0a", w10),
        ("00:0a", w10),
        ("serial=tag10", w10),
        ("TAG10", w10),
        ("name=w1", &["w1"]),
        ("192.0.2.1", &["w1"]),
        ("ip=192.0.2.10", w10),
        ("2.10", w10),
        ("rack=r2 pool=metal w2", &["w2", "w20"]),
        ("armed", &["w4"]),
        ("outdated state=ready", &["w2"]),
        ("failed", &["w3"]),
        ("fail", &["w3"]),
        ("KUBELET", &["w3"]),
        ("hidden", &[]),
        ("owner=hidden", &[]),
        ("uuid=tag10", &[]),
    ] {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("q", words).finish();
        assert_eq!(names(&server, &query), expected, "{words}");
    }
    assert_has(&page(&server, "q=owner%3Dhidden"), &["<code>showColumns</code> lacks it"]);
    for query in ["", "machine=w1"] {
        assert_has(&page(&server, query), &["192.0.2.1", "r1", "/dev/sda"]);
        assert!(!page(&server, query).contains("hidden-owner"));
    }
}

#[test]
fn armed_and_outdated_machines_are_counted_and_filtered() {
    let Lab { site: _site, server } = Lab::new();
    assert_has(&page(&server, ""), &["<b>1</b> armed", "<b>2</b> outdated", "<b>22</b> all"]);
    assert_has(&page(&server, "state=ready"), &["<b>0</b> armed", "<b>1</b> outdated", "<b>22</b> all"]);
    assert_eq!(names(&server, "armed=yes"), ["w4"]);
    assert_eq!(names(&server, "outdated=yes"), ["w2", "w3"]);
    assert_eq!(names(&server, "outdated=yes&state=failed"), ["w3"]);
}

#[test]
fn a_machines_page_says_why_it_is_outdated_and_what_to_do() {
    let Lab { site: _site, server } = Lab::new();
    for (machine, expected) in [
        ("w1", &["has never been seen", "pointer new", "--mac 52:54:00:00:00:01"][..]),
        ("w2", &["<li>file /etc/motd has changed</li>", "provisioned again"]),
        ("w3", &["journalctl", "machines adopt DIR w3"]),
        ("w4", &["without --boot-port", "machines cancel DIR w4"]),
    ] {
        assert_has(&page(&server, &format!("machine={machine}")), expected);
    }

    let rack = Rack::of_one("v1beta1");
    assert_has(&page(&rack.server, "machine=w1"), &["machines install DIR w1", "at its next provisioning"]);
    rack.arm("w1");
    assert_has(
        &page(&rack.server, "machine=w1"),
        &["boot erases <code>/dev/sda</code>, until", "machines wait DIR w1"],
    );
}

#[test]
fn what_is_wrong_is_said_in_full() {
    let Lab { site, server } = Lab::new();
    let gone = server.admin.get("/?pool=gone&state=lost", &[]);
    assert_eq!(gone.status, 404);
    assert_has(&gone.text(), &["no pool <code>gone</code>. The pools are live, metal.", "no state <code>lost</code>"]);

    let lock = site.database();
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let locked = server.admin.get("/?machine=w1", &[]);
    assert_eq!(locked.status, 503);
    assert_has(&locked.text(), &["Ready, with problems", "state cannot be read"]);
    drop(lock);

    let rows: String = (1..=4).map(|number| format!("w{number},{},typo{number}\n", mac(number))).collect();
    site.files.write("fleet/hosts.csv", format!("name,mac,pool\n{rows}"));
    server.complains_of("the first of 4 errors");
    let broken = page(&server, "");
    assert_has(&broken, &["<code>typo1</code>", "<code>typo2</code>", "<code>typo3</code>", "<code>typo4</code>"]);
    assert!(!broken.split_once("<body").unwrap().1.contains('`'));
}

#[test]
fn the_content_policy_allows_only_our_own_script_and_style() {
    let site = Site::of(1);
    let answer = site.serve(&[]).admin.get("/", &[]);
    let policy = answer.header("content-security-policy").unwrap();
    assert_has(policy, &["default-src 'none'", "script-src 'sha256-", "style-src 'sha256-", "base-uri 'none'"]);
    assert!(!policy.contains("unsafe") && !answer.text().contains("http-equiv"));
}

#[test]
fn without_a_fleet_repeats_fold_into_one_row_and_push_out_no_other() {
    let (server, _manifests) = Server::of(&[machine_config("a", "worker", super::site::motd("hi"))], &[]);
    server.http.boot("worker?hostname=early", "3.4.0");
    for _ in 0..250 {
        server.http.boot("stuck", "3.4.0");
    }
    let page = server.admin.get("/", &[]).text();
    assert_has(&page, &["hostname=early", "250 times since"]);
    assert_eq!(page.matches("PoolNotYetKnown").count(), 1);
}
