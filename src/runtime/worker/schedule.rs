//! When a worker commits, and for how long it takes input in a round.
//!
//! Input is committed once in each commit interval. What follows from it is committed at once, since the next input
//! waits for that. In a backlog a round takes input for several intervals, so that this wait is a small share.
//! For the same reason, a backlog's commits are further apart if the broker is far away.

use std::ops::Range;
use std::time::Duration;

use super::catch_up::Intake;
use crate::task::{RoundInput, Stage};

/// In a backlog, input is taken for this many round trips between commits, if that is longer than the interval.
/// A commit takes about eight.
const INPUT_ROUND_TRIPS: u32 = 32;
const LONGEST_FAR_INPUT: Duration = Duration::from_secs(1);
/// In a backlog, a round takes input for this long. It is the same for all workers, since each waits for the last.
const ROUND_INPUT: Duration = Duration::from_secs(1);
/// Or for this many commits, if the broker is far away.
const FAR_ROUND_COMMITS: u32 = 4;

/// How far a session is with its first backlog, whose end does not wait for the interval.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FirstBacklog {
    Awaited,
    Reading,
    /// What is left is too little to count as a backlog, and may not have been fetched yet.
    Tail,
    Committed,
}

pub struct Schedule {
    interval: Duration,
    /// What takes its place in a backlog.
    backlog_interval: Duration,
    /// For how long a round takes input in a backlog.
    input_time: Duration,
    /// When the last commit of input began and ended.
    last_intake: Option<Range<Duration>>,
    /// How long the last two took.
    intake_times: [Duration; 2],
    last_commit_at: Duration,
    /// When the last commit ended that was not for appends, which come at any time.
    reading_since: Duration,
    /// Whether the sources have been polled since the last commit of input, and whether they have run out.
    has_polled: bool,
    has_idled: bool,
    first_backlog: FirstBacklog,
    /// As of the last poll.
    has_backlog: bool,
    stage: Stage,
    intake: Intake,
    /// The last worker to close its input may never see that stage, since its own commit ends the round.
    has_closed: bool,
    /// Whether every task was seen to have closed its input, in the round under way.
    is_draining: bool,
    /// When a round was last seen to be under way.
    last_round_at: Option<Duration>,
    /// When input could last be taken again, after it had been closed.
    opened_at: Option<Duration>,
}

