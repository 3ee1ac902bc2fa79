//! The marker's SQL and rules, for every driver and language. Nothing here touches a database.
//!
//! An effect adds two rows to `oncehook_completions`: the marker, whose key only one run can take, and a
//! note of who took it for what. The note is a row because a column would need the right to alter the table.
//!
//! ```text
//! marker   IDEMPOTENCY_KEY[:for=SERVICE]
//! note     MARKER:inbox=ID:event=DIGEST:content=DIGEST
//! ```
//!
//! Those keys hold only hex digits and a checked name, so they stand in the SQL, which then suits any driver.

use sha2::{Digest, Sha256};

use crate::Event;

const MOST_NAME_BYTES: usize = 64;
const DIGEST_BYTES: usize = 8;
/// Parsing so much costs less than handing it to another thread.
const MOST_QUICK_BYTES: usize = 4096;
const UNDEFINED_TABLE: &str = "42P01";

/// The commit must be durable before the inbox hears of it, and a paused worker must not keep its
/// successor waiting on the marker for ever.
const POSTGRES_GUARDS: &str = "
    CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
        THEN set_config('synchronous_commit', 'on', true) END,
    CASE WHEN current_setting('idle_in_transaction_session_timeout') = '0'
        THEN set_config('idle_in_transaction_session_timeout', '60s', true) END";

/// The inbox forgets an event's work once the effect has committed, so that commit must survive a power
/// cut. SQLite takes these only outside a transaction.
pub const SQLITE_GUARDS: [&str; 2] = ["PRAGMA synchronous = EXTRA", "PRAGMA fullfsync = ON"];

/// Gives one value, which differs between the transactions of one PostgreSQL connection.
pub const POSTGRES_TRANSACTION: &str = "SELECT extract(epoch FROM now())::text";

/// Why an attempt fails whose marker went with its transaction.
pub const ROLLED_BACK: &str = "the transaction with the event's marker was rolled back. On PostgreSQL any error \
    does that, even one that is caught: let it propagate, or put the statement in a nested transaction (a savepoint)";

/// Why an event fails for good whose work ended its own transaction, if it does. A retry would skip the rest of
/// what half committed, or repeat what was written after a rollback, so an operator must look first.
pub fn partial_effect(has_succeeded: bool, is_marked: bool) -> Option<&'static str> {
    match (has_succeeded, is_marked) {
        (true, true) | (false, false) => None,
        (false, true) => Some(
            "the handler committed the event's marker itself and then failed, so its effect may be partial. \
             Leave COMMIT to `once`",
        ),
        (true, false) => Some(
            "the event's marker was rolled back and the handler went on, so its later writes had no marker. \
             Return the error, and leave ROLLBACK to `once`",
        ),
    }
}

/// The kind of database that holds the effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// SQLite, from 3.24.
    Sqlite,
    /// PostgreSQL.
    Postgres,
}

impl Dialect {
    /// Makes the table if it is missing. A role that may not create tables can use one that was made for it.
    pub fn set_up(self) -> String {
        let table = |time: &str| {
            format!(
                "CREATE TABLE IF NOT EXISTS oncehook_completions \
                 (idempotency_key TEXT PRIMARY KEY, completed_at {time})"
            )
        };
        match self {
            Self::Sqlite => table("TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP"),
            // The lock keeps two first runs from colliding.
            Self::Postgres => format!(
                "DO $$ BEGIN IF to_regclass('oncehook_completions') IS NULL THEN
                    PERFORM {POSTGRES_GUARDS}, pg_advisory_xact_lock(hashtext('oncehook_completions'));
                    {};
                END IF; END $$",
                table("TIMESTAMPTZ NOT NULL DEFAULT now()")
            ),
        }
    }
}

/// Holds for the rows that are markers, and not for their notes.
pub(super) const IS_MARKER: &str = "idempotency_key NOT LIKE '%:inbox=%'";

