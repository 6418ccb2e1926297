//! SIGTERM and Ctrl-C. The first commits and hands over, for as long as Kafka answers; a second exits at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

// It runs no destructors, which RocksDB's and OpenSSL's threads would not survive.
use signal_hook::low_level::exit;
use tokio::signal::unix::{SignalKind, signal};

use crate::read::service::ReadService;
use crate::runtime::Instance;

/// Kafka is asked every two seconds.
const KAFKA_SILENCE: Duration = Duration::from_secs(4);
/// Within the 30 seconds that Kubernetes gives by default.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);
const CHECK_PAUSE: Duration = Duration::from_millis(100);

static IS_SIGNALLED: AtomicBool = AtomicBool::new(false);

pub fn is_signalled() -> bool {
    IS_SIGNALLED.load(Ordering::SeqCst)
}

pub fn watch(reads: &Arc<ReadService>) -> std::io::Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind)?;
        let reads = reads.clone();
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                let is_second = IS_SIGNALLED.swap(true, Ordering::SeqCst);
                if is_second {
                    exit(1);
                }
                let Some(instance) = reads.any_instance() else { exit(0) };
                tracing::info!("committing and handing over");
                instance.stop();
                tokio::spawn(exit_if_handover_stalls(instance));
            }
        });
    }
    Ok(())
}

/// Exits without a handover that cannot be made. That is as safe as a crash, which loses nothing.
async fn exit_if_handover_stalls(instance: Arc<Instance>) {
    let began = instance.clock.uptime();
    loop {
        tokio::time::sleep(CHECK_PAUSE).await;
        let now = instance.clock.uptime();
        if instance.monitoring.health.kafka_silence(now) > KAFKA_SILENCE || now > began + HANDOVER_TIMEOUT {
            instance.replicas.flush_stores();
            tracing::warn!("stopped without handing over, as Kafka does not answer in time; nothing is lost");
            let has_failed = instance.lifecycle.failure().is_some();
            exit(has_failed.into());
        }
    }
}
