//! Passwords and TLS, as libpq's users know them.

use crate::machines::site::Site;
use crate::support::pki::Ca;
use crate::support::postgres::{PASSWORD, Postgres};
use crate::support::process::{PRODUCT, Ran, command, run};

fn list(site: &Site, url: &str, variables: &[(&str, &str)]) -> Ran {
    let mut list = command(PRODUCT, &["machines", "list", &site.files.path("fleet"), "--state-url", url]);
    list.env_clear().env("HOME", site.files.root()).env("PGCONNECT_TIMEOUT", "60").envs(variables.iter().copied());
    let ran = run(list, b"");
    assert!(!ran.stderr.contains("hunter") && !ran.stdout.contains("hunter"), "{}", ran.stderr);
    ran
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_password_comes_from_the_url_a_variable_or_a_file_and_is_never_shown() {
    let postgres = Postgres::start();
    let site = Site::of(1);
    let bare = format!("postgres://mcs@127.0.0.1:{}/mcs", postgres.port);
    list(&site, &postgres.url(), &[("PGPASSWORD", "hunter3")]).exits(0, &["w1", "there is no state in postgres://"]);
    list(&site, &format!("{bare}?password={PASSWORD}"), &[]).ok();
    list(&site, &bare, &[("PGPASSWORD", PASSWORD)]).ok();
    list(&site, &bare, &[("PGPASSWORD", "hunter3")]).exits(1, &[&bare, "password authentication failed"]);
    list(&site, &bare, &[]).exits(1, &["asks for a password", "PGPASSWORD"]);
    list(&site, &postgres.url().replace("hunter2", "hunter/2"), &[]).exits(2, &["--state-url", "%2F"]);

    let lines = format!("other:*:*:*:hunter3\r\n127.0.0.1:{}:mcs:mcs:{PASSWORD}\r\n", postgres.port);
    let file = site.files.write("elsewhere", &lines);
    site.files.set_mode("elsewhere", 0o644);
    list(&site, &bare, &[("PGPASSFILE", &file)]).exits(1, &["elsewhere is ignored", "0600"]);
    site.files.set_mode("elsewhere", 0o440);
    list(&site, &bare, &[("PGPASSFILE", &file)]).ok();
    site.files.write(".pgpass", &lines);
    site.files.set_mode(".pgpass", 0o600);
    list(&site, &bare, &[]).ok();

    list(&site, &bare.replace('@', "@127.0.0.1:1,"), &[]).ok();
    list(&site, &format!("postgres://mcs@/mcs?host={}&port={}", postgres.files.root(), postgres.port), &[]).ok();
    assert_eq!(crate::support::postgres::sql(&postgres.url(), "SELECT to_regclass('mcs_state')"), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_sslmode_verifies_what_it_promises() {
    let mut postgres = Postgres::start();
    let site = Site::of(1);
    let url = postgres.url();
    let with = |query: &str| list(&site, &format!("{url}?{query}"), &[]);
    with("sslmode=require").exits(1, &["does not support TLS"]);

    let ca = Ca::new("the database's CA");
    let leaf = ca.leaf();
    postgres.write("server.crt", &leaf.chain);
    postgres.write("server.key", &leaf.key);
    postgres.write("clients.crt", &ca.pem);
    postgres.write("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'clients.crt'\n");
    let rules =
        "hostssl postgres all 127.0.0.1/32 trust clientcert=verify-ca\nhostssl mcs all 127.0.0.1/32 scram-sha-256\n";
    postgres.write("pg_hba.conf", rules);
    postgres.crash();
    postgres.resume();
    let right = site.files.write("right.crt", &ca.pem);
    let wrong = site.files.write("wrong.crt", Ca::new("another CA").pem);

    with("sslmode=disable").exits(1, &["no encryption"]);
    for query in ["", "sslmode=allow", "sslmode=require&channel_binding=require"] {
        with(query).ok();
    }
    for mode in ["require", "verify-ca", "verify-full"] {
        with(&format!("sslmode={mode}&sslrootcert={right}")).ok();
        with(&format!("sslmode={mode}&sslrootcert={wrong}")).exits(1, &["UnknownIssuer"]);
    }
    with("sslmode=verify-full").exits(1, &["sslrootcert=FILE"]);
    with("sslrootcert=system").exits(1, &["UnknownIssuer"]);

    let by_name = url.replace("127.0.0.1", "localhost");
    list(&site, &by_name, &[("PGSSLMODE", "verify-ca"), ("PGSSLROOTCERT", &right)]).ok();
    site.files.write(".postgresql/root.crt", &ca.pem);
    list(&site, &by_name, &[("PGSSLMODE", "verify-full")]).exits(1, &["not valid for name"]);

    let certificate = site.files.write("client.crt", &leaf.chain);
    let key = site.files.write("client.key", &leaf.key);
    with("sslmode=require&dbname=postgres").exits(1, &["client certificate"]);
    with(&format!("sslmode=require&dbname=postgres&sslcert={certificate}&sslkey={key}")).ok();
}
