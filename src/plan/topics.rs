//! The names of an application's own topics.

use std::sync::Arc;

use crate::state::Namespace;

#[derive(Debug)]
pub struct InternalTopics {
    pub prefix: String,
    /// One partition: the manifest, what each instance holds, and the assignments.
    pub control: Arc<str>,
    pub repartition: Arc<str>,
    pub dead_letters: Arc<str>,
    /// The checkpoints first, and then up to two for each relation: its lasting and its expiring stores.
    pub changelogs: Vec<Changelog>,
}

#[derive(Debug)]
pub struct Changelog {
    pub topic: Arc<str>,
    pub namespace: Namespace,
    pub relation: Option<usize>,
    /// All its entries expire, so its start can be trimmed.
    pub is_expiring: bool,
}

impl InternalTopics {
    pub fn new(application: &str) -> Self {
        let prefix = format!("{application}-vs-");
        let topic = format!("{prefix}checkpoints").into();
        Self {
            control: format!("{prefix}control").into(),
            repartition: format!("{prefix}repartition").into(),
            dead_letters: format!("{application}-dead-letters").into(),
            changelogs: vec![Changelog { topic, namespace: Namespace::CHECKPOINT, relation: None, is_expiring: false }],
            prefix,
        }
    }

    pub fn add_changelog(&mut self, relation: usize, name: &str, revision: u32, is_expiring: bool) {
        // No name has a dot, so no two relations can share a topic.
        let revision_part = if revision == 1 { String::new() } else { format!(".r{revision}") };
        let (kind, namespace) = match is_expiring {
            true => (".expiring", Namespace::expiring(name, revision)),
            false => ("", Namespace::of(name, revision)),
        };
        let topic = format!("{}{}{revision_part}{kind}-changelog", self.prefix, name.to_lowercase()).into();
        self.changelogs.push(Changelog { topic, namespace, relation: Some(relation), is_expiring });
    }

    pub fn checkpoints(&self) -> &Arc<str> {
        &self.changelogs[0].topic
    }

    pub fn changelogs_of(&self, relation: usize) -> impl Iterator<Item = &Changelog> {
        self.changelogs.iter().filter(move |changelog| changelog.relation == Some(relation))
    }
}
