//! The steps that prepare a deployment, at each start of an instance.

use std::sync::Arc;

use super::change::{self, Change};
use super::checks::{check_first_start, check_readable, check_sources, topics_to_read};
use super::deployment::{Agreement, DeployRequest, Deployment, Prepared};
use super::manifest::Manifest;
use super::manifest_log::ManifestLog;
use super::recorded::Recorded;
use super::stale::{self, Differences};
use super::topics::{
    control_topic, ensure, expiring_tables, history_topic, output_topics, state_topics, verify_configs,
};
use super::{compaction_lag, journal_topics, settlement, topic_settings};
use crate::broker::Broker;
use crate::plan::Plan;
use crate::sql;
use crate::task::{FORMAT, Failure};

/// [`prepare_or_wait`], for a caller that cannot wait for other instances to stop.
pub fn prepare(
    own: &Arc<Plan>,
    broker: &dyn Broker,
    request: DeployRequest,
    register_schemas: &dyn Fn(&Plan) -> Result<(), Failure>,
) -> Result<Deployment, Failure> {
    match prepare_or_wait(own, broker, request, register_schemas)? {
        Prepared::Ready(deployment) => Ok(*deployment),
        Prepared::Waiting(reason) => Err(Failure::Fatal(reason)),
    }
}

/// Checks the sources, creates and verifies the application's topics, and changes its topology if the time has come.
/// `register_schemas` is given each plan that may come to run, and can refuse it.
pub fn prepare_or_wait(
    own: &Arc<Plan>,
    broker: &dyn Broker,
    request: DeployRequest,
    register_schemas: &dyn Fn(&Plan) -> Result<(), Failure>,
) -> Result<Prepared, Failure> {
    journal_topics::prepare(own, broker)?;
    let sources = check_sources(own, broker, |_| false)?;
    let control = ensure(broker, &[control_topic(own)])?.remove(0);
    let mut log = ManifestLog::open(own, broker, &control)?;
    let mut manifest = match log.manifest()? {
        Some(manifest) => manifest,
        None => {
            check_first_start(own, broker)?;
            register_schemas(own)?;
            let most_partitions = sources.iter().map(|info| info.partitions).max();
            let tasks = own.tasks.or(most_partitions).unwrap_or(1);
            log.propose(&Manifest::first(own, broker, tasks)?)?
        }
    };
    manifest.verify_topics(broker)?;
    if request.agreement == Agreement::Settled(manifest.lineage.epoch) {
        let plan = running_plan(&manifest, own)?;
        manifest = log.propose(&settlement::settled(&manifest, &plan, broker)?)?;
        let done = plan.settlement().map(settlement::describe).unwrap_or_default();
        tracing::info!("{done}; this is epoch {}", manifest.lineage.epoch);
    }
    // What the examination alters counts only if it leads to a new manifest.
    let mut examined = manifest.clone();
    let (differences, mut recorded) = stale::examine(&mut examined, own)?;
    let is_own = manifest.definition.as_ref() == Some(&own.definition);
    if !is_own || manifest.is_restored || manifest.format < FORMAT || !differences.is_empty() {
        let mut change = Change::new(&examined, &differences, own, broker, request.accepted)?;
        if let Some(refusal) = change::refusal(&change.actions, is_own) {
            return Err(refusal);
        }
        check_readable(&topics_to_read(own, &change.actions), broker)?;
        // What the new topology cannot do must stop its first instance, and not all of them at the switch. So these
        // writes come after every check, but before any wait: by its end, no instance of the old version is left.
        register_schemas(own)?;
        ensure(broker, &output_topics(own, manifest.tasks))?;
        let is_agreed = is_change_agreed(&manifest, request, broker)?;
        if is_agreed && let Some(mut draft) = change.draft.take() {
            draft.manifest.create_topics(&draft.plan, broker)?;
            manifest = log.propose(&draft.manifest)?;
            if manifest.layouts != draft.manifest.layouts {
                // A rival's manifest counts, and it may be of another version.
                return Err(Failure::Retry("another instance has just changed the topology".to_owned()));
            }
            change::report(&change, &manifest, is_own);
            recorded = None;
        } else if let Some(reason) = reason_to_wait(&differences, recorded.as_ref()) {
            return Ok(Prepared::Waiting(reason));
        } else if is_own {
            tracing::info!("keeping to stored format {}, until every instance has this version", manifest.format);
        } else {
            tracing::info!("running the application's present topology, until every instance has this one's");
        }
    }

    let plan = match recorded {
        Some(recorded) => recorded.plan.map_or_else(|| own.clone(), Arc::new),
        None => running_plan(&manifest, own)?,
    };
    let mut internal = state_topics(&plan, manifest.tasks);
    internal.push(control_topic(own));
    manifest.tombstone_life_ms = verify_configs(broker, &internal)?;
    compaction_lag::add_lag(&plan, broker)?;
    let mut written = output_topics(&plan, manifest.tasks);
    written.push(history_topic(&plan, manifest.tasks));
    ensure(broker, &written)?;
    register_schemas(&plan)?;
    warn_of_data_loss(&manifest, &plan, broker)?;
    let topic_settings = topic_settings::read(&plan, broker)?;
    Ok(Prepared::Ready(Box::new(Deployment { plan, own: own.clone(), manifest, topic_settings })))
}

/// It is if the leader has found so in this epoch, if a reset or a restore has left no topology to run, or if the instance
/// is alone.
fn is_change_agreed(manifest: &Manifest, request: DeployRequest, broker: &dyn Broker) -> Result<bool, Failure> {
    let is_unused = manifest.definition.is_none() || (manifest.is_restored && manifest.format == FORMAT);
    if request.agreement == Agreement::Unanimous(manifest.lineage.epoch) || is_unused {
        return Ok(true);
    }
    Ok(broker.group_members()?.iter().all(|member| member.instance == request.instance))
}

/// An instance runs what the manifest has until the others agree to a change, unless it has a reason not to.
///
/// Every instance of this version has the same reason, and so stays out of the group. The group therefore empties, and
/// the first to see that makes the change, which ends the wait of the rest.
fn reason_to_wait(differences: &Differences, recorded: Option<&Recorded>) -> Option<String> {
    let cause = match differences.stale.first_key_value() {
        Some((name, stale)) => format!("`{name}` cannot be shared with them, since {}", stale.reason),
        None if recorded.is_some_and(|recorded| recorded.has_errors) => {
            "this version does not accept the topology that they run".to_owned()
        }
        None => return None,
    };
    Some(format!("waiting for the instances of the other version to stop: {cause}"))
}

fn running_plan(manifest: &Manifest, own: &Arc<Plan>) -> Result<Arc<Plan>, Failure> {
    let Some(definition) = &manifest.definition else {
        return Err(Failure::Retry("a view has just been reset".to_owned()));
    };
    if *definition == own.definition && own.follows(&manifest.lineage) {
        return Ok(own.clone());
    }
    let plan = sql::recompile(definition, &manifest.lineage, own).map_err(Failure::Fatal)?;
    Ok(Arc::new(plan))
}

fn warn_of_data_loss(manifest: &Manifest, plan: &Plan, broker: &dyn Broker) -> Result<(), Failure> {
    for (name, build) in manifest.lineage.builds.iter().filter(|(_, build)| !build.missing_history.is_empty()) {
        let topics = build.missing_history.join(", ");
        tracing::warn!("`{name}` lacks the oldest records of {topics}, which were gone when it was built");
    }
    for (view, reason) in expiring_tables(plan, broker)? {
        tracing::warn!("`{}`: {reason}", view.name);
    }
    Ok(())
}
