//! Closed pages, kept in memory up to a fixed size.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::feed::Rendered;

const MAX_BYTES: usize = 64 << 20;
/// A page never changes, but it can be pruned.
const MAX_AGE: Duration = Duration::from_secs(60);

/// Pages by their address, oldest out first.
#[derive(Default)]
pub(super) struct Cache(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    by_address: HashMap<String, Rendered>,
    arrivals: VecDeque<(Instant, String)>,
    bytes: usize,
}

impl Cache {
    pub fn get(&self, address: &str) -> Option<Rendered> {
        let mut pages = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        pages.evict();
        pages.by_address.get(address).cloned()
    }

    pub fn insert(&self, address: String, page: Rendered) {
        let mut pages = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !pages.by_address.contains_key(&address) {
            pages.bytes += page.body.len();
            pages.arrivals.push_back((Instant::now(), address.clone()));
            pages.by_address.insert(address, page);
            pages.evict();
        }
    }
}

impl Pages {
    fn evict(&mut self) {
        while let Some((_, address)) =
            self.arrivals.pop_front_if(|(time, _)| self.bytes > MAX_BYTES || time.elapsed() > MAX_AGE)
        {
            self.bytes -= self.by_address.remove(&address).map_or(0, |page| page.body.len());
        }
    }
}
