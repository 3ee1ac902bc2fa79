//! A server under test, in a process of its own.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::process::Process;

pub(crate) struct Server {
    process: Child,
    /// `HOST:PORT`
    pub(crate) address: String,
    /// Likewise, if it has one.
    pub(crate) console: Option<String>,
}

/// The `oncehook` command, which is built beside this program. Like its peers, it logs no requests.
pub(crate) fn oncehook() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("oncehook"));
    command.env("ONCEHOOK_LOG", "warn");
    Ok(command)
}

pub(crate) fn bench_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

impl Server {
    /// Waits for the line that says where it listens, or that it is only a worker.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let process = command
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let mut server = Self {
            process,
            address: String::new(),
            console: None,
        };
        let stdout = server
            .process
            .stdout
            .as_mut()
            .context("its stdout is piped")?;
        for line in BufReader::new(stdout).lines() {
            let line = line?;
            if let Some(address) = line.strip_prefix("listening on http://") {
                server.address = address.to_owned();
                return Ok(server);
            }
            if line == "working" {
                return Ok(server);
            }
            server.console = line
                .strip_prefix("console on http://")
                .map(str::to_owned)
                .or(server.console.take());
        }
        anyhow::bail!("{:?} ended before it listened", command.get_program())
    }

    pub(crate) fn process(&self) -> Process {
        Process(self.process.id())
    }

    pub(crate) fn peak_mib(&self) -> Result<f64> {
        self.process().peak_mib()
    }
}

/// With SIGKILL, so that the check of what it stored owes nothing to a clean stop.
impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
