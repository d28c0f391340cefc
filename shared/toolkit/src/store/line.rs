//! When the next group of commands starts, and how large it gets.
//!
//! A transaction costs as much as dozens of commands, so groups should be large. But one transaction
//! uses one of the server's cores, and none while it waits for its commit, so the load goes in two halves.

pub(super) const MAX_GROUP: usize = 256;
const MAX_GROUPS: usize = 4;

/// Splitting this many entities would cost more than it gains.
const NEVER_SPLIT: usize = 16;

/// The groups that run and are not set aside.
#[derive(Default)]
pub(super) struct Line {
    groups: usize,
    commands: usize,
    /// The load when a group last left. Its callers tend to come back, but are not yet there to be counted.
    recent_load: usize,
}

impl Line {
    pub fn is_full(&self) -> bool {
        self.groups >= MAX_GROUPS
    }

    /// How many entities the next group may have, if it is due. `ready` leaves out commands whose entity is
    /// busy: those behind a locked entity would otherwise make all others wait for a group that cannot form.
    pub fn next_group(&self, ready: usize) -> Option<usize> {
        let half = self.recent_load.max(self.commands + ready) / 2;
        // A little under half, since a few of the callers always wait for a busy entity.
        let wanted = if self.groups == 0 { 1 } else { (half - half / 8).clamp(1, MAX_GROUP) };
        (ready >= wanted).then_some(half.max(NEVER_SPLIT))
    }

    pub fn enter(&mut self, commands: usize) {
        self.groups += 1;
        self.commands += commands;
    }

    pub fn leave(&mut self, commands: usize, ready: usize) {
        self.recent_load = self.commands + ready;
        self.groups -= 1;
        self.commands -= commands;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_command_starts_at_once_even_after_a_rush() {
        let mut line = Line::default();
        line.enter(200);
        line.leave(200, 0);
        assert!(line.next_group(1).is_some());
    }

    #[test]
    fn a_lopsided_load_is_evened_out() {
        let mut line = Line::default();
        line.enter(6);
        line.leave(6, 58);
        assert_eq!(line.next_group(58), Some(32));
        line.enter(32);
        assert_eq!((line.next_group(26), line.next_group(32)), (None, Some(32)));
    }

    #[test]
    fn a_flood_runs_in_a_few_full_groups() {
        let mut line = Line::default();
        for _ in 1..MAX_GROUPS {
            line.enter(MAX_GROUP);
            assert!(!line.is_full() && line.next_group(4000).is_some());
        }
        line.enter(MAX_GROUP);
        assert!(line.is_full());
    }

    #[test]
    fn a_full_group_does_not_wait_for_half_of_a_flood() {
        let mut line = Line::default();
        line.enter(MAX_GROUP);
        line.enter(MAX_GROUP);
        line.leave(MAX_GROUP, 4000);
        assert!(line.next_group(MAX_GROUP).is_some());
    }
}
