//! What a store holds beside its rows: whose it is, how far it has come, and its counters.

use oncehook_support::StoreError;

use super::parts::WORK;
use super::seal::Seal;
use super::tables::{Cell, Engine, Tables};

pub(super) struct Standing {
    pub(super) seal: Option<Seal>,
    /// Tells this inbox from others, so that the application's markers stay its own.
    pub(super) seed: Cell,
    pub(super) is_empty: bool,
    /// Changes with every delivery, attempt and action.
    pub(super) state: String,
    /// Any stranger can change this, so it is no part of the state.
    newest_refused: i64,
    /// What the last copy into it left.
    note: Option<Note>,
    /// No number up to these may be used again.
    highest_event: i64,
    highest_entry: i64,
    /// Later events may not have been dealt to their consumers.
    dealt_to: i64,
}

/// How a store stood when a copy into it finished. It is kept in the audit trail.
struct Note {
    state: String,
    newest_refused: i64,
    is_cut_over: bool,
}

impl Note {
    const REFUSED: &str = ", refused ";
    const CUT_OVER: &str = ", cut over";

    fn read(text: &str) -> Option<Self> {
        let (state, rest) = text.split_once(Self::REFUSED)?;
        Some(Self {
            state: state.to_owned(),
            newest_refused: rest.trim_end_matches(Self::CUT_OVER).parse().ok()?,
            is_cut_over: rest.ends_with(Self::CUT_OVER),
        })
    }

    fn text(&self) -> String {
        let end = if self.is_cut_over { Self::CUT_OVER } else { "" };
        format!(
            "{}{}{}{end}",
            self.state,
            Self::REFUSED,
            self.newest_refused
        )
    }
}

impl Engine {
    /// For an insert that names a row's number.
    pub(super) fn keeping_numbers(self) -> &'static str {
        match self {
            Self::Sqlite => "",
            Self::Postgres => "OVERRIDING SYSTEM VALUE",
        }
    }
}

impl Standing {
    /// Within a transaction.
    pub(super) async fn of(store: &dyn Tables) -> Result<Self, StoreError> {
        let own = match store.engine() {
            Engine::Sqlite => {
                "SELECT seed, max(highest_deleted, coalesce((SELECT max(seq) FROM events), 0)),
                        (SELECT seq FROM main.sqlite_sequence WHERE name = 'quarantine'), dealt_to
                 FROM identity, tally"
            }
            Engine::Postgres => {
                "SELECT seed, last_value, pg_sequence_last_value(pg_get_serial_sequence('quarantine', 'number')),
                        coalesce((SELECT min(first_seq) - 1 FROM arrivals), (SELECT max(seq) FROM events))
                 FROM format, event_seq"
            }
        };
        let work = WORK.layout(store.engine()).from;
        let progress = format!(
            "SELECT (SELECT max(seq) FROM events), (SELECT max(number) FROM quarantine),
                    (SELECT max(number) FROM audit WHERE action <> 'copied'),
                    (SELECT count(*) FROM attempts), (SELECT count(*) FROM repeats),
                    (SELECT count(*) FROM {work} WHERE state = 'running')"
        );
        let newest = "SELECT (SELECT detail FROM audit WHERE action = 'copied' ORDER BY number DESC LIMIT 1)";
        let (own, progress) = (row(store, own).await?, row(store, &progress).await?);
        let newest_refused = row(store, "SELECT max(number) FROM refused").await?[0].integer();
        let counts = progress.iter().map(|it| it.integer().to_string());
        let state = format!("state {}", Vec::from_iter(counts).join("."));
        Ok(Self {
            seal: Seal::of(store).await?,
            is_empty: newest_refused == 0 && progress.iter().all(|it| it.integer() == 0),
            note: Note::read(&row(store, newest).await?[0].text()),
            newest_refused,
            state,
            seed: own[0].clone(),
            highest_event: own[1].integer(),
            highest_entry: own[2].integer(),
            dealt_to: own[3].integer(),
        })
    }

    pub(super) async fn now(store: &dyn Tables) -> Result<Self, StoreError> {
        store.begin(false).await?;
        let standing = Self::of(store).await?;
        store.commit().await.map(|()| standing)
    }

    /// Whether a copy made it, and it has had no delivery, attempt or action since.
    pub(super) fn is_untouched_copy(&self) -> bool {
        self.note.as_ref().is_some_and(|it| it.state == self.state)
    }

    /// Whether it keeps refused requests that the last copy did not bring.
    pub(super) fn has_own_refused(&self) -> bool {
        let copied = self.note.as_ref().map_or(0, |it| it.newest_refused);
        self.newest_refused > copied
    }

    /// Whether the last copy into it closed its source.
    pub(super) fn was_moved_to(&self) -> bool {
        self.note.as_ref().is_some_and(|it| it.is_cut_over)
    }

    pub(super) async fn give_seed(&self, target: &dyn Tables) -> Result<(), StoreError> {
        let sql = match target.engine() {
            Engine::Sqlite => "UPDATE identity SET seed = CAST($1 AS TEXT)",
            Engine::Postgres => "UPDATE format SET seed = $1",
        };
        let seed = vec![self.seed.clone()];
        target.query(sql.into(), seed).await.map(drop)
    }

    /// Once `target` has all the rows, this gives it the rest, and notes in its audit trail how it then stood.
    pub(super) async fn complete(&self, target: &dyn Tables) -> Result<(), StoreError> {
        let note = Note {
            state: Self::of(target).await?.state,
            newest_refused: self.newest_refused,
            is_cut_over: self.seal == Some(Seal::Moved),
        };
        let (note, keeping) = (note.text(), target.engine().keeping_numbers());
        target
            .run(format!(
                "INSERT INTO audit (number, at, actor, reason, action, detail) {keeping}
                 SELECT (SELECT max(number) + 1 FROM audit), at, actor, reason, 'copied', '{note}'
                 FROM audit WHERE action = 'copy' ORDER BY number DESC LIMIT 1"
            ))
            .await?;
        let Self {
            highest_event,
            highest_entry,
            dealt_to,
            ..
        } = self;
        target
            .run(match target.engine() {
                Engine::Sqlite => format!(
                    "INSERT OR IGNORE INTO event_keys SELECT key, seq FROM events WHERE revision = 1 ORDER BY key;
                     INSERT OR IGNORE INTO event_keys SELECT content_key, seq FROM events WHERE content_key NOT NULL ORDER BY 1;
                     UPDATE tally SET dealt_to = {dealt_to}, highest_deleted = {highest_event};
                     DELETE FROM main.sqlite_sequence WHERE name = 'quarantine';
                     INSERT INTO main.sqlite_sequence VALUES ('quarantine', {highest_entry});"
                ),
                Engine::Postgres => format!(
                    "DELETE FROM arrivals;
                     INSERT INTO arrivals
                     SELECT min(seq), array_agg(seq ORDER BY seq) FROM events WHERE seq > {dealt_to} GROUP BY seq / 256;
                     SELECT setval('event_seq', {highest_event} + 1, false),
                            setval(pg_get_serial_sequence('quarantine', 'number'), {highest_entry} + 1, false),
                            setval(pg_get_serial_sequence('audit', 'number'), (SELECT max(number) FROM audit)),
                            setval(pg_get_serial_sequence('refused', 'number'), (SELECT max(number) FROM refused)),
                            fold_tallies();"
                ),
            })
            .await
    }
}

async fn row(store: &dyn Tables, sql: &str) -> Result<Vec<Cell>, StoreError> {
    Ok(store.query(sql.into(), Vec::new()).await?.cells.concat())
}
