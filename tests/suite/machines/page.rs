//! The status page's HTML. tests/suite/real/machines.rs looks at it in a browser.

use super::site::{Running, Site, mac};
use crate::support::assert_has;
use crate::support::objects::machine_config;
use crate::support::server::Server;

fn names(server: &Running, query: &str) -> Vec<String> {
    let page = server.admin.get(&format!("/?{query}"), &[]).text();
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
    assert_has(&page, &[r#"http-equiv="refresh" content="10""#, "?q=w2&amp;state=failed&amp;sort=state"]);
    assert!(!server.admin.get("/?refresh=off", &[]).text().contains("http-equiv"));
    assert_has(
        &server.admin.get("/?machine=w200", &[]).text(),
        &["Timeline", "kubelet.service", "Ignition downloaded"],
    );
    assert_eq!(server.admin.get("/?machine=nobody", &[]).status, 404);
}

#[test]
fn a_discovered_machines_row_can_be_pasted_into_the_inventory() {
    let site = Site::of(0);
    site.files.write("fleet/hosts.csv", format!("Pool;Rack;Name;MAC\nmetal;1;w1;{}\n", mac(1)));
    let server = site.serve(&[]);
    server.fetch(9).refused(503, "UnknownHost");
    server.reaches(&mac(9), "discovered");
    let page = server.admin.get("/", &[]).text();
    let row = page.split_once(r#"<code class="row">"#).unwrap().1.split_once('<').unwrap().0;
    let row = row.replace("NAME", "new").replace("POOL", "live");
    site.files.write("fleet/hosts.csv", site.files.read("fleet/hosts.csv") + &row);
    server.reaches("new", "expected");
    assert_eq!(server.fetch(9).status, 200);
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
