//! A topology that a manifest has recorded, as this binary compiles it.
//!
//! The text is the same, so any difference from what the manifest says of it comes from the binary.

use std::collections::BTreeMap;

use crate::plan::{Build, Definition, Lineage, Plan};
use crate::sql;
use crate::task::Failure;

pub struct Recorded {
    /// Under its lineage. `None` if that is the instance's own plan.
    pub plan: Option<Plan>,
    /// Whether this binary refuses some of it. The plan then lacks the views concerned, and must not run.
    pub has_errors: bool,
    /// By name, in lower case.
    fingerprints: BTreeMap<String, String>,
}

impl Recorded {
    pub fn compile(definition: &Definition, lineage: &Lineage, own: &Plan) -> Result<Self, Failure> {
        if *definition == own.definition {
            let mut plan = None;
            if !own.follows(lineage) {
                plan = Some(sql::recompile(definition, lineage, own).map_err(Failure::Fatal)?);
            }
            return Ok(Self { plan, has_errors: false, fingerprints: fingerprints(own) });
        }
        // Fingerprints are those of a plan with no lineage.
        let first = sql::recompile_partly(definition, &Lineage::default(), own, &[]).map_err(Failure::Fatal)?;
        let fingerprints = fingerprints(&first.plan);
        if first.plan.follows(lineage) {
            return Ok(Self { plan: Some(first.plan), has_errors: first.has_errors, fingerprints });
        }
        let running = sql::recompile_partly(definition, lineage, own, &first.left_out).map_err(Failure::Fatal)?;
        Ok(Self { plan: Some(running.plan), has_errors: first.has_errors || running.has_errors, fingerprints })
    }

    /// A fingerprint covers a view's column types and names, which this binary may derive otherwise from the same text.
    pub fn update_fingerprints(&self, builds: &mut BTreeMap<String, Build>) {
        for (name, build) in builds {
            if let Some(fingerprint) = self.fingerprints.get(name) {
                build.fingerprint.clone_from(fingerprint);
            }
        }
    }
}

fn fingerprints(plan: &Plan) -> BTreeMap<String, String> {
    plan.declared().map(|(_, relation)| (relation.name.to_lowercase(), relation.fingerprint.clone())).collect()
}
