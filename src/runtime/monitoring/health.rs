//! Why an instance cannot work, if it cannot. Each actor notes its own trouble, and clears it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::broker::Partition;

/// Trouble that has lasted this long is a stall.
const STALL_AFTER: Duration = Duration::from_secs(15);
/// After such a silence the group has forgotten this instance, and old connections may be dead without knowing it.
const LONG_SILENCE: Duration = Duration::from_secs(10);
/// Far longer than any call that an actor makes may take.
const HUNG_AFTER: Duration = Duration::from_secs(600);

/// Why an instance is stalled. A cause explains any that are listed after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Kafka,
    Disk,
    Commit,
    Registry,
}

impl Cause {
    pub const ALL: [Self; 4] = [Self::Kafka, Self::Disk, Self::Commit, Self::Registry];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kafka => "kafka",
            Self::Disk => "disk",
            Self::Commit => "commit",
            Self::Registry => "registry",
        }
    }
}

/// What is in trouble.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Disk,
    Group,
    Worker(usize),
    /// One of a worker's partitions, which waits for a schema.
    Partition(usize, Partition),
}

struct Trouble {
    since: Duration,
    reason: String,
}

struct Contact {
    heard_at: Duration,
    /// Why the last request failed, if it did.
    failure: Option<String>,
}

/// Times are by the clock's uptime.
pub struct Health {
    kafka: Mutex<Contact>,
    troubles: Mutex<BTreeMap<Subject, Trouble>>,
    /// How often Kafka has come back after a long silence.
    returns: AtomicU64,
    has_worked: AtomicBool,
    /// By actor: when its present step began.
    steps: Mutex<BTreeMap<usize, Duration>>,
}

impl Health {
    pub fn new(now: Duration) -> Self {
        Self {
            kafka: Mutex::new(Contact { heard_at: now, failure: None }),
            troubles: Mutex::default(),
            returns: AtomicU64::new(0),
            has_worked: AtomicBool::new(false),
            steps: Mutex::default(),
        }
    }

    pub fn note_contact(&self, now: Duration, failure: Option<String>) {
        let mut contact = self.kafka.lock();
        if failure.is_none() {
            if contact.failure.is_some() && now >= contact.heard_at + LONG_SILENCE {
                self.returns.fetch_add(1, Ordering::Relaxed);
            }
            contact.heard_at = now;
        }
        contact.failure = failure;
    }

    pub fn kafka_silence(&self, now: Duration) -> Duration {
        now.saturating_sub(self.kafka.lock().heard_at)
    }

    /// When this rises, clients should be made anew.
    pub fn kafka_returns(&self) -> u64 {
        self.returns.load(Ordering::Relaxed)
    }

    /// Trouble that goes on keeps its start, and gets the new reason.
    pub fn note(&self, subject: Subject, since: Duration, reason: String) {
        let mut troubles = self.troubles.lock();
        let since = troubles.get(&subject).map_or(since, |earlier| earlier.since);
        troubles.insert(subject, Trouble { since, reason });
    }

    pub fn has(&self, subject: &Subject) -> bool {
        self.troubles.lock().contains_key(subject)
    }

    pub fn clear(&self, is_over: impl Fn(&Subject) -> bool) {
        self.troubles.lock().retain(|subject, _| !is_over(subject));
    }

    /// Each cause that has the instance stalled, with a reason.
    pub fn stalls(&self, now: Duration) -> BTreeMap<Cause, String> {
        let mut stalls = BTreeMap::new();
        let silence = self.kafka_silence(now);
        if silence >= STALL_AFTER {
            let failure = self.kafka.lock().failure.clone().unwrap_or_else(|| "it does not answer".to_owned());
            stalls.insert(Cause::Kafka, format!("Kafka has been out of reach for {} s: {failure}", silence.as_secs()));
        }
        for (subject, Trouble { since, reason }) in self.troubles.lock().iter() {
            let seconds = now.saturating_sub(*since).as_secs();
            let (cause, reason) = match subject {
                Subject::Disk => (Cause::Disk, reason.clone()),
                _ if seconds < STALL_AFTER.as_secs() => continue,
                Subject::Group | Subject::Worker(_) => {
                    (Cause::Commit, format!("no commit has been possible for {seconds} s: {reason}"))
                }
                Subject::Partition(_, partition) => {
                    (Cause::Registry, format!("{partition} has waited {seconds} s for a schema: {reason}"))
                }
            };
            stalls.entry(cause).or_insert(reason);
        }
        stalls
    }

    pub fn note_commit(&self) {
        self.has_worked.store(true, Ordering::Relaxed);
    }

    /// Whether the process has committed, which shows that its credentials and rights were once right.
    pub fn has_worked(&self) -> bool {
        self.has_worked.load(Ordering::Relaxed)
    }

    pub fn note_step(&self, actor: usize, now: Duration) {
        self.steps.lock().insert(actor, now);
    }

    /// Whether an actor has stopped stepping. Nothing outside the process can cause that, so a restart would help.
    pub fn is_hung(&self, now: Duration) -> bool {
        self.steps.lock().values().any(|began| now > *began + HUNG_AFTER)
    }
}
