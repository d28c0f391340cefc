//! Who gets the credit for a write. A write that skipped the service is never credited to the
//! previous event or actor.

use crate::diff::differ;
use crate::raw::Value;
use crate::rules::Rules;
use crate::stamp::{Command, Image};

/// The command behind a write.
pub(crate) struct Credit<'a> {
    pub command: Command<'a>,
    pub actor: Option<Value<'a>>,
}

pub(crate) fn of_insert<'a>(after: &Image<'a>, rules: &Rules) -> Option<Credit<'a>> {
    let is_copy = after.version.is_some_and(|version| version > 1);
    stated(after, rules).filter(|credit| !is_copy && !credit.command.deletes)
}

pub(crate) fn of_update<'a>(before: &Image<'_>, after: &Image<'a>, rules: &Rules) -> Option<Credit<'a>> {
    let mut credit = stated(after, rules)?;
    let earlier_id = before.last_event.and_then(|last_event| Command::id_in(last_event, &rules.stamp));
    let is_same_command = credit.command.id.is_some() && credit.command.id == earlier_id;
    // No command removes a part of the stamp: a missing version sorts before any.
    let went_back = after.version < before.version;
    let is_restamped =
        before.version != after.version || after.modified_on.is_some() && before.modified_on != after.modified_on;
    let is_new_event = || before.last_event.zip(after.last_event).is_none_or(|(before, after)| differ(before, after));
    if is_same_command || went_back || !(is_restamped || is_new_event()) {
        return None;
    }
    let actor_may_be_stale = !is_restamped && credit.command.id.is_none() && before.modified_by == after.modified_by;
    if actor_may_be_stale {
        credit.actor = None;
    }
    Some(credit)
}

pub(crate) fn of_delete<'a>(before: &Image<'a>, rules: &Rules) -> Option<Credit<'a>> {
    stated(before, rules).filter(|credit| credit.command.deletes)
}

fn stated<'a>(image: &Image<'a>, rules: &Rules) -> Option<Credit<'a>> {
    Some(Credit { command: Command::read(image.last_event?, rules)?, actor: image.modified_by })
}
