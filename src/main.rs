//! The `machine-config-server` command.

fn main() -> std::process::ExitCode {
    machine_config_server::run(std::env::args_os())
}
