//! The providers' list prices of December 2026, from Anthropic's model pages, LiteLLM 1.114.2 and
//! genai-prices 0.4.0.

use super::Usd;
use super::prices::{LongContext, Price};

const FLAT: Option<LongContext> = None;
const OVER_100K: Option<LongContext> =
    Some(LongContext { above: 100_000, input: 500, output: 500 });
const OVER_200K: Option<LongContext> =
    Some(LongContext { above: 200_000, input: 200, output: 150 });
const OVER_272K: Option<LongContext> =
    Some(LongContext { above: 272_000, input: 200, output: 150 });

/// Dollars for a million tokens of input, output, cache reads and cache writes.
const LIST: [(&str, [f64; 4], Option<LongContext>); 57] = [
    ("claude-fable-5 claude-mythos-5 claude-mythos-preview", [10.0, 50.0, 1.0, 12.5], FLAT),
    ("claude-fable-5-1 claude-mythos-5-1", [10.0, 50.0, 0.25, 12.5], FLAT),
    ("claude-fable-5-2 claude-mythos-5-2", [8.0, 40.0, 0.2, 10.0], FLAT),
    ("claude-opus-4 claude-opus-4-0 claude-opus-4-1", [15.0, 75.0, 1.5, 18.75], FLAT),
    (
        "claude-opus-4-5 claude-opus-4-6 claude-opus-4-7 claude-opus-4-8 claude-opus-5",
        [5.0, 25.0, 0.5, 6.25],
        FLAT,
    ),
    ("claude-opus-5-5 claude-opus-5-6", [4.0, 20.0, 0.2, 5.0], FLAT),
    (
        "claude-3-7-sonnet claude-sonnet-4 claude-sonnet-4-0 claude-sonnet-4-6",
        [3.0, 15.0, 0.3, 3.75],
        FLAT,
    ),
    ("claude-sonnet-4-5", [3.0, 15.0, 0.3, 3.75], OVER_200K),
    ("claude-sonnet-5", [2.0, 10.0, 0.2, 2.5], FLAT),
    ("claude-sonnet-5-5 claude-sonnet-5-6", [2.0, 10.0, 0.1, 2.5], FLAT),
    ("claude-3-5-haiku", [0.8, 4.0, 0.08, 1.0], FLAT),
    ("claude-haiku-4-5", [1.0, 5.0, 0.1, 1.25], FLAT),
    ("claude-haiku-5-5", [0.1, 0.5, 0.01, 0.125], OVER_100K),
    ("gpt-6.2-astra gpt-6.3-astra", [8.0, 40.0, 0.4, 10.0], OVER_272K),
    ("gpt-6-astra", [10.0, 50.0, 1.0, 12.5], OVER_272K),
    ("gpt-6.1-sol gpt-6.2-sol", [2.0, 10.0, 0.1, 2.5], OVER_272K),
    ("gpt-6-sol", [2.0, 10.0, 0.2, 2.5], OVER_272K),
    ("gpt-6.1-terra", [1.0, 5.0, 0.05, 1.25], OVER_272K),
    ("gpt-6-luna", [0.1, 0.5, 0.01, 0.125], OVER_272K),
    ("gpt-5.6 gpt-5.6-sol", [5.0, 30.0, 0.5, 6.25], OVER_272K),
    ("gpt-5.6-terra", [2.0, 12.0, 0.2, 2.5], OVER_272K),
    ("gpt-5.6-luna", [0.2, 1.2, 0.02, 0.25], OVER_272K),
    ("gpt-5.5", [5.0, 30.0, 0.5, 5.0], OVER_272K),
    ("gpt-5.4-pro gpt-5.5-pro", [30.0, 180.0, 30.0, 30.0], OVER_272K),
    ("gpt-5.4", [2.5, 15.0, 0.25, 2.5], OVER_272K),
    ("gpt-5.4-mini", [0.75, 4.5, 0.075, 0.75], FLAT),
    ("gpt-5.4-nano", [0.2, 1.25, 0.02, 0.2], FLAT),
    (
        "gpt-5.2 gpt-5.2-chat gpt-5.2-codex gpt-5.3-chat gpt-5.3-codex",
        [1.75, 14.0, 0.175, 1.75],
        FLAT,
    ),
    ("gpt-5.2-pro", [21.0, 168.0, 21.0, 21.0], FLAT),
    (
        "gpt-5 gpt-5-chat gpt-5-codex gpt-5.1 gpt-5.1-chat gpt-5.1-codex gpt-5.1-codex-max",
        [1.25, 10.0, 0.125, 1.25],
        FLAT,
    ),
    ("gpt-5-pro", [15.0, 120.0, 15.0, 15.0], FLAT),
    ("gpt-5-mini gpt-5.1-codex-mini", [0.25, 2.0, 0.025, 0.25], FLAT),
    ("gpt-5-nano", [0.05, 0.4, 0.005, 0.05], FLAT),
    ("gpt-4.1 o3", [2.0, 8.0, 0.5, 2.0], FLAT),
    ("gpt-4.1-mini", [0.4, 1.6, 0.1, 0.4], FLAT),
    ("gpt-4.1-nano", [0.1, 0.4, 0.025, 0.1], FLAT),
    ("gpt-4o", [2.5, 10.0, 1.25, 2.5], FLAT),
    ("gpt-4o-2024-05-13", [5.0, 15.0, 5.0, 5.0], FLAT),
    ("gpt-4o-mini", [0.15, 0.6, 0.075, 0.15], FLAT),
    ("gpt-3.5-turbo gpt-3.5-turbo-0125", [0.5, 1.5, 0.5, 0.5], FLAT),
    ("o1", [15.0, 60.0, 7.5, 15.0], FLAT),
    ("o1-pro", [150.0, 600.0, 150.0, 150.0], FLAT),
    ("o3-mini", [1.1, 4.4, 0.55, 1.1], FLAT),
    ("o3-pro", [20.0, 80.0, 20.0, 20.0], FLAT),
    ("o4-mini", [1.1, 4.4, 0.275, 1.1], FLAT),
    ("gemini-4-argon gemini-4-carbon", [4.0, 20.0, 0.2, 4.0], FLAT),
    ("gemini-4-neon", [3.0, 15.0, 0.15, 3.0], FLAT),
    ("gemini-4-hydrogen", [1.5, 7.5, 0.075, 1.5], FLAT),
    (
        "gemini-3.6-flash gemini-3.7-flash gemini-3.8-flash gemini-flash-latest",
        [0.75, 3.75, 0.075, 0.75],
        FLAT,
    ),
    ("gemini-3.5-flash", [1.5, 9.0, 0.15, 1.5], FLAT),
    (
        "gemini-2.5-flash gemini-3.5-flash-lite gemini-flash-lite-latest",
        [0.3, 2.5, 0.03, 0.3],
        FLAT,
    ),
    (
        "gemini-3.1-pro-preview gemini-3.1-pro-preview-customtools gemini-pro-latest",
        [2.0, 12.0, 0.2, 2.0],
        OVER_200K,
    ),
    ("gemini-3.1-flash-lite gemini-3.1-flash-lite-preview", [0.25, 1.5, 0.025, 0.25], FLAT),
    ("gemini-3-flash-preview", [0.5, 3.0, 0.05, 0.5], FLAT),
    ("gemini-2.5-pro", [1.25, 10.0, 0.125, 1.25], OVER_200K),
    ("gemini-2.5-flash-lite", [0.1, 0.4, 0.01, 0.1], FLAT),
    ("gpt-4-turbo", [10.0, 30.0, 10.0, 10.0], FLAT),
];

/// Gateways write `claude-haiku-4.5` for `claude-haiku-4-5`.
pub(super) fn find(name: &str) -> Option<Price> {
    let dashed = name.replace('.', "-");
    let name = if name.starts_with("claude") { &dashed } else { name };
    let (_, dollars, long) = LIST.iter().find(|(names, ..)| names.split(' ').any(|n| n == name))?;
    let [input, output, cache_read, cache_write] = dollars.map(Usd::of);
    Some(Price { input, output, cache_read, cache_write, long: *long })
}
