//! Sizes and times, as flags and policies give them.

use std::time::Duration;

const SMALLEST_MEMORY: u64 = 1 << 20;

/// In bytes. Every unit is a power of 1,024.
pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    let unit = |unit: &str| match unit.trim_end_matches('b').trim_end_matches('i') {
        "m" => Some(1 << 20),
        "g" => Some(1 << 30),
        "t" => Some(1 << 40),
        _ => None,
    };
    let bytes = scaled(text, unit).filter(|bytes| *bytes >= SMALLEST_MEMORY);
    bytes.ok_or("write a size with its unit, such as 512M or 4G")
}

/// The same for a count of bytes, which needs no unit.
pub(crate) fn bytes(text: &str) -> Result<u64, &'static str> {
    let unit = |unit: &str| match unit.trim_end_matches('b').trim_end_matches('i') {
        "" => Some(1),
        "k" => Some(1 << 10),
        "m" => Some(1 << 20),
        "g" => Some(1 << 30),
        _ => None,
    };
    let bytes = text.trim().parse().ok().or_else(|| scaled(text, unit));
    bytes.filter(|bytes| *bytes > 0).ok_or("write a number of bytes, or a size such as 512K or 4M")
}

/// A time, or none at all.
pub(crate) fn wait(text: &str) -> Result<Duration, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "0" | "0s" | "none" => Ok(Duration::ZERO),
        _ => duration(text),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let unit = |unit: &str| match unit {
        "s" | "sec" | "second" | "seconds" => Some(1),
        "m" | "min" | "minute" | "minutes" => Some(60),
        "h" | "hour" | "hours" => Some(3600),
        "d" | "day" | "days" => Some(86_400),
        _ => None,
    };
    let seconds = scaled(text, unit).filter(|seconds| *seconds > 0);
    seconds.map(Duration::from_secs).ok_or("write a time with its unit, such as 90s, 30m, 2h or 7d")
}

fn scaled(text: &str, unit: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, name) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let amount = number.trim().parse::<f64>().ok()? * unit(name)? as f64;
    (0.0..1e15).contains(&amount).then_some(amount as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_needs_its_unit() {
        assert_eq!(["512M", "0.5 GiB", " 512mb"].map(size), [Ok(512 << 20); 3]);
        assert_eq!(["90m", "1.5 Hours"].map(duration), [Ok(Duration::from_secs(5400)); 2]);
        assert!(["512", "-1G", "1,5G", "1e99G", "G"].iter().all(|text| size(text).is_err()));
        assert!(["30", "0s", "1h30m", "1 month"].iter().all(|text| duration(text).is_err()));
    }
}
