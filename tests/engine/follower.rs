//! A client of one instance's part of a subscription.

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::Value;

use crate::format::RowWriter;
use crate::plan::Relation;
use crate::read::follow::{CatchUp, EditKind, Follow, FollowCursor, Message, Start, Subscription};
use crate::read::{QueryError, Scope};
use crate::runtime::Instance;

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: EditKind,
    pub row: String,
    pub id: String,
}

impl Event {
    pub fn text(&self) -> String {
        format!("{} {}", self.kind.name(), self.row.replace('"', ""))
    }

    pub fn apply(&self, view: &Relation, copy: &mut Vec<String>) {
        let key = |row: &str| {
            let row = serde_json::from_str::<Value>(row).unwrap();
            let key = view.table.as_ref().unwrap().key.as_ref().unwrap();
            key.iter().map(|&column| row[&view.columns[column].name].clone()).collect::<Vec<_>>()
        };
        let row = &self.row;
        match self.kind {
            EditKind::Insert => copy.push(row.clone()),
            EditKind::Delete => _ = copy.swap_remove(copy.iter().position(|held| held == row).expect(&view.name)),
            EditKind::Update => {
                let held = copy.iter_mut().find(|held| key(held) == key(row)).expect(&view.name);
                assert_ne!(std::mem::replace(held, row.clone()), *row, "{} was updated to itself", view.name);
            }
        }
    }
}

pub struct Follower {
    pub subscription: Subscription,
    pub cursor: FollowCursor,
    writer: RowWriter,
    /// From its catch-up.
    missed: Vec<Message>,
}

pub fn follow(view: &str) -> Follow {
    Follow { view: view.to_owned(), ..Follow::default() }
}

pub fn resuming(follow: &Follow, id: &str) -> Follow {
    Follow { start: Start::After(FollowCursor::parse(id).unwrap()), ..follow.clone() }
}

impl Follower {
    pub fn of_all_tasks(instance: &Arc<Instance>, follow: &Follow) -> Result<Self, QueryError> {
        Self::new(instance, follow, 0..instance.tasks())
    }

    pub fn new(
        instance: &Arc<Instance>,
        follow: &Follow,
        tasks: impl IntoIterator<Item = u32>,
    ) -> Result<Self, QueryError> {
        let writer = RowWriter::new(&instance.plan.relations[follow.locate(&instance.plan)?].columns);
        let cursor = follow.first_cursor(instance.tasks())?;
        let scope = Scope { tasks: tasks.into_iter().map(|task| (task, 0)).collect(), ..Scope::default() };
        let subscription = Subscription::begin(instance, follow, &scope)?;
        let missed = RefCell::new(Vec::new());
        if let Some(catch_up) = CatchUp::prepare(&subscription)? {
            let deliver = |message| {
                missed.borrow_mut().push(message);
                true
            };
            catch_up.run(&subscription, &deliver, &|| true)?;
        }
        Ok(Self { subscription, cursor, writer, missed: missed.take() })
    }

    pub fn messages(&mut self) -> Result<Vec<Message>, QueryError> {
        let mut messages = std::mem::take(&mut self.missed);
        while self.subscription.has_work() {
            messages.extend(self.subscription.advance()?);
        }
        Ok(messages)
    }

    pub fn events_of(&mut self, message: &Message) -> Vec<Event> {
        let mut events = Vec::new();
        match message {
            Message::Edits { task, to, edits } => {
                for edit in edits.read().unwrap() {
                    for _ in 0..edit.copies {
                        self.cursor.note_edit(*task, *to, edit.key);
                        let row = self.writer.text(edit.row).unwrap();
                        events.push(Event { kind: edit.kind, row, id: self.cursor.to_string() });
                    }
                }
            }
            Message::Reached(state) => self.cursor.note_position(state.task, state.position),
            Message::FrameEnd => {}
        }
        events
    }

    /// All that it can be told now.
    pub fn events(&mut self) -> Vec<Event> {
        self.messages().unwrap().iter().flat_map(|message| self.events_of(message)).collect()
    }

    pub fn texts(&mut self) -> Vec<String> {
        self.events().iter().map(Event::text).collect()
    }

    pub fn update(&mut self, view: &Relation, copy: &mut Vec<String>) {
        self.events().iter().for_each(|event| event.apply(view, copy));
    }
}
