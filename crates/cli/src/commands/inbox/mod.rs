//! `oncehook inbox`

mod act;
mod catch_up;
mod consumers;
mod copy;
mod erase;
mod export;
mod filter;
mod list;
mod offers;
mod progress;
mod refused;
mod show;
mod stats;
mod table;

use std::env;
use std::path::PathBuf;

use anyhow::Context;
use oncehook_config::Config;
use oncehook_inbox::{Inbox, Operator};

use crate::Exit;
pub(super) use table::{Row, print_table};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// The config file, which says where the store is; its secrets need not be set
    #[arg(
        long,
        short,
        global = true,
        env = "ONCEHOOK_CONFIG",
        value_name = "FILE",
        default_value = "oncehook.toml"
    )]
    config: PathBuf,
    /// An inbox's file or postgres:// URL, in place of a config file
    #[arg(long, global = true, value_name = "ADDRESS")]
    store: Option<PathBuf>,
    /// Print lines of JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List admitted events, newest first
    List(list::Events),
    /// Show one event with its deliveries and attempts, or print its body
    Show(show::Event),
    /// Count each source's and consumer's events by state
    Stats,
    /// List what was authentic but not admitted, or show one entry
    Quarantine(list::Quarantine),
    /// Admit a quarantine entry
    Release(act::Release),
    /// Count the kept requests that were refused for their signature, by cause
    Refused(refused::Refused),
    /// Judge a source's kept requests again now, and admit those that verify
    Reverify(refused::Reverify),
    /// Show the secrets that handshakes have brought, such as Notion's; this is audited
    OfferedSecrets(offers::Offers),
    /// Run one event again, or every failed one that a filter chooses
    Retry(act::Retry),
    /// Close one dead letter that will not be retried, or every one that a filter chooses
    Dismiss(act::Dismiss),
    /// Have workers start nothing more for a source, or for one of its consumers; accepting goes on
    Pause(consumers::Hold),
    /// Undo a pause
    Resume(consumers::Hold),
    /// Give up a consumer that is gone for good; it never gets the events that wait for it
    RemoveConsumer(consumers::Remove),
    /// Print events as fixtures, one a line, with no secret; this is audited
    Export(export::Export),
    /// Remove the payloads of one event, or of a customer, for good; keys stay, so a repeat is still a duplicate
    Erase(erase::Erase),
    /// Remove old bodies, attempts and quarantine entries now
    Prune(act::Prune),
    /// Ask a source's provider for the events that never arrived
    CatchUp(catch_up::CatchUp),
    /// Copy the whole inbox to another store, of either kind; run it again to go on after a break
    Copy(copy::Copy),
    /// List what operators have done
    Audit(list::Audit),
}

impl Action {
    fn filter(&self) -> Option<&filter::TypeFilter> {
        Some(match self {
            Self::List(args) => &args.filter.typed,
            Self::Quarantine(args) => &args.filter,
            Self::Retry(args) => &args.choice.filter.typed,
            Self::Dismiss(args) => &args.choice.filter.typed,
            Self::Export(args) => &args.filter.typed,
            Self::Erase(args) => &args.filter.typed,
            _ => return None,
        })
    }
}

/// What the audit trail says of an action.
#[derive(clap::Args)]
#[command(next_help_heading = "Audit trail")]
struct OperatorArgs {
    /// Who is acting [default: your user name]
    #[arg(long, env = "ONCEHOOK_ACTOR", value_name = "NAME")]
    actor: Option<String>,
    /// Why
    #[arg(long, value_name = "TEXT", default_value = "none given")]
    reason: String,
}

impl OperatorArgs {
    fn operator(&self) -> Operator {
        let user = || {
            ["USER", "USERNAME"]
                .into_iter()
                .find_map(|name| env::var(name).ok())
        };
        let actor = self
            .actor
            .clone()
            .or_else(user)
            .unwrap_or_else(|| "command line".into());
        Operator::new(&actor, &self.reason)
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let mut config = None;
    let store = match args.store {
        Some(store) => store,
        None => config.insert(Config::load(&args.config)?).store()?,
    };
    // A mistyped path must not look like an empty inbox.
    let inbox = Inbox::builder(store)
        .must_exist()
        .without_retention()
        .open()
        .await
        .context("cannot open the store")?;
    if let Some((filter, config)) = args.action.filter().zip(config.as_ref()) {
        filter.adopt_index(&inbox, config).await?;
    }
    let json = args.json;
    let done = match args.action {
        Action::List(args) => args.run(&inbox, json).await,
        Action::Show(args) => args.run(&inbox, json).await,
        Action::Stats => stats::run(&inbox, json).await,
        Action::Quarantine(args) => args.run(&inbox, json).await,
        Action::Release(args) => args.run(&inbox, json).await,
        Action::Refused(args) => args.run(&inbox, json).await,
        Action::Reverify(args) => args.run(&inbox, config.as_ref(), json).await,
        Action::OfferedSecrets(args) => args.run(&inbox, json).await,
        Action::Retry(args) => args.run(&inbox, json).await,
        Action::Dismiss(args) => args.run(&inbox, json).await,
        Action::Pause(args) => args.pause(&inbox, json).await,
        Action::Resume(args) => args.resume(&inbox, json).await,
        Action::RemoveConsumer(args) => args.run(&inbox, config.as_ref(), json).await,
        Action::Export(args) => args.run(&inbox, config.as_ref()).await,
        Action::Erase(args) => args.run(&inbox, json).await,
        Action::Prune(args) => args.run(&inbox, json).await,
        Action::CatchUp(action) => {
            let config = config.map_or_else(|| Config::load(&args.config), Ok);
            let exit = async { action.run(&inbox, &config?, json).await }.await;
            inbox.close().await;
            return exit;
        }
        Action::Copy(args) => args.run(&inbox, json).await,
        Action::Audit(args) => args.run(&inbox, json).await,
    };
    inbox.close().await;
    done.map(|()| Exit::AsExpected)
}
