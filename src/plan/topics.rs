//! The names of an application's own topics.

use std::sync::Arc;

use super::RelationId;
use crate::state::Namespace;

#[derive(Debug)]
pub struct InternalTopics {
    pub prefix: String,
    /// See [`Lineage::topic_suffix`](super::Lineage::topic_suffix).
    suffix: String,
    /// One partition: the manifest, what each instance holds, and the assignments.
    pub control: Arc<str>,
    pub repartition: Arc<str>,
    pub dead_letters: Arc<str>,
    /// The recent changes of the views that are followed. It holds no state.
    pub history: Arc<str>,
    /// The checkpoints first, and then up to two for each relation: its lasting and its expiring stores. Then one for
    /// each index.
    pub changelogs: Vec<Changelog>,
}

#[derive(Debug)]
pub struct Changelog {
    pub topic: Arc<str>,
    pub namespace: Namespace,
    pub relation: Option<RelationId>,
    /// All its entries expire, so its start can be trimmed.
    pub is_expiring: bool,
}

impl InternalTopics {
    pub fn new(application: &str, suffix: &str) -> Self {
        let prefix = format!("{application}-vs-");
        let topic = format!("{prefix}checkpoints{suffix}").into();
        Self {
            control: format!("{prefix}control").into(),
            repartition: format!("{prefix}repartition{suffix}").into(),
            dead_letters: format!("{application}-dead-letters").into(),
            history: format!("{prefix}history").into(),
            changelogs: vec![Changelog { topic, namespace: Namespace::CHECKPOINT, relation: None, is_expiring: false }],
            prefix,
            suffix: suffix.to_owned(),
        }
    }

    pub fn changelog_name(&self, id: &str, is_expiring: bool) -> String {
        format!("{}{id}{}{}-changelog", self.prefix, self.suffix, if is_expiring { ".expiring" } else { "" })
    }

    pub fn add_changelog(&mut self, relation: RelationId, id: &str, is_expiring: bool) {
        let namespace = if is_expiring { Namespace::expiring(id) } else { Namespace::of(id) };
        let topic = self.changelog_name(id, is_expiring).into();
        self.changelogs.push(Changelog { topic, namespace, relation: Some(relation), is_expiring });
    }

    /// Whether it shares its namespace with one whose name comes first.
    pub fn clashes(&self, own: &Changelog) -> bool {
        self.changelogs.iter().any(|other| other.namespace == own.namespace && other.topic < own.topic)
    }

    pub fn checkpoints(&self) -> &Arc<str> {
        &self.changelogs[0].topic
    }

    pub fn changelogs_of(&self, relation: RelationId) -> impl Iterator<Item = &Changelog> {
        self.changelogs.iter().filter(move |changelog| changelog.relation == Some(relation))
    }
}
