//! The workers that a config starts.

use lastevent::Config;
use lastevent::config::Collection;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Worker {
    Publish,
    Audit,
}

impl Worker {
    pub const ALL: [Self; 2] = [Self::Publish, Self::Audit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Publish => lastevent_publisher::WORKER,
            Self::Audit => lastevent_auditor::WORKER,
        }
    }

    pub fn follows(self, config: &Config, collection: &Collection) -> bool {
        match self {
            Self::Publish => collection.publish && config.rabbitmq.is_some(),
            Self::Audit => collection.audit,
        }
    }
}
