//! The one line that the log gets for every job, however it ends, and its count in the metrics.
//!
//! A job whose client has gone, or whose timeout has passed, is only dropped. So the line is written
//! when the job's record is dropped. It names the sets and the phases, and never a scalar.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use bucketworks_proto::{
    Failure, MsmBases, Reason,
    v1::{ComputeHeader, msm::Source},
};
use tonic::metadata::MetadataMap;
use tracing::{Span, field::Empty};

use crate::{State, job::AdmittedJob, schedule::Party};

pub(crate) mod effort;
mod headers;

use effort::Effort;
pub(crate) use headers::TraceHeaders;
use headers::{shorten, timeout};

/// A client gives up by its own clock, which started before the call arrived. So a job that is
/// cancelled this close to its deadline counts as timed out.
const DEADLINE_SLACK: Duration = Duration::from_millis(300);
/// Callers choose the names of sets, and failures repeat them, so these bound a line's length.
const LISTED_SETS: usize = 8;
const LONGEST_NAME: usize = 128;
const LONGEST_FAILURE: usize = 1024;

/// The parts of a job's time, in order.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Phase {
    Admit,
    Receive,
    Compute,
    Combine,
}

/// What is known of a job so far.
pub(crate) struct JobRecord<'a> {
    state: &'a State,
    pub(crate) id: Arc<str>,
    /// The job must run in this span, and have its effort counted here.
    pub(crate) span: Span,
    pub(crate) effort: Arc<Effort>,
    trace: TraceHeaders,
    deadline: Option<Instant>,
    start: Instant,
    /// The seconds of each phase that has ended, and when the last one did.
    laps: Vec<f64>,
    last_lap: Instant,
    /// Set once the job's header has come. Only then does the call count in the metrics.
    party: Option<Party>,
    /// The job's sets as its header names them, and their ids if it did not name them by id.
    sets: Option<String>,
    set_ids: Option<String>,
    one_shot_points: Option<u64>,
    msms: Option<usize>,
    /// The group of its first MSM.
    group: Option<&'static str>,
    points: Option<u64>,
    pub(crate) streams: Option<usize>,
    pub(crate) worker_seconds: Option<f64>,
    /// None for as long as it runs.
    result: Option<Result<(), Failure>>,
}

/// Joins the first few names for the log, and says how many more there are.
fn list(names: BTreeSet<impl AsRef<str>>) -> Option<String> {
    let first = names.iter().take(LISTED_SETS).map(|name| shorten(name.as_ref(), LONGEST_NAME));
    let first = first.collect::<Vec<_>>().join(",");
    match names.len() {
        0 => None,
        1..=LISTED_SETS => Some(first),
        all => Some(format!("{first} and {} more", all - LISTED_SETS)),
    }
}

