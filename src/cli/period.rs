//! Times as people type them.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::dates::{self, Written};
use crate::duration;
use crate::failure::{Failure, Result};

const DAY_MS: i64 = 86_400_000;

#[derive(clap::Args)]
pub struct Period {
    /// Only from this day or time on, or from this long ago, such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only up to this day or time, or up to this long ago
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl Period {
    /// Its start and its end in milliseconds. A day counts whole.
    pub fn bounds(&self, now: i64) -> Result<(Option<i64>, Option<i64>)> {
        let bound = |flag: &str, text: &str| {
            if let Ok(ago) = duration::parse(text) {
                return Ok(now - ago.as_millis() as i64);
            }
            let zone = TimeZone::system();
            let time = read_time(flag, text, &zone)
                .map_err(|failure| failure.help("write it as 2027-03-28, `2027-03-28 14:30` or 7d"))?;
            if flag == "--since" || !matches!(dates::parse(text, None), Ok(Written::Day(_))) {
                return Ok(time.as_millisecond());
            }
            // A day may have 23 or 25 hours, so its end is the start of the day that is under way 36 hours later.
            let next_day =
                crate::clock::instant(time.as_millisecond() + DAY_MS * 3 / 2).to_zoned_datetime(zone.clone());
            read_time(flag, &next_day.date().to_string(), &zone).map(Timestamp::as_millisecond)
        };
        let read = |flag, text: &Option<String>| text.as_deref().map(|text| bound(flag, text)).transpose();
        Ok((read("--since", &self.since)?, read("--until", &self.until)?))
    }
}

/// Reads the value of `flag`, in `zone` unless it has an offset.
pub fn read_time(flag: &str, text: &str, zone: &TimeZone) -> Result<Timestamp> {
    let in_zone = |time| zone.to_timestamp(time).map_err(|error| format!("is not a possible time: {error}"));
    let time = dates::parse(text, None).and_then(|written| match written {
        Written::Day(day) => in_zone(day.into()),
        Written::Local(time) => in_zone(time),
        other => other.in_utc(),
    });
    time.map_err(|_| {
        Failure::usage(format!("`{flag} {text}` is not a time"))
            .help("write it as 2027-03-28T01:00:00Z or `2027-03-28 01:00`")
    })
}
