//! A reservation, and what its exchange turns out to cost.

use std::fmt;
use std::sync::Arc;

use intutic_wire::{Surcharges, Usage};

use super::account::Share;
use super::forecast::BYTES_OF_A_TOKEN;
use super::prices::Tokens;
use super::{Price, Purse, Quote, Usd};
use crate::Key;
use crate::session::Id;

/// Settle it when the exchange is over. Dropping it says that the request was never sent.
pub struct Tab {
    purse: Arc<Purse>,
    ticket: Option<Ticket>,
}

pub(super) struct Ticket {
    pub(super) quote: Quote,
    pub(super) keys: Vec<Key>,
    pub(super) hold: Share,
}

/// What a response showed of its cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meter {
    pub(crate) model: Option<String>,
    pub(crate) usage: Usage,
    pub(crate) surcharges: Surcharges,
    /// Of its text and its calls.
    pub(crate) bytes: u64,
    pub(crate) is_complete: bool,
    /// Names a reply that the provider keeps.
    pub(crate) kept: Option<Id>,
    /// It was only fetched, having been asked for earlier.
    pub(crate) is_fetched: bool,
}

/// What the provider did with a request.
pub enum Service<'a> {
    /// It never got it, or answered with an error.
    None,
    /// It may have worked on it, and we saw no reply.
    Unknown,
    Replied(&'a Meter),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    /// `None` for a model with no price, in a run with no cap.
    pub amount: Option<Usd>,
    pub basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The provider's counts at the model's price.
    Reported,
    /// The provider's counts were missing or cut short, so ours stand in.
    Estimated,
    Unpriced,
}

impl Tab {
    pub(super) fn new(purse: Arc<Purse>, ticket: Ticket) -> Self {
        Self { purse, ticket: Some(ticket) }
    }

    pub fn settle(mut self, service: &Service<'_>) -> Cost {
        let free = Cost { amount: Some(Usd::ZERO), basis: Basis::Reported };
        let unseen = Meter::default();
        let meter = match service {
            Service::None => return free,
            Service::Unknown => &unseen,
            Service::Replied(meter) => meter,
        };
        let Some(ticket) = self.ticket.take() else { return free };
        let (purse, quote) = (&self.purse, &ticket.quote);
        let books = &mut *purse.books();
        let (tokens, mut basis) = meter.tokens(quote);
        if basis == Basis::Reported && !meter.is_fetched {
            books.experience.learn(quote, tokens);
        }
        let names = [meter.model.as_deref().unwrap_or(&quote.model), &quote.model];
        let price = purse.budget.prices.find(&names).or_else(|| {
            basis = Basis::Unpriced;
            purse.caps(books).limit_money().then_some(Price::UNKNOWN)
        });
        let mut amount = price.map(|price| price.of(tokens, meter.surcharges));
        let paid = meter.kept.and_then(|reply| books.paid.get(reply));
        if let Some((reply, whole)) =
            meter.kept.zip(amount).filter(|_| !meter.is_fetched || paid.is_some())
        {
            books
                .paid
                .insert(reply, whole.max(paid.filter(|_| meter.is_fetched).unwrap_or_default()));
        }
        if meter.is_fetched {
            // Only a reply that this run asked for in the background has anything left to pay.
            amount = Some(amount.zip(paid).map_or(Usd::ZERO, |(whole, paid)| whole - paid));
        }
        purse.pay(books, &ticket, amount.unwrap_or_default(), true);
        Cost { amount, basis }
    }
}

impl Meter {
    fn tokens(&self, quote: &Quote) -> (Tokens, Basis) {
        let reported = Tokens::of(self.usage, quote.protocol);
        let has_input = self.usage.input_tokens.is_some();
        if has_input && self.is_complete {
            return (reported, Basis::Reported);
        }
        // The provider may have gone on with a reply whose end we did not see.
        let unseen = if self.is_complete { 0 } else { quote.likely.output };
        let output = reported.output.max(self.bytes.div_ceil(BYTES_OF_A_TOKEN)).max(unseen);
        (Tokens { output, ..if has_input { reported } else { quote.likely } }, Basis::Estimated)
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.purse.pay(&mut self.purse.books(), &ticket, Usd::ZERO, false);
        }
    }
}

impl fmt::Debug for Tab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tab").finish_non_exhaustive()
    }
}
