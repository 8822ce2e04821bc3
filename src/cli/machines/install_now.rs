//! What `machines install --now` prints.

use serde::Serialize;

use super::install::WithDisks;
use crate::cli::console::{self, Console, Outcome, counted};
use crate::document::text::printable_words;
use crate::operator::Start;

#[derive(Serialize)]
struct WithError<'a> {
    #[serde(flatten)]
    machine: WithDisks<'a>,
    error: Option<&'a str>,
}

pub fn report(console: &Console, starts: &[Start], is_dry_run: bool) -> Outcome {
    let mut failed = 0;
    for Start { erasure, error } in starts {
        let Some(error) = error else { continue };
        let arming = if erasure.machine.armed { "it stays armed" } else { "it is not armed" };
        console::warn(printable_words(&format!("{} is not booted, and {arming}: {error}", erasure.machine.name)));
        failed += 1;
    }
    let count = counted(starts.len() - failed, "machine");
    let all: Vec<_> = starts
        .iter()
        .map(|start| WithError { machine: WithDisks::of(&start.erasure), error: start.error.as_deref() })
        .collect();
    console.report(&all, || {
        if is_dry_run {
            format!("This is a dry run, so nothing is armed. It would arm and boot {count}.\n")
        } else if failed == starts.len() {
            String::new()
        } else {
            format!("Armed {count}, and booted each through its BMC. `machines wait` follows the installation.\n")
        }
    })?;
    match failed {
        0 => Ok(()),
        _ => Err(format!("{failed} of {} cannot be booted", counted(starts.len(), "machine")).into()),
    }
}
