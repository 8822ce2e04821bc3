//! Asking before something is done that cannot be undone.

use std::io::{self, IsTerminal, Write};

use clap::Args;

pub const NO_TERMINAL: &str = "there is no terminal to ask on; pass --yes";

#[derive(Args)]
pub struct Consent {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

impl Consent {
    pub fn asks(&self) -> bool {
        !self.yes && io::stdin().is_terminal()
    }

    /// Whether it was not given, and cannot be asked for.
    pub fn is_missing(&self) -> bool {
        !self.yes && !self.asks()
    }

    /// This is true if there is nobody to ask, so the caller deals with `is_missing` first.
    pub fn obtain(&self, question: &str) -> io::Result<bool> {
        if !self.asks() {
            return Ok(true);
        }
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
    }
}
