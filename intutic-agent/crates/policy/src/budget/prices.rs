//! What a model's tokens cost.

use std::collections::BTreeMap;

use intutic_wire::{Protocol, Surcharges, Usage};

use super::{Usd, list_prices};

const MILLION: u64 = 1_000_000;
const WEB_SEARCH: Usd = Usd::of(0.01);

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Price {
    pub(super) input: Usd,
    pub(super) output: Usd,
    pub(super) cache_read: Usd,
    pub(super) cache_write: Usd,
    pub(super) long: Option<LongContext>,
}

/// The higher rates, in percent, for all of a request whose input is over some size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LongContext {
    pub(super) above: u64,
    pub(super) input: u64,
    pub(super) output: u64,
}

/// A reply's counters, with no token in two of them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tokens {
    pub(super) input: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    pub(super) output: u64,
}

impl Tokens {
    /// Anthropic counts cached input apart and the others within it. Gemini counts reasoning apart
    /// from the output, and so does a gateway whose reasoning count is the greater.
    pub(super) fn of(usage: Usage, protocol: Protocol) -> Self {
        let [input, output, cache_read, cache_write, reasoning] = [
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_input_tokens,
            usage.cache_creation_input_tokens,
            usage.reasoning_tokens,
        ]
        .map(Option::unwrap_or_default);
        let input = match protocol {
            Protocol::Anthropic => input,
            _ => input.saturating_sub(cache_read).saturating_sub(cache_write),
        };
        let is_apart = protocol == Protocol::Gemini || reasoning > output;
        let output = if is_apart { output.saturating_add(reasoning) } else { output };
        Self { input, cache_read, cache_write, output }
    }

    pub(super) fn all_input(self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

impl Price {
    /// Under a cap, for a model that has none: that of the dearest current model on the list.
    pub(super) const UNKNOWN: Self = Self::new(Usd::of(30.0), Usd::of(180.0), None, None);

    /// Cached tokens with no price of their own cost as other input does.
    pub const fn new(input: Usd, output: Usd, read: Option<Usd>, write: Option<Usd>) -> Self {
        let cache_read = if let Some(read) = read { read } else { input };
        let cache_write = if let Some(write) = write { write } else { input };
        Self { input, output, cache_read, cache_write, long: None }
    }

    pub(super) fn of(&self, tokens: Tokens, surcharges: Surcharges) -> Usd {
        let for_an_hour = surcharges.hour_cache_tokens.min(tokens.cache_write);
        let input = [
            (self.input, tokens.input),
            (self.cache_read, tokens.cache_read),
            (self.cache_write, tokens.cache_write - for_an_hour),
            (self.hour_cache_write(), for_an_hour),
        ];
        let input: Usd = input.iter().map(|(price, count)| price.times(*count, MILLION)).sum();
        let output = self.output.times(tokens.output, MILLION);
        let listed = match self.long.filter(|long| tokens.all_input() > long.above) {
            Some(long) => input.times(long.input, 100) + output.times(long.output, 100),
            None => input + output,
        };
        listed.times(1 + u64::from(surcharges.is_fast), 1)
            + WEB_SEARCH.times(surcharges.web_searches, 1)
    }

    fn hour_cache_write(&self) -> Usd {
        self.input.times(2, 1).max(self.cache_write)
    }
}

/// The user's own prices, over the built-in list.
#[derive(Clone, Debug, Default)]
pub struct Prices(BTreeMap<String, Price>);

impl Prices {
    /// A name that ends in `*` stands for every name that starts so.
    pub fn set(&mut self, model: &str, price: Price) {
        self.0.insert(model.trim().to_lowercase(), price);
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// For a model that goes by any of `names`, of which the first is the most telling.
    pub(super) fn find(&self, names: &[&str]) -> Option<Price> {
        let names = Vec::from_iter(names.iter().map(|name| name.to_lowercase()));
        let spellings = || names.iter().flat_map(|name| [&name[..], family(name)]);
        let by_start = |name: &str| {
            let fits =
                |own: &str| own.strip_suffix('*').is_some_and(|start| name.starts_with(start));
            self.0.iter().filter(|(own, _)| fits(own)).max_by_key(|(own, _)| own.len())
        };
        (spellings().find_map(|name| self.0.get(name)).copied())
            .or_else(|| Some(*spellings().find_map(by_start)?.1))
            .or_else(|| spellings().find_map(list_prices::find))
    }
}

/// Without a gateway's prefix, and without the date of a snapshot.
fn family(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    let name = name.split(['@', '[']).next().unwrap_or(name);
    let undated = |shape: &str| {
        let (start, end) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
        let fits = |(own, like): (u8, u8)| own == like || like == b'#' && own.is_ascii_digit();
        end.bytes().zip(shape.bytes()).all(fits).then_some(start)
    };
    ["-20######", "-20##-##-##", "-latest"].into_iter().find_map(undated).unwrap_or(name)
}
