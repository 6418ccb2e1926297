//! `renamed_from`: a view's state under a new name. It keeps its ids, so nothing that is stored moves.

use std::collections::BTreeMap;

use crate::plan::{Lineage, Plan};

impl Lineage {
    /// Gives the builds the names that the next epoch will have. `plan` must be compiled with no lineage.
    pub fn rename(&mut self, plan: &Plan) {
        let mut renames = BTreeMap::new();
        for view in &plan.relations {
            let Some(old) = view.build.renamed_from.as_ref().filter(|_| !self.builds.contains_key(&view.id)) else {
                continue;
            };
            let Some(build) = self.builds.remove(old) else { continue };
            self.builds.insert(view.id.clone(), build);
            for supplies in self.supplies.values_mut() {
                if let Some(supply) = supplies.remove(old) {
                    supplies.insert(view.id.clone(), supply);
                }
            }
            renames.insert(view.id.clone(), old.clone());
        }
        if renames.is_empty() {
            return;
        }
        for view in &plan.relations {
            if let Some(build) = self.builds.get_mut(&view.id)
                && view.build.former_fingerprint.as_ref() == Some(&build.fingerprint)
            {
                build.fingerprint.clone_from(&view.fingerprint);
            }
        }
        self.renames.insert(self.epoch + 1, renames);
    }

    /// Those that [`Self::rename`] has just made: the old names, by the new ones.
    pub fn coming_renames(&self) -> impl Iterator<Item = (&String, &String)> {
        self.renames.get(&(self.epoch + 1)).into_iter().flatten()
    }
}
