//! Durations, as flags and `fleet.yaml` write them.

use std::time::Duration;

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let span =
        text.parse().map_or_else(|_| text.parse().ok(), |seconds: i64| jiff::Span::new().try_seconds(seconds).ok());
    let signed = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    let positive = signed.and_then(|signed| Duration::try_from(signed).ok()).filter(|duration| !duration.is_zero());
    positive.ok_or("expected a duration above zero, such as 90s, 15m, 24h or 30d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_go_and_with_days() {
        for (text, seconds) in [("90", 90), ("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("30d", 2_592_000)] {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        ["0", "0s", "-1h", "", "soon", "99999999999999999999"]
            .into_iter()
            .for_each(|text| assert!(duration(text).is_err()));
    }
}
