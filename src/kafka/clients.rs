//! The clients that make admin requests, and are replaced after a failure.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::bindings::{self as sys, rd_kafka_admin_op_t as Operation};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};

use super::config::KafkaConfig;
use super::error::{Context, classify, failed};
use super::raw::{Owned, c_string, fetch_brokers, next_error, text};
use crate::broker::{BrokerError, Result};

pub const TIMEOUT: Duration = Duration::from_secs(5);
/// For what the controller must do, and not only say.
pub const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a request that has no answer yet looks for the reason.
const CHECK_MS: i32 = 250;
/// The quickest of this many requests counts as the round trip. The first may have to connect.
const ROUND_TRIP_PROBES: usize = 5;
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct AdminClients {
    pub config: KafkaConfig,
    current: Mutex<Arc<Clients>>,
    round_trip: OnceLock<Duration>,
}

struct Clients {
    admin: AdminClient<Context>,
    /// For the calls that the wrapper lacks. Unlike the admin client, it can be polled for its errors.
    client: BaseConsumer<Context>,
}

/// An event must not outlive its client.
pub struct Answer {
    pub event: Owned<sys::rd_kafka_event_t>,
    _clients: Arc<Clients>,
}

impl Clients {
    fn new(config: &KafkaConfig) -> Result<Arc<Self>> {
        let cannot_make = failed("make a Kafka client");
        Ok(Arc::new(Self {
            admin: config.client(&[]).create_with_context(config.context()).map_err(&cannot_make)?,
            client: config.consumer(&[]).create_with_context(config.context()).map_err(&cannot_make)?,
        }))
    }

    /// What has gone wrong with the connections since this was last asked.
    fn take_connection_error(&self, config: &KafkaConfig) -> Option<BrokerError> {
        while next_error(&self.client).is_some() {}
        self.client.context().take(&format!("reach Kafka at {}", config.brokers))
    }

    /// The admin client never asks for a token, as the others do when they are polled.
    fn renew_admin_token(&self) -> Result<()> {
        let Some(iam) = &self.admin.inner().context().iam else { return Ok(()) };
        let token = iam.token().map_err(BrokerError::Unavailable)?;
        let mut unused = [0; 128];
        // SAFETY: the client is alive, and the call copies the strings.
        unsafe {
            sys::rd_kafka_oauthbearer_set_token(
                self.admin.inner().native_ptr(),
                c_string(&token.value).as_ptr(),
                token.expires_at_ms,
                c"".as_ptr(),
                std::ptr::null_mut(),
                0,
                unused.as_mut_ptr(),
                unused.len(),
            )
        };
        Ok(())
    }
}

impl AdminClients {
    pub fn new(config: KafkaConfig) -> Result<Self> {
        Ok(Self { current: Mutex::new(Clients::new(&config)?), config, round_trip: OnceLock::new() })
    }

    /// Errors from before a request say nothing about it.
    fn ready(&self) -> Arc<Clients> {
        let clients = self.current.lock().clone();
        if let Some(error) = clients.take_connection_error(&self.config) {
            tracing::debug!("{error}");
        }
        clients
    }

    /// librdkafka would go on asking the controller, leader or coordinator that it has cached, long after that has moved.
    pub fn start_afresh(&self) {
        if let Ok(fresh) = Clients::new(&self.config) {
            // Closing takes a while, so it is done outside the lock.
            let stale = std::mem::replace(&mut *self.current.lock(), fresh);
            drop(stale);
        }
    }

    /// Makes a request by way of the wrapper.
    pub fn call<T>(&self, doing: &str, call: impl FnOnce(&AdminClient<Context>) -> KafkaResult<T>) -> Result<T> {
        let clients = self.ready();
        clients.renew_admin_token()?;
        let result = call(&clients.admin).map_err(failed(doing));
        if result.is_err() {
            self.start_afresh();
        }
        result
    }

    pub fn topic_names(&self) -> Result<Vec<String>> {
        let clients = self.ready();
        let metadata = clients.client.fetch_metadata(None, TIMEOUT);
        let metadata = metadata.map_err(|error| {
            clients.take_connection_error(&self.config).unwrap_or_else(|| failed("list topics")(error))
        })?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// It is measured once. Until a broker has answered every probe, it is zero.
    pub fn round_trip(&self) -> Duration {
        if let Some(&known) = self.round_trip.get() {
            return known;
        }
        let clients = self.current.lock().clone();
        #[expect(clippy::disallowed_methods, reason = "it times a real broker")]
        let probe = |_| {
            let began = Instant::now();
            fetch_brokers(clients.client.client(), PROBE_TIMEOUT).then(|| began.elapsed())
        };
        let times: Option<Vec<Duration>> = (0..ROUND_TRIP_PROBES).map(probe).collect();
        match times.into_iter().flatten().min() {
            Some(quickest) => *self.round_trip.get_or_init(|| quickest),
            None => Duration::ZERO,
        }
    }

    /// Makes a request by way of librdkafka itself, and waits for the event that answers it.
    pub fn request(
        &self,
        doing: &str,
        operation: Operation,
        send: impl FnOnce(*mut sys::rd_kafka_t, *mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
    ) -> Result<Answer> {
        let clients = self.ready();
        let client = clients.client.client().native_ptr();
        let is_change = matches!(
            operation,
            Operation::RD_KAFKA_ADMIN_OP_CREATETOPICS | Operation::RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS
        );
        let timeout = if is_change { CHANGE_TIMEOUT } else { TIMEOUT };
        let timeout_ms = timeout.as_millis() as i32;
        let mut cause = None;
        // SAFETY: the client outlives the queue and the options, and a non-null event is ours to destroy.
        let (code, detail) = unsafe {
            let queue = Owned(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy);
            let options = Owned(sys::rd_kafka_AdminOptions_new(client, operation), sys::rd_kafka_AdminOptions_destroy);
            let mut unused = [0; 128];
            sys::rd_kafka_AdminOptions_set_request_timeout(options.0, timeout_ms, unused.as_mut_ptr(), unused.len());
            send(client, options.0, queue.0);
            let mut event = Owned(std::ptr::null_mut(), sys::rd_kafka_event_destroy);
            for _ in 0..2 * timeout_ms / CHECK_MS {
                event.0 = sys::rd_kafka_queue_poll(queue.0, CHECK_MS);
                if !event.0.is_null() {
                    break;
                }
                cause = clients.take_connection_error(&self.config).or(cause);
                if let Some(refusal @ BrokerError::Refused(_)) = cause {
                    return Err(refusal);
                }
            }
            if event.0.is_null() {
                (Code::OperationTimedOut, String::new())
            } else {
                let code = Code::from(sys::rd_kafka_event_error(event.0));
                if code == Code::NoError {
                    return Ok(Answer { event, _clients: clients.clone() });
                }
                (code, text(sys::rd_kafka_event_error_string(event.0)))
            }
        };
        self.start_afresh();
        let cause = clients.take_connection_error(&self.config).or(cause);
        Err(cause.unwrap_or_else(|| classify(&format!("{doing} at {}", self.config.brokers), code, &detail)))
    }
}