/// Rounds to microseconds, which keeps a line readable.
fn rounded(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

impl<'a> JobRecord<'a> {
    /// Starts the record of a call that has just arrived with these headers, and with a token of
    /// this label.
    pub(crate) fn new(state: &'a State, label: usize, headers: &MetadataMap) -> Self {
        let id: Arc<str> = format!("{:016x}", rand::random::<u64>()).into();
        let (label, start) = (&state.labels[label], Instant::now());
        Self {
            state,
            span: tracing::info_span!("job", job = &*id, label, priority = Empty),
            id,
            effort: Arc::default(),
            trace: TraceHeaders::of(headers),
            deadline: timeout(headers).and_then(|timeout| start.checked_add(timeout)),
            start,
            laps: Vec::new(),
            last_lap: start,
            party: None,
            sets: None,
            set_ids: None,
            one_shot_points: None,
            msms: None,
            group: None,
            points: None,
            streams: None,
            worker_seconds: None,
            result: None,
        }
    }

    /// Its header has arrived, which is when its time starts. Nothing in it has been checked yet.
    pub(crate) fn announced(&mut self, party: Party, header: &ComputeHeader) {
        self.span.record("priority", <&str>::from(party.class));
        let now = Instant::now();
        (self.party, self.start, self.last_lap) = (Some(party), now, now);
        let names = header.msms.iter().filter_map(|msm| match &msm.source {
            Some(Source::Bases(name)) => Some(name),
            _ => None,
        });
        (self.sets, self.msms) = (list(names.collect()), Some(header.msms.len()));
        let one_shot = header.one_shot_bases.iter().map(|points| points.count);
        self.one_shot_points = one_shot.reduce(u64::saturating_add);
    }

    pub(crate) fn admitted(&mut self, job: &AdmittedJob) {
        let ids = job.msms.iter().filter_map(|msm| match &msm.bases {
            MsmBases::Stored(manifest) => Some(manifest.id.to_string()),
            MsmBases::OneShot(_) => None,
        });
        self.set_ids = list(ids.collect()).filter(|ids| Some(ids) != self.sets.as_ref());
        self.group = job.msms.first().map(|msm| msm.output.group().name());
        self.points = Some(job.msms.iter().map(|msm| msm.scalars.end - msm.scalars.start).sum());
    }

    /// The next phase has ended. Returns its seconds.
    pub(crate) fn lap(&mut self, phase: Phase) -> f64 {
        debug_assert_eq!(self.laps.len(), phase as usize);
        let seconds = std::mem::replace(&mut self.last_lap, Instant::now()).elapsed().as_secs_f64();
        let durations = &self.state.metrics.phase_duration;
        durations.with_label_values(&[<&str>::from(phase)]).observe(seconds);
        self.laps.push(seconds);
        seconds
    }

    /// Records the job's result, and returns it for the client, with the job's id added to a
    /// failure.
    pub(crate) fn close<T>(mut self, result: Result<T, Failure>) -> Result<T, Failure> {
        self.result = Some(result.as_ref().map(drop).map_err(Failure::clone));
        result.map_err(|failure| failure.of_job(&self.id))
    }

    /// The job's outcome, as the metrics and as the log name it.
    fn outcome(&self) -> (&'static str, &'static str) {
        let reason = match &self.result {
            Some(Ok(())) => return ("ok", "done"),
            Some(Err(failure)) => failure.reason,
            None => Reason::Cancelled,
        };
        let late = self.deadline.is_some_and(|end| Instant::now() + DEADLINE_SLACK >= end);
        match reason {
            Reason::Cancelled if late => ("cancelled", "timed out"),
            Reason::Cancelled => ("cancelled", "cancelled"),
            Reason::Overloaded => ("overloaded", "overloaded"),
            _ if reason.is_callers() => ("refused", "refused"),
            _ => ("failed", "failed"),
        }
    }

    fn count(&self, party: Party, outcome: &str, seconds: f64) {
        let metrics = &self.state.metrics;
        metrics.job_ended(party, self.group.unwrap_or("unknown"), outcome);
        if matches!(self.result, Some(Ok(()))) {
            let priority = <&str>::from(party.class);
            metrics.job_duration.observe(seconds);
            metrics.priority_duration.with_label_values(&[priority]).observe(seconds);
        }
    }
}

impl Drop for JobRecord<'_> {
    fn drop(&mut self) {
        let ((outcome, verdict), seconds) = (self.outcome(), self.start.elapsed().as_secs_f64());
        if let Some(party) = self.party {
            self.count(party, outcome, seconds);
        }
        // The phase in which a job stopped is shown with the time that it had taken by then.
        self.laps.push(self.last_lap.elapsed().as_secs_f64());
        let phase = |phase: Phase| self.laps.get(phase as usize).copied().map(rounded);
        let failure = self.result.as_ref().and_then(|result| result.as_ref().err());
        let effort = self.effort.totals();
        // Text goes into fields as strings, which both forms of the log quote and escape.
        tracing::info!(
            parent: &self.span,
            reason = failure.map(|failure| <&str>::from(failure.reason)),
            failure = failure.map(|failure| shorten(&failure.message, LONGEST_FAILURE)),
            sets = self.sets,
            set_ids = self.set_ids,
            one_shot_points = self.one_shot_points,
            group = self.group,
            msms = self.msms,
            points = self.points,
            streams = self.streams,
            seconds = rounded(seconds),
            admit_seconds = phase(Phase::Admit),
            receive_seconds = phase(Phase::Receive),
            compute_seconds = phase(Phase::Compute),
            combine_seconds = phase(Phase::Combine),
            worker_seconds = self.worker_seconds.map(rounded),
            memory_wait_seconds = rounded(effort.memory_wait.as_secs_f64()),
            worker_wait_seconds = rounded(effort.worker_wait.as_secs_f64()),
            attempts = effort.attempts,
            hedges = effort.hedges,
            retries = effort.retries,
            chunks_fetched = effort.chunks_fetched,
            traceparent = self.trace.traceparent,
            request_id = self.trace.request_id,
            "job {verdict}"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_sets_is_bounded() {
        assert_eq!(list(BTreeSet::<&str>::new()), None);
        assert_eq!(list(["b", "a", "b"].into()).unwrap(), "a,b");
        let many = (0..10).map(|digit| digit.to_string());
        assert_eq!(list(many.collect()).unwrap(), "0,1,2,3,4,5,6,7 and 2 more");
        assert_eq!(list(["x".repeat(999)].into()).unwrap(), "x".repeat(128) + "...");
    }
}
