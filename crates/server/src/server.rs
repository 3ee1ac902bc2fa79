//! One run of `serve`, from its config file to its last answer.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use oncehook_inbox::Inbox;
use tokio::net::TcpListener;

use crate::admin::AdminPort;
use crate::receiver::Receiver;
use crate::reload::{self, Reloader};
use crate::signals::ReloadRequests;
use crate::sources::Sources;
use crate::{listener, signals};

/// Listening, but not yet answering.
pub struct Server {
    inbox: Inbox,
    receiver: Receiver,
    listener: TcpListener,
    url: String,
    admin: Option<AdminPort>,
    reloader: Reloader,
    reload_requests: ReloadRequests,
    stop: Shared<BoxFuture<'static, ()>>,
}

impl Server {
    /// Opens what the config `file` names; `listen` replaces its address. `None` if a stop came first.
    pub async fn start(file: &Path, listen: Option<String>) -> anyhow::Result<Option<Self>> {
        let reload_requests = ReloadRequests::new()?;
        // A slip in a secret is reported before a store is created, or waited for.
        let config = reload::load(file)?;
        let started_with = config.start_settings()?;
        let listen_is_configured = listen.is_none();
        let address = listen.map_or_else(|| config.listen(), Ok)?;

        let stop = signals::stop_requested()?.boxed().shared();
        let inbox = tokio::select! {
            opened = config.inbox()?.open_during_outage().open() => opened.context("cannot open the store")?,
            () = stop.clone() => return Ok(None),
        };
        let listener = listener::bind(&address).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let receiver = Receiver::new(inbox.clone(), []);
        let (admin, admin_routes) = AdminPort::open(&config, &inbox).await?.unzip();
        let mut reloader = Reloader {
            file: file.to_owned(),
            started_with,
            listen: listen_is_configured.then_some(address),
            config: config.clone(),
            sources: Sources::new(inbox.clone(), receiver.clone(), url.clone()),
            admin: admin_routes,
            worker_wanted: Arc::default(),
        };
        reloader.apply(config)?;
        Ok(Some(Self {
            inbox,
            receiver,
            listener,
            url,
            admin,
            reloader,
            reload_requests,
            stop,
        }))
    }

    /// Where webhooks are received.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Where the console is, if the config has `[admin]`.
    pub fn console_url(&self) -> Option<&str> {
        self.admin.as_ref().map(|admin| &*admin.url)
    }

    /// Serves until a signal says to stop, and the work in hand is done.
    pub async fn run(self) -> anyhow::Result<()> {
        let Self {
            inbox,
            receiver,
            listener,
            admin,
            reloader,
            reload_requests,
            stop,
            ..
        } = self;
        let (config, worker_wanted) = (reloader.config.clone(), reloader.worker_wanted.clone());
        // Each source has its own deadline for the body, and the store its own for the commit.
        let limits = listener::Limits {
            request_timeout: Duration::MAX,
            ..config.connection_limits().into()
        };
        let receiving = listener::serve(listener, receiver, limits, stop.clone());
        // Not a task: among the connections, its claims would wait their turn behind a flood.
        let forwarding = async {
            tokio::select! {
                biased;
                () = stop.clone() => {}
                () = worker_wanted.notified() => config.workers().worker(&inbox).run_until(stop.clone()).await,
            }
        };
        let administering = async {
            if let Some(admin) = admin {
                admin
                    .serve(config.connection_limits().into(), stop.clone())
                    .await;
            }
        };
        let serving = async {
            tokio::join!(receiving, forwarding, administering);
            inbox.close().await;
        };
        tokio::select! {
            () = serving => tracing::info!("stopped"),
            never = reloader.run(reload_requests) => match never {},
            error = never_opens(&inbox) => return Err(error).context("cannot open the store"),
            again = asked_again(stop.clone()) => {
                again?;
                bail!("stopped at once on a second signal; everything that was acknowledged is stored");
            }
        }
        Ok(())
    }
}

/// A store that was away at the start may refuse the password once it is back.
async fn never_opens(inbox: &Inbox) -> oncehook_inbox::Error {
    const EVERY: Duration = Duration::from_secs(1);
    loop {
        match inbox.health().await {
            Ok(()) => std::future::pending().await,
            Err(error) if error.is_retryable() => tokio::time::sleep(EVERY).await,
            Err(error) => return error,
        }
    }
}

async fn asked_again(first: impl Future<Output = ()>) -> std::io::Result<()> {
    // `timeout` and some supervisors send one signal twice, to the process and to its group.
    const ECHO: Duration = Duration::from_secs(1);
    first.await;
    tracing::info!("stopping once the work in hand is done");
    tokio::time::sleep(ECHO).await;
    signals::stop_requested()?.await;
    Ok(())
}
