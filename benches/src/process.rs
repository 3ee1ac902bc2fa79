//! What the kernel has counted for a process.

use anyhow::{Context, Result};
use tokio_postgres::Client;

/// The unit of times in `/proc`, whatever the kernel's own tick is.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Process(pub(crate) u32);

struct Stat {
    parent: Process,
    /// Its own, and those of children that have ended.
    ticks: u64,
}

impl Process {
    pub(crate) fn this() -> Self {
        Self(std::process::id())
    }

    /// The parent of all the processes of a PostgreSQL server on this machine.
    pub(crate) async fn postmaster(client: &Client) -> Result<Self> {
        let backend = client.query_one("SELECT pg_backend_pid()", &[]).await?;
        Ok(Self(backend.get::<_, i32>(0).try_into()?).stat()?.parent)
    }

    /// The most memory that it has had resident.
    pub(crate) fn peak_mib(self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .context("the kernel gives no VmHWM")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    /// In the program and in the kernel, without children that are still running.
    pub(crate) fn cpu_seconds(self) -> Result<f64> {
        Ok(self.stat()?.ticks as f64 / TICKS_A_SECOND)
    }

    pub(crate) fn cpu_seconds_with_children(self) -> Result<f64> {
        let children: u64 = std::fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter_map(|id| Self(id).stat().ok())
            .filter(|stat| stat.parent == self)
            .map(|stat| stat.ticks)
            .sum();
        Ok(self.cpu_seconds()? + children as f64 / TICKS_A_SECOND)
    }

    fn stat(self) -> Result<Stat> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0))?;
        // proc(5) numbers the fields from 1. The second is the name, which may hold anything.
        let (_, rest) = stat.rsplit_once(") ").context("a process has a name")?;
        let field = |number: usize| -> Result<u64> {
            Ok(rest
                .split(' ')
                .nth(number - 3)
                .context("a field is missing")?
                .parse()?)
        };
        Ok(Stat {
            parent: Self(field(4)?.try_into()?),
            ticks: (14..=17).map(field).sum::<Result<_>>()?,
        })
    }
}
