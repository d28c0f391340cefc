//! Given, when, then: tests of commands without a database.

use std::fmt::Debug;

use super::{Context, Creation, Decision, Entity, Refusal};
use crate::Time;

/// The start of a test: an entity, or none, and the circumstances of the command.
pub struct Given<State> {
    state: State,
    context: Context,
}

/// What a command did, with assertions on it.
pub struct Then<E: Entity>(Result<(E, Vec<E::Event>), Refusal>);

impl<State> Given<State> {
    pub fn state(state: State) -> Self {
        Self { state, context: Context::new("test".into(), None, Default::default()) }
    }

    pub fn actor(mut self, actor: impl Into<String>) -> Self {
        self.context.actor = Some(actor.into());
        self
    }

    pub fn roles<const N: usize>(mut self, roles: [&str; N]) -> Self {
        self.context.roles = roles.map(String::from).into();
        self
    }

    pub fn now(mut self, now: Time) -> Self {
        self.context.now = now;
        self
    }
}

impl Given<()> {
    pub fn nothing() -> Self {
        Self::state(())
    }

    /// Runs a command that creates an entity.
    pub fn when_created<E: Entity, I>(self, command: fn(&I, &Context) -> Creation<E>, input: I) -> Then<E> {
        Then(command(&input, &self.context).map(|(entity, events)| (entity, events.list)))
    }
}

impl<E: Entity> Given<E> {
    /// Runs a command that changes the entity.
    pub fn when<I>(mut self, command: fn(&mut E, &I, &Context) -> Decision<E::Event>, input: I) -> Then<E> {
        Then(command(&mut self.state, &input, &self.context).map(|events| (self.state, events.list)))
    }

    /// Runs a command that deletes the entity.
    pub fn when_deleted<I>(self, command: fn(&E, &I, &Context) -> Decision<E::Event>, input: I) -> Then<E> {
        Then(command(&self.state, &input, &self.context).map(|events| (self.state, events.list)))
    }
}

impl<E: Entity<Event: PartialEq + Debug>> Then<E> {
    /// Asserts the events, `[]` for "no change", and returns the entity for further assertions.
    #[track_caller]
    pub fn then(self, expected: impl AsRef<[E::Event]>) -> E {
        let (entity, events) = match self.0 {
            Ok(accepted) => accepted,
            Err(refusal) => panic!("expected {:?}, but the command was refused: {refusal:?}", expected.as_ref()),
        };
        assert_eq!(events, expected.as_ref(), "the command's events (left) are not the expected ones");
        entity
    }

    /// Asserts a refusal with this code.
    #[track_caller]
    pub fn then_refused(self, code: &str) {
        match self.0 {
            Ok((_, events)) => panic!("expected the refusal {code:?}, but the command gave {events:?}"),
            Err(refusal) => assert_eq!(refusal.code, code, "the command was refused for another reason"),
        }
    }
}
