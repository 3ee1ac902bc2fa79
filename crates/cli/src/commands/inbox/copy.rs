//! `oncehook inbox copy`

use std::path::PathBuf;

use oncehook_inbox::{CopyReport, Inbox};
use oncehook_support::Adjust;

use super::OperatorArgs;
use super::act::counted;
use super::list::note;
use crate::output;

#[derive(clap::Args)]
pub(super) struct Copy {
    /// A file or a postgres:// URL: empty, or an earlier copy of this inbox that has not been used
    #[arg(
        long,
        env = "ONCEHOOK_COPY_TO",
        hide_env_values = true,
        value_name = "ADDRESS"
    )]
    to: PathBuf,
    /// Close this store to deliveries and workers for good, and then bring over the last changes
    #[arg(long)]
    cut_over: bool,
    /// Copy from a store that was cut over, when the one that it moved to is lost
    #[arg(long)]
    danger_from_moved: bool,
    #[command(flatten)]
    operator: OperatorArgs,
}

impl Copy {
    pub(super) async fn run(self, inbox: &Inbox, json: bool) -> anyhow::Result<()> {
        let (bar, operator) = (
            output::progress_bar("rows, at the {msg}"),
            self.operator.operator(),
        );
        let mut tenths = 0;
        let report = inbox
            .copy_to(&self.to, &operator)
            .when(Some(self.cut_over), |copy| copy.cut_over())
            .when(Some(self.danger_from_moved), |copy| {
                copy.danger_from_moved()
            })
            .on_progress(|progress| {
                bar.set_length(progress.rows);
                bar.set_position(progress.done);
                bar.set_message(progress.part);
                // A job's log gets a line for each tenth instead.
                let reached = progress.done * 10 / progress.rows.max(1);
                if std::mem::replace(&mut tenths, reached) < reached && bar.is_hidden() {
                    note(&format!("{} of {} rows", progress.done, progress.rows));
                }
            })
            .run()
            .await;
        bar.finish_and_clear();
        let report = report?;
        if json {
            output::json(&report)?;
        } else {
            let events = counted(report.events, "event");
            let (checked, written) = (report.checked, report.written);
            outln!("Copied {events}. All {checked} rows were checked; this run wrote {written}.")?;
        }
        note(next_step(&report));
        Ok(())
    }
}

fn next_step(report: &CopyReport) -> &'static str {
    match report {
        CopyReport {
            is_cut_over: true, ..
        } => {
            "The old store now refuses deliveries. Start every receiver and worker on the new one."
        }
        CopyReport {
            is_behind: true, ..
        } => {
            "The old store is in use, and already has more than the copy. Do not start on the copy yet: to cut over \
             without losing an event, run this again with --cut-over, and then start on the new store."
        }
        _ => {
            "The old store is still open, and what it takes from now on is not in the copy. To cut over without \
             losing an event, run this again with --cut-over, and then start on the new store."
        }
    }
}
