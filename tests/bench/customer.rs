//! Made-up customers and the commands on them, stamped as a service would stamp them.

use bson::{DateTime, Document, doc};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Precedes the serial number of a change in its `commandId`. Nothing else in a document contains it.
const SERIAL_MARK: char = '~';

/// Smaller customers have only a status.
const FULL_PROFILE_BYTES: usize = 700;

/// What a later event adds to the stamp, on average.
const EVENT_DATA_BYTES: usize = 60;

const CITIES: &[&str] = &["Sofia", "Graz", "Porto", "Tartu", "Malmö", "Ghent", "Brno", "Turin"];
const STREETS: &[&str] = &["Mill Lane", "Harbour Road", "Station Square", "Orchard Way"];
const TRADES: &[&str] = &["Anvils", "Gears", "Kites", "Lanterns", "Ropes", "Sprockets"];
const STATUSES: &[&str] = &["active", "trial", "paused", "overdue", "closed"];

/// The same size gives the same sequence of customers and commands, apart from their times.
pub struct Customers {
    document_bytes: usize,
    random: StdRng,
}

/// The serial number of the change that a message describes, in any encoding that keeps text as it is.
/// A message may also hold the previous state, whose number is lower.
pub fn serial_in(message: &[u8]) -> Option<usize> {
    let marked = message.split(|&byte| char::from(byte) == SERIAL_MARK).skip(1);
    marked.filter_map(|rest| str::from_utf8(rest.get(..9)?).ok()?.parse().ok()).max()
}

impl Customers {
    pub fn new(document_bytes: usize) -> Self {
        Self { document_bytes, random: StdRng::seed_from_u64(1) }
    }

    /// A new customer, with as many orders as bring it closest to the wanted size.
    pub fn register(&mut self, entity: usize, serial: usize) -> Document {
        let mut customer = doc! { "_id": id(entity), "status": "trial" };
        let mut stamp = doc! { "version": 1_i64, "createdOn": DateTime::now() };
        stamp.extend(self.stamp("Registered", doc! {}, serial));
        if self.document_bytes >= FULL_PROFILE_BYTES {
            customer.extend(self.profile(entity));
            let room = self.document_bytes.saturating_sub(size(&customer) + size(&stamp) + EVENT_DATA_BYTES);
            let order_bytes = size(&self.order());
            let orders = (room + order_bytes / 2) / order_bytes;
            customer.insert("orders", (0..orders).map(|_| self.order()).collect::<Vec<_>>());
        }
        customer.extend(stamp);
        customer
    }

    /// A statement for the `update` command that changes a few fields and the stamp.
    pub fn change(&mut self, entity: usize, serial: usize) -> Document {
        let kinds = if self.document_bytes >= FULL_PROFILE_BYTES { 4 } else { 1 };
        let (event, data) = match self.random.random_range(0..kinds) {
            0 => ("StatusSet", doc! { "status": self.pick(STATUSES) }),
            1 => ("Relocated", doc! { "address": self.address() }),
            2 => ("ContactChanged", doc! { "contact": self.contact() }),
            _ => ("CreditLimitSet", doc! { "creditLimit": self.cents() }),
        };
        let mut fields = data.clone();
        fields.extend(self.stamp(event, data, serial));
        doc! { "q": { "_id": id(entity) }, "u": { "$set": fields, "$inc": { "version": 1 } } }
    }

    fn stamp(&mut self, event: &str, data: Document, serial: usize) -> Document {
        // It starts at random, as a UUID would, so that an index on it is no cheaper than in real life.
        let command_id = format!("{:08x}{SERIAL_MARK}{serial:09}", self.random.random::<u32>());
        doc! {
            "lastModifiedOn": DateTime::now(),
            "lastModifiedBy": format!("u-{}", self.random.random_range(1..200)),
            "lastEvent": { "type": event, "data": data, "commandId": command_id },
        }
    }

    fn profile(&mut self, entity: usize) -> Document {
        doc! {
            "name": format!("Example {} {entity} Ltd", self.pick(TRADES)),
            "address": self.address(),
            "contact": self.contact(),
            "creditLimit": self.cents(),
            "tags": [self.pick(TRADES), self.pick(CITIES)],
            "preferences": { "language": "en", "newsletter": self.random.random::<bool>() },
        }
    }

    fn address(&mut self) -> Document {
        doc! {
            "street": format!("{} {}", self.random.random_range(1..200), self.pick(STREETS)),
            "city": self.pick(CITIES),
            "postcode": self.random.random_range(1000..9999).to_string(),
        }
    }

    fn contact(&mut self) -> Document {
        doc! {
            "email": format!("office-{}@example.com", self.random.random::<u16>()),
            "phone": format!("+00 555 {}", self.random.random_range(100_000..999_999)),
        }
    }

    fn order(&mut self) -> Document {
        doc! {
            "number": format!("o-{:08x}", self.random.random::<u32>()),
            "placedOn": DateTime::from_millis(self.random.random_range(1_600_000_000_000..1_700_000_000_000)),
            "item": self.pick(TRADES),
            "quantity": self.random.random_range(1..50),
            "total": self.cents(),
            "note": format!("Deliver to {}, gate {}", self.pick(STREETS), self.random.random_range(1..9)),
        }
    }

    fn cents(&mut self) -> i64 {
        self.random.random_range(100..5_000_000)
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words[self.random.random_range(0..words.len())]
    }
}

fn id(entity: usize) -> String {
    format!("c-{entity}")
}

fn size(document: &Document) -> usize {
    document.to_vec().map_or(0, |bytes| bytes.len())
}
