//! `oncehook inbox refused` and `reverify`.

use anyhow::Context;
use oncehook_config::Config;
use oncehook_inbox::{Filter, Inbox, RefusedGroup, Reverified};
use oncehook_support::Adjust;
use oncehook_support::text::printable;

use super::OperatorArgs;
use super::act::{counted, report};
use super::filter::Period;
use super::table::{Row, print_table, time};
use crate::output;

#[derive(clap::Args)]
pub(super) struct Refused {
    /// Only this source's, or this SOURCE/TENANT's
    source: Option<String>,
    /// Remove them for good, so that they can no longer be recovered
    #[arg(long, requires = "source")]
    erase: bool,
    #[command(flatten)]
    operator: OperatorArgs,
}

impl Refused {
    pub(super) async fn run(self, inbox: &Inbox, json: bool) -> anyhow::Result<()> {
        if let Some(source) = self.source.as_ref().filter(|_| self.erase) {
            let operator = self.operator.operator();
            let erased = inbox.erase_refused(source, &operator).await?;
            let said = format!("Erased {}.", counted(erased, "refused request"));
            return report(json, &serde_json::json!({ "erased": erased }), &said);
        }
        let filter = Filter::new().with(self.source, Filter::source);
        let refused = inbox.refused(&filter).await?;
        if json {
            return output::json(&refused);
        }
        if refused.groups.is_empty() {
            outln!("No refused requests are kept.")?;
        }
        print_table(&refused.groups)?;
        for (source, count) in &refused.dropped {
            let dropped = counted(*count, "request");
            outln!("{}: {dropped} dropped for room.", printable(source))?;
        }
        if refused.groups.iter().any(|group| group.is_late) {
            outln!("{LATE}")?;
        }
        Ok(())
    }
}

const LATE: &str = "Those outside their time window are authentic, but may be replays. `oncehook inbox reverify SOURCE --admit-late` admits them.";

impl Row for RefusedGroup {
    fn headings() -> Vec<&'static str> {
        vec!["source", "code", "count", "first", "last", "finding"]
    }

    fn cells(&self) -> Vec<String> {
        let tenant = self.tenant.iter().map(|tenant| format!("/{tenant}"));
        vec![
            self.source.clone() + &String::from_iter(tenant),
            self.code.to_string(),
            self.count.to_string(),
            time(self.first_at),
            time(self.last_at),
            self.finding.clone().unwrap_or_else(|| "-".to_owned()),
        ]
    }
}

#[derive(clap::Args)]
pub(super) struct Reverify {
    /// The source's name, or SOURCE/TENANT; its secrets must be set
    source: String,
    /// Also admit authentic requests that came outside their time window, though any may be a replay; this is audited
    #[arg(long)]
    admit_late: bool,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    operator: OperatorArgs,
}

impl Reverify {
    pub(super) async fn run(
        self,
        inbox: &Inbox,
        config: Option<&Config>,
        json: bool,
    ) -> anyhow::Result<()> {
        let config = config
            .context("it takes the source's secrets, so give --config in place of --store")?;
        let name = self.source.split('/').next().unwrap_or_default();
        let settings = (config.source_settings().get(name))
            .with_context(|| format!("the config has no source named {}", printable(name)))?;
        let source = (settings.source(inbox, name, config.base()))
            .map_err(|error| config.locate_in_source(name, error))?;
        let filter = self.period.filter().source(&self.source);
        let judged = match self.admit_late {
            true => source.admit_late(&filter, &self.operator.operator()).await,
            false => source.reverify(&filter).await,
        }?;
        report(json, &judged, &sentence(judged))
    }
}

fn sentence(judged: Reverified) -> String {
    let others = [
        (judged.duplicates, "had come since"),
        (judged.rejected, "met another refusal"),
        (judged.late, "came outside the time window"),
        (judged.unverified, "still did not verify"),
    ];
    let others = others.into_iter().filter(|(count, _)| *count > 0);
    let others = String::from_iter(others.map(|(count, fate)| format!("; {count} {fate}")));
    format!("Admitted {}{others}.", counted(judged.admitted, "request"))
}