/// Why the work may be neither done nor skipped. Each text names the fix, and fits the ledger.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// The service's name cannot stand in a key.
    #[error("a service's name is 1 to {MOST_NAME_BYTES} letters, digits, `_`, `-` or `.`")]
    BadName,
    /// Another inbox wrote the marker.
    #[error(
        "another inbox wrote this event's marker. If two services share the database, name each: \
         once(db, event, service=\"NAME\") in Python, once(db, event, work, {{ service: \"NAME\" }}) in Node, \
         or .service(\"NAME\") in Rust. If this inbox replaced that one, the effect is already done"
    )]
    OtherInbox,
    /// The marker, with this key, is that of an earlier event with the same id.
    #[error(
        "this id's marker is for other content, so the id was reused. To handle the new event, \
         DELETE FROM oncehook_completions WHERE idempotency_key = '{0}'"
    )]
    OtherContent(String),
    /// The role cannot see whose a marker is, or whether it committed.
    #[error(
        "this role cannot read its markers: GRANT SELECT, INSERT ON oncehook_completions to it"
    )]
    Unreadable,
}

/// Checks the name of a service that keeps markers of its own.
pub fn check_service(name: &str) -> Result<(), Refusal> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    let fits = (1..=MOST_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain);
    fits.then_some(()).ok_or(Refusal::BadName)
}

/// What a PostgreSQL transaction was like when the marking began.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// As [`POSTGRES_TRANSACTION`] gives it.
    pub transaction: String,
    /// Whether it had only read.
    pub was_unwritten: bool,
    /// With its schema, since another connection may have another search path.
    table: String,
    is_readable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Restart,
    Survey,
    SetUp,
    Mark,
    CountMarked,
    Note,
    Read,
    Done { is_first: bool },
}

/// The writing of one event's marker. In the effect's transaction, run each [`statement`](Self::statement) and
/// pass its rows, as text, to [`advance`](Self::advance).
#[derive(Debug)]
pub struct Marking {
    dialect: Dialect,
    key: String,
    marker: String,
    inbox: String,
    /// Tells this very event again after the source's volatile fields have changed.
    event: String,
    /// Tells the provider's repeat of it.
    content: String,
    step: Step,
    has_set_up: bool,
    has_tried: bool,
    has_marked: bool,
    survey: Option<Survey>,
    transaction_id: Option<String>,
}

impl Marking {
    /// Costly for a large body, which it parses.
    pub fn new(dialect: Dialect, event: &Event, service: Option<&str>) -> Result<Self, Refusal> {
        service.map(check_service).transpose()?;
        let key = event.idempotency_key();
        let stored = Sha256::new()
            .chain_update(event.claimed().received_at.to_be_bytes())
            .chain_update(event.body())
            .finalize();
        Ok(Self {
            dialect,
            marker: service.map_or_else(|| key.clone(), |name| format!("{key}:for={name}")),
            key,
            inbox: format!("inbox={}", event.inbox_id()),
            event: format!("event={}", hex::encode(&stored[..DIGEST_BYTES])),
            content: format!(
                "content={}",
                hex::encode(&event.content_digest()[..DIGEST_BYTES])
            ),
            step: Self::first_step(dialect),
            has_set_up: false,
            has_tried: false,
            has_marked: false,
            survey: None,
            transaction_id: None,
        })
    }

    /// Whether [`new`](Self::new) may run on a thread that must not block.
    pub fn is_quick(event: &Event) -> bool {
        let body = event.body();
        // A compressed body may be of any size.
        body.len() <= MOST_QUICK_BYTES && matches!(body.first(), Some(b'{' | b'['))
    }

    /// For a transaction that holds nothing else, and so can begin again if the table is missing. That spares
    /// PostgreSQL a round trip to look for it. Pass errors to [`recover`](Self::recover).
    pub fn in_own_transaction(mut self) -> Self {
        self.step = Step::Mark;
        self
    }

    fn first_step(dialect: Dialect) -> Step {
        match dialect {
            // The write comes first: SQLite does not wait for a lock on behalf of one that has read.
            Dialect::Sqlite => Step::Mark,
            Dialect::Postgres => Step::Survey,
        }
    }

