//! The state in PostgreSQL, and servers that share it.

mod connecting;
mod copying;
mod lagging;
mod outages;
mod pair;
mod storm;

use crate::machines::site::POSTGRES_VARIABLE;
use crate::support::assert_has;
use crate::support::postgres::{Postgres, sql};
use crate::support::process::{command, run};

/// These reach into the state directory, or are about what only that does.
const ONLY_FOR_SQLITE: &[&str] = &[
    "a_damaged_state_is_an_error",
    "a_lock_delays_records",
    "a_damaged_foreign_or_newer_database",
    "a_database_that_cannot_grow",
    "a_stored_database_of_format_1",
    "a_second_server_installs_nothing",
    "a_last_check_that_cannot_be_written",
    "a_state_that_no_server_has_used",
    "an_arming_lasts_for_its_time",
    "armings_are_logged_at_the_start_and_a_backup",
    "configs_are_served_when_the_state_cannot_be_written",
    "deleting_the_state_under_a_running_server",
    "neither_a_secret_nor_a_credential_reaches_the_state",
    "one_name_reads_only_its_own_record",
    "only_a_fleet_has_state",
    "what_the_first_release_recorded",
    "machines::remote::",
    "a_backup_holds_no_rollout",
    "nothing_is_armed_from_other_files_than_the_servers",
    "wait_ends_when_all_are_ready_even_if_it_began_before",
    "what_is_wrong_is_said_in_full",
    "without_tls_configs_are_served",
    // A replica waits for the files that were confirmed, where a single server takes its own for newer ones.
    "an_arming_ends_for_good_when_its_row_changes",
    "while_the_server_cannot_install_the_command",
];

/// Runs this binary's own tests again, with each site's state in PostgreSQL.
fn on_postgresql(filters: &[&str]) {
    let postgres = Postgres::start();
    let mut tests = command(std::env::current_exe().unwrap().to_str().unwrap(), filters);
    tests.args(ONLY_FOR_SQLITE.iter().flat_map(|name| ["--skip", name]));
    tests.env(POSTGRES_VARIABLE, postgres.url());
    assert_has(&run(tests, b"").ok(), &["test result: ok"]);
    let states = sql(&postgres.url(), "SELECT count(*) FROM pg_tables WHERE tablename = 'mcs_state'");
    assert!(states.parse::<usize>().unwrap() >= 5, "only {states} tests used the database");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_tests_of_arming_and_identity_pass_on_postgresql() {
    on_postgresql(&["machines::arming::", "machines::identity::"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn long_every_test_of_machines_passes_on_postgresql() {
    on_postgresql(&["machines::", "rollouts::"]);
}