impl Schedule {
    pub fn new(interval: Duration, round_trip: Duration) -> Self {
        let far_input = LONGEST_FAR_INPUT.min(INPUT_ROUND_TRIPS * round_trip);
        Self {
            interval,
            backlog_interval: interval.max(far_input),
            input_time: ROUND_INPUT.max(FAR_ROUND_COMMITS * far_input),
            last_intake: None,
            intake_times: [Duration::ZERO; 2],
            last_commit_at: Duration::ZERO,
            reading_since: Duration::ZERO,
            has_polled: false,
            has_idled: false,
            first_backlog: FirstBacklog::Awaited,
            has_backlog: false,
            stage: Stage::Ended,
            intake: Intake::Usual,
            has_closed: false,
            is_draining: false,
            last_round_at: None,
            opened_at: None,
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// `is_draining` says that every task has closed its input.
    pub fn note_stage(&mut self, stage: Stage, is_draining: bool, now: Duration) {
        if self.has_closed && stage != Stage::Closed {
            self.is_draining = false;
            self.opened_at = Some(now);
        }
        self.has_closed = stage == Stage::Closed;
        self.is_draining |= is_draining;
        if stage != Stage::Ended {
            self.last_round_at = Some(now);
        }
        self.stage = stage;
    }

    pub fn note_intake(&mut self, intake: Intake) {
        self.intake = intake;
    }

    pub fn may_read(&self) -> bool {
        self.stage != Stage::Closed && matches!(self.intake, Intake::Usual | Intake::KeepOpen)
    }

    /// About how far apart its commits of input are. One that has stalled does not count.
    pub fn commit_time(&self) -> Duration {
        let [earlier, last] = self.intake_times;
        self.interval.max(earlier.min(last))
    }

    pub fn note_poll(&mut self, has_read: bool, has_backlog: bool) {
        self.has_polled = true;
        self.has_idled = !has_backlog && (self.has_idled || !has_read);
        self.has_backlog = has_backlog;
        if has_backlog && self.first_backlog != FirstBacklog::Committed {
            self.first_backlog = FirstBacklog::Reading;
        }
    }

    pub fn note_commit(&mut self, round_input: RoundInput, appends: usize, time: Range<Duration>) {
        if appends == 0 {
            self.reading_since = time.end;
        }
        self.last_commit_at = time.end;
        self.has_closed |= round_input.is_last();
        if round_input != RoundInput::None {
            self.intake_times = [self.intake_times[1], time.end.saturating_sub(time.start)];
            self.last_intake = Some(time);
            self.first_backlog = match self.first_backlog {
                FirstBacklog::Reading if self.has_idled => FirstBacklog::Tail,
                FirstBacklog::Tail if self.has_idled => FirstBacklog::Committed,
                unchanged => unchanged,
            };
            self.has_polled = false;
            self.has_idled = false;
        }
    }

    /// With time to spare, commits of input start an interval apart. A backlog gets a whole interval of reading
    /// between them, since each may change every key.
    pub fn due_in(&self, now: Duration) -> Duration {
        let is_in_first_backlog = matches!(self.first_backlog, FirstBacklog::Reading | FirstBacklog::Tail);
        let due_at = match &self.last_intake {
            _ if self.stage == Stage::Closed => self.last_commit_at + self.interval,
            None => return Duration::ZERO,
            Some(_) if self.has_idled && is_in_first_backlog => return Duration::ZERO,
            Some(last) if self.has_idled => last.start + self.interval,
            Some(last) if self.has_backlog => last.end.max(self.reading_since) + self.backlog_interval,
            Some(last) => last.end + self.interval,
        };
        due_at.saturating_sub(now)
    }

    /// A session's first commit comes before any input. After that, no round passes the sources over.
    pub fn is_input_due(&self, now: Duration) -> bool {
        self.stage != Stage::Closed
            && self.due_in(now).is_zero()
            && (self.has_polled || self.last_intake.is_none() || !self.may_read())
    }

    fn is_input_over(&self, now: Duration) -> bool {
        let input_time = if self.has_backlog { self.input_time } else { self.interval };
        let is_time_over = self.has_polled && self.opened_at.is_none_or(|at| now >= at + input_time);
        match self.intake {
            Intake::Usual => self.has_idled || is_time_over,
            Intake::KeepOpen | Intake::Pause => false,
            Intake::CloseNow | Intake::CloseEarly => true,
        }
    }

    /// Whether any work that there is should be committed now.
    pub fn is_due(&self, now: Duration) -> bool {
        match self.stage {
            Stage::Ended => self.is_input_due(now),
            Stage::Open => self.is_input_due(now) || self.is_input_over(now),
            // While others still take input, more messages are coming.
            Stage::Closed => self.is_draining || self.due_in(now).is_zero(),
        }
    }

    /// For a commit that may take input. With `must_close`, a backlog alone does not keep the round open.
    pub fn round_input(&self, must_close: bool, now: Duration) -> RoundInput {
        match self.stage {
            Stage::Closed => RoundInput::None,
            _ if self.intake == Intake::CloseEarly => RoundInput::CloseEarly,
            _ if (must_close && self.intake == Intake::Usual) || self.is_input_over(now) => RoundInput::Close,
            _ => RoundInput::Continue,
        }
    }

    /// Whether an append should not be a round's input now. Else a steady flow of them would leave no time between rounds.
    pub fn puts_appends_off(&self, now: Duration) -> bool {
        let has_had_rounds = self.last_round_at.is_some_and(|at| now < at + 2 * self.interval);
        self.stage == Stage::Closed || (self.stage == Stage::Ended && has_had_rounds && !self.is_input_due(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// A round has ended at 50 ms, and it has just committed input in the next.
    fn in_open_round(round_trip: Duration) -> Schedule {
        let mut schedule = Schedule::new(ms(100), round_trip);
        schedule.note_stage(Stage::Closed, true, ms(0));
        schedule.note_stage(Stage::Open, false, ms(50));
        schedule.note_commit(RoundInput::Continue, 0, ms(50)..ms(60));
        schedule
    }

    #[test]
    fn a_wait_for_a_fetch_does_not_close_a_round_in_a_backlog() {
        let mut schedule = in_open_round(Duration::ZERO);
        schedule.note_poll(false, true);
        assert!(!schedule.is_due(ms(70)));
        assert_eq!(schedule.round_input(false, ms(160)), RoundInput::Continue);
        assert_eq!(schedule.round_input(false, ms(1050)), RoundInput::Close);

        schedule.note_poll(false, false);
        assert!(schedule.is_due(ms(70)));
        assert_eq!(schedule.round_input(false, ms(70)), RoundInput::Close);
    }

    #[test]
    fn the_worker_that_ends_a_round_takes_input_in_the_next_for_as_long_as_the_others() {
        let mut schedule = in_open_round(Duration::ZERO);
        schedule.note_commit(RoundInput::Close, 0, ms(1050)..ms(1060));
        schedule.note_stage(Stage::Ended, false, ms(1060));
        schedule.note_poll(true, true);
        assert_eq!(schedule.round_input(false, ms(1160)), RoundInput::Continue);
    }

    #[test]
    fn input_that_never_pauses_keeps_a_round_open_for_an_interval_unless_it_is_a_backlog() {
        let mut schedule = in_open_round(Duration::ZERO);
        schedule.note_poll(true, false);
        assert_eq!(schedule.round_input(false, ms(140)), RoundInput::Continue);
        assert_eq!(schedule.round_input(false, ms(150)), RoundInput::Close);
    }

    #[test]
    fn a_backlog_is_read_for_a_whole_interval_after_the_commits_that_publish_a_round() {
        let mut schedule = in_open_round(Duration::ZERO);
        schedule.note_commit(RoundInput::Close, 0, ms(160)..ms(200));
        schedule.note_stage(Stage::Ended, false, ms(200));
        schedule.note_commit(RoundInput::None, 0, ms(200)..ms(400));
        schedule.note_poll(true, true);
        assert_eq!(schedule.due_in(ms(410)), ms(90));
    }

    #[test]
    fn appends_do_not_put_off_the_commit_of_a_backlog() {
        let mut schedule = in_open_round(Duration::ZERO);
        schedule.note_poll(true, true);
        schedule.note_commit(RoundInput::None, 1, ms(140)..ms(150));
        assert!(schedule.is_due(ms(160)));
    }

    #[test]
    fn the_end_of_the_first_backlog_is_committed_at_once() {
        let mut schedule = Schedule::new(ms(1000), Duration::ZERO);
        schedule.note_commit(RoundInput::Close, 0, ms(0)..ms(5));
        schedule.note_poll(false, false);
        schedule.note_commit(RoundInput::Close, 0, ms(5)..ms(10));
        let after_input = |(has_backlog, now)| {
            schedule.note_poll(true, has_backlog);
            schedule.note_poll(false, false);
            let due_in = schedule.due_in(now);
            schedule.note_commit(RoundInput::Close, 0, now..now);
            due_in
        };
        let inputs = [(true, ms(300)), (false, ms(350)), (true, ms(400))];
        assert_eq!(inputs.map(after_input), [ms(0), ms(0), ms(950)]);
    }

    #[test]
    fn a_far_broker_spaces_commits_out_only_in_a_backlog() {
        let mut schedule = in_open_round(ms(20));
        schedule.note_poll(true, true);
        assert_eq!(schedule.due_in(ms(60)), ms(640));
        schedule.note_poll(true, false);
        assert_eq!(schedule.due_in(ms(60)), ms(100));
    }
}
