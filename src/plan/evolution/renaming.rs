//! `renamed_from`: a view's state under a new name. It keeps its ids, so nothing that is stored moves.

use std::collections::BTreeMap;

use crate::plan::{Definition, Lineage, Plan};

impl Definition {
    /// With the names that `lineage` is about to give its views, as `plan` spells them.
    pub fn renamed(&self, lineage: &Lineage, plan: &Plan) -> Self {
        let mut renames = self.renames.clone();
        for (new, old) in lineage.coming_renames() {
            let written = self.renames.iter().find(|(_, name)| name.eq_ignore_ascii_case(old));
            let spelled = plan.find(new).map_or(new, |view| &plan.relations[view].name);
            renames.insert(written.map_or(old, |(written, _)| written).clone(), spelled.clone());
        }
        Self { renames, ..self.clone() }
    }
}

impl Lineage {
    /// Gives the builds the names that the next epoch will have. `plan` must be compiled with no lineage.
    pub fn rename(&mut self, plan: &Plan) {
        let mut renames = BTreeMap::new();
        for view in &plan.relations {
            let Some(old) = view.build.renamed_from.as_ref().filter(|_| !self.builds.contains_key(&view.id)) else {
                continue;
            };
            if self.move_build(old, &view.id) {
                renames.insert(view.id.clone(), old.clone());
            }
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
        self.renames.entry(self.epoch + 1).or_default().extend(renames);
    }

    /// Gives the builds the names in `plan` again, since the revision that came with these `renames` is abandoned.
    pub fn undo_renames(&mut self, renames: &BTreeMap<String, String>, plan: &Plan) {
        for (old, new) in renames {
            let new = new.to_lowercase();
            if self.move_build(&new, old) {
                self.renames.entry(self.epoch + 1).or_default().insert(old.clone(), new);
            }
        }
        for view in plan.relations.iter().filter(|_| !renames.is_empty()) {
            self.builds.entry(view.id.clone()).and_modify(|build| build.fingerprint.clone_from(&view.fingerprint));
        }
    }

    /// Says whether there was one.
    fn move_build(&mut self, from: &str, to: &str) -> bool {
        let Some(build) = self.builds.remove(from) else { return false };
        self.builds.insert(to.to_owned(), build);
        for supplies in self.supplies.values_mut() {
            if let Some(supply) = supplies.remove(from) {
                supplies.insert(to.to_owned(), supply);
            }
        }
        true
    }

    /// Those that [`Self::rename`] has just made: the old names, by the new ones.
    pub fn coming_renames(&self) -> impl Iterator<Item = (&String, &String)> {
        self.renames.get(&(self.epoch + 1)).into_iter().flatten()
    }
}