    /// What to run next, until all is known.
    pub fn statement(&self) -> Option<String> {
        let Self { key, marker, .. } = self;
        Some(match (self.step, self.dialect) {
            (Step::Restart, _) => "ROLLBACK; BEGIN".into(),
            (Step::Survey, _) => format!(
                "{POSTGRES_TRANSACTION}, (txid_current_if_assigned() IS NULL)::text,
                    (pg_identify_object('pg_class'::regclass, found, 0)).identity,
                    has_table_privilege(found, 'SELECT')::text
                FROM to_regclass('oncehook_completions') AS found"
            ),
            (Step::SetUp, dialect) => dialect.set_up(),
            (Step::Mark, Dialect::Sqlite) => insert(&format!("VALUES ('{marker}')")),
            (Step::Mark, Dialect::Postgres) => {
                postgres_mark(&format!("'{marker}'"), &format!("'{}'", self.note()))
            }
            (Step::CountMarked, _) => "SELECT CAST(changes() AS TEXT)".into(),
            (Step::Note, _) => insert(&format!("VALUES ('{}')", self.note())),
            // What follows the key starts with a letter before `z`, in case the collation ignores `:`.
            (Step::Read, _) => format!(
                "SELECT idempotency_key FROM oncehook_completions \
                 WHERE idempotency_key >= '{key}' AND idempotency_key < '{key}z'"
            ),
            (Step::Done { .. }, _) => return None,
        })
    }

    /// The next statement as a text that is the same for all events, and its values, if it has that form.
    pub fn with_parameters(&self) -> Option<(String, [String; 2])> {
        let values = || [self.marker.clone(), self.note()];
        ((self.step, self.dialect) == (Step::Mark, Dialect::Postgres))
            .then(|| (postgres_mark("$1::text", "$2::text"), values()))
    }

    /// Takes the rows of the last statement, with an empty text for NULL.
    pub fn advance(&mut self, rows: &[Vec<String>]) -> Result<(), Refusal> {
        let cell = |column: usize| rows.first().and_then(|row| row.get(column)).cloned();
        let text = |column| cell(column).unwrap_or_default();
        self.step = match (self.step, self.dialect) {
            (Step::Restart, _) => Step::Survey,
            (Step::Survey, _) => {
                let survey = self.survey.get_or_insert_with(|| Survey {
                    transaction: text(0),
                    was_unwritten: text(1) == "true",
                    ..Survey::default()
                });
                (survey.table, survey.is_readable) = (text(2), text(3) == "true");
                match survey.table.is_empty() && !self.has_set_up {
                    _ if self.has_tried => self.after_marking(self.has_marked)?,
                    true => Step::SetUp,
                    false => Step::Mark,
                }
            }
            (Step::SetUp, dialect) => {
                self.has_set_up = true;
                Self::first_step(dialect)
            }
            (Step::Mark, Dialect::Sqlite) => Step::CountMarked,
            (Step::Mark, Dialect::Postgres) => {
                self.transaction_id = cell(0);
                self.after_marking(self.transaction_id.is_some())?
            }
            (Step::CountMarked, _) if text(0) == "1" => Step::Note,
            (Step::CountMarked, _) => self.after_marking(false)?,
            (Step::Note, _) => self.after_marking(true)?,
            (Step::Read, _) => {
                let keys = Vec::from_iter(rows.iter().flatten().map(String::as_str));
                let is_first = self.judge(&keys)?;
                Step::Done { is_first }
            }
            (done @ Step::Done { .. }, _) => done,
        };
        Ok(())
    }

    /// Takes the last statement's error, as SQLite's text or PostgreSQL's code, and says whether to go on.
    pub fn recover(&mut self, error: &str) -> bool {
        let is_blind = self.step == Step::Mark && self.survey.is_none() && !self.has_set_up;
        self.step = match self.dialect {
            _ if !is_blind => return false,
            Dialect::Sqlite if error.contains("no such table: oncehook_completions") => Step::SetUp,
            Dialect::Postgres if error == UNDEFINED_TABLE => Step::Restart,
            _ => return false,
        };
        true
    }

    /// Whether the work is this run's to do.
    pub fn is_first(&self) -> bool {
        self.step == Step::Done { is_first: true }
    }

