//! Reading dates as feeds and people write them. What could mean two dates is refused.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use regex::{Captures, Regex};

/// As much as the text says.
pub enum Written {
    Day(Date),
    /// A time on some wall clock.
    Local(DateTime),
    /// With an offset or a zone of its own.
    Zoned(ZonedDateTime),
    /// A point in time that belongs to no place: one that ends in `Z`, or a count of seconds.
    Instant(Timestamp),
}

impl Written {
    /// The instant, taking a date that names no zone to be in UTC.
    pub fn in_utc(self) -> Result<Timestamp> {
        match self {
            Self::Day(day) => Offset::UTC.to_timestamp(day.into()).map_err(impossible),
            Self::Local(time) => Offset::UTC.to_timestamp(time).map_err(impossible),
            Self::Zoned(at) => Ok(at.timestamp()),
            Self::Instant(at) => Ok(at),
        }
    }
}

/// The rest of a sentence that starts with the text.
type Result<T> = std::result::Result<T, String>;

const NOT_A_DATE: &str = "is not a date that can be read; give its pattern, as in `to_datetime('%d %m %Y')`";
const AMBIGUOUS: &str = "could start with the day or the month; pass `dayfirst=true` or `dayfirst=false`";

/// Three letters of a name will do, where they fit one month. English, German, French, Spanish,
/// Italian, Portuguese and Dutch.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
];

/// Words that add nothing to a date.
const FILLERS: &str = "st nd rd th er of the at on de del le um den uhr \
    mon tue tues wed thu thur thurs fri sat sun monday tuesday wednesday thursday friday saturday sunday \
    mo di mi do fr sa so montag dienstag mittwoch donnerstag freitag samstag sonntag \
    lundi mardi mercredi jeudi vendredi samedi dimanche lunes martes miércoles jueves viernes sábado domingo à";

/// Those of RFC 2822, and others that stand for one offset alone.
#[rustfmt::skip]
const ZONES: &[(&str, i8)] = &[
    ("est", -5), ("edt", -4), ("cst", -6), ("cdt", -5), ("mst", -7), ("mdt", -6), ("pst", -8), ("pdt", -7),
    ("wet", 0), ("west", 1), ("cet", 1), ("cest", 2), ("mez", 1), ("mesz", 2), ("eet", 2), ("eest", 3), ("bst", 1),
    ("akst", -9), ("akdt", -8), ("hst", -10), ("brt", -3), ("wat", 1), ("sast", 2), ("eat", 3), ("wib", 7), ("awst", 8),
    ("msk", 3), ("hkt", 8), ("sgt", 8), ("jst", 9), ("kst", 9), ("aest", 10), ("aedt", 11), ("nzst", 12), ("nzdt", 13),
];

pub fn parse(text: &str, day_first: Option<bool>) -> Result<Written> {
    const LONGEST: usize = 100;
    if text.len() > LONGEST {
        return Err(NOT_A_DATE.into());
    }
    if let Some(instant) = since_1970(text) {
        return Ok(Written::Instant(instant));
    }
    match Pieces::parse(text) {
        Ok(pieces) => from_iso(&pieces).map_err(impossible),
        Err(_) => from_words(&text.to_lowercase(), day_first),
    }
}

pub fn parse_as(pattern: &str, text: &str) -> Result<Written> {
    let mismatch = |error| format!("does not fit the pattern: {error}");
    let fields = strtime::parse(pattern, text).map_err(mismatch)?;
    if let Some(instant) = fields.timestamp() {
        Ok(Written::Instant(instant))
    } else if fields.offset().is_some() || fields.iana_time_zone().is_some() {
        fields.to_zoned_datetime().map(Written::Zoned).map_err(mismatch)
    } else {
        fields.to_datetime().map(Written::Local).map_err(mismatch)
    }
}

fn impossible(error: jiff::Error) -> String {
    format!("is not a date that exists: {error}")
}

/// Seconds or milliseconds. Shorter numbers are more likely a year or a day such as 20270105.
fn since_1970(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let count = whole.parse().ok().filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))?;
    match whole.len() {
        9 | 10 => Timestamp::from_second(count).ok(),
        13 => Timestamp::from_millisecond(count).ok(),
        _ => None,
    }
}

fn from_iso(pieces: &Pieces) -> std::result::Result<Written, jiff::Error> {
    let Some(time) = pieces.time() else { return Ok(Written::Day(pieces.date())) };
    let local = pieces.date().to_datetime(time);
    Ok(match (pieces.offset(), pieces.to_time_zone()?) {
        (None, None) => Written::Local(local),
        (None, Some(zone)) => Written::Zoned(local.to_zoned_datetime(zone)?),
        (Some(PiecesOffset::Zulu), None) => Written::Instant(Offset::UTC.to_timestamp(local)?),
        (Some(offset), zone) => {
            let offset = offset.to_numeric_offset();
            Written::Zoned(offset.to_timestamp(local)?.to_zoned_datetime(zone.unwrap_or(TimeZone::fixed(offset))))
        }
    })
}

