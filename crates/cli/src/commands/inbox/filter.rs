//! The options that choose rows.

use std::time::SystemTime;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use oncehook_config::Config;
use oncehook_inbox::{Filter, Inbox, State};
use oncehook_support::Adjust;
use oncehook_support::moment::parse_time;

use super::OperatorArgs;

#[derive(clap::Args)]
pub(super) struct Period {
    /// From this time on: 2027-01-31T09:00:00Z, a day in UTC, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
}

impl Period {
    pub(super) fn filter(&self) -> Filter {
        Filter::new()
            .with(self.since, Filter::since)
            .with(self.until, Filter::until)
    }
}

/// The conditions that events, quarantine and the audit trail all have.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub(super) struct RowFilter {
    /// Only this source's
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Only this tenant's
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    tenant: Option<String>,
    #[command(flatten)]
    period: Period,
    /// With this whole event, delivery or correlation id
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    search: Option<String>,
}

impl RowFilter {
    pub(super) fn filter(&self) -> Filter {
        self.period
            .filter()
            .with(self.source.as_ref(), Filter::source)
            .with(self.tenant.as_ref(), Filter::tenant)
            .with(self.search.as_ref(), Filter::search)
    }
}

#[derive(clap::Args)]
pub(super) struct TypeFilter {
    #[command(flatten)]
    rows: RowFilter,
    /// Of this type, where * stands for any text, as in 'invoice.*'
    #[arg(long = "type", value_name = "PATTERN", help_heading = "Filters")]
    event_type: Option<String>,
    /// Of this account or shop, as the provider names it
    #[arg(long, help_heading = "Filters")]
    scope: Option<String>,
    /// With this value in a field of the source's index, as in customer=cus_1; give it again for another
    #[arg(long = "where", value_name = "NAME=VALUE", help_heading = "Filters", value_parser = name_and_value)]
    pub(super) fields: Vec<(String, String)>,
    /// With this text in its payload, headers or kept answers; this reads them all, and is audited
    #[arg(long, value_name = "TEXT", help_heading = "Filters", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    pub(super) contains: Option<String>,
}

impl TypeFilter {
    /// Lets `--where` use a name that the config file has gained since a receiver last started.
    pub(super) async fn adopt_index(&self, inbox: &Inbox, config: &Config) -> anyhow::Result<()> {
        if self.fields.is_empty() {
            return Ok(());
        }
        for (source, known) in inbox.indexed_fields().await? {
            if let Some(settings) = config.source_settings().get(&source)
                && settings.index().iter().any(|it| !known.contains(&it.0))
            {
                inbox.set_index(&source, settings.index()).await?;
            }
        }
        Ok(())
    }

    /// The sources that are chosen, and that `--where` passes over since their index lacks one of its names.
    pub(super) async fn passed_over(&self, inbox: &Inbox) -> anyhow::Result<Vec<String>> {
        if self.fields.is_empty() || self.rows.source.is_some() {
            return Ok(Vec::new());
        }
        let mut sources = inbox.indexed_fields().await?;
        sources.retain(|_, known| self.fields.iter().any(|it| !known.contains(&it.0)));
        Ok(sources.into_keys().collect())
    }

    pub(super) fn filter(&self, operator: &OperatorArgs) -> Filter {
        let fields = self.fields.iter();
        fields
            .fold(self.rows.filter(), |it, (name, value)| {
                it.field(name, value)
            })
            .with(self.contains.as_ref(), |it, text| {
                it.contains(text, &operator.operator())
            })
            .with(self.event_type.as_ref(), Filter::event_type)
            .with(self.scope.as_ref(), Filter::scope)
    }
}

#[derive(clap::Args)]
pub(super) struct EventFilter {
    #[command(flatten)]
    pub(super) typed: TypeFilter,
    /// Dealt to this consumer or destination; a retry is then for it alone
    #[arg(long, value_name = "NAME", help_heading = "Filters", value_parser = NonEmptyStringValueParser::new())]
    pub(super) consumer: Option<String>,
    /// In this state, for that consumer or else for any
    #[arg(long, help_heading = "Filters", value_parser = state_names())]
    state: Option<State>,
}

impl EventFilter {
    /// The names that clap knows these options by, but for `consumer`, which may also go with one event.
    pub(super) const OPTIONS: [&str; 10] = [
        "source",
        "tenant",
        "scope",
        "since",
        "until",
        "search",
        "event_type",
        "state",
        "fields",
        "contains",
    ];

    pub(super) fn filter(&self, operator: &OperatorArgs) -> Filter {
        self.typed
            .filter(operator)
            .with(self.consumer.as_ref(), Filter::consumer)
            .with(self.state, Filter::state)
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => {
            Ok((name.to_owned(), value.to_owned()))
        }
        _ => Err("expected a name from the source's `index` and a value, as in customer=cus_1"),
    }
}

fn state_names() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.iter().map(|state| state.as_str()))
        .try_map(|name| name.parse::<State>())
}
