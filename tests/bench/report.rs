//! Figures, their medians and spread, and the verdict on each target.

use std::fmt::{self, Display};

pub const HEADER: &str = "| Row | Measure | lastevent | Beside | Its figure | Ratio | Target |\n\
                          |---|---|--:|---|--:|--:|---|";

/// One value from one run.
pub struct Figure {
    measure: String,
    value: f64,
}

/// A bound on our median divided by a rival's.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// All figures of one row.
pub struct Results {
    subject: String,
    series: Vec<Series>,
}

/// One contender's values for one measure, in ascending order.
struct Series {
    measure: String,
    contender: String,
    values: Vec<f64>,
    target: Option<Target>,
}

impl Figure {
    /// `measure` includes the unit.
    pub fn new(measure: impl Into<String>, value: f64) -> Self {
        Self { measure: measure.into(), value }
    }
}

impl Results {
    pub fn of(subject: impl Display) -> Self {
        Self { subject: subject.to_string(), series: Vec::new() }
    }

    pub fn record(&mut self, contender: impl Display, figures: Vec<Figure>) {
        for Figure { measure, value } in figures {
            let values = &mut self.series_mut(&measure, &contender).values;
            values.push(value);
            values.sort_by(f64::total_cmp);
        }
    }

    pub fn target(mut self, measure: &str, rival: impl Display, target: Target) -> Self {
        self.series_mut(measure, rival).target = Some(target);
        self
    }

    /// The table's lines under [`HEADER`]: one for each measure and rival.
    pub fn lines(&self, row: &str) -> String {
        let measured = self.series.iter().filter(|series| !series.values.is_empty());
        let (ours, theirs): (Vec<_>, Vec<_>) = measured.partition(|series| series.contender == self.subject);
        let mut lines = String::new();
        for ours in ours {
            let rivals = theirs.iter().filter(|rival| rival.measure == ours.measure);
            let mut comparisons: Vec<_> = rivals.map(|rival| ours.beside(rival)).collect();
            if comparisons.is_empty() {
                comparisons.push("| | |".into());
            }
            for comparison in comparisons {
                lines += &format!("| {row} | {} | {ours} | {comparison} |\n", ours.measure);
            }
        }
        lines
    }

    fn series_mut(&mut self, measure: &str, contender: impl Display) -> &mut Series {
        let contender = contender.to_string();
        let found = self.series.iter().position(|series| series.measure == measure && series.contender == contender);
        let index = found.unwrap_or_else(|| {
            self.series.push(Series { measure: measure.into(), contender, values: Vec::new(), target: None });
            self.series.len() - 1
        });
        &mut self.series[index]
    }
}

impl Series {
    fn median(&self) -> f64 {
        let count = self.values.len();
        self.values[(count - 1) / 2].midpoint(self.values[count / 2])
    }

    fn beside(&self, rival: &Self) -> String {
        let ratio = self.median() / rival.median();
        let verdict = rival.target.map_or_default(|target| target.verdict(ratio));
        format!("{} | {rival} | {}× | {verdict}", rival.contender, rounded(ratio))
    }
}

impl Target {
    fn verdict(self, ratio: f64) -> String {
        let (sign, bound, met) = match self {
            Self::AtLeast(bound) => ('≥', bound, ratio >= bound),
            Self::AtMost(bound) => ('≤', bound, ratio <= bound),
        };
        format!("{sign} {}×: {}", rounded(bound), if met { "met" } else { "**missed**" })
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.measure, rounded(self.value))
    }
}

impl Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (least, most) = (self.values[0], self.values[self.values.len() - 1]);
        write!(f, "{} ({}–{})", rounded(self.median()), rounded(least), rounded(most))
    }
}

/// Three significant digits, or the whole number if that has more.
fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}
