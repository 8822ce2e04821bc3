#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| machine_config_server::fuzzing::inventory(bytes));
