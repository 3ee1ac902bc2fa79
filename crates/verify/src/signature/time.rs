//! Signed times and the replay window.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::fmt::rfc2822;
use serde::Deserialize;

use crate::{Code, ConfigError, Rejection};

/// Longer than any provider retries, and short enough that no sum of times overflows.
const LONGEST_WINDOW: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TimeFormat {
    Seconds,
    Milliseconds,
    /// Told apart by size, for a provider that sends both.
    SecondsOrMilliseconds,
    Rfc3339,
    /// RFC 3339, signed either as sent or in .NET's round-trip form.
    Dotnet,
    /// Like RFC 3339, but in UTC where it names no zone.
    Iso8601,
    HttpDate,
    /// No time, but a value that is new in each request and stands where a time would.
    #[serde(skip)]
    Nonce,
}

impl TimeFormat {
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Seconds => "Unix seconds",
            Self::Milliseconds => "Unix milliseconds",
            Self::SecondsOrMilliseconds => "Unix seconds or milliseconds",
            Self::Rfc3339 | Self::Dotnet => "RFC 3339",
            Self::Iso8601 => "ISO 8601",
            Self::HttpDate => "the form of an HTTP date",
            Self::Nonce => "letters and digits",
        }
    }

    /// The time since 1970. Strict, so that no byte can move between a time and its neighbour.
    #[inline]
    pub(crate) fn parse(self, text: &[u8]) -> Option<Duration> {
        match self {
            Self::Seconds => whole_number(text).map(Duration::from_secs),
            Self::Milliseconds => whole_number(text).map(Duration::from_millis),
            _ => self.parse_text(text),
        }
    }

    fn parse_text(self, text: &[u8]) -> Option<Duration> {
        let time: jiff::Timestamp = match self {
            // Thirteen digits are milliseconds since 2001, and as seconds would be past the year 30000.
            Self::SecondsOrMilliseconds if text.len() < 13 => return Self::Seconds.parse(text),
            Self::SecondsOrMilliseconds => return Self::Milliseconds.parse(text),
            Self::Nonce => {
                let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
                return (!text.is_empty() && text.iter().all(is_plain)).then_some(Duration::ZERO);
            }
            Self::HttpDate => {
                let time = rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
                (http_date(time)?.as_bytes() == text).then_some(time)?
            }
            Self::Iso8601 if Rfc3339::split(text).is_none() => {
                return Self::Rfc3339.parse_text(&[text, b"Z"].concat());
            }
            _ => {
                Rfc3339::split(text)?;
                str::from_utf8(text).ok()?.parse().ok()?
            }
        };
        time.as_duration().try_into().ok()
    }

    pub(crate) fn write(self, time: SystemTime) -> Option<String> {
        let since_epoch = time.duration_since(UNIX_EPOCH).ok()?;
        let utc = jiff::Timestamp::try_from(time).ok()?;
        Some(match self {
            Self::Seconds | Self::SecondsOrMilliseconds => since_epoch.as_secs().to_string(),
            Self::Milliseconds => since_epoch.as_millis().to_string(),
            Self::Rfc3339 | Self::Iso8601 => utc.to_string(),
            Self::HttpDate => http_date(utc)?,
            Self::Nonce => getrandom::u64().ok()?.to_string(),
            Self::Dotnet => round_trip_form(format!("{utc:.7}").as_bytes())?,
        })
    }
}

fn http_date(time: jiff::Timestamp) -> Option<String> {
    rfc2822::DateTimePrinter::new()
        .timestamp_to_rfc9110_string(&time)
        .ok()
}

// Inlined into a check, its loop runs out of registers.
#[inline(never)]
fn whole_number(text: &[u8]) -> Option<u64> {
    if !matches!(text, [b'0'] | [b'1'..=b'9', ..]) || text.len() > 19 {
        return None;
    }
    text.iter().try_fold(0, |sum, byte| {
        byte.is_ascii_digit()
            .then(|| sum * 10 + u64::from(byte - b'0'))
    })
}

struct Rfc3339<'a> {
    to_the_second: &'a str,
    fraction: &'a str,
    offset: &'a str,
}

impl<'a> Rfc3339<'a> {
    /// Refuses the wider ISO 8601 forms and annotations that jiff would take.
    fn split(text: &'a [u8]) -> Option<Self> {
        let shaped = |text: &str, shape: &str| {
            let fits = |(byte, wanted): (u8, u8)| {
                if wanted == b'0' {
                    byte.is_ascii_digit()
                } else {
                    byte == wanted
                }
            };
            text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
        };
        let (to_the_second, rest) = str::from_utf8(text).ok()?.split_at_checked(19)?;
        let (fraction, offset) = match rest.strip_prefix('.') {
            Some(rest) => rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count()),
            None => ("", rest),
        };
        let is_right = shaped(to_the_second, "0000-00-00T00:00:00")
            && ["Z", "+00:00", "-00:00"]
                .iter()
                .any(|shape| shaped(offset, shape));
        is_right.then_some(Self {
            to_the_second,
            fraction,
            offset,
        })
    }
}

/// A time as .NET's "O" format writes it: seven fraction digits and a numeric offset.
pub(crate) fn round_trip_form(text: &[u8]) -> Option<String> {
    let Rfc3339 {
        to_the_second,
        fraction,
        offset,
    } = Rfc3339::split(text)?;
    let offset = if offset == "Z" { "+00:00" } else { offset };
    Some(format!("{to_the_second}.{fraction:0<7}{offset}"))
}

/// How far a signed time may lie from ours.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub(crate) behind: Duration,
    pub(crate) ahead: Duration,
}

impl Window {
    pub(crate) fn checked_span(setting: &str, span: Duration) -> Result<Duration, ConfigError> {
        if span < Duration::from_secs(1) {
            return Err(ConfigError::new(
                setting,
                "must be at least 1s; zero does not turn the window off",
            ));
        }
        if span > LONGEST_WINDOW {
            return Err(ConfigError::new(setting, "must be at most 100 years"));
        }
        Ok(span)
    }

    /// Judges in whole seconds, since that is all that most providers send.
    #[inline]
    pub(crate) fn judge(&self, signed: Duration, now: SystemTime) -> Result<SystemTime, Rejection> {
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let distance = now.abs_diff(signed.as_secs());
        let is_past = signed.as_secs() <= now;
        let limit = if is_past { self.behind } else { self.ahead }.as_secs();
        match UNIX_EPOCH.checked_add(signed) {
            Some(time) if distance <= limit => Ok(time),
            _ => Err(outside(is_past, distance, limit)),
        }
    }

    /// A time after which a request signed at `signed` is certainly stale.
    pub(crate) fn end(&self, signed: SystemTime) -> SystemTime {
        signed
            .checked_add(self.behind + Duration::from_secs(1))
            .unwrap_or(signed)
    }
}

#[cold]
fn outside(is_past: bool, distance: u64, limit: u64) -> Rejection {
    let skew = i64::try_from(distance).unwrap_or(i64::MAX);
    let (code, skew, when) = match is_past {
        true => (Code::StaleTimestamp, skew, "ago"),
        false => (Code::FutureTimestamp, -skew, "ahead of this clock"),
    };
    Rejection::new(
        code,
        format!("the request was signed {distance} s {when}, and the limit is {limit} s"),
    )
    .with_skew(skew)
}