    /// On PostgreSQL, if a statement has asked for it.
    pub fn survey(&self) -> Option<&Survey> {
        self.survey.as_ref()
    }

    /// On PostgreSQL, a query for what became of the transaction that took the marker: `in progress`,
    /// `committed` or `aborted`.
    pub fn fate(&self) -> Option<String> {
        let id = self.transaction_id.as_ref()?;
        Some(format!("SELECT txid_status({id})"))
    }

    /// A query that gives a row, outside the transaction, if the marker has committed. There is none where
    /// it was found in a transaction that had written nothing, and so had committed before.
    pub fn proof(&self) -> Result<Option<String>, Refusal> {
        let table = match &self.survey {
            Some(survey) if survey.was_unwritten && !self.has_marked => return Ok(None),
            Some(survey) if !survey.is_readable => return Err(Refusal::Unreadable),
            Some(survey) => &survey.table,
            None => "oncehook_completions",
        };
        // After a rollback another service may take the marker, but it would not write our note.
        let key = match self.has_marked {
            true => self.note(),
            false => self.marker.clone(),
        };
        Ok(Some(format!(
            "SELECT idempotency_key FROM {table} WHERE idempotency_key = '{key}'"
        )))
    }

    fn note(&self) -> String {
        [&self.marker, &self.inbox, &self.event, &self.content]
            .map(String::as_str)
            .join(":")
    }

    fn is_named(&self) -> bool {
        self.marker != self.key
    }

    fn after_marking(&mut self, has_marked: bool) -> Result<Step, Refusal> {
        (self.has_tried, self.has_marked) = (true, has_marked);
        if has_marked && !self.is_named() {
            return Ok(Step::Done { is_first: true });
        }
        match self.survey {
            Some(Survey {
                is_readable: false, ..
            }) => Err(Refusal::Unreadable),
            None if self.dialect == Dialect::Postgres => Ok(Step::Survey),
            _ => Ok(Step::Read),
        }
    }

    /// Whether the work is still to be done, given the keys of all this event's rows.
    fn judge(&self, keys: &[&str]) -> Result<bool, Refusal> {
        let notes_of = |marker: &str| {
            let note = |key: &&str| {
                let fields = key.strip_prefix(marker)?.strip_prefix(':')?.split(':');
                let [inbox, event, content] = Vec::from_iter(fields).try_into().ok()?;
                Some(Note {
                    is_ours: inbox == self.inbox,
                    is_same_event: event == self.event || content == self.content,
                })
            };
            Vec::from_iter(keys.iter().filter_map(note))
        };
        if self.has_marked {
            // Taking a name must not repeat what this inbox did without one.
            let is_done = |note: &Note| note.is_ours && note.is_same_event;
            return Ok(!(keys.contains(&&*self.key) && notes_of(&self.key).iter().any(is_done)));
        }
        let mut notes = notes_of(&self.marker);
        // Another driver's marker has no note, so it can only be believed.
        if notes.is_empty() {
            return Ok(false);
        }
        // A name stands for the service, whichever inbox it has.
        notes.retain(|note| note.is_ours || self.is_named());
        if notes.is_empty() {
            Err(Refusal::OtherInbox)
        } else if notes.iter().any(|note| note.is_same_event) {
            Ok(false)
        } else {
            Err(Refusal::OtherContent(self.marker.clone()))
        }
    }
}

fn insert(row: &str) -> String {
    format!("INSERT INTO oncehook_completions (idempotency_key) {row} ON CONFLICT DO NOTHING")
}

/// One statement, so that the marker is never held without its guards. Takes two SQL expressions.
fn postgres_mark(marker: &str, note: &str) -> String {
    format!(
        "WITH marked AS ({} RETURNING 1), noted AS ({})
        SELECT txid_current()::text, {POSTGRES_GUARDS} FROM marked",
        insert(&format!("VALUES ({marker})")),
        insert(&format!("SELECT {note} FROM marked"))
    )
}

struct Note {
    is_ours: bool,
    is_same_event: bool,
}
