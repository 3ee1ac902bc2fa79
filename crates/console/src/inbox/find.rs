//! The pages that search payloads, and that erase what a filter matches. Both are posted, so that no address or log has the text.

use askama::Template;
use oncehook_inbox::{Erased, EventRecord, QuarantineRecord};
use oncehook_support::text::printable;

use super::actions::{Action, Found};
use crate::site::{Params, Problem, Served, Visitor, page};
use crate::text::{Amount, Moment, Word, counted};

/// What a later form repeats of the one that led to a page.
struct Asked {
    /// Without the text.
    filters: Params,
    text: String,
    reason: String,
}

impl Asked {
    fn of(action: &Action) -> Result<Self, Problem> {
        let text = action.params.text("contains");
        // A page spells these out, so its next form would ask for something else.
        if printable(text) != text {
            let why = "holds a control character, which only the API and the command can look for";
            return Err(Problem::invalid("contains", why));
        }
        Ok(Self {
            filters: action.params.with("contains", "").with("cursor", ""),
            text: text.to_owned(),
            reason: action.reason.clone(),
        })
    }
}

#[derive(Template)]
#[template(path = "inbox/found.html")]
struct Matches {
    visitor: Visitor,
    asked: Asked,
    events: Vec<EventRecord>,
    entries: Vec<QuarantineRecord>,
    next_cursor: Option<String>,
    /// How many of how many have been read.
    progress: (u64, u64),
}

pub(super) async fn search(action: Action) -> Served {
    let asked = Asked::of(&action)?;
    let Found {
        events,
        quarantined,
        progress,
    } = action.search().await?;
    page(&Matches {
        visitor: action.visitor,
        asked,
        events: events.items,
        entries: quarantined,
        next_cursor: events.next_cursor,
        progress,
    })
}

#[derive(Template)]
#[template(path = "inbox/erase.html")]
struct Count {
    visitor: Visitor,
    asked: Asked,
    count: Erased,
}

fn total(count: &Erased) -> u64 {
    count.events + count.quarantined + count.refused + count.answers
}

pub(super) async fn erase(action: Action) -> Served {
    let asked = Asked::of(&action)?;
    let count = action.erase_matching().await?;
    if !action.params.flag("yes")? {
        return page(&Count {
            visitor: action.visitor,
            asked,
            count,
        });
    }
    let notice = format!(
        "Erased: the payloads of {}, {} in quarantine, {} and {}.",
        counted(count.events, "event"),
        count.quarantined.shown(),
        counted(count.refused, "refused request"),
        counted(count.answers, "kept answer"),
    );
    Ok(action.visitor.done(notice, "audit"))
}
