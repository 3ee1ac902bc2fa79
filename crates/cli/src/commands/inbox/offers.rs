//! `oncehook inbox offered-secrets`

use oncehook_inbox::{Filter, Inbox, OfferedSecret};
use oncehook_support::Adjust;
use oncehook_support::text::printable;

use super::OperatorArgs;
use super::filter::Period;
use super::table::time;
use crate::output;

const CAUTION: &str = "Anyone can send one. Use a secret only if it is the only one from the moment when you set the webhook up.";

#[derive(clap::Args)]
pub(super) struct Offers {
    /// Only this source's, or this SOURCE/TENANT's
    source: Option<String>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    operator: OperatorArgs,
}

impl Offers {
    pub(super) async fn run(self, inbox: &Inbox, json: bool) -> anyhow::Result<()> {
        let filter = self.period.filter().with(self.source, Filter::source);
        let operator = self.operator.operator();
        let offers = inbox.offered_secrets(&filter, &operator).await?;
        if json {
            return offers.iter().try_for_each(output::json);
        }
        if offers.is_empty() {
            return outln!("No handshake has brought a secret within a day.");
        }
        offers.iter().try_for_each(print)?;
        outln!("{CAUTION}")
    }
}

/// Not as a table, which would cut a long secret short.
fn print(offer: &OfferedSecret) -> anyhow::Result<()> {
    let tenant = offer.tenant.iter().map(|tenant| format!("/{tenant}"));
    let source = offer.source.clone() + &String::from_iter(tenant);
    let (source, secret) = (printable(&source), printable(&offer.secret));
    outln!("{}  {source}  {secret}", time(offer.at))
}
