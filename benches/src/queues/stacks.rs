//! The programs that take a webhook to its effect. Their settings are beside their code, in `queues/`.

use std::process::Command;

use anyhow::Result;

use crate::accept::Contender;
use crate::deliveries::{SECRET, Scheme};
use crate::peers::Peer;
use crate::server::{Server, bench_file};
use crate::store::Store;

/// Where a Python or Node app has its worker.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Layout {
    /// In the web server's process, which on two cores is faster for every contender
    Together,
    /// In a process of its own
    Apart,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    Python,
    Node,
}

#[derive(Clone, Copy)]
enum Shape {
    /// An app of that language's file.
    App(Language, &'static str),
    /// `oncehook serve` accepts, and such an app is only the worker.
    BehindServe(Language),
    Axum,
}

#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub(super) name: &'static str,
    shape: Shape,
}

const WITH_MARKER: &str = "oncehook-once";
const WITHOUT_MARKER: &str = "oncehook";

pub(super) const STACKS: [Stack; 12] = {
    use Language::{Node, Python};
    use Shape::{App, Axum, BehindServe};
    const fn stack(name: &'static str, shape: Shape) -> Stack {
        Stack { name, shape }
    }
    [
        stack("FastAPI, Procrastinate", App(Python, "procrastinate")),
        stack("FastAPI, PgQueuer", App(Python, "pgqueuer")),
        stack("FastAPI, oncehook, once", App(Python, WITH_MARKER)),
        stack("FastAPI, oncehook, unique key", App(Python, WITHOUT_MARKER)),
        stack("serve, Python worker, once", BehindServe(Python)),
        stack("Fastify, graphile-worker", App(Node, "graphile-worker")),
        stack("Fastify, pg-boss", App(Node, "pg-boss")),
        stack("Fastify, pg-boss, polling", App(Node, "pg-boss-polling")),
        stack("Fastify, oncehook, once", App(Node, WITH_MARKER)),
        stack("Fastify, oncehook, unique key", App(Node, WITHOUT_MARKER)),
        stack("serve, Node worker, once", BehindServe(Node)),
        stack("axum, oncehook, once", Axum),
    ]
};

impl Stack {
    /// If it is a peer, in which language.
    pub(super) fn peer_in(self) -> Option<Language> {
        match self.shape {
            Shape::App(_, WITH_MARKER | WITHOUT_MARKER) => None,
            Shape::App(language, ..) => Some(language),
            _ => None,
        }
    }

    /// Whether it stands against that language's peers.
    pub(super) fn is_ours_in(self, language: Language) -> bool {
        match self.shape {
            Shape::App(its, ..) | Shape::BehindServe(its) => {
                its == language && self.peer_in().is_none()
            }
            Shape::Axum => true,
        }
    }

    /// Whether its effect is guarded by a completion marker, and not by a unique key of the table.
    pub(super) fn has_marker(self) -> bool {
        !matches!(self.shape, Shape::App(_, app) if app != WITH_MARKER)
    }

    /// The first of its processes takes the requests.
    pub(super) fn start(self, store: &Store, layout: Layout) -> Result<Vec<Server>> {
        let app = |language: Language, app: &str, role: &str| {
            Server::start(language.program().args([app, role, &store.address, SECRET]))
        };
        let native = |contender: Contender| {
            Server::start(&mut contender.command(store, Scheme::StandardWebhooks)?)
        };
        Ok(match self.shape {
            Shape::App(language, name) => match layout {
                Layout::Together => vec![app(language, name, "both")?],
                Layout::Apart => vec![app(language, name, "web")?, app(language, name, "worker")?],
            },
            Shape::BehindServe(language) => {
                vec![
                    native(Contender::Serve)?,
                    app(language, WITH_MARKER, "worker")?,
                ]
            }
            Shape::Axum => vec![native(Contender::Peer(Peer::Booking))?],
        })
    }
}

impl Language {
    /// `scripts/bench` installs these, with the peers.
    fn program(self) -> Command {
        let (program, file) = match self {
            Self::Python => ("queues/.venv/bin/python", "queues/fastapi_apps.py"),
            Self::Node => ("queues/.node/bin/node", "queues/fastify_apps.mjs"),
        };
        let mut command = Command::new(bench_file(program));
        command.arg(bench_file(file));
        command
    }
}
