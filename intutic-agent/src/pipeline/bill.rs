//! Settles a model exchange's tab by how the exchange ended.

use intutic_evidence::event::{CostBasis, Llm};
use intutic_policy::budget::{Basis, Cost, Meter, Service, Tab, Usd};

#[derive(Default)]
pub(super) struct Bill {
    pub(super) tab: Option<Tab>,
    pub(super) meter: Option<Meter>,
    /// The first status of the exchange: the provider's, or ours if it gave none.
    pub(super) status: Option<u16>,
    /// The connection broke after the request was sent.
    pub(super) was_cut_off: bool,
}

impl Bill {
    /// The spend is in the store before `llm` is in the log.
    pub(super) fn settle(self, llm: &mut Llm) {
        let service = match (&self.meter, self.status) {
            (Some(meter), _) => Service::Replied(meter),
            // The client left, the reply could not be read or is fetched elsewhere, or time ran out.
            (None, None | Some(200..=303 | 504)) => Service::Unknown,
            (None, Some(_)) if self.was_cut_off => Service::Unknown,
            (None, Some(_)) => Service::None,
        };
        let free = Cost { amount: Some(Usd::ZERO), basis: Basis::Reported };
        let Cost { amount, basis } = self.tab.map_or(free, |tab| tab.settle(&service));
        llm.cost_usd = amount.map(Usd::dollars);
        llm.cost_basis = match basis {
            Basis::Reported => None,
            Basis::Estimated => Some(CostBasis::Estimated),
            Basis::Unpriced => Some(CostBasis::Unpriced),
        };
    }
}
