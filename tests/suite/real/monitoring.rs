//! Prometheus, promtool and a browser.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::machines::site::Site;
use crate::support::client::Client;
use crate::support::control_plane::ControlPlane;
use crate::support::process::{Daemon, command, free_port, run};
use crate::support::server::Server;
use crate::support::{Folder, assert_has, in_repository, wait_until};

fn example() -> Server {
    let server = Server::start(&["serve", &in_repository("deploy/example")]);
    server.https.boot("worker", "3.4.0");
    server.https.boot("storage", "2.2.0");
    server
}

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_pass_their_tests() {
    let [rules, tests] =
        ["alerts.yaml", "alerts-test.yaml"].map(|name| in_repository(&format!("deploy/monitoring/{name}")));
    run(command("promtool", &["test", "rules", &tests]), b"").ok();
    let [rules, tests] = [rules, tests].map(|path| std::fs::read_to_string(path).unwrap());
    rules.lines().filter_map(|line| line.split_once("- alert: ")).for_each(|(_, name)| assert_has(&tests, &[name]));
}

#[test]
#[ignore = "needs prometheus and kube-apiserver"]
fn prometheus_scrapes_every_metric_that_a_rule_a_panel_or_the_manual_names() {
    let (server, plane, files) = (example(), ControlPlane::bare(), Folder::new());
    let (_daemon, controller) = super::sync::controller(&plane.admin_kubeconfig(), &[]);
    let site = Site::of(2);
    let fleet = site.serve(&[]);
    fleet.report(&fleet.boot(1), "result=ok");
    // A problem has a series only while it stands.
    site.files.write("fleet/base.ign", "{");
    fleet.complains_of("base.ign");
    let manual = std::fs::read_to_string(in_repository("docs/monitoring.md")).unwrap();
    for admin in [&server.admin, &fleet.admin, &controller] {
        let page = admin.get("/metrics", &[]).text();
        run(command("promtool", &["check", "metrics"]), page.as_bytes()).ok();
        let names = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        names.filter(|name| !name.starts_with("mcs_process_")).for_each(|name| assert_has(&manual, &[name]));
    }
    let targets = [server.admin.address, fleet.admin.address, controller.address].map(|address| address.to_string());
    let job =
        json!({"job_name": "machine-config-server", "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
    let [rules, dashboard] =
        ["alerts.yaml", "dashboard.json"].map(|name| in_repository(&format!("deploy/monitoring/{name}")));
    let config = files.put("prometheus.yml", &json!({"scrape_configs": [job], "rule_files": [rules]}));
    let api = Client::plain(([127, 0, 0, 1], free_port()).into());
    let flags = [
        "--config.file",
        &config,
        "--storage.tsdb.path",
        &files.path("data"),
        "--web.listen-address",
        &api.address.to_string(),
    ];
    let _prometheus = Daemon::start(command("prometheus", &flags));
    let query = |text: &str| {
        let answer = api.send(
            &format!("GET /api/v1/query?query={} HTTP/1.0", utf8_percent_encode(text, NON_ALPHANUMERIC)),
            &[],
            "",
        );
        answer
            .ok()
            .filter(|answer| answer.status == 200)
            .map(|answer| answer.json()["data"]["result"].as_array().unwrap().len())
    };
    wait_until("the scrapes", || query("up == 1") == Some(3));

    let [rules, dashboard] = [rules, dashboard].map(|path| std::fs::read_to_string(path).unwrap());
    let text = format!("{rules} {dashboard}");
    for name in text
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with("mcs_"))
    {
        assert!(query(name).unwrap() > 0, "there is no {name}");
    }
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        assert!(query(&target["expr"].as_str().unwrap().replace("$__rate_interval", "1m")).is_some(), "{target}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn in_a_browser_the_page_shows_the_state_and_a_clients_text_stays_text() {
    let server = example();
    server.https.get(
        "/config/%3Cimg%20id=forged%3E?hostname=%3Cscript%3Ea%3C/script%3E",
        &["User-Agent: Ignition/<i id=forged>"],
    );
    let page = in_a_browser(&server.admin.url("/"));
    assert_has(
        &page,
        &["id=\"pools\"", "rendered-storage-", "sizeMiB", "SpecTooOld", "127.0.0.1", "&lt;img id=forged&gt;"],
    );
}

/// Returns the document as Chromium has built it, which must hold no forged element and load nothing.
pub fn in_a_browser(url: &str) -> String {
    let profile = Folder::new();
    let mut browser =
        command("timeout", &["60", "chromium", "--headless", "--disable-gpu", "--no-first-run", "--dump-dom"]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]);
    browser
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg(format!("--user-data-dir={}", profile.root()));
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox")).arg(url);
    let page = run(browser, b"").ok();
    for forbidden in ["id=\"forged\"", "<script>", " src=", "href=\"http", "url("] {
        assert!(!page.contains(forbidden), "{forbidden} is in:\n{page}");
    }
    page
}
