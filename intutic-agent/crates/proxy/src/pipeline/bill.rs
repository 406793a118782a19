//! Settles a model exchange's reservation according to how the exchange ended.

use intutic_evidence::event::{CostBasis, Llm};
use intutic_host::Host;
use intutic_policy::budget::{Basis, Cost, Meter, Reservation, Service, Usd};

#[derive(Default)]
pub(super) struct Bill {
    pub(super) reservation: Option<Reservation>,
    pub(super) meter: Option<Meter>,
    /// The exchange's first HTTP status: the provider's, or ours if the provider gave none.
    pub(super) status: Option<u16>,
    /// Whether the connection broke after the request was sent.
    pub(super) was_cut_off: bool,
    cost: Option<Cost>,
}

impl Bill {
    pub(super) fn is_settled(&self) -> bool {
        self.reservation.is_none()
    }

    /// Stores the spend. Calling it again does nothing.
    pub(super) fn settle(&mut self, host: &Host) {
        let Some(reservation) = self.reservation.take() else { return };
        let service = match (&self.meter, self.status) {
            (Some(meter), _) => Service::Replied(meter),
            // The client left, the reply could not be read or is fetched elsewhere, or time ran out.
            (None, None | Some(200..=303 | 504)) => Service::Unknown,
            (None, Some(_)) if self.was_cut_off => Service::Unknown,
            (None, Some(_)) => Service::None,
        };
        self.cost = Some(host.settle(reservation, &service));
    }

    pub(super) fn enter_in(&self, llm: &mut Llm) {
        let Cost { amount, basis } = self.cost.unwrap_or(Cost::FREE);
        llm.cost_usd = amount.map(Usd::dollars);
        llm.cost_basis = match basis {
            Basis::Reported => None,
            Basis::Estimated => Some(CostBasis::Estimated),
            Basis::Unpriced => Some(CostBasis::Unpriced),
        };
    }
}