fn from_words(text: &str, day_first: Option<bool>) -> Result<Written> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x) (?: t | (?-u:\b) ) (?<hour>[0-9]{1,2})
            (?: :(?<minute>[0-9]{2}) (?: :(?<second>[0-9]{2}) (?:[.,][0-9]+)? )? (?: \s*(?<half>[ap])\.?m(?-u:\b)\.? )?
              | \s*(?<bare_half>[ap])\.?m(?-u:\b)\.? )
            \s* (?: (?<zone>[a-z]{1,4})(?-u:\b) )?
            \s* (?: (?<sign>[+-])(?<hours>[0-9]{1,2}) :? (?<minutes>[0-9]{2})? (?-u:\b) )?
            (?: \s*\([a-z\x20]*\) )?";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let Some(clock) = CLOCK.captures(text) else { return day(text, day_first).map(Written::Day) };
    let span = clock.get_match().range();
    let word = clock.name("zone").map_or("", |word| word.as_str());
    let named = ZONES.iter().find(|(name, _)| *name == word).map(|(_, hours)| Offset::constant(*hours));
    let is_utc = ["z", "ut", "utc", "gmt"].contains(&word);
    // A word after the time that names no zone may be the month.
    let unused = if named.is_some() || is_utc { "" } else { word };
    let date = day(&format!("{} {unused} {}", &text[..span.start], &text[span.end..]), day_first)?;
    let local = date.to_datetime(time(&clock)?);
    match offset(&clock)?.or(named) {
        Some(offset) => local.to_zoned_datetime(TimeZone::fixed(offset)).map(Written::Zoned).map_err(impossible),
        None if is_utc => Offset::UTC.to_timestamp(local).map(Written::Instant).map_err(impossible),
        None => Ok(Written::Local(local)),
    }
}

fn number(clock: &Captures, name: &str) -> i8 {
    clock.name(name).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0)
}

fn time(clock: &Captures) -> Result<Time> {
    let hour = match (number(clock, "hour"), clock.name("half").or(clock.name("bare_half")).map(|half| half.as_str())) {
        (12, Some("a")) => 0,
        (hour @ 1..12, Some("p")) => hour + 12,
        (hour, _) => hour,
    };
    // A leap second is read as the one before it.
    let second = Some(number(clock, "second")).filter(|second| *second != 60).unwrap_or(59);
    Time::new(hour, number(clock, "minute"), second, 0).map_err(impossible)
}

fn offset(clock: &Captures) -> Result<Option<Offset>> {
    let Some(sign) = clock.name("sign") else { return Ok(None) };
    let seconds = i32::from(number(clock, "hours")) * 3600 + i32::from(number(clock, "minutes")) * 60;
    Offset::from_seconds(if sign.as_str() == "-" { -seconds } else { seconds }).map(Some).map_err(impossible)
}

fn day(text: &str, day_first: Option<bool>) -> Result<Date> {
    let numbers: Vec<&str> = text.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty()).collect();
    let words = text.split(|c: char| !c.is_alphabetic() || "年月日년월일".contains(c));
    let words = words.filter(|word| !word.is_empty() && !FILLERS.split(' ').any(|filler| filler == *word));
    let months = words.map(month_named).collect::<Option<Vec<i8>>>().ok_or(NOT_A_DATE)?;
    let small = |digits: &str| digits.parse::<i8>().ok().filter(|_| digits.len() <= 2).ok_or(NOT_A_DATE);
    let (year, month, day) = match (months.as_slice(), numbers.as_slice()) {
        (&[month], &[year, day]) if year.len() == 4 => (year, month, small(day)?),
        (&[month], &[day, year]) => (year, month, small(day)?),
        ([], &[year, month, day]) if year.len() == 4 => (year, small(month)?, small(day)?),
        ([], &[first, second, year]) => {
            let (first, second) = (small(first)?, small(second)?);
            // Only day-first countries write dots. With two digits, even the year could come first.
            let evident = if text.contains('.') && !text.contains(['/', '-']) {
                Some(true)
            } else {
                (year.len() == 4 && (first > 12 || second > 12 || first == second)).then_some(second <= 12)
            };
            if day_first.or(evident).ok_or(AMBIGUOUS)? { (year, second, first) } else { (year, first, second) }
        }
        _ => return Err(NOT_A_DATE.into()),
    };
    let year = match (year.len(), year.parse::<i16>()) {
        (4, Ok(year)) => year,
        (2, Ok(year @ ..69)) => 2000 + year,
        (2, Ok(year)) => 1900 + year,
        _ => return Err(NOT_A_DATE.into()),
    };
    Date::new(year, month, day).map_err(impossible)
}

fn month_named(word: &str) -> Option<i8> {
    let fits = |names: &&str| word.chars().count() >= 3 && names.split(' ').any(|name| name.starts_with(word));
    let mut months = (1..).zip(MONTHS).filter(|(_, names)| fits(names));
    months.next().filter(|_| months.next().is_none()).map(|(month, _)| month)
}
