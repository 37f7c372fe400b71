//! A model's time, and the fading or the expiry of old rows.
//!
//! Rather than shrink every stored weight at each tick, the clock makes new rows heavier (forward
//! decay): a row that arrives now is stored with its weight times [`Clock::unit`]. Before the unit
//! can overflow, the clock resets it and has the model scale its weights down once.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Chunk;
use crate::base::{Result, require};

/// The half-lives between two resets of the unit.
const MOST_LEVELS: f64 = 64.0;
const DEFAULT_GAP_IN_SPANS: f64 = 1000.0;

/// A moment: a plain number, or a date as seconds since 1970.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Time {
    pub value: f64,
    pub is_date: bool,
}

/// A length of time: a plain number, or a duration in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub length: f64,
    pub is_duration: bool,
}

impl From<(f64, bool)> for Span {
    fn from((length, is_duration): (f64, bool)) -> Self {
        Self { length, is_duration }
    }
}

#[derive(Clone, Copy)]
pub struct Timestamps<'a> {
    pub values: &'a [f64],
    pub are_dates: bool,
}

/// What drives a clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Drive {
    Rows,
    Numbers,
    Dates,
}

impl Drive {
    fn of(timestamps: Option<Timestamps>) -> Self {
        match timestamps {
            None => Self::Rows,
            Some(Timestamps { are_dates: false, .. }) => Self::Numbers,
            Some(Timestamps { are_dates: true, .. }) => Self::Dates,
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Rows => "no timestamps",
            Self::Numbers => "numbers as timestamps",
            Self::Dates => "datetime64 timestamps",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    /// A clock has at most one of these two spans.
    half_life: Option<Span>,
    max_age: Option<Span>,
    max_gap: Option<f64>,
    /// Open until a chunk decides it.
    drive: Option<Drive>,
    /// The latest timestamp, or the count of rows.
    now: Option<f64>,
    /// The base-2 logarithm of the unit.
    level: f64,
    /// The faded count of rows, times the unit.
    rows: f64,
}

/// What a move of the clock asks of the model.
#[derive(Clone, Copy, Default)]
pub struct Lapse {
    /// The factor that every stored weight must now be multiplied by.
    pub rescale: Option<f64>,
    pub half_lives: f64,
}

impl Clock {
    pub fn fading(half_life: Option<Span>, max_gap: Option<Span>) -> Result<Self> {
        Self { half_life, ..Self::default() }.with_gap(max_gap)
    }

    pub fn expiring(max_age: Option<Span>, max_gap: Option<Span>) -> Result<Self> {
        Self { max_age, ..Self::default() }.with_gap(max_gap)
    }

    fn with_gap(self, max_gap: Option<Span>) -> Result<Self> {
        if let (Some((name, span)), Some(max_gap)) = (self.span(), max_gap) {
            require!(
                span.is_duration == max_gap.is_duration,
                "{name} and max_gap must both be numbers or both be timedeltas"
            );
        }
        let default_gap = self.span().map(|(_, span)| span.length * DEFAULT_GAP_IN_SPANS);
        Ok(Self { max_gap: max_gap.map(|span| span.length).or(default_gap), ..self })
    }

    /// The span that gives time a meaning, with the name of its parameter.
    fn span(&self) -> Option<(&'static str, Span)> {
        self.half_life
            .map(|span| ("half_life", span))
            .or(self.max_age.map(|span| ("max_age", span)))
    }

    pub fn max_age(&self) -> Option<f64> {
        self.max_age.map(|span| span.length)
    }

    pub fn has_started(&self) -> bool {
        self.now.is_some()
    }

    /// Whether a row of this time is older than `max_age`.
    #[inline]
    pub fn has_outlived(&self, time: f64) -> bool {
        self.now.zip(self.max_age()).is_some_and(|(now, max_age)| now - time > max_age)
    }

    /// A time of this clock, on the clock that it was merged into.
    pub fn translate(&self, time: f64, merged: &Self) -> f64 {
        match self.now {
            None => merged.now().value,
            Some(now) if self.drive == Some(Drive::Rows) => time + (merged.now().value - now),
            Some(_) => time,
        }
    }

    pub fn is_sound(&self) -> bool {
        (0.0..=MOST_LEVELS).contains(&self.level)
            && self.now.is_none_or(f64::is_finite)
            && self.span().is_none_or(|(_, span)| span.length > 0.0)
    }

    pub fn now(&self) -> Time {
        Time { value: self.now.unwrap_or(0.0), is_date: self.drive == Some(Drive::Dates) }
    }

    /// The stored weight of a row of weight 1 that arrives now.
    #[inline]
    pub fn unit(&self) -> f64 {
        if self.level == 0.0 { 1.0 } else { self.level.exp2() }
    }

    /// How many rows the model remembers, after fading.
    pub fn horizon(&self) -> f64 {
        self.rows / self.unit()
    }

    /// Checks the timestamps of a chunk of `count` rows, at least one, without moving.
    pub fn admit(&self, timestamps: Option<Timestamps>, count: usize) -> Result<()> {
        self.check_drive(Drive::of(timestamps))?;
        let Some(Timestamps { values, .. }) = timestamps else {
            return Ok(());
        };
        require!(values.len() == count, "timestamps has {} values for {count} rows", values.len());
        for (row, time) in values.iter().enumerate() {
            require!(time.abs() < 1e300, "the timestamp of row {row} is missing or not finite");
        }
        let Some(max_gap) = self.max_gap else {
            return Ok(());
        };
        // With no clock yet, the bulk of the chunk says when it is: its first row may be wrong.
        let mut clock = self.reading_for(timestamps).unwrap_or_else(|| {
            *values.to_vec().select_nth_unstable_by((count - 1) / 2, f64::total_cmp).1
        });
        for (row, &time) in values.iter().enumerate() {
            require!(
                time - clock <= max_gap,
                "the timestamp of row {row} is {:?} ahead of the clock, more than max_gap \
                 ({max_gap:?}); if that much time has really passed, call advance(now) first",
                time - clock
            );
            clock = clock.max(time);
        }
        Ok(())
    }

    fn check_drive(&self, given: Drive) -> Result<()> {
        let Some((name, span)) = self.span() else {
            return Ok(());
        };
        match (span.is_duration, given == Drive::Dates) {
            (true, false) => require!(false, "a timedelta {name} needs datetime64 timestamps"),
            (false, true) => require!(false, "datetime64 timestamps need a timedelta {name}"),
            _ => {}
        }
        let drive = self.drive.unwrap_or(given);
        require!(
            drive == given,
            "{name} cannot change its unit: earlier rows had {}, but these have {}",
            drive.describe(),
            given.describe()
        );
        Ok(())
    }

    /// The clock's reading, if it is on the same scale as these timestamps.
    fn reading_for(&self, timestamps: Option<Timestamps>) -> Option<f64> {
        self.now.filter(|_| self.drive.is_none_or(|drive| drive == Drive::of(timestamps)))
    }

    /// Moves past some admitted rows of a chunk.
    #[inline]
    pub fn pass(&mut self, timestamps: Option<Timestamps>, rows: Range<usize>) -> Lapse {
        let (before, count) = (self.reading_for(timestamps), rows.len() as f64);
        let (now, elapsed) = match timestamps {
            None => (before.unwrap_or(0.0) + count, count),
            Some(timestamps) => {
                let times = timestamps.values[rows].iter().copied();
                let now = times.chain(before).fold(f64::MIN, f64::max);
                (now, now - before.unwrap_or(now))
            }
        };
        (self.drive, self.now) = (Some(Drive::of(timestamps)), Some(now));
        let lapse = self.elapse(elapsed);
        self.rows += count * self.unit();
        lapse
    }

    /// What passing a chunk would do, if it is admitted.
    #[inline]
    pub fn foresee(&self, chunk: Chunk) -> Lapse {
        let rows = chunk.timestamps.map_or(chunk.matrix.height, |times| times.values.len());
        if self.fades() { self.clone().pass(chunk.timestamps, 0..rows) } else { Lapse::default() }
    }

    /// The stored weight, for each unit of its own, of the row at `index` among those just passed.
    #[inline]
    pub fn factor(&self, timestamps: Option<Timestamps>, index: usize, passed: usize) -> f64 {
        let Some(half_life) = self.half_life else {
            return 1.0;
        };
        let age = match timestamps {
            None => (passed - 1 - index) as f64,
            Some(timestamps) => self.now().value - timestamps.values[index],
        };
        (self.level - age / half_life.length).exp2()
    }

    /// The same for each of the rows just passed, unless nothing fades.
    pub fn factors(&self, timestamps: Option<Timestamps>, passed: usize) -> Option<Vec<f64>> {
        self.fades()
            .then(|| (0..passed).map(|index| self.factor(timestamps, index, passed)).collect())
    }

    /// Counts rows that have no age, as in a batch fit.
    pub fn hold(&mut self, count: usize) {
        self.rows += count as f64 * self.unit();
    }

    /// Stops fading for the rows of a fit, if it goes by a duration: they have no timestamps.
    pub fn set_aside_duration(&mut self) -> Option<Self> {
        self.has_duration().then(|| std::mem::take(self))
    }

    /// Ends a fit of so many rows, with what [`Self::set_aside_duration`] gave.
    pub fn take_up(&mut self, timed: Option<Self>, count: usize) {
        if let Some(clock) = timed {
            *self = clock;
            self.hold(count);
        }
        // The next chunk may start any scale of time, at which what was learned counts as current.
        (self.drive, self.now) = (None, None);
    }

    pub fn fades(&self) -> bool {
        self.half_life.is_some()
    }

    fn has_duration(&self) -> bool {
        self.half_life.is_some_and(|span| span.is_duration)
    }

    /// Moves to `now`, unless that is in the past.
    pub fn advance(&mut self, now: Time) -> Result<Lapse> {
        require!(now.value.abs() < 1e300, "now is missing or not finite");
        let drive = match self.drive {
            _ if now.is_date => Some(Drive::Dates),
            Some(Drive::Dates) => Some(Drive::Numbers),
            numeric => numeric,
        };
        self.check_drive(drive.unwrap_or(Drive::Numbers))?;
        let before = self.now.filter(|_| self.drive == drive).unwrap_or(now.value);
        (self.drive, self.now) = (drive, Some(before.max(now.value)));
        Ok(self.elapse((now.value - before).max(0.0)))
    }

    /// Moves to the later of two clocks. Also returns the factor that brings weights stored under
    /// `other` into this clock's unit. Clocks that count rows are both taken to show the present.
    pub fn merge(&mut self, other: &Self) -> Result<(Lapse, f64)> {
        let (mut lapse, mut their_age) = (Lapse::default(), 0.0);
        if let Some(drive) = other.drive {
            self.check_drive(drive)?;
            if drive == Drive::Rows {
                let ours = self.reading_for(None).unwrap_or(0.0);
                self.now = Some(ours + other.now().value);
            } else {
                lapse = self.advance(other.now())?;
                their_age = self.now().value - other.now().value;
            }
            self.drive = Some(drive);
        }
        let faded = self.half_life.map_or(0.0, |span| their_age / span.length);
        let factor = (self.level - other.level - faded).exp2();
        self.rows += other.rows * factor;
        Ok((lapse, factor))
    }

    #[inline]
    fn elapse(&mut self, time: f64) -> Lapse {
        let half_lives = self.half_life.map_or(0.0, |span| time / span.length);
        self.level += half_lives;
        let rescale = (self.level > MOST_LEVELS).then(|| {
            let factor = (-std::mem::take(&mut self.level)).exp2();
            self.rows *= factor;
            factor
        });
        Lapse { rescale, half_lives }
    }
}
