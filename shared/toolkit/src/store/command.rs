//! A named command, made from a plain function.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{CommandError, Context, Creation, Decision, Entity, Events};

/// What a command does to its entity's existence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandKind {
    Create,
    Update,
    Delete,
}

/// A command with its input, ready to meet the entity.
pub(super) struct Prepared<E: Entity> {
    pub kind: CommandKind,
    pub decide: Box<Decide<E>>,
}

type Decide<E> = dyn Fn(Option<E>, &Context) -> Decided<E> + Send + Sync;
type Decided<E> = Result<(E, Events<<E as Entity>::Event>), CommandError>;
type Prepare<E, I> = dyn Fn(I, &Context) -> BoxFuture<'static, Result<Prepared<E>, CommandError>> + Send + Sync;

/// A command on entities of type `E` that takes an `I`.
///
/// Its function may run more than once when writers collide, so it must have no side effects.
pub struct Command<E: Entity, I> {
    name: &'static str,
    kind: CommandKind,
    prepare: Arc<Prepare<E, I>>,
}

impl<E: Entity, I> Clone for Command<E, I> {
    fn clone(&self) -> Self {
        Self { prepare: self.prepare.clone(), ..*self }
    }
}

impl<E: Entity, I: Send + Sync + 'static> Command<E, I> {
    /// A command that makes a new entity, and fails if its id is taken.
    pub fn create(name: &'static str, decide: fn(&I, &Context) -> Creation<E>) -> Self {
        Self::new(name, CommandKind::Create, move |entity, input, context| match entity {
            Some(_) => Err(CommandError::AlreadyExists),
            None => Ok(decide(input, context)?),
        })
    }

    /// A command that changes an entity.
    pub fn update(name: &'static str, decide: fn(&mut E, &I, &Context) -> Decision<E::Event>) -> Self {
        Self::new(name, CommandKind::Update, move |entity, input, context| {
            let mut entity = entity.ok_or(CommandError::NotFound)?;
            let events = decide(&mut entity, input, context)?;
            Ok((entity, events))
        })
    }

    /// A command that deletes an entity, on record with its event and actor.
    pub fn delete(name: &'static str, decide: fn(&E, &I, &Context) -> Decision<E::Event>) -> Self {
        Self::new(name, CommandKind::Delete, move |entity, input, context| {
            let entity = entity.ok_or(CommandError::NotFound)?;
            let events = decide(&entity, input, context)?;
            Ok((entity, events))
        })
    }

    /// Puts an async step in front, to authorize the caller or to fetch what the function needs.
    ///
    /// The step turns what callers send into the function's input. It runs once, outside the transaction.
    pub fn before<Sent, F>(self, step: impl Fn(Sent, Context) -> F + Send + Sync + 'static) -> Command<E, Sent>
    where
        F: Future<Output = Result<I, CommandError>> + Send + 'static,
    {
        let Self { name, kind, prepare } = self;
        let prepare: Arc<Prepare<E, Sent>> = Arc::new(move |sent, context| {
            let (stepping, prepare, context) = (step(sent, context.clone()), prepare.clone(), context.clone());
            Box::pin(async move { prepare(stepping.await?, &context).await })
        });
        Command { name, kind, prepare }
    }

    fn new(
        name: &'static str,
        kind: CommandKind,
        decide: impl Fn(Option<E>, &I, &Context) -> Decided<E> + Copy + Send + Sync + 'static,
    ) -> Self {
        let prepare: Arc<Prepare<E, I>> = Arc::new(move |input, _| {
            Box::pin(async move {
                Ok(Prepared { kind, decide: Box::new(move |entity, context| decide(entity, &input, context)) })
            })
        });
        Self { name, kind, prepare }
    }
}

impl<E: Entity, I> Command<E, I> {
    /// The last part of its route, and part of what an idempotency key stands for.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn kind(&self) -> CommandKind {
        self.kind
    }

    pub(super) fn prepare(&self, input: I, context: &Context) -> BoxFuture<'static, Result<Prepared<E>, CommandError>> {
        (self.prepare)(input, context)
    }
}
