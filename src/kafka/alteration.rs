//! Changes one setting of a topic. The wrapper's call would reset all the others.

use rdkafka::bindings::{self as sys, rd_kafka_admin_op_t as Operation};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::clients::AdminClients;
use super::raw::{Owned, c_string, check, slice, text};
use crate::broker::{BrokerError, Result};

pub fn alter_topic(clients: &AdminClients, topic: &str, key: &str, value: &str) -> Result<()> {
    let doing = format!("set {key} on topic {topic}");
    // SAFETY: the calls copy the strings and the resource, and the results are read while their event lives.
    unsafe {
        let kind = sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        let resource = Owned(
            sys::rd_kafka_ConfigResource_new(kind, c_string(topic).as_ptr()),
            sys::rd_kafka_ConfigResource_destroy,
        );
        let set = sys::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
        let added = sys::rd_kafka_ConfigResource_add_incremental_config(
            resource.0,
            c_string(key).as_ptr(),
            set,
            c_string(value).as_ptr(),
        );
        check(&doing, added)?;
        let answer = clients.request(
            &doing,
            Operation::RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS,
            |client, options, queue| {
                sys::rd_kafka_IncrementalAlterConfigs(client, [resource.0].as_mut_ptr(), 1, options, queue);
            },
        )?;
        let mut count = 0;
        let result = sys::rd_kafka_event_IncrementalAlterConfigs_result(answer.event.0);
        let altered = sys::rd_kafka_IncrementalAlterConfigs_result_resources(result, &raw mut count);
        for &outcome in slice(altered, count) {
            // Services refuse with codes of their own, and none of those is worth waiting out.
            if Code::from(sys::rd_kafka_ConfigResource_error(outcome)) != Code::NoError {
                let reason = text(sys::rd_kafka_ConfigResource_error_string(outcome));
                return Err(BrokerError::Refused(format!("cannot {doing}: {}", reason.trim_end_matches('.'))));
            }
        }
    }
    Ok(())
}
