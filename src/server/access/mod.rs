//! The tokens that clients may bear, and what each grants.

mod file;

use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use subtle::ConstantTimeEq;

use self::file::{NamedToken, read_tokens};
use super::setting_file::{FileError, SettingFile, watch};
use crate::plan::Plan;
use crate::read::Grant;

pub struct Tokens {
    /// `--token`. Without it, anyone may do everything.
    unlimited: Option<Arc<str>>,
    everything: Arc<Grant>,
    /// Those of `--access`.
    named: RwLock<Vec<NamedToken>>,
}

fn is_same_secret(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

impl Tokens {
    pub fn new(unlimited: Option<&str>) -> Arc<Self> {
        let everything = Arc::new(Grant::everything());
        Arc::new(Self { unlimited: unlimited.map(Arc::from), everything, named: RwLock::default() })
    }

    /// Reads `--access`, now and whenever it changes. `plan` is for warnings of names that it lacks.
    pub fn watch(self: &Arc<Self>, path: &Path, plan: Arc<Plan>) -> Result<(), FileError> {
        let file = SettingFile::read("--access", path)?;
        self.replace_named(&file, &plan)?;
        let tokens = self.clone();
        watch(vec![file], move |files| tokens.replace_named(&files[0], &plan));
        Ok(())
    }

    fn replace_named(&self, file: &SettingFile, plan: &Plan) -> Result<(), FileError> {
        let named = read_tokens(file, self.unlimited.as_deref(), plan)?;
        *self.named.write() = named;
        Ok(())
    }

    pub fn are_required(&self) -> bool {
        self.unlimited.is_some()
    }

    /// The same `Arc` until the file changes.
    pub fn grant_of(&self, token: &str) -> Option<Arc<Grant>> {
        if self.unlimited.as_deref().is_none_or(|secret| is_same_secret(secret, token)) {
            return Some(self.everything.clone());
        }
        // All are compared, so the time taken says nothing of any.
        let mut grant = None;
        for named in self.named.read().iter() {
            if is_same_secret(&named.secret, token) {
                grant = Some(named.grant.clone());
            }
        }
        grant
    }

    /// Every token, for a protocol in which the client proves that it knows one without sending it.
    pub fn secrets(&self) -> Vec<Arc<str>> {
        let mut secrets = Vec::from_iter(self.unlimited.clone());
        secrets.extend(self.named.read().iter().map(|named| named.secret.clone()));
        secrets
    }
}
