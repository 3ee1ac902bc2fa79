//! The Python package, which `scripts/bench` makes importable.

use anyhow::Result;

use crate::accept::Contender::{FastApi, Serve};
use crate::accept::race;
use crate::load::Load;
use crate::report::{heading, ratio};
use crate::store::Database;
use crate::{Effort, calls};

pub(crate) async fn run(effort: Effort) -> Result<()> {
    calls::run("Python", "python", "python/calls.py")?;

    heading("Python: durable accept on SQLite, one uvicorn process, 1 KiB, 64 connections");
    let contenders = [
        FastApi("nothing"),
        FastApi("sqlite3"),
        FastApi("oncehook"),
        Serve,
    ];
    let [_, usual, ours, serve] = race(
        contenders,
        Database::Sqlite,
        Load::usual(effort.length()),
        effort,
        None,
    )
    .await?;
    ratio(
        "FastAPI with oncehook, times that with sqlite3",
        &ours.times(&usual),
    );
    ratio("serve, times FastAPI with sqlite3", &serve.times(&usual));
    Ok(())
}
