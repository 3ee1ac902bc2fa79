//! What one contender scored in each of its turns.

use crate::load::Speed;
use crate::report::{figure, median};

pub(crate) struct Run {
    pub(crate) speed: Speed,
    pub(crate) peak_mib: f64,
}

#[derive(Default)]
pub(crate) struct Rounds(Vec<Run>);

impl Rounds {
    pub(crate) fn push(&mut self, run: Run) {
        self.0.push(run);
    }

    pub(crate) fn speed(&self) -> Speed {
        Speed {
            per_second: median(self.0.iter().map(|run| run.speed.per_second)),
            p99_ms: median(self.0.iter().map(|run| run.speed.p99_ms)),
        }
    }

    pub(crate) fn peak_mib(&self) -> f64 {
        self.0.iter().map(|run| run.peak_mib).fold(0.0, f64::max)
    }

    pub(crate) fn print(&self, name: &str) {
        figure(
            name,
            format_args!("{}  {:.0} MiB", self.speed(), self.peak_mib()),
        );
    }

    /// Its rate over the other's.
    pub(crate) fn times(&self, other: &Self) -> Vec<f64> {
        self.ratios(other, |speed| speed.per_second)
    }

    pub(crate) fn times_the_p99(&self, other: &Self) -> Vec<f64> {
        self.ratios(other, |speed| speed.p99_ms)
    }

    /// Compares round by round, since the machine's own speed drifts.
    fn ratios(&self, other: &Self, of: fn(Speed) -> f64) -> Vec<f64> {
        let pairs = self.0.iter().zip(&other.0);
        pairs
            .map(|(ours, theirs)| of(ours.speed) / of(theirs.speed))
            .collect()
    }
}
