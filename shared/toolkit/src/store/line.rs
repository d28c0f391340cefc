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
    /// How many commands have to be ready for a group to start, if there is room for one.
    pub fn commands_wanted(&self, waiting: usize) -> Option<usize> {
        let half = self.half_the_load(waiting);
        match self.groups {
            0 => Some(1),
            // A little under half, since some commands wait for a busy entity.
            1..MAX_GROUPS => Some((half - half / 8).clamp(1, MAX_GROUP)),
            _ => None,
        }
    }

    pub fn entities_allowed(&self, waiting: usize) -> usize {
        self.half_the_load(waiting).max(NEVER_SPLIT)
    }

    pub fn enter(&mut self, commands: usize) {
        self.groups += 1;
        self.commands += commands;
    }

    pub fn leave(&mut self, commands: usize, waiting: usize) {
        self.recent_load = self.commands + waiting;
        self.groups -= 1;
        self.commands -= commands;
    }

    fn half_the_load(&self, waiting: usize) -> usize {
        self.recent_load.max(self.commands + waiting) / 2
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
        assert_eq!(line.commands_wanted(1), Some(1));
    }

    #[test]
    fn a_lopsided_load_is_evened_out() {
        let mut line = Line::default();
        line.enter(6);
        line.leave(6, 58);
        assert_eq!(line.entities_allowed(58), 32);
        line.enter(32);
        assert_eq!(line.commands_wanted(26), Some(28));
    }

    #[test]
    fn a_flood_runs_in_a_few_full_groups() {
        let mut line = Line::default();
        for _ in 1..MAX_GROUPS {
            line.enter(MAX_GROUP);
            assert_eq!(line.commands_wanted(4000), Some(MAX_GROUP));
        }
        line.enter(MAX_GROUP);
        assert_eq!(line.commands_wanted(4000), None);
    }
}
