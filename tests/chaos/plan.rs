//! Which faults a seed stands for.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Kill,
    Terminate,
    Pause,
    Freeze,
    StepDown,
    KillPrimary,
    KillSecondary,
    FreezePrimary,
    LoseMajority,
    CutMongo,
    DoubtWrites,
    RestartBroker,
    FreezeBroker,
    CutBroker,
}

/// Each kind, how many of 40 faults are of it, and its name. Servers heal slowly, so theirs are rarer.
pub const MIX: [(Kind, usize, &str); 14] = [
    (Kind::Kill, 11, "SIGKILL of a replica"),
    (Kind::Terminate, 5, "SIGTERM of a replica"),
    (Kind::Pause, 2, "Short freeze of a replica"),
    (Kind::Freeze, 5, "Freeze of a replica past its lease"),
    (Kind::StepDown, 2, "Step-down of the primary"),
    (Kind::KillPrimary, 1, "SIGKILL of the primary"),
    (Kind::KillSecondary, 1, "SIGKILL of a secondary"),
    (Kind::FreezePrimary, 1, "Freeze of the primary"),
    (Kind::LoseMajority, 1, "Freeze of both secondaries"),
    (Kind::CutMongo, 4, "Cut connections to MongoDB"),
    (Kind::DoubtWrites, 2, "Writes applied but reported as failed"),
    (Kind::RestartBroker, 1, "SIGKILL of the broker"),
    (Kind::FreezeBroker, 1, "Freeze of the broker"),
    (Kind::CutBroker, 3, "Cut connections to the broker"),
];

/// What a fault occupies until it has healed. Faults on different targets overlap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Replica(usize),
    ReplicaSet,
    FailPoint,
    Broker,
    BrokerLink,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: Kind,
    pub target: Target,
    /// How long its target stays down.
    pub lasts: Duration,
}

impl Kind {
    pub fn name(self) -> &'static str {
        MIX.iter().find(|(kind, ..)| *kind == self).map_or("", |(.., name)| name)
    }
}

/// Every kind comes once before any repeats, so that a short run has them all.
pub fn draw(seed: u64, count: usize, replicas: usize) -> Vec<Fault> {
    let mut random = StdRng::seed_from_u64(seed);
    let rounds = (0..MIX[0].1).flat_map(|round| MIX.iter().filter(move |(_, share, _)| *share > round));
    let mut kinds: Vec<_> = rounds.cycle().take(count).map(|(kind, ..)| *kind).collect();
    // Shuffled within each 40, or the slow faults could all fall at the end.
    kinds.chunks_mut(MIX.iter().map(|(_, share, _)| share).sum()).for_each(|chunk| chunk.shuffle(&mut random));
    let fault = |kind| {
        let replica = Target::Replica(random.random_range(0..replicas));
        let (target, millis) = match kind {
            Kind::Kill | Kind::Terminate | Kind::Pause => (replica, 100..2000),
            Kind::Freeze => (replica, 9000..12_000),
            Kind::StepDown | Kind::KillPrimary | Kind::KillSecondary => (Target::ReplicaSet, 0..1000),
            // Long enough for an election.
            Kind::FreezePrimary | Kind::LoseMajority => (Target::ReplicaSet, 2500..4000),
            Kind::CutMongo | Kind::DoubtWrites => (Target::FailPoint, 500..1500),
            Kind::RestartBroker => (Target::Broker, 0..500),
            Kind::FreezeBroker => (Target::Broker, 1000..5000),
            Kind::CutBroker => (Target::BrokerLink, 200..2000),
        };
        Fault { kind, target, lasts: Duration::from_millis(random.random_range(millis)) }
    };
    kinds.into_iter().map(fault).collect()
}
