mod cli;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let Err(error) = cli::Command::parse().run() else { return ExitCode::SUCCESS };
    let (prefix, code) = match error.downcast_ref::<std::io::Error>() {
        Some(io) if io.kind() == ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        _ if error.is::<auxrl::Interrupted>() || error.is::<cli::Stopped>() => ("", 130),
        _ => ("error: ", 1),
    };
    writeln!(std::io::stderr(), "{prefix}{}", format!("{error:#}").trim_end()).ok();
    ExitCode::from(code)
}
